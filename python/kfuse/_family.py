"""Chooses which sizes a trace leaves free, from the calls that a function has had."""

import warnings
from collections.abc import Callable
from typing import Any

from ._arguments import Arguments
from ._ties import GUESSES, Tie
from ._traced import Traced

_WARN_AT = 16
_MOST_TRACES = 256


class Family:
    """The traces for calls of one kind."""

    def __init__(self, first: Arguments) -> None:
        self._first = list(first.numbers)
        # A captured int is among the numbers because it has changed.
        captured = range(first.given, len(first.leaves))
        self._changed = {first.places[i] for i in captured if type(first.leaves[i]) is int}
        # Replaced and never changed, so that threads need no lock, which a fork could leave held.
        self.traces: tuple[Traced, ...] = ()

    def find(self, call: Arguments) -> tuple[Traced, list[Any]] | None:
        """A trace that serves the call, and its slots."""
        for traced in self.traces:
            if (slots := traced.fit(call.numbers)) is not None:
                return traced, slots
        return None

    def keep(self, traced: Traced, call: Arguments, function: Callable[..., Any]) -> None:
        self.traces = (*self.traces[1 - _MOST_TRACES :], traced)
        if len(self.traces) == _WARN_AT:
            self._warn(traced.names, call, function)

    def trace(self, call: Arguments, make: Callable[[dict[int, Tie], set[int]], Traced]) -> Traced:
        """A new trace from `make`, which takes the `ties` and `pinned` of a `Traced`."""
        numbers = call.numbers
        changed = {i for i, n in enumerate(numbers) if type(n) is int and n != self._first[i]}
        self._changed = self._changed | changed
        ints = {place for i, place in call.places.items() if i not in call.arrays}
        # A named size never broadcasts, so an axis of length 1 must be written as one.
        free = sorted(place for place in self._changed if place in ints or numbers[place] > 1)
        tried: list[dict[int, Tie]] = [{}]
        for relate in GUESSES:
            ties = relate(free, numbers, self._first)
            while ties not in tried:
                tried.append(ties)
                pinned: set[int] = set()
                try:
                    return make(ties, pinned)
                except Exception:
                    # A fault of the function's own shows again with fixed sizes. Often the cause
                    # is only an array of a pinned length, as from `np.arange(len(x))`.
                    ties = {place: tie for place, tie in ties.items() if tie.base not in pinned}
        return make({}, set())

    def _warn(self, names: list[str], call: Arguments, function: Callable[..., Any]) -> None:
        ends = [*list(call.places.values())[1:], len(call.numbers)]
        varied = [
            f"`{names[i]}`"
            for (i, start), end in zip(call.places.items(), ends, strict=True)
            if call.numbers[start:end] != self._first[start:end]
        ]
        name = getattr(function, "__name__", "a function")
        warnings.warn(
            f"kfuse has traced {name} {_WARN_AT} times, "
            f"as it needs the very value or shape of {' or '.join(varied)}; range, len, float and "
            "the math module have that effect, and operators and NumPy's functions do not",
            RuntimeWarning,
            stacklevel=8,
        )
