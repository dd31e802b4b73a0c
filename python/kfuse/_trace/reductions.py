"""Reductions and scans. NumPy is asked for the type that each computes in."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._dtypes import BOOL, FLOATS, DType, supported
from .assignment import deliver
from .context import implements
from .tracer import Tracer, array, dtype_of, op
from .validation import dummy, hints, validated


def axes_of(x: Tracer, axis: Any) -> tuple[int, ...]:
    """Where NumPy lets an axis of an array without any pass, it means none."""
    return normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)


def mask_of(x: Tracer, where: Any) -> Tracer:
    return op("broadcast_to", array(where, BOOL), x.value.shape)


def _computing_type(combine: np.ufunc, x: Tracer, dtype: Any, out: Any) -> DType:
    if dtype is not None or out is None:
        return supported(combine.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)
    kinds = dtype_of(out), x.dtype, None
    return supported(combine.resolve_dtypes(kinds, reduction=True, casting="unsafe")[0])


def _total(name: str, combine: np.ufunc) -> Callable[..., Tracer]:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        wanted = _computing_type(combine, array(a), dtype, out)
        x = array(a, wanted)
        if where is not True:
            x = op("where", mask_of(x, where), x, array(combine.identity, wanted))
        result = array(op(name, x, axes_of(x, axis), keepdims=bool(keepdims)), wanted)
        result = result if initial is None else combine(array(initial, wanted), result)
        return deliver(result, out, "unsafe")

    return validated(getattr(np, name))(total)


def _extreme(name: str, combine: np.ufunc) -> Callable[..., Tracer]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        wanted = _computing_type(combine, array(a), None, out)
        # The language orders numbers only.
        ordered = np.uint8 if wanted == BOOL else wanted
        x = array(array(a, wanted), ordered)
        start = None if initial is None else array(array(initial, wanted), ordered)
        if where is not True:
            x = op("where", mask_of(x, where), x, start)
        result = op(name, x, axes_of(x, axis), keepdims=bool(keepdims), initial=start)
        return deliver(array(result, wanted), out, "unsafe")

    return validated(getattr(np, name), getattr(np, f"a{name}"))(extreme)


def _position(name: str) -> None:
    @validated(getattr(np, name))
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Tracer:
        x = array(a)
        return deliver(op(name, x, axes_of(x, axis), keepdims=bool(keepdims)), out, "unsafe")


def _truth(name: str) -> None:
    @validated(getattr(np, name))
    def truth(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tracer:
        x = array(a, BOOL)
        x = x if where is True else op("where", mask_of(x, where), x, name == "all")
        return deliver(op(name, x, axes_of(x, axis), keepdims=bool(keepdims)), out, "unsafe")


def _scan(name: str, standard_name: str, combine: np.ufunc) -> None:
    @validated(getattr(np, name))
    def scan(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, initial: bool = False
    ) -> Tracer:
        wanted = _computing_type(combine, array(a), dtype, out)
        x = array(a, wanted)
        along = None if axis is None or not x.ndim else normalize_axis_index(axis, x.ndim)
        return deliver(array(op(name, x, along, include_initial=initial), wanted), out, "unsafe")

    @implements(getattr(np, standard_name))
    def standard(
        x: Any,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: Any = False,
    ) -> Tracer:
        getattr(np, standard_name)(dummy(x), axis=hints(axis), dtype=dtype, out=dummy(out))
        return scan(x, axis, dtype, out, bool(include_initial))


total, product = _total("sum", np.add), _total("prod", np.multiply)
greatest, least = _extreme("max", np.maximum), _extreme("min", np.minimum)
_position("argmax")
_position("argmin")
_truth("any")
_truth("all")
_scan("cumsum", "cumulative_sum", np.add)
_scan("cumprod", "cumulative_prod", np.multiply)


@validated(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return total(array(a, BOOL), axis, keepdims=keepdims)


def _total_ignoring_nan(function: Any, plain: Callable[..., Tracer], identity: int) -> None:
    @validated(function)
    @functools.wraps(plain)
    def ignoring(a: Any, *args: Any, **kwargs: Any) -> Tracer:
        x = array(a)
        return plain(np.where(x == x, x, x.dtype.type(identity)), *args, **kwargs)


def _extreme_ignoring_nan(function: Any, plain: Callable[..., Tracer], worst: float) -> None:
    @validated(function)
    def ignoring(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tracer:
        x = array(a)
        if x.dtype not in FLOATS:
            return plain(x, axis, out, keepdims)
        found = plain(np.where(x == x, x, array(worst, x.dtype)), axis, keepdims=keepdims)
        none = np.isnan(x).all(axis, keepdims=keepdims)
        return deliver(op("where", none, math.nan, found), out, "unsafe")


_total_ignoring_nan(np.nansum, total, 0)
_total_ignoring_nan(np.nanprod, product, 1)
_extreme_ignoring_nan(np.nanmax, greatest, -math.inf)
_extreme_ignoring_nan(np.nanmin, least, math.inf)


@validated(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tracer:
    bottom = least(a, axis, keepdims=keepdims)
    return np.subtract(greatest(a, axis, out, keepdims), bottom, out=out)


@validated(np.diff)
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
