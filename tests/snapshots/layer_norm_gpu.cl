kernel void k0_y(
    global const float *restrict in_x,
    global const float *restrict in_residual,
    global const float *restrict in_gamma,
    global const float *restrict in_beta,
    global float *restrict out_h,
    global float *restrict out_y,
    const long n_size_wide)
{
    local float swap_f32[1024] __attribute__((aligned(64)));
    const int n_size = n_size_wide;
    const int task = get_group_id(0) * 16 + get_local_id(0) / 16, member = get_local_id(0) % 16;

    const int i0 = min(task, (n_size - 1));
    sum_f32x4_group16_block16 d_sum_state_1;
    sum_f32x4_group16_block16_begin(&d_sum_state_1);
    float h_row_1[48] __attribute__((aligned(128)));
    #pragma unroll
    for (int step_number = 0; step_number < 12; step_number++) {
        const int at = member * 4 + step_number * 64;
        const int i1 = at;
        const float4 x_1 = *(global const float4 *)&in_x[i0 * 768 + i1];
        const float4 residual_1 = *(global const float4 *)&in_residual[i0 * 768 + i1];
        const float4 h_1 = x_1 + residual_1;
        sum_f32x4_group16_block16_feed(&d_sum_state_1, h_1, i1);
        if (task < n_size) {
            *(global float4 *)&out_h[i0 * 768 + i1] = h_1;
        }
        write_private_float4(h_1, &h_row_1[step_number * 4]);
    }
    const float d_sum_1 = sum_f32x4_group16_block16_finish(&d_sum_state_1, swap_f32);
    const float d_divide_1 = d_sum_1 / 768.0f;
    sum_f32x4_group16_block16 y_sum_state_1;
    sum_f32x4_group16_block16_begin(&y_sum_state_1);
    #pragma unroll
    for (int step_number = 0; step_number < 12; step_number++) {
        const int at = member * 4 + step_number * 64;
        const int i1 = at;
        const float4 h_2 = read_private_float4(&h_row_1[step_number * 4]);
        const float4 d_1 = h_2 - d_divide_1;
        sum_f32x4_group16_block16_feed(&y_sum_state_1, d_1 * d_1, i1);
    }
    const float y_sum_1 = sum_f32x4_group16_block16_finish(&y_sum_state_1, swap_f32);
    const float y_divide_1 = 1.0f / sqrt((y_sum_1 / 768.0f) + 1e-5f);
    #pragma unroll
    for (int step_number = 0; step_number < 12; step_number++) {
        const int at = member * 4 + step_number * 64;
        const int i1 = at;
        const float4 gamma_1 = *(global const float4 *)&in_gamma[i1];
        const float4 beta_1 = *(global const float4 *)&in_beta[i1];
        const float4 h_3 = read_private_float4(&h_row_1[step_number * 4]);
        const float4 d_2 = h_3 - d_divide_1;
        const float4 y_1 = ((d_2 * y_divide_1) * gamma_1) + beta_1;
        if (task < n_size) {
            *(global float4 *)&out_y[i0 * 768 + i1] = y_1;
        }
    }
}
