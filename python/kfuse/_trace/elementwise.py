"""NumPy's elementwise functions that are not ufuncs."""

import functools
import operator
from typing import Any

import ml_dtypes
import numpy as np

from .._dtypes import BOOL, FLOATS, INTEGERS
from .._errors import UnsupportedError
from .context import implements
from .tracer import Tracer, array, deliver, is_weak, op, result_type


@implements(np.where)
def _where(condition: Any, x: Any = None, y: Any = None) -> Tracer:
    if x is None or y is None:
        raise UnsupportedError(
            "kfuse cannot trace numpy.where with one argument, as its shape depends on the data"
        )
    dtype = result_type(x, y)
    return op("where", array(condition, BOOL), array(x, dtype), array(y, dtype))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    result = array(default, result_type(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(condition, choice, result)
    return result


@implements(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Tracer:
    x: Any = array(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype in INTEGERS:  # A bound beyond the type is no bound.
        limits = np.iinfo(x.dtype)
        low = None if is_weak(low) and isinstance(low, int) and low <= limits.min else low
        high = None if is_weak(high) and isinstance(high, int) and high >= limits.max else high
    x = array(x, result_type(x, *(bound for bound in (low, high) if bound is not None))).copy()
    x = x if low is None else np.maximum(x, low)
    return deliver(x if high is None else np.minimum(x, high), out)


@implements(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Tracer:
    x, places = array(a), operator.index(decimals)
    if x.dtype in INTEGERS and places >= 0:
        return deliver(x.copy(), out)
    scale = 10.0 ** abs(places)
    if places < 0:
        return deliver(array(np.rint(x / scale) * scale, x.dtype), out)
    return deliver(np.rint(x * scale) / scale if places else np.rint(x), out)


@implements(np.astype)
def _astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
) -> Tracer:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"cannot cast {x.dtype} to {np.dtype(dtype)} with casting rule {casting!r}")
    return _copy(array(x, dtype)) if copy else array(x, dtype)


@implements(np.copy)
def _copy(a: Any, order: str = "K") -> Tracer:
    return Tracer(array(a).value)


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = array(src, result_type(dst, src) if is_weak(src) else None)
    if where is not True and type(dst) is Tracer:
        source = _where(where, deliver(source, _copy(dst), casting), dst)
    deliver(source, dst, casting)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tracer:
    result = _copy(x)
    if x.dtype in FLOATS:
        largest = float(ml_dtypes.finfo(x.dtype).max)
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for found, value in ((np.isnan(x), nan), (x == np.inf, high), (x == -np.inf, low)):
            result = _where(found, array(value, x.dtype), result)
    return deliver(result, None if copy else x)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = array(a, result_type(a, b, 1.0)), array(b, result_type(a, b, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _isclose(a, b, rtol, atol, equal_nan).all()


@implements(np.sinc)
def _sinc(x: Any) -> Tracer:
    angle = np.pi * x
    return _where(angle == 0, 1, np.sin(angle) / angle)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    at = array(x)
    return functools.reduce(lambda y, c: y * at + c, array(p), np.zeros_like(at))


implements(np.iscomplexobj)(lambda x: False)
implements(np.real)(lambda val: val)
# Only the method comes here, and unlike the ufunc it makes no copy.
implements(np.conjugate)(lambda x: x)
implements(np.imag)(lambda val: np.zeros_like(val))
implements(np.fix)(lambda x: np.trunc(x))
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)
