"""More cases for everyday.py, which no schedule is tuned on. Replace any that one is."""

from typing import Any

from everyday_cases import Case, M, f16, f64, fortran, i16, i32, normal, u8, uniform, whole


def sobel(xp: Any, x: Any) -> Any:
    across, down = x[:, 2:] - x[:, :-2], x[2:] - x[:-2]
    a = across[:-2] + 2 * across[1:-1] + across[2:]
    b = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return xp.sqrt(a * a + b * b)


def log_sum_exp(xp: Any, x: Any) -> Any:
    top = x.max(0)
    return xp.log(xp.exp(x - top).sum(0)) + top


def haversine(xp: Any, a: Any, b: Any) -> Any:
    half = xp.sin((a[:, 0] - b[:, 0]) / 2) ** 2
    return half + xp.cos(a[:, 0]) * xp.cos(b[:, 0]) * xp.sin((a[:, 1] - b[:, 1]) / 2) ** 2


def ring(xp: Any, u: Any) -> Any:
    near = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
    return u + 0.1 * (near - 4 * u)


def cosine(xp: Any, a: Any, b: Any) -> Any:
    return (a * b).sum(1) / xp.sqrt((a * a).sum(1) * (b * b).sum(1))


def cross(xp: Any, a: Any, b: Any) -> Any:
    pairs = [(1, 2), (2, 0), (0, 1)]
    return xp.stack([a[:, i] * b[:, j] - a[:, j] * b[:, i] for i, j in pairs], 1)


HELD_OUT = {
    "range_of_shorts": Case(
        [whole(6000, 3000, high=30000, dtype=i16)],
        lambda xp, x: x.max(1) - x.min(1),
        lambda t, x: x.amax(1) - x.amin(1),
    ),
    "frame_difference": Case(
        [whole(12, 1080, 1920, high=256, dtype=u8)],
        lambda xp, x: xp.maximum(x[1:], x[:-1]) - xp.minimum(x[1:], x[:-1]),
    ),
    "equal_bytes": Case([whole(30 * M, high=4, dtype=u8)] * 2, lambda xp, a, b: (a == b).sum()),
    "half_relu": Case([normal(5000, 3000, dtype=f16)], lambda xp, x: xp.where(x > 0, x, x * 0.125)),
    "cross_product": Case([normal(2 * M, 3)] * 2, cross),
    "cosine_24": Case([normal(400000, 24)] * 2, cosine),
    "centre_points": Case([normal(2 * M, 3, dtype=f64)], lambda xp, x: x - x.mean(0)),
    "channel_means": Case([uniform(32, 300, 300, 4)], lambda xp, x: x.mean((1, 2))),
    "swap_colours": Case(
        [whole(3000, 4000, 3, high=256, dtype=u8)],
        lambda xp, x: x[:, :, ::-1].copy(),
        lambda t, x: x.flip(2),
    ),
    "bin_by_4": Case([uniform(4000, 4000)], lambda xp, x: x.reshape(-1, 4, 1000, 4).sum((1, 3))),
    "sobel": Case([normal(3000, 4000)], sobel),
    "smooth_15": Case(
        [normal(3 * M, dtype=f64), uniform(15, dtype=f64)],
        lambda xp, x, w: xp.correlate(x, w, "valid"),
        lambda t, x, w: t.nn.functional.conv1d(x[None, None], w[None, None])[0, 0],
    ),
    "upsample": Case(
        [normal(1500, 2000)],
        lambda xp, x: x.repeat(2, 0).repeat(2, 1),
        lambda t, x: x.repeat_interleave(2, 0).repeat_interleave(2, 1),
    ),
    "edge_lengths": Case(
        [normal(200000, 3), whole(2 * M, 2, high=200000)],
        lambda xp, p, e: xp.sqrt(((p[e[:, 0]] - p[e[:, 1]]) ** 2).sum(1)),
    ),
    "neighbour_max": Case(
        [normal(30000, 96), whole(20000, 12, high=30000)],
        lambda xp, x, i: x[i].max(1),
        lambda t, x, i: x[i].amax(1),
    ),
    "pick_labels": Case(
        [normal(M, 12), whole(M, 1, high=12)],
        lambda xp, x, i: xp.take_along_axis(x, i, 1),
        lambda t, x, i: x.gather(1, i),
    ),
    "std_middle": Case(
        [normal(100, 365, 400)], lambda xp, x: x.std(1), lambda t, x: x.std(1, correction=0)
    ),
    "log_sum_exp_columns": Case([normal(300, 40000)], log_sum_exp, lambda t, x: x.logsumexp(0)),
    "argmax_middle": Case([normal(8, 21, 90000)], lambda xp, x: x.argmax(1)),
    "symmetrize": Case([normal(3500, 3500)], lambda xp, x: (x + x.T) * 0.5),
    "rotate_axes": Case(
        [normal(200, 210, 220, dtype=f64)],
        lambda xp, x: x.transpose(2, 0, 1).copy(),
        lambda t, x: x.permute(2, 0, 1).contiguous(),
    ),
    "periodic_step": Case([normal(2500, 2500, dtype=f64)], ring),
    "gradient_3d": Case([normal(250, 250, 250)], lambda xp, u: (u[:, 2:] - u[:, :-2]) * 0.5),
    "inverse_square": Case([uniform(6 * M, dtype=f64)], lambda xp, x: x**-2 + x**0.5),
    "digits": Case([whole(10 * M, high=10**9, dtype=i32)], lambda xp, x: x // 100 % 10),
    "haversine": Case([uniform(2 * M, 2, dtype=f64)] * 2, haversine),
    "row_means_fortran": Case([fortran(uniform(20000, 600))], lambda xp, x: x.mean(1)),
    "scale_fortran": Case([fortran(normal(3000, 3000, dtype=f64))], lambda xp, x: x * 2 + 1),
    "running_count": Case(
        [normal(8 * M)], lambda xp, x: xp.cumsum(x > 0), lambda t, x: (x > 0).cumsum(0)
    ),
    "integral_image": Case([uniform(2500, 3000)], lambda xp, x: x.cumsum(0).cumsum(1)),
}
