"""Guesses which of the whole numbers that have changed are one size, or follow from one."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Tie(NamedTuple):
    """Says that a freed number is `scale` times the one at `base`, plus `offset`."""

    base: int
    scale: int = 1
    offset: int = 0


def equal(free: list[int], numbers: Sequence[Any], first: Sequence[Any]) -> dict[int, Tie]:
    """Numbers that are equal now are taken to be one size."""
    bases: dict[int, int] = {}
    return {place: Tie(bases.setdefault(numbers[place], place)) for place in free}


def linear(free: list[int], numbers: Sequence[Any], first: Sequence[Any]) -> dict[int, Tie]:
    """Numbers that have moved in step are taken to be `n`, `n + 1`, `2 * n` and the like."""
    moved = {place: numbers[place] - first[place] for place in free}
    ties: dict[int, Tie] = {}
    bases: list[int] = []
    for place in sorted(free, key=lambda place: (abs(moved[place]), numbers[place])):
        for base in bases:
            scale, rest = divmod(moved[place], moved[base]) if moved[base] else (1, moved[place])
            if scale > 0 and rest == 0 and numbers[base] >= 0:
                ties[place] = Tie(base, scale, numbers[place] - scale * numbers[base])
                break
        else:
            ties[place] = Tie(place)
            bases.append(place)
    return ties


# In the order in which to try them.
GUESSES = (equal, linear)
