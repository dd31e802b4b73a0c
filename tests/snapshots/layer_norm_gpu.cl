kernel void k0_y(
    global const float *restrict in_x,
    global const float *restrict in_residual,
    global const float *restrict in_gamma,
    global const float *restrict in_beta,
    global float *restrict out_h,
    global float *restrict out_y,
    const long n_size_wide)
{
    local float swap_f32[256] __attribute__((aligned(64)));
    const int n_size = n_size_wide;
    const int task = get_group_id(0) * 4 + get_local_id(0) / 32, member = get_local_id(0) % 32;

    const int i0 = min(task, (n_size - 1));
    sum_f32x2_group32_block32 d_sum_state_1;
    sum_f32x2_group32_block32_begin(&d_sum_state_1);
    float h_row_1[24] __attribute__((aligned(128)));
    #pragma unroll
    for (int step_number = 0; step_number < 12 KF_OWN; step_number++) {
        const int at = member * 2 + step_number * 64;
        const int i1 = at;
        const float2 x_1 = *(global const float2 *)&in_x[i0 * 768 + i1];
        const float2 residual_1 = *(global const float2 *)&in_residual[i0 * 768 + i1];
        const float2 h_1 = x_1 + residual_1;
        sum_f32x2_group32_block32_feed(&d_sum_state_1, h_1, i1);
        if (task < n_size) {
            *(global float2 *)&out_h[i0 * 768 + i1] = h_1;
        }
        write_private_float2(h_1, &h_row_1[step_number * 2]);
    }
    const float d_sum_1 = sum_f32x2_group32_block32_finish(&d_sum_state_1, swap_f32);
    const float d_divide_1 = KF_DIVIDE(float, d_sum_1, 768.0f);
    sum_f32x2_group32_block32 y_sum_state_1;
    sum_f32x2_group32_block32_begin(&y_sum_state_1);
    #pragma unroll
    for (int step_number = 0; step_number < 12 KF_OWN; step_number++) {
        const int at = member * 2 + step_number * 64;
        const int i1 = at;
        const float2 h_2 = read_private_float2(&h_row_1[step_number * 2]);
        const float2 d_1 = h_2 - d_divide_1;
        sum_f32x2_group32_block32_feed(&y_sum_state_1, d_1 * d_1, i1);
    }
    const float y_sum_1 = sum_f32x2_group32_block32_finish(&y_sum_state_1, swap_f32);
    const float y_divide_1 = KF_DIVIDE(float, 1.0f, KF_SQRT(float, KF_DIVIDE(float, y_sum_1, 768.0f) + 1e-5f));
    #pragma unroll
    for (int step_number = 0; step_number < 12 KF_OWN; step_number++) {
        const int at = member * 2 + step_number * 64;
        const int i1 = at;
        const float2 gamma_1 = *(global const float2 *)&in_gamma[i1];
        const float2 beta_1 = *(global const float2 *)&in_beta[i1];
        const float2 h_3 = read_private_float2(&h_row_1[step_number * 2]);
        const float2 d_2 = h_3 - d_divide_1;
        const float2 y_1 = ((d_2 * y_divide_1) * gamma_1) + beta_1;
        if (task < n_size) {
            *(global float2 *)&out_y[i0 * 768 + i1] = y_1;
        }
    }
}
