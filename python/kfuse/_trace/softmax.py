"""SciPy's `logsumexp`, `softmax` and `log_softmax`, which are not ufuncs."""

import math
import sys
from typing import Any

import numpy as np

from .._dtypes import DType, supported, widened
from .context import implements
from .tracer import Tracer, array
from .validation import dummy, hints


def _result_type(name: str, *operands: Any, **options: Any) -> DType:
    """Lets SciPy judge the call, as `validated` does NumPy."""
    # It is imported, as traced code has called one of its functions.
    function = getattr(sys.modules["scipy.special"], name)
    with np.errstate(all="ignore"):
        return supported(function(*map(dummy, operands), **options).dtype)


def _widened(x: Any, dtype: DType) -> Any:
    given = x if type(x) is Tracer else array(x, dtype)
    return given.astype(widened(dtype))


@implements("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    dtype = _result_type("softmax", x, axis=hints(axis))
    wide = _widened(x, dtype)
    powers = np.exp(wide - wide.max(axis, keepdims=True))
    return (powers / powers.sum(axis, keepdims=True)).astype(dtype)


@implements("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    dtype = _result_type("log_softmax", x, axis=hints(axis))
    wide = _widened(x, dtype)
    top = wide.max(axis, keepdims=True)
    shifted = wide - np.where(np.isfinite(top), top, 0)
    return (shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))).astype(dtype)


@implements("scipy.special.logsumexp")
def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    """The greatest terms are summed apart from the rest, which keeps a result near 0 accurate."""
    dtype = _result_type("logsumexp", a, axis=hints(axis), b=dummy(b))
    x, weights = _widened(a, dtype), 1 if b is None else _widened(b, dtype)
    if b is not None:
        # A term with no weight has no effect, whatever its exponent.
        x = np.where(weights == 0, -math.inf, x)
    x = x if x.ndim else x[None]
    top = x.max(axis, keepdims=True, initial=-math.inf)
    is_top = x == top
    rest = np.where(is_top, 0, weights * np.exp(x - top)).sum(axis, keepdims=keepdims)
    peak = is_top.astype(x.dtype) if b is None else np.where(is_top, weights * _beyond(top), 0)
    peak = peak.sum(axis, keepdims=keepdims)
    top = top if keepdims else top.squeeze(axis)
    total = peak + rest
    sign = np.where(top == -math.inf, 0, np.sign(total))
    # Near 1, taking 1 from the peak is exact.
    excess = (sign * peak - 1) + sign * rest
    result = top + np.where(abs(excess) < 0.5, np.log1p(excess), np.log(abs(total)))
    if return_sign:
        return result.astype(dtype), sign.astype(dtype)[()]
    return np.where(sign < 0, math.nan, result).astype(dtype)[()]


def _beyond(top: Any) -> Any:
    """Infinite terms of both signs do not cancel."""
    return np.where(top == math.inf, top, 1)
