"""Means, spreads and norms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, FLOATS, DType, supported, widened
from .._errors import UnsupportedError
from .._faults import Fault
from .assignment import deliver
from .reductions import axes_of, greatest, least, mask_of, total
from .tracer import Tracer, array, checked, dtype_of, op, result_type
from .validation import validated


def _mean_type(x: Tracer, dtype: Any) -> DType:
    return supported(dtype if dtype is not None else x.dtype if x.dtype in FLOATS else np.float64)


def _is_usual(x: Tracer, dtype: Any, out: Any, where: Any) -> bool:
    """Whether all is computed in one type of floats, as the language's statistics are."""
    wanted = _mean_type(x, None)
    others = [np.dtype(dtype)] * (dtype is not None) + ([] if out is None else [dtype_of(out)])
    return where is True and all(other == wanted for other in others)


def _count(x: Tracer, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return math.prod(x.shape[i] for i in axes_of(x, axis))
    # The mask is counted before it is broadcast.
    mask, shape = array(where, BOOL), mask_of(x, where).value.shape
    own = (1,) * (x.ndim - mask.ndim) + mask.value.shape
    copies = math.prod(x.shape[i] for i in axes_of(x, axis) if own[i] != shape[i])
    count: Any = total(op("reshape", mask, own), axis, keepdims=keepdims)
    return count if type(copies) is int and copies == 1 else count * copies


def _sum(x: Tracer, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any) -> Tracer:
    """The sum as `out` would hold it. With no type asked for, 16-bit floats stay widened."""
    if dtype is None and (x.dtype not in FLOATS or x.itemsize == 2):
        dtype = widened(_mean_type(x, None))
    place: Any = None if out is None else np.empty_like(array(out))
    return total(x, axis, dtype, place, keepdims, where=where)


def _share(amount: Tracer, count: Any, less: Any = 0) -> Tracer:
    """`amount / max(count - less, 0)`, in the type of `amount`."""
    wide = widened(_mean_type(amount, None))
    divisor = array(count, wide) if less == 0 else np.maximum(array(count, wide) - float(less), 0)
    return array(array(amount, wide) / divisor, amount.dtype)


def _finish(result: Any, x: Tracer, dtype: Any, out: Any) -> Tracer:
    return array(result, _mean_type(x, dtype)) if out is None else deliver(result, out, "unsafe")


@validated(np.mean)
def _mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    x = array(a)
    if _is_usual(x, dtype, out, where):
        floats = array(x, _mean_type(x, None))
        return deliver(op("mean", floats, axes_of(x, axis), keepdims=bool(keepdims)), out)
    amount = _sum(x, axis, dtype, out, keepdims, where)
    return _finish(_share(amount, _count(x, axis, keepdims, where)), x, dtype, out)


def _spread(name: str, ignores_nan: bool = False) -> Callable[..., Tracer]:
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
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        x, less = array(a), float(ddof if correction is None else correction)
        skips = ignores_nan and x.dtype in FLOATS
        where = (x == x) & mask_of(x, where) if skips else where
        if _is_usual(x, dtype, out, where):
            floats, axes = array(x, _mean_type(x, None)), axes_of(x, axis)
            return deliver(op(name, floats, axes, keepdims=bool(keepdims), ddof=less), out)
        distance = x - _share(_sum(x, axis, dtype, None, True, where), _count(x, axis, True, where))
        squares = _sum(distance * distance, axis, dtype, out, keepdims, where)
        count = _count(x, axis, keepdims, where)
        variance = _share(squares, count, less)
        if skips:
            variance = op("where", count > math.floor(less), variance, math.nan)
        return _finish(variance if name == "var" else np.sqrt(variance), x, dtype, out)

    return spread


validated(np.var)(_spread("var"))
validated(np.std)(_spread("std"))
validated(np.nanvar)(_spread("var", ignores_nan=True))
validated(np.nanstd)(_spread("std", ignores_nan=True))


@validated(np.nanmean)
def _nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    x = array(a)
    where = (x == x) & mask_of(x, where) if x.dtype in FLOATS else where
    return _mean(x, axis, dtype, out, keepdims, where=where)


@validated(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    x = array(a)
    w = array(weights, result_type(x, array(weights), *[np.float64(0)] * (x.dtype not in FLOATS)))
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[i] for i in axes_of(x, axis)):
            raise ValueError(f"the weights {w!r} have neither the shape of {x!r} nor of its axes")
        axes = axes_of(x, axis)
        w = w.transpose(np.argsort(axes).tolist())
        w = w.reshape([n if i in axes else 1 for i, n in enumerate(x.shape)])
    scale = total(w, axis, keepdims=keepdims)
    return total(x * w, axis, keepdims=keepdims) / checked(scale, scale == 0, Fault.ZERO_WEIGHTS)


@validated(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = array(x, None if np.issubdtype(dtype_of(x), np.inexact) else np.float64)
    if ord is None or ord == 2:
        return np.sqrt(total(x * x, axis, keepdims=keepdims))
    if ord == math.inf:
        return greatest(abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return least(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return total(array(x != 0, x.dtype), axis, keepdims=keepdims)
    if ord == 1:
        return total(abs(x), axis, keepdims=keepdims)
    powers = op("pow", abs(x), array(ord, x.dtype))
    return op("pow", total(powers, axis, keepdims=keepdims), array(1 / ord, x.dtype))


@validated(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or isinstance(ord, str) and ord in ("fro", "f"):
        ord = 2
    elif len(axes_of(x, axis)) != 1:
        raise UnsupportedError(
            f"kfuse cannot trace numpy.linalg.norm of matrices with ord={ord}; write "
            "`abs(x).sum(0).max()` for 1 and `abs(x).sum(1).max()` for inf, and take a norm that "
            "needs singular values outside the jit function"
        )
    return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
