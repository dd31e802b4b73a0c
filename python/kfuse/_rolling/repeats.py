"""Finds the repeats that are left once Python's own loops are rolled up, from the calls alone.

They come from NumPy's loops over a list, from a loop over the rows that another has left, and from
trips whose offsets do not move in even steps.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core import Operand
from .._trace.recording import Call, Recording, Value
from .search import pays
from .templates import Calls
from .watch import Loop

# Fewer may be statements that only look alike, and are better off fused.
_FEWEST_REPEATS = 32
_LONGEST_TRIP = 1000


def beside_their_users(values: Sequence[Value], rows: set[Value]) -> list[Value]:
    """With each of the `rows` read again where it is used, as a trip would. Those join `rows`."""
    placed: list[Value] = []
    for value in values:
        # A first state must be made before its loop.
        if not rows.isdisjoint(value.operands) and _function(value) != "carry":
            copies = {x: replace(x) for x in value.operands if x in rows}
            value.operands = tuple(copies.get(x, x) for x in value.operands)
            placed += copies.values()
            rows.update(copies.values())
        placed.append(value)
    return placed


def repeats(calls: Calls, rows: Collection[Value]) -> list[Loop]:
    """The stretches in which the forms of the calls repeat, and that are worth a loop, in order."""
    forms, loops = np.array(calls.forms), list[Loop]()
    is_free = np.ones(len(forms), bool)
    for period in range(1, min(_LONGEST_TRIP, len(forms) // _FEWEST_REPEATS) + 1):
        is_alike = (forms[period:] == forms[:-period]) & is_free[period:] & is_free[:-period]
        edges = np.flatnonzero(np.diff(is_alike, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in edges[np.diff(edges)[:, 0] >= (_FEWEST_REPEATS - 1) * period].tolist():
            firsts = (at for at in range(start, start + period) if is_free[at])
            first = next((at for at in firsts if _is_whole(calls.values, at, at + period)), None)
            if first is None:
                continue
            marks = list(range(first, stop + period + 1, period))
            if pays(calls.values[first : marks[-1]], rows):
                is_free[first : marks[-1]] = False
                loops.append(Loop(f"the calls from {len(loops)}", first, marks))
    return sorted(loops, key=lambda loop: loop.earliest)


def _function(value: Value) -> str:
    return value.call.function if value.call else ""


def _is_whole(values: Sequence[Value], start: int, stop: int) -> bool:
    """Whether each loop or branch that has a call there has all of them there."""
    depth = 0
    for function in map(_function, values[start:stop]):
        if function in ("carry", "end") and not depth:
            return False
        depth += (function in ("for", "while", "if")) - (function == "end")
    return not depth and _function(values[start]) != "after"


class Offsets:
    """Makes literals of the uneven offsets in subscripts, so that tables can hold them."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # Each value that has changed, with its new call and with what it was.
        self._changed: list[tuple[Value, Call | None, Value]] = []

    def apart(self, values: Sequence[Value], loops: Sequence[Loop]) -> list[Value]:
        """The values, with those that now give the offsets."""
        before: dict[Value, list[Value]] = {}
        for loop in loops:
            for at in range(loop.marks[0], loop.marks[1]):
                column = values[at : loop.marks[-1] : loop.marks[1] - loop.marks[0]]
                if places := _uneven(column):
                    before |= {value: self._change(value, places) for value in column}
        return [x for value in values for x in (*before.get(value, ()), value)]

    def restore(self) -> None:
        """Those that are in no loop after all are better off as views."""
        for value, call, old in self._changed:
            if value.call is call:
                value.call, value.operands = old.call, old.operands

    def _change(self, value: Value, places: Collection[int]) -> list[Value]:
        assert value.call is not None, "a subscript is a call"
        made: list[Value] = []

        def call(function: str, *args: Any, operands: Sequence[Value] = ()) -> Value:
            made.append(self._recording.infer(value.label, Call(function, args, ()), operands))
            return made[-1]

        args, operands, old = list(value.call.args), [], iter(value.operands)
        for place, arg in enumerate(args):
            if place in places and type(arg) is slice:
                parts = call("arange", arg.stop - arg.start), call("asarray", arg.start, "int64")
                operands.append(call("add", Operand(0), Operand(1), operands=parts))
            elif place in places:
                operands.append(call("asarray", arg, "int64"))
            elif type(arg) is Operand:
                operands.append(next(old))
            else:
                continue
            args[place] = Operand(len(operands) - 1)
        earlier = replace(value)
        value.call, value.operands = value.call._replace(args=tuple(args)), (*operands, *old)
        self._changed.append((value, value.call, earlier))
        return made


def _uneven(column: Sequence[Value]) -> list[int]:
    """The places of the uneven subscripts in calls of one form, if tensors can stand for all."""
    function = _function(column[0])
    if function not in ("[]", "[]="):
        return []
    each = list(zip(*(value.call.args for value in column if value.call), strict=True))
    subscripts = dict(enumerate(each[1 : len(each) - (function == "[]=")], 1))
    if any(type(own[0]) is Operand for own in subscripts.values()):
        return []
    places = [place for place, own in subscripts.items() if not all(map(_is_even, _numbers(own)))]
    if all(type(each[place][0]) is int for place in places):
        return places
    # One window that is read. Beside a whole number, an array of indices might move its axis.
    if function == "[]" and len(places) == 1 and all(type(x[0]) is slice for x in each[1:]):
        parts = each[places[0]]
        if all(type(x.start) is type(x.stop) is int and x.step is None for x in parts):
            return places if len({x.stop - x.start for x in parts}) == 1 else []
    return []


def _numbers(subscripts: Sequence[Any]) -> Iterator[Sequence[Any]]:
    if type(subscripts[0]) is slice:
        yield from zip(*((x.start, x.stop) for x in subscripts), strict=True)
    else:
        yield subscripts


def _is_even(numbers: Sequence[Any]) -> bool:
    return type(numbers[0]) is not int or len(set(np.diff(numbers).tolist())) == 1
