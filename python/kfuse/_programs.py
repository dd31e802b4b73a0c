"""Lets the traces of a function share compiled graphs, where they differ only in constants."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._executable import Executable, Settings
from ._trace.context import Trace
from ._trace.draft import Value

_MOST_GRAPHS = 256


class _Entry(NamedTuple):
    executable: Executable
    # By place in the order of values: the literals that the graph has, and its inputs' names.
    literals: dict[int, bytes]
    inputs: dict[int, str]
    outputs: list[str]


class Programs:
    """A constant is a literal in its graph until it has had two values, and then an input."""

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

        The constants that are among those inputs join `trace.arrays`.
        """
        order = ancestry(results, trace.literals)
        places = {value: i for i, value in enumerate(order)}
        literals = {places[v]: x.tobytes() for v, x in trace.literals.items() if v in places}
        steps = [
            (value.dtype, value.shape)
            if value in trace.literals
            else (value.label, value.expression or value.type, *map(places.get, value.operands))
            for value in order
        ]
        key = tuple(steps), tuple(places[value] for value in results)
        entries = self._entries.get(key, ())
        entry = next((e for e in entries if e.literals.items() <= literals.items()), None)
        earlier = (entry or entries[0]).literals if entries else literals
        kept = dict(literals.items() & earlier.items())
        for i in literals.keys() - kept.keys():
            value = order[i]
            shape: Any = value.shape
            value.label, value.expression, value.operands = "captured", None, ()
            trace.arrays[value] = np.broadcast_to(trace.literals[value], shape).copy()
        if entry is None:
            graph, inputs, outputs = trace.draft.finish(results)
            names = {places[value]: name for value, name in inputs.items()}
            entry = _Entry(Executable(graph, self._settings), kept, names, outputs)
            if len(self._entries) >= _MOST_GRAPHS:
                self._entries = dict(list(self._entries.items())[_MOST_GRAPHS // 2 :])
            self._entries[key] = (entry, *entries)
        return entry.executable, {order[i]: name for i, name in entry.inputs.items()}, entry.outputs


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
