"""Lets the traces of a function share compiled graphs, where they differ only in constants."""

import contextlib
import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._errors import GraphError
from ._executable import Executable, Settings
from ._ties import GUESSES, Tie
from ._trace.context import Trace
from ._trace.draft import Value

_MOST_FORMS = 256
_MOST_OF_A_FORM = 256
# Not negative, and no part of a name, a float or an operand's place.
_WHOLE_NUMBER = re.compile(r"(?<![\w.{+-])(\d+)(?![\w.}])")


class _Entry(NamedTuple):
    executable: Executable
    # The whole numbers in the trace that made it, and those of them that its sizes give.
    numbers: list[int]
    ties: dict[int, Tie]
    sizes: dict[str, int]
    # By place in the order of values: the literals that the graph has, and its inputs' names.
    literals: dict[int, bytes]
    inputs: dict[int, str]
    outputs: list[str]

    def has_numbers(self, numbers: list[int]) -> bool:
        wanted = list(self.numbers)
        for place, (base, scale, offset) in self.ties.items():
            wanted[place] = scale * numbers[base] + offset
        return wanted == numbers and all(numbers[base] > 1 for base in self.sizes.values())


class _Form:
    """A trace's graph with its literals and its whole numbers set apart."""

    def __init__(self, trace: Trace, results: Sequence[Value]) -> None:
        self.trace, self.results = trace, results
        self.order = ancestry(results, trace.literals)
        self.places = {value: i for i, value in enumerate(self.order)}
        self.literals = {
            self.places[value]: array.tobytes()
            for value, array in trace.literals.items()
            if value in self.places
        }
        self.numbers: list[int] = []
        # For each value, the text around its numbers.
        self._texts: list[list[str]] = []
        steps: list[Hashable] = []
        for value in self.order:
            is_given = value.expression is None or value in trace.literals
            text = ", ".join(map(str, value.shape)) if is_given else str(value.expression)
            # Named sizes that the function itself has worked with are left as they are.
            parts = [text] if trace.sizes else _WHOLE_NUMBER.split(text)
            self.numbers += map(int, parts[1::2])
            self._texts.append(parts[::2])
            label = "captured" if value in trace.literals else value.label
            operands = () if is_given else map(self.places.get, value.operands)
            steps.append((label, value.dtype, is_given, *parts[::2], *operands))
        self.key = tuple(steps), tuple(self.places[value] for value in results)

    def keep_literals(self, kept: Collection[int]) -> None:
        """Makes inputs of the others."""
        for i in self.literals.keys() - kept:
            value = self.order[i]
            value.label, value.expression, value.operands = "captured", None, ()
            shape: Any = value.shape
            self.trace.arrays[value] = np.broadcast_to(self.trace.literals[value], shape).copy()

    def entry(self, ties: dict[int, Tie], kept: Collection[int], settings: Settings) -> _Entry:
        """With named sizes for the numbers in `ties`, and the literals at the places `kept`."""
        draft, words = self.trace.draft, list(map(str, self.numbers))
        names = {base: str(draft.size()) for base in sorted({tie.base for tie in ties.values()})}
        for place, (base, scale, offset) in ties.items():
            is_plain = (scale, offset) == (1, 0)
            words[place] = names[base] if is_plain else f"({scale} * {names[base]} + {offset})"
        before = [(value.shape, value.expression) for value in self.order]
        rest = iter(words)
        for i, (value, parts) in enumerate(zip(self.order, self._texts, strict=True)):
            text: Any = parts[0] + "".join(next(rest) + part for part in parts[1:])
            if value.expression is None:
                value.shape = (text,)
            elif i not in kept:
                value.expression = text
        try:
            graph, inputs, outputs = draft.finish(self.results)
        finally:
            for value, old in zip(self.order, before, strict=True):
                value.shape, value.expression = old
        return _Entry(
            Executable(graph, settings),
            self.numbers,
            ties,
            {name: base for base, name in names.items()},
            {i: self.literals[i] for i in kept},
            {self.places[value]: name for value, name in inputs.items()},
            outputs,
        )

    def literals_with(self, places: Collection[int]) -> set[int]:
        """The literals whose shapes have one of these numbers."""
        owners = [i for i, parts in enumerate(self._texts) for _ in parts[1:]]
        return {owners[place] for place in places} & self.literals.keys()


class Programs:
    """Once it has had two values, a literal becomes an input, and a length a named size."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._entries: dict[Hashable, tuple[_Entry, ...]] = {}

    @property
    def builds(self) -> int:
        entries = [entry for each in list(self._entries.values()) for entry in each]
        return sum(entry.executable.builds for entry in entries)

    def find(
        self, trace: Trace, results: Sequence[Value]
    ) -> tuple[Executable, dict[Value, str], list[str]]:
        """What computes `results`, the names of the inputs that it uses, and that of each result.

        The constants that are among its inputs join `trace.arrays`, and its sizes `trace.sizes`.
        """
        form = _Form(trace, results)
        entries = self._entries.get(form.key, ())
        for entry in entries:
            if entry.literals.items() <= form.literals.items() and entry.has_numbers(form.numbers):
                form.keep_literals(entry.literals.keys())
                break
        else:
            entry = self._new(form, entries)
            if len(self._entries) >= _MOST_FORMS:
                self._entries = dict(list(self._entries.items())[_MOST_FORMS // 2 :])
            self._entries[form.key] = (entry, *entries[: _MOST_OF_A_FORM - 1])
        for name, base in entry.sizes.items():
            trace.sizes[name] = trace.tape.constant(form.numbers[base])
        inputs = {form.order[i]: name for i, name in entry.inputs.items()}
        return entry.executable, inputs, entry.outputs

    def _new(self, form: _Form, earlier: Sequence[_Entry]) -> _Entry:
        if not earlier:
            return form.entry({}, form.literals.keys(), self._settings)
        numbers, last = form.numbers, earlier[0]
        changed = {i for i, n in enumerate(numbers) if n != last.numbers[i]} | last.ties.keys()
        kept = {i for i, _ in form.literals.items() & last.literals.items()}
        kept -= form.literals_with(changed)
        form.keep_literals(kept)
        # A named size never broadcasts, so an axis of length 1 must be written as one.
        free = sorted(i for i in changed if 1 < numbers[i] < 2**32)
        for guess in GUESSES if free else ():
            # The language refuses a size where it needs a number, and sizes that may not match.
            with contextlib.suppress(GraphError):
                return form.entry(guess(free, numbers, last.numbers), kept, self._settings)
        return form.entry({}, kept, self._settings)


def ancestry(results: Sequence[Value], leaves: Collection[Value] = ()) -> list[Value]:
    """The values that `results` come from, each after its operands. It stops at `leaves`."""
    order: list[Value] = []
    seen: set[Value] = set()
    stack = [(value, False) for value in results]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            order.append(value)
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            if value not in leaves:
                stack += [(operand, False) for operand in value.operands]
    return order
