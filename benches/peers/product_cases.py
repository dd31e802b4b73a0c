"""Matrix products for everyday.py, in the shapes that people meet."""

from typing import Any

from everyday_cases import Case, M, f16, f64, fortran, i32, normal, softmax, uniform, whole


def product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    return softmax(xp, q @ xp.swapaxes(k, -1, -2) * q.shape[-1] ** -0.5) @ v


def fused_attention(t: Any, q: Any, k: Any, v: Any) -> Any:
    return t.nn.functional.scaled_dot_product_attention(q, k, v)


def distances(a: Any, b: Any) -> Any:
    return (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T


PRODUCTS = {
    "dot": Case([uniform(8 * M)] * 2, product),
    "matrix_vector": Case([normal(4096, 4096), normal(4096)], product),
    "vector_matrix": Case([normal(4096), normal(4096, 4096)], product),
    "four_rows": Case([normal(4, 2048), normal(4096, 2048)], lambda xp, x, w: x @ w.T),
    "square": Case([normal(1536, 1536)] * 2, product),
    "square_double": Case([normal(1000, 1000, dtype=f64)] * 2, product),
    "gram_tall": Case([normal(200000, 32, dtype=f64)], lambda xp, x: x.T @ x),
    "many_3_by_3": Case([normal(M // 2, 3, 3)] * 2, product),
    "nearest": Case(
        [normal(8000, 64), normal(4000, 64)],
        lambda xp, a, b: ((b * b).sum(1) - 2 * a @ b.T).argmin(1),
    ),
    "attention": Case([normal(1, 8, 2048, 64)] * 3, attention, fused_attention),
}

MORE_PRODUCTS = {
    "dot_double": Case([uniform(3000001, dtype=f64)] * 2, product),
    "row_dots": Case([normal(40000, 200)] * 2, lambda xp, a, b: xp.einsum("ij,ij->i", a, b)),
    "tall_vector": Case([normal(500000, 30), normal(30)], product),
    "wide_vector": Case([normal(10, M, dtype=f64), normal(M, dtype=f64)], product),
    "vector_ragged": Case([normal(3001), normal(3001, 5003)], product),
    "vector_tall": Case([normal(M, dtype=f64), normal(M, 12, dtype=f64)], product),
    "fortran_vector": Case(
        [fortran(normal(3000, 3000, dtype=f64)), normal(3000, dtype=f64)], product
    ),
    "three_columns": Case([normal(4000, 3000), normal(3000, 3)], product),
    "sixteen_rows": Case([normal(16, 3000), normal(3000, 3000)], product),
    "twenty_rows_t": Case([normal(20, 1500), normal(6000, 1500)], lambda xp, x, w: x @ w.T),
    "rotate_points": Case([normal(4 * M, 3), normal(3, 3)], product),
    "project_10": Case([normal(200000, 100), normal(100, 10)], product),
    "rank_8": Case([normal(3000, 8), normal(8, 3000)], product),
    "ragged": Case([normal(1001, 777), normal(777, 1203)], product),
    "both_transposed": Case([normal(1200, 1200)] * 2, lambda xp, a, b: a.T @ b.T),
    "gram_wide": Case([normal(20000, 300)], lambda xp, x: x.T @ x),
    "square_200": Case([normal(200, 200, dtype=f64)] * 2, product),
    "many_4_by_4": Case([normal(M // 4, 4, 4, dtype=f64)] * 2, product),
    "many_8_by_8": Case([normal(M // 16, 8, 8)] * 2, product),
    "many_24_by_24": Case([normal(8000, 24, 24)] * 2, product),
    "many_6_by_vector": Case([normal(300000, 6, 6), normal(300000, 6, 1)], product),
    "many_100": Case([normal(200, 100, 100)] * 2, product),
    "integers": Case([whole(600, 600, high=100, dtype=i32)] * 2, product),
    "halves": Case(
        [normal(2, 1024, dtype=f16), normal(8192, 1024, dtype=f16)], lambda xp, x, w: x @ w.T
    ),
    "kernel_sum": Case(
        [normal(5000, 8, dtype=f64), normal(3000, 8, dtype=f64), uniform(3000, dtype=f64)],
        lambda xp, a, b, w: xp.exp(-0.5 * distances(a, b)) @ w,
    ),
    "assign_16": Case(
        [normal(300000, 32), normal(16, 32)], lambda xp, a, b: distances(a, b).argmin(1)
    ),
    "attention_short": Case([normal(32, 12, 100, 32)] * 3, attention, fused_attention),
    "attention_decode": Case(
        [normal(4, 16, 1, 128), *[normal(4, 16, 1500, 128)] * 2], attention, fused_attention
    ),
    "perceptron": Case(
        [normal(50000, 40), normal(40, 200), normal(200, 5)],
        lambda xp, x, a, b: xp.tanh(x @ a * 0.1) @ b,
    ),
    "quadratic_form": Case(
        [normal(100000, 50, dtype=f64), normal(50, 50, dtype=f64)],
        lambda xp, x, a: (x @ a * x).sum(1),
    ),
}
