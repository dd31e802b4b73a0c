"""The cases of everyday.py: NumPy as people write it, and PyTorch's own way where that differs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from workload import Array

Maker = Callable[[np.random.Generator], Array]

M, f16, f64, u8, i16, i32 = 1 << 20, np.float16, np.float64, np.uint8, np.int16, np.int32


@dataclass
class Case:
    inputs: list[Maker]
    # Each takes the library's namespace, and then the arrays.
    numpy: Callable[..., Any]
    torch: Callable[..., Any] | None = None
    # The inputs that keep their size where gpu.py repeats the others.
    fixed: tuple[int, ...] = ()
    # JAX's own way, and the peers that have none.
    jax: Callable[..., Any] | None = None
    without: tuple[str, ...] = ()

    def arrays(self) -> list[Array]:
        rng = np.random.default_rng(0)
        return [make(rng) for make in self.inputs]


def normal(*shape: int, dtype: Any = np.float32) -> Maker:
    return lambda rng: rng.standard_normal(shape).astype(dtype)


def uniform(*shape: int, high: float = 2.0, dtype: Any = np.float32) -> Maker:
    return lambda rng: rng.uniform(0.5, high, shape).astype(dtype)


def whole(*shape: int, high: int, low: int = 0, dtype: Any = np.int64) -> Maker:
    return lambda rng: rng.integers(low, high, shape).astype(dtype)


def fortran(make: Maker) -> Maker:
    return lambda rng: np.asfortranarray(make(rng))


def softmax(xp: Any, x: Any, axis: int = -1) -> Any:
    e = xp.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def laplace(xp: Any, u: Any) -> Any:
    near = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return near + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


def blur(xp: Any, x: Any) -> Any:
    return (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] + x[1:-1, 1:-1]) * 0.2


def gravity(xp: Any, p: Any, m: Any) -> Any:
    d = p[None, :, :] - p[:, None, :]
    r2 = (d * d).sum(-1) + 0.01
    return (d * (m / (r2 * xp.sqrt(r2)))[:, :, None]).sum(1)


def life(xp: Any, g: Any) -> Any:
    n = sum(xp.roll(g, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - g
    return (n == 3) | ((g == 1) & (n == 2))


LOOPS = {
    "sum_all": Case([normal(16 * M)], lambda xp, x: x.sum()),
    "sum_last_3": Case([normal(4 * M, 3)], lambda xp, x: (x * x).sum(1)),
    "mean_of_3_columns": Case([uniform(4 * M, 3)], lambda xp, x: x.mean(0)),
    "sum_middle": Case([normal(256, 200, 300)], lambda xp, x: x.sum(1)),
    "cumsum_long": Case(
        [uniform(8 * M, dtype=f64)], lambda xp, x: xp.cumsum(x), lambda t, x: x.cumsum(0)
    ),
    "cumsum_columns": Case(
        [uniform(4000, 2000)], lambda xp, x: xp.cumsum(x, 0), lambda t, x: x.cumsum(0)
    ),
    "argmax_long": Case([normal(16 * M)], lambda xp, x: x.argmax()),
    "argmax_rows": Case([normal(16000, 1000)], lambda xp, x: x.argmax(1)),
    "argmax_columns": Case([normal(4000, 4000)], lambda xp, x: x.argmax(0)),
    "max_bytes": Case(
        [whole(4000, 8000, high=250, dtype=u8)], lambda xp, x: x.max(1), lambda t, x: x.amax(1)
    ),
    "count_above": Case([normal(16 * M)], lambda xp, x: (x > 1).sum()),
    "softmax_rows": Case([normal(16000, 1000)], softmax, lambda t, x: x.softmax(-1)),
    "softmax_columns": Case(
        [normal(4000, 4000)], lambda xp, x: softmax(xp, x, 0), lambda t, x: x.softmax(0)
    ),
    "zscore_tall": Case(
        [normal(M, 10, dtype=f64)],
        lambda xp, x: (x - x.mean(0)) / x.std(0),
        lambda t, x: (x - x.mean(0)) / x.std(0, correction=0),
    ),
    "grey": Case(
        [whole(2160, 3840, 3, high=256, dtype=u8), uniform(3)],
        lambda xp, x, w: (x * w).sum(-1),
        lambda t, x, w: x.float() @ w,
        fixed=(1,),
    ),
    "blend_bytes": Case(
        [whole(2160, 3840, 3, high=256, dtype=u8)] * 2, lambda xp, a, b: (a >> 1) + (b >> 1)
    ),
    "channels_first": Case(
        [normal(16, 224, 224, 3)],
        lambda xp, x: x.transpose(0, 3, 1, 2).copy(),
        lambda t, x: x.permute(0, 3, 1, 2).contiguous(),
    ),
    "transpose": Case(
        [normal(3000, 3000, dtype=f64)], lambda xp, x: x.T.copy(), lambda t, x: x.T.contiguous()
    ),
    "lookup": Case(
        [normal(65536), whole(8 * M, high=65536, dtype=i32)],
        lambda xp, x, i: x[i],
        lambda t, x, i: x.index_select(0, i),
        fixed=(0,),
    ),
    "embedding_bag": Case(
        [normal(50000, 128), whole(4096, 32, high=50000)],
        lambda xp, x, i: x[i].sum(1),
        lambda t, x, i: t.nn.functional.embedding_bag(i, x, mode="sum"),
        fixed=(0,),
    ),
    "integer_remainder": Case([whole(4 * M, high=1 << 40)], lambda xp, x: x % 1000 + x // 86400),
    "float_remainder": Case([uniform(4 * M, high=100, dtype=f64)], lambda xp, x: x % 6.25),
    "power": Case([uniform(4 * M)], lambda xp, x: x**2.2),
    "cubic": Case([normal(4 * M, dtype=f64)], lambda xp, x: x**3 - 2 * x**2 + 1),
    "wave": Case([normal(4 * M, dtype=f64)], lambda xp, x: xp.sin(x) * xp.exp(-x * x)),
    "laplace_3d": Case([normal(200, 200, 200, dtype=f64)], laplace),
    "life": Case([whole(4000, 4000, high=2, dtype=u8)], life),
    "pool_by_reshape": Case(
        [normal(16, 64, 112, 112)],
        lambda xp, x: x.reshape(-1, 64, 56, 2, 56, 2).max((3, 5)),
        lambda t, x: t.nn.functional.max_pool2d(x, 2),
    ),
    "fir": Case(
        [normal(2 * M), normal(63)],
        lambda xp, x, w: xp.convolve(x, w, "valid"),
        lambda t, x, w: t.nn.functional.conv1d(x[None, None], w.flip(0)[None, None])[0, 0],
        fixed=(1,),
    ),
    "gravity": Case([normal(2000, 3, dtype=f64), uniform(2000, dtype=f64)], gravity, fixed=(0, 1)),
}

# Cases of the same kinds, with other shapes, types and layouts.
NEIGHBOURS = {
    "min_last_4": Case([normal(3 * M, 4)], lambda xp, x: x.min(1), lambda t, x: x.amin(1)),
    "norm_last_2": Case(
        [normal(4 * M, 2, dtype=f64)], lambda xp, x: x / xp.sqrt((x * x).sum(1))[:, None]
    ),
    "sum_first_5": Case([normal(5, 3 * M)], lambda xp, x: x.sum(0)),
    "sum_outer_two": Case([normal(64, 300, 700)], lambda xp, x: x.sum((0, 2))),
    "min_shorts_columns": Case(
        [whole(4000, 4000, high=30000, dtype=i16)], lambda xp, x: x.min(0), lambda t, x: x.amin(0)
    ),
    "sum_bytes": Case([whole(4000, 8000, high=256, dtype=u8)], lambda xp, x: x.sum(1)),
    "threshold_bytes": Case(
        [whole(4000, 8000, high=256, dtype=u8)], lambda xp, x: xp.where(x > 100, x, x >> 2)
    ),
    "any_rows": Case([normal(8000, 2000)], lambda xp, x: (x > 4).any(1)),
    "channels_last": Case(
        [normal(16, 3, 448, 448)],
        lambda xp, x: x.transpose(0, 2, 3, 1).copy(),
        lambda t, x: x.permute(0, 2, 3, 1).contiguous(),
    ),
    "swap_heads": Case(
        [normal(16, 512, 12, 64)],
        lambda xp, x: x.transpose(0, 2, 1, 3).copy(),
        lambda t, x: x.permute(0, 2, 1, 3).contiguous(),
    ),
    "transpose_bytes": Case(
        [whole(5000, 5001, high=256, dtype=u8)],
        lambda xp, x: x.T.copy(),
        lambda t, x: x.T.contiguous(),
    ),
    "mean_pool_3": Case(
        [normal(8, 64, 120, 120)], lambda xp, x: x.reshape(-1, 64, 40, 3, 40, 3).mean((3, 5))
    ),
    "downsample": Case([normal(4000, 4000)], lambda xp, x: x[::2, ::2] * 2),
    "blur_rgb": Case([normal(1080, 1920, 3)], blur),
    "moving_mean": Case(
        [normal(4 * M)],
        lambda xp, x: xp.convolve(x, xp.ones(9, x.dtype) / 9, "same"),
        lambda t, x: t.nn.functional.avg_pool1d(x[None], 9, 1, 4)[0],
    ),
    "take_rows": Case(
        [normal(100000, 64), whole(200000, high=100000)], lambda xp, x, i: x[i], fixed=(0,)
    ),
    "take_columns": Case(
        [normal(4000, 2000), whole(1000, high=2000)], lambda xp, x, i: x[:, i], fixed=(1,)
    ),
    "palette": Case(
        [normal(256, 3), whole(2000, 2000, high=256, dtype=i32)], lambda xp, x, i: x[i], fixed=(0,)
    ),
    "cumsum_rows": Case(
        [uniform(4000, 2001)], lambda xp, x: xp.cumsum(x, 1), lambda t, x: x.cumsum(1)
    ),
    "cumsum_tall": Case(
        [uniform(2 * M, 3)], lambda xp, x: xp.cumsum(x, 0), lambda t, x: x.cumsum(0)
    ),
    "argmin_last_10": Case([normal(M, 10)], lambda xp, x: x.argmin(1)),
    "var_fortran": Case(
        [fortran(normal(3000, 3000))], lambda xp, x: x.var(0), lambda t, x: x.var(0, correction=0)
    ),
    "sum_fortran": Case([fortran(normal(2048, 2048))], lambda xp, x: x.sum(0)),
    "total_fortran": Case([fortran(uniform(3000, 3000))], lambda xp, x: x.sum()),
    "softmax_middle": Case(
        [normal(64, 50, 4000)], lambda xp, x: softmax(xp, x, 1), lambda t, x: x.softmax(1)
    ),
    "half_axpy": Case([normal(16 * M, dtype=f16)] * 2, lambda xp, a, b: a * 2 + b),
    "divide_ints": Case(
        [whole(8 * M, high=10**6, dtype=i32), whole(8 * M, low=1, high=1000, dtype=i32)],
        lambda xp, a, b: a // b,
    ),
    "scale_rgb": Case([normal(4 * M, 3), uniform(3)], lambda xp, x, w: x * w + w, fixed=(1,)),
    "diff_rows": Case([normal(2 * M, 6, dtype=f64)], lambda xp, x: x[:, 1:] - x[:, :-1]),
    "log_ratio": Case([uniform(4 * M, dtype=f64)] * 2, lambda xp, a, b: xp.log(a / (b + 1))),
}

GROUPS = {"loops": LOOPS, "neighbours": NEIGHBOURS}
