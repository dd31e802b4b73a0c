"""The functions that make an array: from traced values, with `_like` or with `like=`."""

import operator
from typing import Any

import numpy as np

from .._dtypes import INTEGERS
from .._plain import plain
from .assignment import assigned, stored, writable
from .context import implements
from .number import Number, hint
from .shaping import at_least_1d, lengths
from .sharing import shared
from .storage import ViewOp
from .tracer import Tracer, array, holds_traced, op, result_type
from .validation import validated

_WIDE = (np.int32, np.int64, np.float32, np.float64)


def _fill(number: Any, dtype: Any) -> Any:
    return np.full((), number, dtype)[()]


@implements(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Tracer:
    dims = lengths(shape)
    if any(n < 0 for n in dims):
        raise ValueError("negative dimensions are not allowed")
    is_typeless = dtype is None or type(fill_value) in (list, tuple)
    value = array(array(fill_value), dtype) if is_typeless else stored(fill_value, dtype, _fill)
    value = value.reshape(value.shape[max(value.ndim - len(dims), 0) :])
    return Tracer(op("broadcast_to", value, dims).value)


@implements(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Tracer:
    return _full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


def _filled(name: str, value: int) -> None:
    @implements(getattr(np, name))
    def new(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tracer:
        return _full(shape, value, np.dtype(dtype))

    @implements(getattr(np, f"{name}_like"))
    def like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Tracer:
        return _full_like(a, value, dtype, shape=shape)


_filled("zeros", 0)
_filled("ones", 1)
_filled("empty", 0)


@implements(np.asarray, np.asanyarray)
def _asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
) -> Tracer:
    if not (holds_traced(a) or np.isscalar(a) or isinstance(a, list | tuple)):
        return shared(np.asarray(plain(a), dtype, order, copy=copy))
    x = array(a, dtype)
    if copy is False and (x is not a or x.is_scalar):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if copy or x.is_scalar:
        return Tracer(x.value)
    if order in (None, "K", "A"):
        return x
    return x.through(ViewOp(f"order={order!r}", lambda value: value, None, may_copy=True))


@implements(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return _asarray(at_least_1d(a) if holds_traced(a) else np.atleast_1d(a), dtype, "C")


@implements(np.array)
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tracer:
    x = _asarray(object, dtype, order, copy=copy)
    return x[(None,) * (ndmin - x.ndim) + (...,)] if ndmin > x.ndim else x


@validated(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    count, wide = operator.index(num), result_type(start, stop, 1.0)
    first: Any = array(start, wide)
    last: Any = array(stop, wide)
    span: Any = np.subtract(last, first)
    points: Any = array(op("arange", count), wide).reshape((count,) + (1,) * span.ndim)
    if (gaps := count - bool(endpoint)) > 0:
        step = span / gaps
        # A step that underflows would lose the span.
        points = np.where((step == 0).any(), points / gaps * span, points * step) + first
    else:
        step, points = np.nan, points * span + first
    if endpoint and count > 1:
        points[-1] = last
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = array(np.floor(points) if np.dtype(dtype) in INTEGERS else points, dtype)
    return (points, step) if retstep else points


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = writable(a)
    shape = tuple(map(operator.index, x.shape))
    marks = np.zeros(shape, bool)
    np.fill_diagonal(marks, True, wrap)
    places, values = np.nonzero(marks), assigned(val, x.dtype).ravel()
    if values.size:
        x[places] = values[np.arange(len(places[0])) % operator.index(values.size)]


def _pinned(bound: Any) -> Any:
    return bound.pin() if type(bound) is Number else bound


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tracer:
    if stop is None:
        start, stop = 0, start
    # A traced array is refused here, as any length from one is.
    bounds = [int(x) if type(x) is Tracer else hint(x) for x in (start, stop, step)]
    # NumPy converts the first two elements and adds their difference, which shows in other types.
    is_wide = np.result_type(np.int64, *bounds) == np.int64 and (
        dtype is None or np.dtype(dtype) in _WIDE
    )
    if not (is_wide and all(isinstance(bound, int | np.integer) for bound in bounds)):
        return array(np.arange(*map(_pinned, (start, stop, step)), dtype=dtype))
    if step == 0:
        raise ZeroDivisionError("division by zero")
    # The language refuses a negative length, where NumPy gives none.
    stop = max(stop, start) if step > 0 else min(stop, start)
    return array(op("arange", start, stop, int(step)), dtype)
