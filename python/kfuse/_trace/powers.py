"""NumPy's powers. Each has the same bits whether its exponent is a constant or an argument."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, FLOATS
from .._faults import Fault
from .context import implements
from .number import Number, hint
from .tracer import Tracer, array, checked, holds_traced, op
from .validation import dummy


def power(x: Tracer, y: Tracer, exponent: Any) -> Any:
    """`np.power(x, exponent)`, where `y` is the exponent in the type of `x`."""
    is_number = type(exponent) is Number or not holds_traced(exponent)
    if x.dtype not in FLOATS:
        result = op("pow", x, y)
        if y.dtype.kind == "u" or (is_number and is_natural(exponent)):
            return result
        if is_number and result.size != 0:
            raise Fault.NEGATIVE_POWER.error()
        return checked(result, y < 0, Fault.NEGATIVE_POWER)
    if any(n != 1 for n in y.value.shape) or not _takes_root(np.power, x, y):
        return op("pow", x, y)
    if is_number and y.ndim == 0:
        return op("sqrt", x) if exponent == 0.5 else op("pow", x, y)
    return op("where", y == 0.5, op("sqrt", x), op("pow", x, y))


def is_natural(exponent: Any) -> bool:
    values: Any = exponent if type(exponent) is Number else np.min(exponent, initial=0)
    return bool(values >= 0)


def _takes_root(function: Callable[..., Any], x: Tracer, y: Any) -> bool:
    """Whether NumPy takes the square root for one exponent of 0.5, which shows at -0 and -inf."""
    half = dummy(y, fill=0.5) if type(y) is Tracer else y
    return bool(np.signbit(function(dummy(x, fill=-0.0), half)).all())


@implements(operator.pow)
def _operator(x: Any, y: Any, out: Any = None) -> Any:
    """`x ** y`, which is not always `np.power`."""
    outs = {} if out is None else {"out": out}
    if type(x) is Tracer and not x.is_scalar:
        if x.dtype == BOOL and type(hint(y)) is int and y == 2:
            return np.square(x, **outs)
        if x.dtype in FLOATS and type(hint(y)) is float and _takes_root(operator.pow, x, 0.5):
            return np.sqrt(x, **outs) if y == 0.5 else np.power(x, y, **outs)
    if np.isscalar(x) and np.isscalar(y):
        dtype = np.power(dummy(x), dummy(y)).dtype
        if dtype in FLOATS:
            return op("pow", array(x, dtype), array(y, dtype))
    return np.power(x, y, **outs)
