"""Records what a traced function computes from its numbers and sizes, to redo it at each call.

A guard is a step that must come out true. Where one does not, the trace does not fit the call.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple


class _Step(NamedTuple):
    target: int
    function: Callable[..., Any]
    operands: tuple[int, ...]
    # The type that the result had, as `2 ** -1` is no int. None for a guard.
    kind: type | None


class Tape:
    """Slots that begin with a call's numbers, and steps that fill the other slots."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self.slots = list(numbers)
        # Whether the function has returned. A stand-in that outlives it is a plain number.
        self.is_finished = False
        self._steps: list[_Step] = []
        self._known: dict[Hashable, int] = {}

    def constant(self, value: Any) -> int:
        # The spelling tells -0.0 from 0.0.
        return self._slot((type(value), repr(value)), lambda: value)

    def compute(self, function: Callable[..., Any], *operands: int, guard: bool = False) -> int:
        count = len(self.slots)
        values = [self.slots[operand] for operand in operands]
        target = self._slot((function, operands, guard), lambda: function(*values))
        if target == count:
            kind = None if guard else type(self.slots[target])
            self._steps.append(_Step(target, function, operands, kind))
        return target

    def _slot(self, key: Any, value: Callable[[], Any]) -> int:
        if key not in self._known:
            self.slots.append(value())
            self._known[key] = len(self.slots) - 1
        return self._known[key]

    def finish(self, wanted: Iterable[int]) -> None:
        """Drops the steps that neither a guard nor a wanted slot needs."""
        needed, kept = set(wanted), []
        for step in reversed(self._steps):
            if step.kind is None or step.target in needed:
                needed.update(step.operands)
                kept.append(step)
        self._steps, self._known = kept[::-1], {}

    def dependents(self, slot: int) -> set[int]:
        """The slot, and those that are computed from it."""
        found = {slot}
        for step in self._steps:
            if not found.isdisjoint(step.operands):
                found.add(step.target)
        return found

    def replay(self, numbers: Sequence[Any]) -> list[Any] | None:
        """The slots for another call, or None if the function would go another way."""
        slots = [*numbers, *self.slots[len(numbers) :]]
        try:
            for target, function, operands, kind in self._steps:
                result = slots[target] = function(*[slots[operand] for operand in operands])
                if not (type(result) is kind if kind else result):
                    return None
        except (ArithmeticError, ValueError):
            return None  # Tracing again raises it from the user's own line.
        return slots
