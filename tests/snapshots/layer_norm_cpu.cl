kernel void k0_y(
    global const float *restrict in_x,
    global const float *restrict in_residual,
    global const float *restrict in_gamma,
    global const float *restrict in_beta,
    global float *restrict out_h,
    global float *restrict out_y,
    const long n_size)
{
    const long points = n_size;
    const long share = (points + get_global_size(0) - 1) / get_global_size(0);
    const long first = get_global_id(0) * share, last = min(first + share, points);
    if (first >= last) return;
    const bool large = 12288 * n_size - 16771072 >= 0;

    for (long i0 = first; i0 < last; i0++) {
        sum_f32x8_along_slots8 d_sum_state_1;
        sum_f32x8_along_slots8_begin(&d_sum_state_1);
        for (long i1 = 0; i1 + 8 <= 768; i1 += 8) {
            const float8 x_1 = vload8(0, &in_x[i0 * 768 + i1]);
            const float8 residual_1 = vload8(0, &in_residual[i0 * 768 + i1]);
            const float8 h_1 = x_1 + residual_1;
            sum_f32x8_along_slots8_feed(&d_sum_state_1, h_1, i1);
            stream_global_float8(h_1, &out_h[i0 * 768 + i1], large);
        }
        const float d_sum_1 = sum_f32x8_along_slots8_finish(&d_sum_state_1);
        const float d_divide_1 = d_sum_1 / 768.0f;
        sum_f32x8_along_slots8 y_sum_state_1;
        sum_f32x8_along_slots8_begin(&y_sum_state_1);
        float d_row_1[768] __attribute__((aligned(64)));
        for (long i1 = 0; i1 + 8 <= 768; i1 += 8) {
            const float8 x_2 = vload8(0, &in_x[i0 * 768 + i1]);
            const float8 residual_2 = vload8(0, &in_residual[i0 * 768 + i1]);
            const float8 h_2 = x_2 + residual_2;
            const float8 d_1 = h_2 - d_divide_1;
            vstore8(d_1, 0, &d_row_1[i1]);
            sum_f32x8_along_slots8_feed(&y_sum_state_1, d_1 * d_1, i1);
        }
        const float y_sum_1 = sum_f32x8_along_slots8_finish(&y_sum_state_1);
        const float y_divide_1 = 1.0f / sqrt((y_sum_1 / 768.0f) + 1e-5f);
        for (long i1 = 0; i1 + 8 <= 768; i1 += 8) {
            const float8 gamma_1 = vload8(0, &in_gamma[i1]);
            const float8 beta_1 = vload8(0, &in_beta[i1]);
            const float8 d_2 = vload8(0, &d_row_1[i1]);
            const float8 y_1 = ((d_2 * y_divide_1) * gamma_1) + beta_1;
            stream_global_float8(y_1, &out_y[i0 * 768 + i1], large);
            KF_PREFETCH(&in_x[i1 + min((i0 + 1), (n_size - 1)) * 768]);
            KF_PREFETCH(&in_residual[i1 + min((i0 + 1), (n_size - 1)) * 768]);
        }
    }
}
