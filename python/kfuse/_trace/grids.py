"""Functions of neighbouring elements and of grids, as compositions of the others."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from .._errors import UnsupportedError
from .context import implements
from .draft import Value
from .shaping import lengths
from .storage import Window
from .tracer import Tracer, array, op, result_type


def _part(x: Any, axis: int, start: Any, stop: Any) -> Any:
    return x[(slice(None),) * axis + (slice(start, stop),)]


@implements(sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    every = range(x.ndim)
    axes = every if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)

    def read(value: Value) -> Value:
        view: Any = Tracer(value)
        for along, width in zip(axes, lengths(window_shape), strict=True):
            count = view.shape[along] - width + 1
            if count < 1:
                raise ValueError("window shape cannot be larger than input array shape")
            positions = op("arange", count)[:, None] + op("arange", width)
            view = np.moveaxis(view.take(positions, along), along + 1, -1)
        return view.value

    return x.through(Window("sliding_window_view", read, None))


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    x: Any = array(a)
    y: Any = array(v)
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError("convolve takes arrays with one axis")
    x, y = (y, x) if y.shape[0] > x.shape[0] else (x, y)
    spare = y.shape[0] - 1
    widths = {"full": (spare, spare), "same": (spare - spare // 2, spare // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    terms = _sliding_window_view(np.pad(x, widths[mode]), y.shape[0]) * y[::-1]
    return terms.sum(-1, terms.dtype)


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    x = array(f, result_type(f, 1.0))
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if any(array(spacing).ndim for spacing in spacings):
        raise UnsupportedError("kfuse traces numpy.gradient only with even spacing")
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = []
    for along, step in zip(axes, steps, strict=True):
        if x.shape[along] < 2:
            raise ValueError("a gradient needs at least two elements along its axis")
        first = (_part(x, along, 1, 2) - _part(x, along, None, 1)) / step
        inner = (_part(x, along, 2, None) - _part(x, along, None, -2)) / (2.0 * step)
        last = (_part(x, along, -1, None) - _part(x, along, -2, -1)) / step
        slopes.append(np.concatenate([first, inner, last], along, dtype=x.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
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


@implements(np.diag)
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
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise ValueError("cross takes vectors of three elements")
    pairs = [(1, 2), (2, 0), (0, 1)]
    return np.stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in pairs], -1)
