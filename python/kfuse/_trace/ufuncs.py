"""Universal functions. NumPy itself chooses the types that each computes in."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, FLOATS, INTEGERS, DType, supported
from .._errors import UnsupportedError
from .context import dispatch, implements
from .number import Number, hint
from .tracer import Tracer, array, deliver, dtype_of, is_weak, op

_COMPARISONS = "equal not_equal less less_equal greater greater_equal".split()
# The language has these under NumPy's names, as it does SciPy's `erf` and `erfc`.
_SAME = frozenset(
    "positive negative absolute fabs sign square sqrt floor ceil trunc rint isnan isinf isfinite"
    " signbit add subtract multiply divide floor_divide remainder fmod maximum minimum copysign"
    " nextafter invert bitwise_and bitwise_or bitwise_xor left_shift right_shift exp exp2 expm1 log"
    " log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
    " arctan2 hypot logaddexp erf erfc power".split()
    + _COMPARISONS
)
_LOGICAL = frozenset("logical_and logical_or logical_xor logical_not".split())
_PRODUCTS = frozenset("matmul vecdot matvec vecmat".split())
_REDUCTIONS: dict[tuple[str, str], Any] = {
    ("add", "reduce"): np.sum,
    ("multiply", "reduce"): np.prod,
    ("maximum", "reduce"): np.max,
    ("minimum", "reduce"): np.min,
    ("fmax", "reduce"): np.nanmax,
    ("fmin", "reduce"): np.nanmin,
    ("logical_and", "reduce"): np.all,
    ("logical_or", "reduce"): np.any,
    ("add", "accumulate"): np.cumsum,
    ("multiply", "accumulate"): np.cumprod,
}


def _where(condition: Any, x: Any, y: Any) -> Any:
    return dispatch(np.where, condition, x, y)


def _cube_root(x: Any) -> Any:
    # A step of Newton's method undoes the rounding of the third.
    wide = array(x, np.promote_types(x.dtype, np.float32))
    root = np.copysign(abs(wide) ** (1 / 3), wide)
    better = root - (root - wide / (root * root)) / 3
    return array(_where(np.isfinite(better), better, root), x.dtype)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "conjugate": lambda x: x.copy(),
    "reciprocal": lambda x: 1 / x if x.dtype in FLOATS else _where(abs(x) == 1, x, 0),
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "cbrt": _cube_root,
    "fmax": lambda x, y: _where(x != x, y, _where(y != y, x, np.maximum(x, y))),
    "fmin": lambda x, y: _where(x != x, y, _where(y != y, x, np.minimum(x, y))),
    "heaviside": lambda x, y: _where(x == 0, y, np.maximum(np.sign(x), 0)),
    "float_power": lambda x, y: op("pow", x, y),
    "logaddexp2": lambda x, y: _where(
        x == y, x + 1, np.maximum(x, y) + np.log1p(np.exp2(-abs(x - y))) / math.log(2)
    ),
    "divmod": lambda x, y: (x // y, x % y),
    "modf": lambda x: (np.copysign(_where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)),
    "expit": lambda x: op("sigmoid", x),
}


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    outs = kwargs.pop("out", (None,) * ufunc.nout)
    if (name, method) in _REDUCTIONS:
        return dispatch(_REDUCTIONS[name, method], inputs[0], **{"axis": 0, **kwargs}, out=outs[0])
    if method == "outer":
        x, y = map(array, inputs)
        inputs, method = (x.reshape(x.shape + (1,) * y.ndim), y), "__call__"
    if name in _PRODUCTS and method == "__call__":
        return deliver(dispatch(ufunc, *inputs, **kwargs), outs[0])
    if method != "__call__" or not (name in _SAME or name in _LOGICAL or name in _COMPOSED):
        called = name if method == "__call__" else f"{name}.{method}"
        raise UnsupportedError(f"kfuse cannot trace the ufunc {called}")
    where, casting = kwargs.pop("where", True), kwargs.pop("casting", "same_kind")
    dtype = kwargs.pop("dtype", None)
    if unknown := kwargs.keys() - {"order", "subok"}:
        raise UnsupportedError(f"kfuse cannot trace the argument `{min(unknown)}` of {name}")

    results = _apply(ufunc, inputs, dtype, casting)
    delivered = []
    for result, out in zip(results if ufunc.nout > 1 else (results,), outs, strict=True):
        if where is not True and type(out) is Tracer:
            old, out_of_place = out.copy(), deliver(result, out.copy(), casting)
            result = _where(where, out_of_place, old)
        delivered.append(deliver(result, out, casting))
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def _apply(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any, casting: Any) -> Any:
    name = ufunc.__name__
    if name in _LOGICAL:
        return op(name, *(array(x, BOOL) for x in inputs))
    kinds = [type(hint(x)) if is_weak(x) else dtype_of(x) for x in inputs]
    if name in _COMPARISONS and all(kind is int or kind in INTEGERS for kind in kinds):
        return _compare_integers(ufunc, inputs)
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    loop = ufunc.resolve_dtypes(
        (*kinds, *[None] * ufunc.nout), signature=signature, casting=casting
    )
    operands = [array(x, supported(kind)) for x, kind in zip(inputs, loop, strict=False)]
    if name == "power" and (shortcut := _power(operands[0], inputs[1])) is not None:
        return shortcut
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    if loop[0] == BOOL and not name.startswith(("bitwise", "invert")):
        return array(op(name, *(array(x, np.uint8) for x in operands)), BOOL)
    return op(name, *operands)


def _power(base: Tracer, exponent: Any) -> Any:
    """What NumPy does for some exponents in place of a general power."""
    if not is_weak(exponent):
        return None
    if base.dtype not in FLOATS:
        if exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
        return None
    shortcuts = {0.5: "sqrt", 1: "positive", -1: "reciprocal"}
    if type(exponent) is not Number and exponent in shortcuts:
        return op(shortcuts[exponent], base)
    return None


def _compare_integers(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """Compares by value, even where no one type holds both sides."""
    name, (x, y) = ufunc.__name__, inputs
    dtypes: list[DType] = [dtype_of(side) for side in inputs if not is_weak(side)]
    if len(dtypes) == 1:
        number, limits = x if is_weak(x) else y, np.iinfo(dtypes[0])
        above = bool(number > limits.max)
        if above or number < limits.min:
            other = array(y if is_weak(x) else x)
            answer = ufunc(1, 0) if above == is_weak(x) else ufunc(0, 1)
            return array(np.full_like(other, answer, BOOL))
    common = np.result_type(*dtypes)
    if common in INTEGERS:
        return op(name, array(x, common), array(y, common))
    x, y = array(x), array(y)
    unsigned = op(name, array(x, np.uint64), array(y, np.uint64))
    if x.dtype.kind == "i":
        return _where(x < 0, ufunc(0, 1), unsigned)
    return _where(y < 0, ufunc(1, 0), unsigned)
