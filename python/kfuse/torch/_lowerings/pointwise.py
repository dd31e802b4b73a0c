"""Elementwise operations, and arithmetic on sizes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg

from ..._dtypes import FLOATS, INTEGERS, widened
from ..._faults import DomainError, Fault
from ..._trace.tracer import Tracer, array, checked, is_weak, op
from .. import _meta
from .scalars import converted, fitting, on_host
from .table import FREE, LOCAL, LOWERINGS, computed, lowers, result_dtype, unrounded

_SAME_NAME = """
    abs sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh erf erfc sigmoid relu floor ceil trunc atan2 hypot logaddexp
    copysign bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
""".split()


def _in_result_type(names: str, function: Callable[..., Any]) -> None:
    lowers(names, LOCAL)(lambda node, *operands: function(*(computed(node, x) for x in operands)))


def _in_language(name: str) -> None:
    _in_result_type(name, lambda *operands: op(name, *operands))


for _name in _SAME_NAME:
    _in_language(_name)
_in_result_type("neg", np.negative)
_in_result_type("maximum", np.maximum)
_in_result_type("minimum", np.minimum)
_in_result_type("fmax", np.fmax)
_in_result_type("fmin", np.fmin)
_in_result_type("__lshift__", np.left_shift)
_in_result_type("__rshift__", np.right_shift)
_in_result_type("round.default", np.round)
_in_result_type("prims.fma", lambda *operands: op("fma", *operands))
# Unlike NumPy's, it gives 0 for NaN.
_in_result_type("sign", lambda x: np.where(x == x, np.sign(x), 0))


def _second(node: Node, y: Any) -> Any:
    """A factor or a divisor, which is not rounded to 16 bits if it is a single number."""
    is_single = type(y) is not Tracer or all(n == 1 for n in y.value.shape)
    return unrounded(node, y) if is_single else computed(node, y)


lowers("mul", LOCAL)(lambda node, x, y: computed(node, x) * _second(node, y))


def _sum(name: str, sign: int) -> None:
    @lowers(name, LOCAL)
    def lowering(node: Node, x: Any, y: Any, alpha: Any = 1) -> Any:
        x, y = computed(node, x), computed(node, y)
        if alpha == 1:
            return x + y if sign > 0 else x - y
        return x + y * computed(node, fitting(sign * alpha, result_dtype(node)))


_sum("add", 1)
_sum("sub", -1)


def _division(function: Callable[..., Any], x: Any, y: Any, given: Any) -> Any:
    """`function(x, y)`, which raises for an integer divisor of 0. `given` is `y` unconverted."""
    result = function(x, y)
    if x.dtype in FLOATS or (type(given) is not Tracer and on_host(given, x.dtype) != 0):
        return result
    return checked(result, y == 0, Fault.ZERO_DIVISOR)


def _truncated(x: Any, y: Any) -> Any:
    return np.trunc(x / y) if x.dtype in FLOATS else (x - np.fmod(x, y)) // y


_QUOTIENTS: dict[str | None, Any] = {None: np.divide, "floor": np.floor_divide, "trunc": _truncated}


@lowers("div", LOCAL)
def _div(node: Node, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    return _division(_QUOTIENTS[rounding_mode], computed(node, x), _second(node, y), y)


def _rest(name: str) -> None:
    @lowers(name, LOCAL)
    def lowering(node: Node, x: Any, y: Any) -> Any:
        return _division(getattr(np, name), computed(node, x), computed(node, y), y)


lowers("floor_divide", LOCAL)(lambda node, x, y: _div(node, x, y, rounding_mode="floor"))
_rest("remainder")
_rest("fmod")


@lowers("pow", LOCAL)
def _pow(node: Node, x: Any, y: Any) -> Any:
    x, dtype = computed(node, x), result_dtype(node)
    if type(y) is Tracer:
        return op("pow", x, computed(node, y))
    if dtype not in FLOATS and y < 0:
        raise Fault.NEGATIVE_POWER.error()
    # PyTorch takes roots here, which differ from powers at -0 and -inf.
    if abs(y) == 0.5 and dtype != np.float16:
        return op("sqrt" if y > 0 else "rsqrt", x)
    return op("pow", x, computed(node, y if dtype == np.float32 else fitting(y, dtype)))


@lowers("clamp clamp_min", LOCAL)
def _clamp(node: Node, x: Any, min: Any = None, max: Any = None) -> Any:
    x, dtype = computed(node, x), result_dtype(node)
    if dtype in INTEGERS:
        min, max = _within(min, dtype, is_low=True), _within(max, dtype, is_low=False)
    for bound, function in ((min, np.maximum), (max, np.minimum)):
        if bound is not None:
            x = function(x, computed(node, fitting(bound, dtype)))
    return x


def _within(bound: Any, dtype: Any, is_low: bool) -> Any:
    """A bound beyond its own end of the type is no bound, and beyond the other an error."""
    limits = np.iinfo(dtype)
    if not is_weak(bound) or limits.min <= bound <= limits.max:
        return bound
    if bool(bound < 0) == is_low:
        return None
    raise DomainError(f"a bound of clamp is outside the representable range of {dtype}")


lowers("clamp_max", LOCAL)(lambda node, x, max: _clamp(node, x, None, max))


@lowers("where.self", LOCAL)
def _where(node: Node, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, *(converted(z, result_dtype(node)) for z in (x, y)))


def _comparison(name: str, compare: np.ufunc) -> None:
    @lowers(name, LOCAL)
    def lowering(node: Node, *operands: Any) -> Any:
        fakes = map_arg(node.args, lambda operand: _meta.hint(_meta.value(operand)))
        dtype = _meta.DTYPES[torch.result_type(*fakes)]
        return compare(*(array(converted(x, dtype), widened(dtype)) for x in operands))


_comparison("eq", np.equal)
_comparison("ne", np.not_equal)
_comparison("lt", np.less)
_comparison("le", np.less_equal)
_comparison("gt", np.greater)
_comparison("ge", np.greater_equal)


def _test(name: str) -> None:
    test = getattr(np, name)
    lowers(name, LOCAL)(lambda _, *operands: test(*(array(x, widened(x.dtype)) for x in operands)))


for _name in "isnan isinf signbit logical_not logical_and logical_or logical_xor".split():
    _test(_name)


@lowers("_to_copy clone prims.convert_element_type lift_fresh_copy", LOCAL)
def _convert(node: Node, x: Any, *_: Any, **options: Any) -> Tracer:
    return converted(x, result_dtype(node))


@lowers("copy", LOCAL)
def _copy(node: Node, old: Any, new: Any, non_blocking: bool = False) -> Any:
    return np.broadcast_to(_convert(node, new), old.shape)


def _on_sizes(function: Callable[..., Any]) -> None:
    def lowering(_: Node, *operands: Any) -> Any:
        if not all(map(is_weak, operands)):
            raise TypeError("expected numbers")
        return function(*operands)

    LOWERINGS[function] = lowering
    FREE.add(function)


for _function in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.neg):
    _on_sizes(_function)
LOWERINGS[operator.getitem] = lambda _, items, position: items[position]
lowers("sym_size.int", FREE)(lambda _, x, dim: x.shape[dim])
lowers("sym_numel", FREE)(lambda _, x: x.size)
