"""Scatters, sorts, searches and masks for everyday.py."""

from typing import Any

import numpy as np
from everyday_cases import Case, M, Maker, f64, i16, i32, normal, u8, uniform, whole

# XLA has no result whose length depends on the data, and PyTorch lacks some functions.
NO_XLA, NO_TORCH = ("xla",), ("eager", "inductor")


def at(ufunc: str, shape: Any) -> Any:
    """A scatter into zeros of that shape, from indices for the first axes and then values."""

    def scatter(xp: Any, *arrays: Any) -> Any:
        *indices, values = arrays
        total = xp.zeros_like(values, shape=shape)
        if xp is not np:
            return getattr(total.at[tuple(indices)], ufunc[:3])(values)
        getattr(np, ufunc).at(total, tuple(indices), values)
        return total

    return scatter


def assign(xp: Any, x: Any, i: Any, values: Any) -> Any:
    if xp is not np:
        return x.at[i].set(values)
    x = x.copy()
    x[i] = values
    return x


def leak(xp: Any, x: Any) -> Any:
    x = x * 1
    x[x < 0] *= 0.125
    return x


def rising(count: int, high: int) -> Maker:
    """The starts of segments, of which none is empty."""
    return lambda rng: np.r_[0, 1 + np.sort(rng.choice(high - 1, count - 1, replace=False))]


def ordered(make: Maker) -> Maker:
    return lambda rng: np.sort(make(rng))


IRREGULAR = {
    "histogram": Case(
        [whole(8 * M, high=256, dtype=u8)],
        lambda xp, x: xp.bincount(x, minlength=256),
        jax=lambda xp, x: xp.bincount(x, length=256),
    ),
    "group_sums": Case(
        [whole(200000, high=4096), normal(200000, 64)],
        at("add", (4096, 64)),
        lambda t, i, v: v.new_zeros(4096, 64).index_add_(0, i, v),
    ),
    "filter": Case([normal(8 * M)] * 2, lambda xp, x, y: (x * y)[x > 0.5], without=NO_XLA),
    "sort_long": Case([normal(4 * M)], lambda xp, x: xp.sort(x), lambda t, x: x.sort()[0]),
    "argsort_long": Case([normal(M, dtype=f64)], lambda xp, x: xp.argsort(x, stable=True)),
    "median_rows": Case(
        [normal(100000, 25)], lambda xp, x: xp.median(x, axis=1), lambda t, x: x.median(1)[0]
    ),
    "top_10": Case(
        [normal(256, 32000)],
        lambda xp, x: xp.sort(x, axis=1)[:, -10:],
        lambda t, x: x.topk(10)[0].flip(1),
    ),
    "interpolate": Case(
        [
            uniform(2 * M, dtype=f64),
            lambda rng: np.linspace(0, 3, 1000) ** 2,
            normal(1000, dtype=f64),
        ],
        lambda xp, x, knots, values: xp.interp(x, knots, values),
        without=NO_TORCH,
    ),
}

MORE_IRREGULAR = {
    "histogram_of_floats": Case(
        [normal(4 * M, dtype=f64)],
        lambda xp, x: xp.histogram(x * x, 100, (0, 9))[0],
        lambda t, x: t.histc(x * x, 100, 0, 9),
    ),
    "weighted_counts": Case(
        [whole(4 * M, high=1000, dtype=i32), uniform(4 * M, dtype=f64)],
        lambda xp, i, w: xp.bincount(i, w),
        jax=lambda xp, i, w: xp.bincount(i, w, length=1000),
    ),
    "deposit": Case(
        [*[whole(2 * M, high=512)] * 2, uniform(2 * M)],
        at("add", (512, 512)),
        lambda t, i, j, v: v.new_zeros(512, 512).index_put_((i, j), v, accumulate=True),
    ),
    "group_sums_3": Case(
        [whole(M, high=50), normal(M, 3, dtype=f64)],
        at("add", (50, 3)),
        lambda t, i, v: v.new_zeros(50, 3).index_add_(0, i, v),
    ),
    "group_maxima": Case(
        [whole(4 * M, high=100000), uniform(4 * M)],
        at("maximum", 100000),
        lambda t, i, v: v.new_zeros(100000).scatter_reduce_(0, i, v, "amax"),
    ),
    "assign_rows": Case(
        [normal(100000, 32), lambda rng: rng.permutation(100000)[:30000], normal(30000, 32)],
        assign,
        lambda t, x, i, v: x.index_copy(0, i, v),
    ),
    "sparse_product": Case(
        [
            uniform(2 * M, dtype=f64),
            whole(2 * M, high=100000),
            rising(100000, 2 * M),
            uniform(100000, dtype=f64),
        ],
        lambda xp, data, columns, starts, x: xp.add.reduceat(data * x[columns], starts),
        without=NO_XLA + NO_TORCH,
    ),
    "sort_ints": Case(
        [whole(2 * M, high=1 << 40)], lambda xp, x: xp.sort(x), lambda t, x: x.sort()[0]
    ),
    "sort_rows_8": Case([normal(M // 2, 8)], lambda xp, x: xp.sort(x), lambda t, x: x.sort()[0]),
    "sort_columns": Case(
        [normal(1000, 2000, dtype=f64)], lambda xp, x: xp.sort(x, 0), lambda t, x: x.sort(0)[0]
    ),
    "argsort_rows": Case(
        [whole(4000, 500, high=30000, dtype=i16)], lambda xp, x: xp.argsort(x, stable=True)
    ),
    "nearest_5": Case(
        [normal(2000, 5000)],
        lambda xp, x: xp.argsort(x, stable=True)[:, :5],
        lambda t, x: x.topk(5, largest=False)[1],
    ),
    "median_long": Case([uniform(4 * M + 1, dtype=f64)], lambda xp, x: xp.median(x)),
    "median_of_frames": Case(
        [whole(9, 1000, 1000, high=256, dtype=u8)],
        lambda xp, x: xp.median(x, axis=0),
        lambda t, x: x.median(0)[0],
    ),
    "quartiles_rows": Case(
        [normal(5000, 400)],
        lambda xp, x: xp.quantile(x, np.array([0.25, 0.75]), axis=1),
        lambda t, x: x.quantile(t.tensor([0.25, 0.75]), 1),
    ),
    "search_large": Case(
        [ordered(normal(M)), normal(M)], lambda xp, table, x: xp.searchsorted(table, x)
    ),
    "membership": Case(
        [whole(2 * M, high=10**6), whole(5000, high=10**6)],
        lambda xp, x, some: xp.isin(x, some),
        jax=lambda xp, x, some: xp.isin(x, some, method="binary_search"),
    ),
    "drawdown": Case(
        [normal(8 * M, dtype=f64)],
        lambda xp, x: xp.maximum.accumulate(x) - x,
        lambda t, x: x.cummax(0)[0] - x,
    ),
    "filter_rows": Case([normal(M, 6)], lambda xp, x: x[x[:, 0] > 1], without=NO_XLA),
    "positions": Case([normal(3000, 3000)], lambda xp, x: xp.argwhere(x > 2), without=NO_XLA),
    "masked_update": Case([normal(8 * M)], leak, jax=lambda xp, x: xp.where(x < 0, x * 0.125, x)),
    "distinct": Case(
        [whole(2 * M, high=50000, dtype=i32)], lambda xp, x: xp.unique(x), without=NO_XLA
    ),
}
