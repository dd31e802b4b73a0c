"""What a worker does for a run that is split into blocks. The Rust library folds and merges.

Each step takes the run, the inputs that are not batched, and the partial results of the passes
that have ended.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import dense, host
from ._batched import Batched, rows_of
from ._dtypes import BY_NAME
from ._faults import translating
from ._waiting import Relay, interruptibly

# A group of folds is a pass, and whether each block goes on from the one before it.
Group = tuple[int, bool]
# Its group, its first row and its end, and the state of each fold as arrays with weights.
Partial = tuple[Group, int, int, list[list[tuple[int, Any]]]]


@dataclass(frozen=True, eq=False)
class Run:
    """All that the steps share, apart from arrays. `rows` of a block are computed at a time."""

    batched: Batched
    sizes: dict[str, int]
    rows: int
    # The names of the inputs, in the order in which the steps get them.
    whole: list[str]
    cut: list[str]

    def known(self, shared: Sequence[Any], ended: Sequence[Partial]) -> Any:
        return (_named(self.whole, shared), list(self.sizes.items())), list(map(_aligned, ended))

    def block(self, rows: range, arrays: Sequence[Any]) -> Any:
        return rows.start, rows.stop, _named(self.cut, arrays), self.rows


@translating
def fold(
    group: Group,
    rows: range | None,
    run: Run,
    shared: Sequence[Any],
    ended: Sequence[Partial],
    earlier: Sequence[Partial],
    arrays: Sequence[Any] = (),
) -> Partial:
    """Merges the `earlier` partial results, and then takes in `rows`, which `arrays` hold."""
    block = None if rows is None else run.block(rows, arrays)
    call = run.known(shared, ended), group, list(map(_aligned, earlier)), block
    return interruptibly(functools.partial(run.batched.stream.fold, *call))


@translating
def batched_outputs(
    rows: range, run: Run, shared: Sequence[Any], ended: Sequence[Partial], arrays: Sequence[Any]
) -> dict[str, Any]:
    """These rows of each."""
    roles, total = run.batched.roles, run.sizes[run.batched.size]
    places, axes = {}, {}
    shapes = roles.output_shapes(list(run.sizes.items()))
    for (name, dtype, _), shape in zip(run.batched.graph.outputs, shapes, strict=True):
        if (axis := roles.output_axis(name)) is not None:
            lengths: list[Any] = shape
            lengths[axis] = lengths[axis] // max(total, 1) * len(rows)
            places[name], axes[name] = np.empty(lengths, BY_NAME[dtype]), axis

    def fill(start: int, stop: int, parts: list[tuple[str, Any]]) -> None:
        if stop - start == len(rows):
            places.update(parts)
            return
        within = start - rows.start, stop - rows.start, len(rows)
        for name, part in parts:
            places[name][rows_of(places[name], axes[name], *within)] = part

    relay = Relay()
    call = run.known(shared, ended), run.block(rows, arrays), functools.partial(relay, fill)
    interruptibly(functools.partial(run.batched.stream.map, *call), relay=relay)
    return places


@translating
def other_outputs(run: Run, shared: Sequence[Any], ended: Sequence[Partial]) -> dict[str, Any]:
    """Those without axes are scalars, as the results of Dask's own reductions are."""
    finish = functools.partial(run.batched.stream.finish, run.known(shared, ended))
    return {name: x if x.ndim else x[()] for name, x in interruptibly(finish)}


def _named(names: Sequence[str], arrays: Sequence[Any]) -> list[tuple[str, Any]]:
    return [(name, dense(host(x))) for name, x in zip(names, arrays, strict=True)]


def _aligned(partial: Partial) -> Partial:
    """An array that has come over the network may start at any byte of its message."""
    group, start, stop, states = partial
    return group, start, stop, [[(weight, host(x)) for weight, x in state] for state in states]
