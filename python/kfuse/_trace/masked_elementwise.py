"""Elementwise functions of selections. They compute on the whole arrays, and give selections."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .context import Implementation, shortcut
from .number import hint, is_found
from .powers import is_natural
from .selection import beside, part_of, selection_of, spread, vectors_to_multiply
from .tracer import Tracer, array, holds_traced, op, result_type

# Takes the mask and the whole operands, and gives operands that cause no fault outside the mask.
_Guard = Callable[[Tracer, list[Any]], list[Any]]


def mapped(
    function: Implementation,
    args: Sequence[Any],
    options: Mapping[str, Any],
    guard: _Guard | None = None,
) -> Any:
    """`function(*args, **options)`, which broadcasts its arrays and treats each element alone."""
    given = [*args, *options.values()]
    parts = [(x, selection) for x in given if (selection := selection_of(x))]
    if not parts or not (options.get("out") is None or selection_of(options["out"])):
        return function(*args, **options)
    first, selection = parts[0]
    mask, trailing = selection.mask, first.ndim - selection.axis - 1
    wholes = list(given)
    for i, item in enumerate(given):
        if _rank(item) > trailing:
            wholes[i] = beside(array(item), mask, trailing)
            if wholes[i] is None:
                return function(*args, **options)

    def part(result: Tracer) -> Any:
        for whole, item in zip(wholes, given, strict=True):
            if result is whole:
                return item
        return part_of(result, mask, result.ndim - trailing - len(mask.shape))

    operands = wholes[: len(args)]
    operands = guard(spread(mask, trailing), operands) if guard else operands
    result = function(*operands, **dict(zip(options, wholes[len(args) :], strict=True)))
    return tuple(map(part, result)) if type(result) is tuple else part(result)


def _rank(item: Any) -> int:
    """Of an argument, which may also be an option such as a type."""
    if item is None or isinstance(item, type | np.dtype) or np.isscalar(hint(item)):
        return 0
    return array(item).ndim if holds_traced(item) else np.ndim(item)


def _natural_outside(mask: Tracer, operands: list[Any]) -> list[Any]:
    """An integer to a negative power is an error."""
    x, y = operands
    dtype = result_type(x, y)
    if dtype.kind != "i" or (np.isscalar(y) and type(y) is not Tracer and _is_known_natural(y)):
        return operands
    return [x, op("where", mask, array(y, dtype), array(0, dtype))]


def _is_known_natural(number: Any) -> bool:
    return not is_found(number) and is_natural(number)


@shortcut(np.ufunc)
def _ufunc(usual: Implementation, ufunc: np.ufunc, method: str, inputs: Any, kwargs: Any) -> Any:
    if ufunc in (np.matmul, np.vecdot):
        inputs = vectors_to_multiply(inputs)
    if method != "__call__" or ufunc.signature or ("out" in kwargs and ufunc.nout > 1):
        return usual(ufunc, method, inputs, kwargs)

    def call(*operands: Any, **options: Any) -> Any:
        place = {"out": (options["out"],)} if "out" in options else {}
        return usual(ufunc, method, operands, options | place)

    options = kwargs | ({"out": kwargs["out"][0]} if "out" in kwargs else {})
    return mapped(call, inputs, options, _natural_outside if ufunc is np.power else None)


@shortcut(operator.pow)
def _power(usual: Implementation, x: Any, y: Any, out: Any = None) -> Any:
    return mapped(usual, (x, y), {"out": out}, _natural_outside)


@shortcut(np.where)
def _where(usual: Implementation, *args: Any) -> Any:
    return mapped(usual, args, {}) if len(args) == 3 else usual(*args)


@shortcut(np.select)
def _select(usual: Implementation, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not {type(condlist), type(choicelist)} <= {list, tuple}:
        return usual(condlist, choicelist, default)
    count = len(condlist)

    def call(default: Any, *operands: Any) -> Any:
        return usual(operands[:count], operands[count:], default)

    return mapped(call, [default, *condlist, *choicelist], {})


@shortcut(np.polyval)
def _polyval(usual: Implementation, p: Any, x: Any) -> Any:
    return mapped(lambda at: usual(p, at), [x], {}) if _rank(p) == 1 else usual(p, x)


@shortcut(np.clip, np.round, np.around, np.astype, np.copy, np.nan_to_num, np.isclose, np.sinc)
@shortcut(np.fix, np.isposinf, np.isneginf)
def _other(usual: Implementation, /, *args: Any, **options: Any) -> Any:
    return mapped(usual, args, options)


@shortcut(np.zeros_like, np.ones_like, np.empty_like, np.full_like)
def _like(usual: Implementation, /, *args: Any, **options: Any) -> Any:
    others = [*args[1:], *options.values()]
    if args and options.get("shape") is None and not any(map(_rank, others)):
        return mapped(lambda like: usual(like, *args[1:], **options), args[:1], {})
    return usual(*args, **options)
