"""Records loops and branches: their beginnings, their state and their ends.

The values between a beginning and its end are the body. The builder lifts it out, and leaves
outside what is the same in every trip.
"""

import contextlib
import dataclasses
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from .._core import Dim, Operand
from .._dtypes import BOOL
from .._errors import GraphError
from . import advice, storage
from .context import ENDED, Trace, current
from .naming import assigned_name
from .recording import Call, Recording, Value
from .refusals import refusal

_IMPURE = (
    "the body of a loop does something else each time that Python calls it, and the graph can "
    "repeat only one thing; keep counters in the state, and draw random numbers before the loop "
    "and give them to kfuse.scan"
)
_UNKNOWN_NUMBER = (
    "a number that changes from trip to trip is not known while tracing, so a branch, range, a "
    "slice, a shift, float() and the math module cannot have it; use np.where, & and |, NumPy's "
    "functions of elements, np.asarray(i, dtype, like=x) and an array of indices such as "
    f"x[i + np.arange(3)], index a table as np.asarray(table, like=x)[i], and write {advice.ROLL}"
)


def _value(label: str, function: str, *operands: Value) -> Value:
    """With the type and the shape of its last operand."""
    call = Call(function, tuple(map(Operand, range(len(operands)))), ())
    last = operands[-1]
    return Value(operands[0].recording, label, last.dtype, last.shape, call, operands)


def beginning(recording: Recording, label: str, kind: str, *args: Any) -> Value:
    """`for` takes the name of its index and a count. The others begin their state with a test."""
    return Value(recording, label, BOOL, (), Call(kind, args, ()))


def carried(begun: Value, label: str, first: Value) -> Value:
    """A part of the state, as each trip finds it."""
    return _value(label, "carry", begun, first)


def end(begun: Value, pairs: Sequence[tuple[Value, Value]]) -> Value:
    """Takes each part of the state, and its value after a trip."""
    operands = begun, *(value for pair in pairs for value in pair)
    return dataclasses.replace(begun, call=Call("end", (), ()), operands=operands)


def after(ended: Value, label: str, part: Value) -> Value:
    """A part of the state after the last trip."""
    return _value(label, "after", ended, part)


def remade(model: Value, call: Call, operands: Sequence[Value]) -> Value | None:
    """A value like `model` on other operands, if that is one of those above."""
    if call.function in ("carry", "after"):
        return _value(model.label, call.function, *operands)
    if call.function in ("for", "while", "if", "end"):
        return dataclasses.replace(model, call=call, operands=tuple(operands))
    return None


def prune(results: Sequence[Value]) -> None:
    """Takes out of each loop's state what neither the results nor its other parts need."""
    live, stack, ends = set[Value](), list(results), list[Value]()
    following: dict[Value, Value] = {}
    while stack:
        value = stack.pop()
        if value in live:
            continue
        live.add(value)
        if value.call is None or value.call.function != "end":
            stack += value.operands
            stack += [following[value]] if value in following else []
            continue
        begun, *pairs = value.operands
        following.update(zip(pairs[::2], pairs[1::2], strict=True))
        stack += [following[part] for part in pairs[::2] if part in live]
        stack += [begun] if begun.call and begun.call.function == "for" else [begun, pairs[0]]
        ends.append(value)
    for ended in ends:
        begun, *pairs = ended.operands
        kept = [(part, following[part]) for part in pairs[::2] if part in live]
        ended.operands = end(begun, kept).operands


def check_alike(first: Sequence[Value], second: Sequence[Value]) -> None:
    """Refuses a body whose results differ when it is traced twice, as its trips would in Python."""
    seen = set[tuple[Value, Value]]()
    pairs = list(zip(first, second, strict=True))
    while pairs:
        a, b = pair = pairs.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.call is None or _form(a) != _form(b) or _are_siblings(a, b):
            raise refusal(_IMPURE)
        pairs += zip(a.operands, b.operands, strict=True)


def _are_siblings(a: Value, b: Value) -> bool:
    """Whether they are two parts of one state, which may well begin alike."""
    is_part = a.call is not None and a.call.function in ("carry", "after")
    return is_part and a.operands[0] is b.operands[0]


def _form(value: Value) -> Hashable:
    """Its call, without the names of found sizes, which each trace makes anew."""
    return re.sub(r"\bn\d*\b", "n", repr(value.call)), len(value.operands)


@contextlib.contextmanager
def between_trips(trace: Trace) -> Iterator[None]:
    """For code whose numbers may be those of a loop."""
    outer, trace.unknown_number = trace.unknown_number, _UNKNOWN_NUMBER
    try:
        yield
    finally:
        trace.unknown_number = outer


class Body:
    """A loop or a branch that the traced function is in."""

    def __init__(self, kind: str, count: Dim | int = 0) -> None:
        self._trace = trace = current()
        self._label = trace.label or assigned_name()
        name = f"i{len(trace.bodies) + 1}"
        # One trip's index would be `-index` from the back, which counts from the other end.
        self.index: Dim | int = 0 if count == 1 else Dim(name)
        args = (name, count) if kind == "for" else ()
        self._begun = trace.recording.add(beginning(trace.recording, self._label, kind, *args))
        self._begun.operands = tuple(
            trace.recording.found[n] for n in trace.recording.found_in(args)
        )
        self._state: list[Value] = []
        self._last: list[Value] = []
        self._found = set(trace.recording.found)
        self.is_outermost_loop = kind != "if" and not trace.is_in_loop

    @contextlib.contextmanager
    def entered(self) -> Iterator["Body"]:
        trace, values = self._trace, self._trace.recording.values
        first, forgetters, trace.forgetters = len(values), trace.forgetters, []
        trace.bodies.append(storage.birth())
        trace.is_in_loop |= self.is_outermost_loop
        try:
            with between_trips(trace), trace.recording.finding_apart():
                yield self
        finally:
            trace.bodies.pop()
            trace.is_in_loop &= not self.is_outermost_loop
            for forget in trace.forgetters:
                forget()
            trace.forgetters = forgetters
            for value in values[first : len(values) - len(self._last)]:
                # What comes from constants alone is the same wherever it was made.
                if any(x.operands or x.call is None or x is self._begun for x in value.operands):
                    value.recording = ENDED

    def carry(self, label: str, first: Value) -> Value:
        if not self._found.issuperset(self._trace.recording.found_in(first.shape)):
            raise GraphError(
                f"`{label}` has a length that the body of a loop or a branch finds from the data; "
                "give it a fixed shape, as `np.where(mask, x, 0)` has"
            )
        self._state.append(self._trace.recording.add(carried(self._begun, label, first)))
        return self._state[-1]

    def own(self, value: Value) -> Value:
        """Marks a value that names the index as this loop's, as other loops use that name too."""
        value.operands += (self._begun,)
        return value

    def close(self, following: Sequence[Value]) -> list[Value]:
        """The last state, given that after a trip."""
        add = self._trace.recording.add
        ended = add(end(self._begun, list(zip(self._state, following, strict=True))))
        self._last = [add(after(ended, self._label, part)) for part in self._state]
        return self._last
