"""Lets the traces of a function share compiled graphs, where they differ only in constants."""

import contextlib
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._core import Dim
from ._errors import GraphError
from ._executable import Executable, Settings
from ._ties import GUESSES, Tie
from ._trace.context import Trace
from ._trace.recording import Call, Value

_MOST_FORMS = 256
_MOST_OF_A_FORM = 256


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
        # For each number, the place of the value that has it.
        self._owners: list[int] = []
        steps: list[Hashable] = []
        for place, value in enumerate(self.order):
            is_given = value.call is None or value in trace.literals
            form = value.shape if is_given else value.call
            # Named sizes that the function itself has worked with are left as they are.
            if not trace.sizes:
                form = _with_numbers(form, self._set_apart)
                self._owners += [place] * (len(self.numbers) - len(self._owners))
            label = "captured" if value in trace.literals else value.label
            operands = () if is_given else map(self.places.get, value.operands)
            # As text, 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN.
            steps.append((label, value.dtype, is_given, repr(form), *operands))
        self.key = tuple(steps), tuple(self.places[value] for value in results)

    def _set_apart(self, number: int) -> int:
        self.numbers.append(number)
        return 0

    def keep_literals(self, kept: Collection[int]) -> None:
        """Makes inputs of the others."""
        for i in self.literals.keys() - kept:
            value = self.order[i]
            value.label, value.call, value.operands = "captured", None, ()
            shape: Any = value.shape
            self.trace.arrays[value] = np.broadcast_to(self.trace.literals[value], shape).copy()

    def entry(self, ties: dict[int, Tie], kept: Collection[int], settings: Settings) -> _Entry:
        """With named sizes for the numbers in `ties`, and the literals at the places `kept`."""
        recording = self.trace.recording
        sizes = {base: recording.size() for base in sorted({tie.base for tie in ties.values()})}
        dims = {place: _tied(sizes[tie.base], tie) for place, tie in ties.items()}
        rest = (dims.get(place, number) for place, number in enumerate(self.numbers))
        calls, shapes = {}, {}
        for i in dict.fromkeys(self._owners) if ties else ():
            value = self.order[i]
            if value.call is None or i in kept:
                shapes[value] = _with_numbers(value.shape, lambda _: next(rest))
            else:
                calls[value] = Call(*_with_numbers(value.call, lambda _: next(rest)))
        graph, inputs, outputs = recording.finish(self.results, calls, shapes)
        return _Entry(
            Executable(graph, settings),
            self.numbers,
            ties,
            {str(size): base for base, size in sizes.items()},
            {i: self.literals[i] for i in kept},
            {self.places[value]: name for value, name in inputs.items()},
            outputs,
        )

    def literals_with(self, places: Collection[int]) -> set[int]:
        """The literals whose shapes have one of these numbers."""
        return {self._owners[place] for place in places} & self.literals.keys()


def _with_numbers(items: Any, replace: Callable[[int], Any]) -> tuple[Any, ...]:
    """Replaces the whole numbers that are not negative, at any depth and in order."""
    replaced = []
    for item in items:
        if type(item) is int and item >= 0:
            item = replace(item)
        elif type(item) is tuple:
            item = item and _with_numbers(item, replace)
        elif type(item) is slice:
            item = slice(*_with_numbers((item.start, item.stop, item.step), replace))
        replaced.append(item)
    return tuple(replaced)


def _tied(size: Dim, tie: Tie) -> Dim | int:
    scaled = Dim.combine("*", size, tie.scale)
    dim = scaled and Dim.combine("+", scaled, tie.offset)
    if dim is None:
        raise GraphError(f"{tie.scale} * {size} + {tie.offset} is too large for a length")
    return dim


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
