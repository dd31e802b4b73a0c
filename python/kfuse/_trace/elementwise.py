"""NumPy's elementwise functions that are not ufuncs."""

import functools
import operator
from typing import Any

import ml_dtypes
import numpy as np

from .._dtypes import BOOL, FLOATS, INTEGERS
from .._errors import UnsupportedError
from .assignment import deliver, stored
from .context import implements
from .found import fitted_together, nonzero
from .number import is_found
from .tracer import Tracer, array, is_weak, op, result_type
from .validation import dummy, validated


@implements(np.where)
def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("either both or neither of x and y should be given")
    dtype = result_type(x, y)
    x, y = stored(x, dtype, _chosen), stored(y, dtype, _chosen)
    return Tracer(op("where", *fitted_together(array(condition, BOOL), x, y)).value)


def _chosen(number: int, dtype: Any) -> Any:
    return np.where(True, number, dtype.type(0))[()]


def _selected(number: int, dtype: Any) -> Any:
    return np.select([np.True_], [number], dtype.type(0))[()]


@validated(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    dtype = result_type(*choicelist, default)
    result = stored(default, dtype, _selected)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(condition, stored(choice, dtype, _selected), result)
    return result


@validated(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    x: Any = array(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype in INTEGERS:  # A bound beyond the type is no bound.
        limits = np.iinfo(x.dtype)
        low, high = (
            array(np.clip(array(n), limits.min, limits.max), x.dtype)
            if is_found(n) and isinstance(n, int)
            else n
            for n in (low, high)
        )
        low = None if is_weak(low) and isinstance(low, int) and low <= limits.min else low
        high = None if is_weak(high) and isinstance(high, int) and high >= limits.max else high
    if dtype is None:
        dtype = np.clip(dummy(x), dummy(low), dummy(high)).dtype
    x = array(x, dtype).copy()
    x = x if low is None else np.maximum(x, array(low, dtype))
    x = x if high is None else np.minimum(x, array(high, dtype))
    return deliver(x, out, "unsafe", broadcast=True)


@validated(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, places = array(a), operator.index(decimals)
    if x.dtype in INTEGERS and places >= 0:
        return deliver(x.copy(), out, broadcast=True)
    if places == 0:
        return np.rint(x, out=out)
    # Each step rounds to the type of `out`.
    scale = 10.0 ** abs(places) if abs(places) < 309 else np.inf
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    result = back(np.rint(there(x, scale, out=out), out=out), scale, out=out)
    return array(result, x.dtype) if out is None else result


@implements(np.astype)
def _astype(
    x: Any,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tracer:
    if casting == "same_value":
        raise UnsupportedError(
            "kfuse cannot trace casting='same_value'; convert without it, "
            "and return `(y == x).all()`"
        )
    wanted = np.dtype(dtype)
    if not np.can_cast(x.dtype, wanted, casting):
        raise TypeError(f"cannot cast {x.dtype} to {wanted} with casting rule {casting!r}")
    result = array(x, wanted)
    return x if result is x and not copy else Tracer(result.value, is_scalar=x.is_scalar)


@implements(np.copy)
def _copy(a: Any, order: str = "K", subok: bool = False) -> Tracer:
    return Tracer(array(a).value)


@validated(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    old = array(dst)
    source = array(src, old.dtype)
    source = source.reshape(source.shape[max(source.ndim - old.ndim, 0) :])
    deliver(source if where is True else _where(where, source, old), dst, broadcast=True)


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
    if not (copy or x.is_scalar):
        result = deliver(result, x)
    return result if result.ndim else result[()]


@validated(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    # Python's numbers stay weak, and so does a tolerance that is made of them alone.
    x = a if is_weak(a) else array(a)
    y = b * 1.0 if is_weak(b) else array(b, result_type(b, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@validated(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _isclose(a, b, rtol, atol, equal_nan).all()


@validated(np.sinc)
def _sinc(x: Any) -> Tracer:
    angle = np.pi * x
    return _where(angle == 0, 1, np.sin(angle) / angle)


@validated(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    at = array(x)
    return functools.reduce(lambda y, c: y * at + c, array(p), np.zeros_like(at))


implements(np.iscomplexobj)(lambda x: False)
implements(np.real)(lambda val: val)
# Only the method comes here, and unlike the ufunc it makes no copy.
implements(np.conjugate)(lambda x: x)
validated(np.imag)(lambda val: np.broadcast_to(array(0, val.dtype), val.shape))
validated(np.fix)(lambda x, out=None: np.trunc(x, out=out))
validated(np.isposinf)(lambda x, out=None: np.equal(x, np.inf, out=out))
validated(np.isneginf)(lambda x, out=None: np.equal(x, -np.inf, out=out))
