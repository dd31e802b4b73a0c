"""Lengths that the data gives: the functions that choose by a mask, and uses of their results."""

import ast
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Dim
from .._dtypes import BOOL, DType
from .assignment import deliver
from .context import current, implements
from .number import bounds, length
from .recording import Value
from .tracer import Tracer, array, finding, fitted, holds_traced, op

_OPERATIONS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.FloorDiv: "floor_divide",
}


def under_mask(mask: Tracer, function: str, *args: Any) -> Tracer:
    """Calls a function whose result has as many of something as the mask has true elements."""
    return finding(("count", mask), function, *args)


def note_count(dim: int | Dim, mask: Value) -> None:
    """Says that a found size is the number of the mask's true elements."""
    current().memo["count", str(dim)] = mask


@implements(length)
def _as_scalar(dim: Dim, dtype: DType) -> Tracer:
    """A length in arithmetic. A mask is counted in the kernels, so that no size need be found."""
    memo = current().memo
    if not any(("count", name) in memo for name in dim.sizes):
        return op("astype", dim, dtype)

    def scalar(node: ast.expr) -> Tracer:
        match node:
            case ast.Name(name) if ("count", name) in memo:
                return op("sum", memo["count", name])
            case ast.Name(name):
                return op("astype", Dim(name), "int64")
            case ast.UnaryOp(_, operand):
                return op("negative", scalar(operand))
            case ast.BinOp(left, symbol, right):
                return op(_OPERATIONS[type(symbol)], scalar(left), scalar(right))
        return array(ast.literal_eval(node), np.int64)

    # The language spells a length as Python does.
    return op("astype", scalar(ast.parse(str(dim), mode="eval").body), dtype)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    if not holds_traced(a):
        return array(np.flatnonzero(a))
    mask = array(a, BOOL)
    return under_mask(mask, "flatnonzero", mask)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Tracer, ...]:
    mask = array(a, BOOL)
    if mask.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed; use np.atleast_1d")
    if mask.ndim == 1:
        return (flatnonzero(mask),)
    rows = under_mask(mask, "nonzero", mask)
    return tuple(op("[]", rows, axis) for axis in range(mask.ndim))


@implements(np.argwhere)
def _argwhere(a: Any) -> Tracer:
    mask = array(a, BOOL)
    return under_mask(mask, "argwhere", mask)


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    if array(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    x = array(a).ravel() if axis is None or not array(a).ndim else array(a)
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    return deliver(op("take", x, flatnonzero(condition), along), out, "unsafe")


@implements(np.extract)
def _extract(condition: Any, arr: Any) -> Tracer:
    return op("take", array(arr), flatnonzero(condition))


def fitted_together(*operands: Any) -> Sequence[Any]:
    """The operands of a broadcast, each `fitted` to lengths that are known where any of them is."""
    trace = current()
    recording = trace.recording
    if not (recording.found or trace.has_selections):
        return operands
    shapes = [x.value.shape[::-1] for x in operands if type(x) is Tracer]
    columns = itertools.zip_longest(*shapes, fillvalue=1)
    shape = [min(dims, key=lambda n: (n == 1, recording.is_found(n))) for dims in columns]
    return [fitted(x, tuple(shape[::-1])) if type(x) is Tracer else x for x in operands]


def clipped(ends: list[Any], dim: Any) -> tuple[Any, Any]:
    """The bounds of a forward slice inside its axis, where only the data can tell what is clipped.

    Its length is one more found size, which `x[1:]` and `x[:-1]` have in common.
    """
    (start, stop), n = ends, length(dim)
    first = 0 if start is None else start + n if start < 0 else start
    end = n if stop is None else stop + n if stop < 0 else stop
    count = _least(end - first, end, n - first, n)
    if stop is None:
        return _dim(n - count), None
    first = _least(first, n)
    return _dim(first), _dim(first + count)


def _dim(number: Any) -> Any:
    return number if type(number) is int else number.dim


def _least(*numbers: Any) -> Any:
    """The least of some lengths, or 0 if that is negative."""
    dims = list(dict.fromkeys(map(_dim, numbers)))

    def is_beaten(dim: Any) -> bool:
        return any(other != dim and bounds(Dim.combine("-", dim, other))[0] >= 0 for other in dims)

    left = sorted((dim for dim in dims if not is_beaten(dim)), key=str)
    if len(left) == 1 and bounds(left[0])[0] >= 0:
        return length(left[0])
    scalars = [op("astype", dim, "int64") for dim in left]
    least = op("maximum", functools.reduce(functools.partial(op, "minimum"), scalars), 0)
    return finding(("size", least), "positions", least).shape[0]
