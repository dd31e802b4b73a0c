"""Elementwise operations, and arithmetic on sizes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg

from ..._dtypes import BOOL, FLOATS
from ..._trace.number import Number
from ..._trace.tracer import Tracer, array, is_weak, op
from .. import _meta
from .table import FREE, LOCAL, LOWERINGS, computed, lowers, result_dtype, widened

_SAME_NAME = """
    abs sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh erf erfc sigmoid relu floor ceil trunc atan2 hypot logaddexp
    copysign fmod remainder floor_divide bitwise_not bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift
""".split()


def _in_result_type(names: str, function: Callable[..., Any]) -> None:
    lowers(names, LOCAL)(lambda node, *operands: function(*(computed(node, x) for x in operands)))


def _in_language(name: str) -> None:
    _in_result_type(name, lambda *operands: op(name, *operands))


for _name in _SAME_NAME:
    _in_language(_name)
_in_result_type("neg", np.negative)
_in_result_type("mul", np.multiply)
_in_result_type("maximum", np.maximum)
_in_result_type("minimum", np.minimum)
_in_result_type("fmax", np.fmax)
_in_result_type("fmin", np.fmin)
_in_result_type("__lshift__", np.left_shift)
_in_result_type("__rshift__", np.right_shift)
_in_result_type("round.default", np.round)
_in_result_type("clamp_min", np.maximum)
_in_result_type("clamp_max", np.minimum)
_in_result_type("prims.fma", lambda *operands: op("fma", *operands))
# Unlike NumPy's, it gives 0 for NaN.
_in_result_type("sign", lambda x: np.where(x == x, np.sign(x), 0))


def _scaled(node: Node, x: Any, alpha: Any) -> Any:
    is_one = type(alpha) is not Number and alpha == 1
    return computed(node, x) if is_one else computed(node, x) * computed(node, alpha)


@lowers("add", LOCAL)
def _add(node: Node, x: Any, y: Any, alpha: Any = 1) -> Any:
    return computed(node, x) + _scaled(node, y, alpha)


@lowers("sub", LOCAL)
def _sub(node: Node, x: Any, y: Any, alpha: Any = 1) -> Any:
    return computed(node, x) - _scaled(node, y, alpha)


@lowers("div", LOCAL)
def _div(node: Node, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    x, y = computed(node, x), computed(node, y)
    if rounding_mode == "trunc":
        return np.trunc(x / y) if x.dtype in FLOATS else (x - np.fmod(x, y)) // y
    return x // y if rounding_mode else x / y


@lowers("pow", LOCAL)
def _pow(node: Node, x: Any, y: Any) -> Any:
    x = computed(node, x)
    # PyTorch multiplies these out too.
    if type(y) in (int, float) and x.dtype in FLOATS:
        if y == 3:
            return x * x * x
        if y in (-2, -0.5):
            return 1 / x**-y
        return x**y
    return op("pow", x, computed(node, y))


@lowers("clamp", LOCAL)
def _clamp(node: Node, x: Any, min: Any = None, max: Any = None) -> Any:
    return computed(node, x).clip(*(None if z is None else computed(node, z) for z in (min, max)))


@lowers("where.self", LOCAL)
def _where(node: Node, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, array(x, result_dtype(node)), array(y, result_dtype(node)))


def _comparison(name: str, compare: np.ufunc) -> None:
    @lowers(name, LOCAL)
    def lowering(node: Node, *operands: Any) -> Any:
        fakes = map_arg(node.args, lambda operand: _meta.hint(_meta.value(operand)))
        dtype = _meta.DTYPES[torch.result_type(*fakes)]
        return compare(*(array(array(x, dtype), widened(dtype)) for x in operands))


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
    wanted = result_dtype(node)
    if x.dtype in FLOATS and wanted not in (*FLOATS, BOOL) and wanted.itemsize < 4:
        x = array(x, np.int32)  # As on PyTorch's CPU, a narrow integer wraps and does not saturate.
    return array(x, wanted)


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
