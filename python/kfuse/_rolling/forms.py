"""Takes a recorded call apart into its form and the whole numbers in it, and puts it together."""

import functools
from collections.abc import Hashable, Iterator
from typing import Any

from .._core import Dim, Operand
from .._trace.recording import Call, Value

Numbers = tuple[int, ...]
LITERAL = "a literal"


def is_literal(value: Value) -> bool:
    """Whether its elements are written out in its call. A table can hold those of each trip."""
    call = value.call
    return bool(call and call.function == "asarray" and not value.operands) and (
        type(call.args[0]) is not Dim  # type: ignore[union-attr]
    )


def split(value: Value) -> tuple[Hashable, Numbers]:
    """Two values with one form have the same call but for their numbers."""
    assert value.call is not None, "an input has no call"
    if is_literal(value):
        return (LITERAL, value.dtype, value.shape), ()
    function, args, named = value.call
    form: list[Hashable] = [function, value.dtype, len(value.shape), len(value.operands)]
    numbers: list[int] = []
    _walk(args, form, numbers)
    if named:
        _walk(named, form, numbers)
    return tuple(form), tuple(numbers)


def _walk(items: Any, form: list[Hashable], numbers: list[int]) -> None:
    for item in items:
        kind = type(item)
        if kind is Operand:
            form.append(Operand)
        elif kind is int:
            form.append(int)
            numbers.append(item)
        elif kind is tuple or kind is slice:
            form.append(len(item) if kind is tuple else slice)
            _walk(item if kind is tuple else (item.start, item.stop, item.step), form, numbers)
        elif kind is Dim:
            sizes, number = _parts(item)
            form.append(sizes)
            numbers.append(number)
        else:
            # As text, 1.0 is not True, 0.0 is not -0.0, and NaN is NaN.
            form.append(item if item is None else repr(item))


@functools.lru_cache(maxsize=4096)
def _parts(dim: Dim) -> tuple[Any, int]:
    number = dim.evaluate(*[0] * len(dim.sizes))
    return Dim.combine("-", dim, number), number


def joined(call: Call, numbers: Iterator[Dim | int]) -> Call:
    """The call of that form with other numbers, which may be sizes."""
    return Call(call.function, _filled(call.args, numbers), _filled(call.named, numbers))


def _filled(items: Any, numbers: Iterator[Dim | int]) -> tuple[Any, ...]:
    filled = []
    for item in items:
        if type(item) is int:
            item = next(numbers)
        elif type(item) is Dim:
            item = Dim.combine("+", _parts(item)[0], next(numbers))
        elif type(item) is tuple:
            item = _filled(item, numbers)
        elif type(item) is slice:
            item = slice(*_filled((item.start, item.stop, item.step), numbers))
        filled.append(item)
    return tuple(filled)
