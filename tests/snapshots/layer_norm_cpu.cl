KF_APART void k0_y_share(
    global const float *KF_RESTRICT in_x,
    global const float *KF_RESTRICT in_residual,
    global const float *KF_RESTRICT in_gamma,
    global const float *KF_RESTRICT in_beta,
    global float *KF_RESTRICT out_h,
    global float *KF_RESTRICT out_y,
    const long n_size,
    const long share, const long shares)
{
    const long points = n_size;
    const long first = share * points / shares, last = (share + 1) * points / shares;
    if (first >= last) return;
    const bool large = 12288 * n_size - 16771072 >= 0;

    for (long i0 = first; i0 < last; i0++) {
        sum_f32x16_along_slots4 d_sum_state_1;
        sum_f32x16_along_slots4_begin(&d_sum_state_1);
        #pragma unroll 4
        for (long i1 = 0; i1 + 16 <= 768; i1 += 16) {
            const float16 x_1 = read_global_float16(&in_x[i0 * 768 + i1]);
            const float16 residual_1 = read_global_float16(&in_residual[i0 * 768 + i1]);
            const float16 h_1 = x_1 + residual_1;
            sum_f32x16_along_slots4_feed(&d_sum_state_1, h_1, i1);
            stream_global_float16(h_1, &out_h[i0 * 768 + i1], large);
        }
        const float d_sum_1 = sum_f32x16_along_slots4_finish(&d_sum_state_1);
        const float d_divide_1 = KF_DIVIDE(float, d_sum_1, 768.0f);
        sum_f32x16_along_slots4 y_sum_state_1;
        sum_f32x16_along_slots4_begin(&y_sum_state_1);
        float d_row_1[768] __attribute__((aligned(128)));
        #pragma unroll 4
        for (long i1 = 0; i1 + 16 <= 768; i1 += 16) {
            const float16 x_2 = read_global_float16(&in_x[i0 * 768 + i1]);
            const float16 residual_2 = read_global_float16(&in_residual[i0 * 768 + i1]);
            const float16 h_2 = x_2 + residual_2;
            const float16 d_1 = h_2 - d_divide_1;
            write_private_float16(d_1, &d_row_1[i1]);
            sum_f32x16_along_slots4_feed(&y_sum_state_1, d_1 * d_1, i1);
        }
        const float y_sum_1 = sum_f32x16_along_slots4_finish(&y_sum_state_1);
        const float y_divide_1 = KF_DIVIDE(float, 1.0f, KF_SQRT(float, KF_DIVIDE(float, y_sum_1, 768.0f) + 1e-5f));
        for (long i1 = 0; i1 + 16 <= 768; i1 += 16) {
            const float16 gamma_1 = read_global_float16(&in_gamma[i1]);
            const float16 beta_1 = read_global_float16(&in_beta[i1]);
            const float16 d_2 = read_private_float16(&d_row_1[i1]);
            const float16 y_1 = ((d_2 * y_divide_1) * gamma_1) + beta_1;
            stream_global_float16(y_1, &out_y[i0 * 768 + i1], large);
            KF_PREFETCH(in_x, i0 * 768 + i1 + 768);
            KF_PREFETCH(in_residual, i0 * 768 + i1 + 768);
        }
    }
}

KF_ALONE
kernel void k0_y(
    global const float *restrict in_x,
    global const float *restrict in_residual,
    global const float *restrict in_gamma,
    global const float *restrict in_beta,
    global float *restrict out_h,
    global float *restrict out_y,
    const long n_size KF_CLAIMS)
{
    k0_y_share(in_x, in_residual, in_gamma, in_beta, out_h, out_y, n_size, KF_SHARE, get_global_size(0));
}
