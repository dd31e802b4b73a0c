"""Reductions, scans and statistics. NumPy is asked for the type of each result."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._dtypes import BOOL, FLOATS, DType, supported
from .._errors import UnsupportedError
from .context import implements
from .tracer import Tracer, array, deliver, op, result_type


def _axes(x: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _type_of(function: Callable[..., Any], x: Tracer, dtype: Any) -> DType:
    return supported(function(np.ones(1, x.dtype), dtype=dtype).dtype)


def _total(name: str, function: Callable[..., Any], combine: np.ufunc) -> Callable[..., Tracer]:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        x = array(a)
        wanted = _type_of(function, x, dtype if dtype is not None else getattr(out, "dtype", None))
        x = array(x, wanted)
        if where is not True:
            x = array(np.where(where, x, wanted.type(combine.identity)))
        result = array(op(name, x, _axes(x, axis), keepdims=bool(keepdims)), wanted)
        result = result if initial is None else combine(array(initial, wanted), result)
        return deliver(result, out, "unsafe")

    return implements(function)(total)


def _extreme(name: str, *functions: Any) -> Callable[..., Tracer]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        x = array(a)
        # The language orders numbers only.
        wide = array(x, np.uint8) if x.dtype == BOOL else x
        start = None if initial is None else array(initial, wide.dtype)
        if where is not True:
            if start is None:
                raise ValueError(f"{name} has no identity, so `where` needs `initial`")
            wide = op("where", array(where, BOOL), wide, start)
        result = op(name, wide, _axes(x, axis), keepdims=bool(keepdims), initial=start)
        return deliver(array(result, x.dtype), out)

    return implements(*functions)(extreme)


def _position(name: str) -> None:
    @implements(getattr(np, name))
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Tracer:
        x = array(a)
        return deliver(op(name, x, _axes(x, axis), keepdims=bool(keepdims)), out)


def _truth(name: str) -> None:
    @implements(getattr(np, name))
    def truth(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tracer:
        x = array(a if where is True else np.where(where, array(a, BOOL), name == "all"))
        return deliver(op(name, x, _axes(x, axis), keepdims=bool(keepdims)), out)


def _scan(name: str, standard_name: str) -> None:
    @implements(getattr(np, name), getattr(np, standard_name))
    def scan(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        *,
        include_initial: bool = False,
    ) -> Tracer:
        x = array(a)
        wanted = _type_of(getattr(np, name), x, dtype)
        along = None if axis is None else normalize_axis_index(axis, x.ndim)
        result = op(name, array(x, wanted), along, include_initial=bool(include_initial))
        return deliver(array(result, wanted), out, "unsafe")


_sum, _prod = _total("sum", np.sum, np.add), _total("prod", np.prod, np.multiply)
_max, _min = _extreme("max", np.max, np.amax), _extreme("min", np.min, np.amin)
_position("argmax")
_position("argmin")
_truth("any")
_truth("all")
_scan("cumsum", "cumulative_sum")
_scan("cumprod", "cumulative_prod")


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _sum(array(a, BOOL), axis, keepdims=keepdims)


def _as_floats(a: Any, dtype: Any) -> Tracer:
    x = array(a)
    return array(x, _type_of(np.mean, x, dtype))


def _count(x: Tracer, axis: Any, keepdims: bool, where: Any) -> Tracer:
    counted = _count_nonzero(op("broadcast_to", array(where), x.shape), axis, keepdims=keepdims)
    return array(counted, x.dtype)


def _widened(x: Tracer) -> Tracer:
    return array(x, np.promote_types(x.dtype, np.float32))


@implements(np.mean)
def _mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    x = _as_floats(a, dtype)
    if where is True and x.dtype in FLOATS:
        return deliver(op("mean", x, _axes(x, axis), keepdims=bool(keepdims)), out)
    wide = _widened(x)
    total = _sum(wide, axis, keepdims=keepdims, where=where)
    return deliver(array(total / _count(wide, axis, keepdims, where), x.dtype), out)


def _spread(name: str) -> Callable[..., Tracer]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        correction: Any = None,
    ) -> Tracer:
        x, less = _as_floats(a, dtype), float(ddof if correction is None else correction)
        if where is True:
            return deliver(op(name, x, _axes(x, axis), keepdims=bool(keepdims), ddof=less), out)
        wide = _widened(x)
        distance = wide - _mean(wide, axis, keepdims=True, where=where)
        total = _sum(distance * distance, axis, keepdims=keepdims, where=where)
        variance = total / np.maximum(_count(wide, axis, keepdims, where) - less, 0)
        return deliver(array(variance if name == "var" else np.sqrt(variance), x.dtype), out)

    return implements(getattr(np, name))(spread)


def _ignoring_nan(function: Any, plain: Callable[..., Tracer]) -> None:
    @implements(function)
    def ignoring(a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Tracer:
        x = array(a)
        return plain(x, *args, where=(x == x) & where, **kwargs)


def _extreme_ignoring_nan(function: Any, plain: Callable[..., Tracer], worst: float) -> None:
    @implements(function)
    def ignoring(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tracer:
        x = array(a)
        if x.dtype not in FLOATS:
            return plain(x, axis, out, keepdims)
        found = plain(np.where(x == x, x, array(worst, x.dtype)), axis, keepdims=keepdims)
        none = np.isnan(x).all(axis, keepdims=keepdims)
        return deliver(op("where", none, math.nan, found), out)


_ignoring_nan(np.nansum, _sum)
_ignoring_nan(np.nanprod, _prod)
_ignoring_nan(np.nanmean, _mean)
_ignoring_nan(np.nanvar, _spread("var"))
_ignoring_nan(np.nanstd, _spread("std"))
_extreme_ignoring_nan(np.nanmax, _max, -math.inf)
_extreme_ignoring_nan(np.nanmin, _min, math.inf)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tracer:
    return deliver(_max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims), out)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    x = array(a)
    w = array(weights, result_type(x, array(weights), *[np.float64(0)] * (x.dtype not in FLOATS)))
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[i] for i in _axes(x, axis)):
            raise ValueError(f"the weights {w!r} have neither the shape of {x!r} nor of its axes")
        axes = _axes(x, axis)
        w = w.transpose(np.argsort(axes).tolist())
        w = w.reshape([n if i in axes else 1 for i, n in enumerate(x.shape)])
    return _sum(x * w, axis, keepdims=keepdims) / _sum(w, axis, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = _as_floats(x, None)
    if ord == 2:
        return np.sqrt(_sum(x * x, axis, keepdims=keepdims))
    if ord in (math.inf, -math.inf):
        return (_max if ord > 0 else _min)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return _sum(array(x != 0, x.dtype), axis, keepdims=keepdims)
    return _sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or ord == "fro":
        ord = 2
    elif len(_axes(x, axis)) != 1:
        raise UnsupportedError(f"kfuse cannot trace numpy.linalg.norm of matrices with ord={ord}")
    return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x: Any = array(a)
    if n == 0:
        return x
    along = normalize_axis_index(axis, x.ndim)
    edge = (*x.shape[:along], 1, *x.shape[along + 1 :])
    parts = [array(part) for part in (prepend, x, append) if part is not None]
    x = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], along)
    whole = (slice(None),) * along
    for _ in range(operator.index(n)):
        later, earlier = x[(*whole, slice(1, None))], x[(*whole, slice(-1))]
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x
