"""Functions of neighbouring elements and of grids, as compositions of the others."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from .._dtypes import BOOL, INTEGERS, widened
from .._errors import GraphError, UnsupportedError
from .context import implements
from .recording import Value
from .shaping import at_least_1d, lengths
from .storage import ViewOp
from .tracer import Tracer, array, dtype_of, op, result_type
from .validation import validated


def _part(x: Any, axis: int, start: Any, stop: Any) -> Any:
    return x[(slice(None),) * axis + (slice(start, stop),)]


@validated(sliding_window_view, views=True)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    every = range(x.ndim)
    axes = every if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)

    def read(value: Value) -> Value:
        view: Any = Tracer(value)
        for along, width in zip(axes, lengths(window_shape), strict=True):
            if width > view.shape[along]:
                raise ValueError("window shape cannot be larger than input array shape")
            view = op("sliding_window_view", view, width, axis=along)
        return view.value

    return x.through(ViewOp("sliding_window_view", read, None))


def _correlation(x: Any, y: Any, mode: Any) -> Tracer:
    """Slides `y` along `x`, which is no shorter."""
    if y.shape[0] == 0:
        raise ValueError("an array to convolve or correlate cannot be empty")
    spare = y.shape[0] - 1
    widths = {"full": (spare, spare), "same": (spare - spare // 2, spare // 2), "valid": (0, 0)}
    before, after = widths[("valid", "same", "full")[mode] if isinstance(mode, int) else mode]
    dtype = result_type(x, y)
    x, y = (array(array(z, dtype), widened(dtype)) for z in (x, y))
    terms = _sliding_window_view(np.pad(x, (before, after)), y.shape[0]) * y
    if before or after:
        # The padding has no terms, not even with a weight that is infinite or NaN.
        is_real = np.pad(np.ones_like(x, BOOL), (before, after))
        terms = np.where(_sliding_window_view(is_real, y.shape[0]), terms, terms.dtype.type(0))
    return array(terms.sum(-1, terms.dtype), dtype)


@validated(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    x, y = at_least_1d(a), at_least_1d(v)
    x, y = (y, x) if y.shape[0] > x.shape[0] else (x, y)
    return _correlation(x, y[::-1], mode)


@validated(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    x, y = array(a), array(v)
    return _correlation(y, x, mode)[::-1] if y.shape[0] > x.shape[0] else _correlation(x, y, mode)


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    x = array(f, np.float64 if dtype_of(f) in INTEGERS else None)
    dtype = x.dtype if np.issubdtype(x.dtype, np.inexact) else np.float64
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if any(array(spacing).ndim for spacing in spacings):
        raise UnsupportedError(
            "kfuse traces numpy.gradient only with even spacing; "
            "`np.diff(y) / np.diff(t)` gives the slopes between uneven points"
        )
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    if len(steps) != len(axes):
        raise TypeError("gradient takes one spacing, or one for each axis")
    slopes = []
    for along, step in zip(axes, steps, strict=True):
        if x.shape[along] < 2:
            raise ValueError("a gradient needs at least two elements along its axis")
        first = (_part(x, along, 1, 2) - _part(x, along, None, 1)) / step
        inner = (_part(x, along, 2, None) - _part(x, along, None, -2)) / (2.0 * step)
        last = (_part(x, along, -1, None) - _part(x, along, -2, -1)) / step
        slopes.append(np.concatenate([first, inner, last], along, dtype=dtype, casting="unsafe"))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@validated(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = array(y)
    along = normalize_axis_index(axis, heights.ndim)
    if x is not None:
        places: Any = array(x)
        if places.ndim == 1:
            places = places.reshape([-1 if i == along else 1 for i in range(heights.ndim)])
        dx = np.diff(places, axis=axis)
    return (dx * (_part(heights, along, 1, None) + _part(heights, along, None, -1)) / 2.0).sum(
        along
    )


@implements(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids = [
        array(x).reshape([-1 if i == place else 1 for i in range(len(xi))])
        for x, place in zip(xi, places, strict=True)
    ]
    return tuple(grid.copy() for grid in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Any, ...]:
    vectors = [array(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return _meshgrid(
        *(np.flatnonzero(x) if x.dtype == BOOL else x for x in vectors), sparse=True, indexing="ij"
    )


@validated(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    if v.ndim == 2:
        return v.diagonal(k)
    offset = operator.index(k)
    columns = np.pad(v, (max(offset, 0), max(-offset, 0)))
    positions = op("arange", columns.shape[0])
    return np.where(positions - positions[:, None] == offset, columns, v.dtype.type(0))


@implements(np.cross)
def _cross(a: Any, b: Any) -> Any:
    x, y = array(a), array(b)
    if not (x.ndim and y.ndim and x.shape[-1] == y.shape[-1] == 3):
        raise GraphError(f"cross takes vectors of three elements, not {x!r} and {y!r}")
    pairs = [(1, 2), (2, 0), (0, 1)]
    return np.stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in pairs], -1)
