"""Lays out a stream's run as Dask tasks. Only `Stream.run_dask` imports it, and with it Dask."""

import itertools
import math
import operator
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from . import _split, _tree
from ._dtypes import BY_NAME, supported
from ._errors import InputError
from ._jobs import FunctionJobs, Job, ProgramJobs
from ._plain import check_plain

# How many partial results one task merges.
_FAN_IN = 16

Key = tuple[Any, ...]


def run(
    jobs: ProgramJobs | FunctionJobs, args: tuple[Any, ...], kwargs: dict[str, Any], rows: int
) -> Any:
    """The call's result, with a Dask array for each output."""
    stand_ins = _StandIns()
    # A program makes one array of a list, which would take the stand-ins' elements for data.
    hide = partial(_mapped, stand_ins.hide) if isinstance(jobs, FunctionJobs) else stand_ins.hide
    job = jobs.whole(tuple(map(hide, args)), {name: hide(x) for name, x in kwargs.items()})
    if job.outs:
        raise InputError("lazy results take no `out`; save them with `dask.array.store`")
    tasks = _Tasks(job, {name: stand_ins.reveal(x) for name, x in job.inputs.items()}, rows)
    return _mapped(stand_ins.reveal, job.assemble(tasks.outputs(), tasks.total))


class _StandIns:
    """A call is traced and checked with NumPy arrays of the same shapes that take no memory."""

    def __init__(self) -> None:
        self._for: dict[int, Any] = {}
        self._behind: dict[int, Any] = {}

    def hide(self, leaf: Any) -> Any:
        if not isinstance(leaf, da.Array):
            return leaf
        if any(map(math.isnan, leaf.shape)):
            raise InputError(
                f"a Dask array of shape {leaf.shape} has chunks of unknown size, and a row's place "
                "decides the order of a sum; call its `compute_chunk_sizes()` first"
            )
        if id(leaf) not in self._for:
            check_plain(leaf._meta)
            self._for[id(leaf)] = np.broadcast_to(np.zeros((), supported(leaf.dtype)), leaf.shape)
            self._behind[id(self._for[id(leaf)])] = leaf
        return self._for[id(leaf)]

    def reveal(self, leaf: Any) -> Any:
        return self._behind.get(id(leaf), leaf)


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """The tree with `change` of each leaf. If none changes, it is the same object."""
    old: list[Any] = []
    structure = _tree.flatten(tree, old, is_argument=True)
    new = list(map(change, old))
    return tree if all(map(operator.is_, old, new)) else _tree.unflatten(structure, iter(new))


class _Tasks:
    """Each group of folds has tasks of its own, as the batched outputs have. So a chain holds up
    nothing else, and Dask drops what the results that are asked for do not need."""

    def __init__(self, job: Job, inputs: dict[str, Any], rows: int) -> None:
        self._graph, self._roles = job.graph, job.batched.roles
        self._token = uuid.uuid4().hex
        sizes = job.all_sizes()
        self._sizes, self.total = list(sizes.items()), sizes[job.size]
        # The batched inputs, each with its axis.
        axes = {name: self._roles.input_axis(name) for name in inputs}
        cut = {name: (inputs[name], axis) for name, axis in axes.items() if axis is not None}
        self._starts = self._common_starts(cut.values(), rows)
        self._cut = [(self._chunked(x, axis, self._starts), axis) for x, axis in cut.values()]
        whole = {name: self._chunked(x, None, []) for name, x in inputs.items() if name not in cut}
        self._used = list(whole.values())
        self._shared = [_key(x, None, 0) for x in whole.values()]
        self._layer: dict[Key, Any] = {}
        self._run = self._add("run", _split.Run(job.batched, sizes, rows, list(whole), list(cut)))
        # For each group, its pass and its partial result of all the rows.
        self._ended: list[tuple[int, Key]] = []

    def outputs(self) -> dict[str, Any]:
        for group, unit in self._roles.groups(self._sizes):
            self._ended.append((group[0], self._fold(group, unit)))
        ports = self._graph.outputs
        axes = [self._roles.output_axis(name) for name, _, _ in ports]
        common = self._common(self._roles.output_pass)
        blocks = [
            self._add("rows", (partial(_split.batched_outputs, rows), *common, keys))
            for rows, keys in (self._blocks(self._starts) if set(axes) != {None} else [])
        ]
        last = self._add("finish", (_split.other_outputs, *self._common(self._roles.passes)))
        base = f"kfuse-{self._token}"
        graph = HighLevelGraph.from_collections(base, self._layer, self._used)

        arrays = {}
        shapes = self._roles.output_shapes(self._sizes)
        for number, (output, dtype, _) in enumerate(ports):
            name, axis = f"kfuse-output-{self._token}{number}", axes[number]
            shape = [math.nan if length is None else length for length in shapes[number]]
            layer = {
                (name, *_index(len(shape), axis, i)): (operator.itemgetter(output), source)
                for i, source in enumerate([last] if axis is None else blocks)
            }
            own = HighLevelGraph(
                {**graph.layers, name: layer}, {**graph.dependencies, name: {base}}
            )
            meta = np.empty((0,) * len(shape), BY_NAME[dtype])
            arrays[output] = da.Array(own, name, self._chunks(shape, axis, self._starts), meta=meta)
        return arrays

    def _fold(self, group: _split.Group, unit: int) -> Key:
        """Adds a group's tasks, and gives the one whose result is of all the rows."""
        is_chained, common = group[1], self._common(group[0])
        # The rows next to a cut go to the neighbour with which they fill a block of the sum.
        moved = {(start + unit // 2) // unit * unit for start in self._starts}
        partials: list[Key] = []
        for rows, keys in self._blocks(sorted(x for x in moved if x < max(self.total, 1))):
            earlier = partials[-1:] if is_chained else []
            task = partial(_split.fold, group, rows), *common, earlier, keys
            partials.append(self._add("chain" if is_chained else "fold", task))
        while len(partials) > 1 and not is_chained:
            merge = partial(_split.fold, group, None)
            bunches = [partials[i : i + _FAN_IN] for i in range(0, len(partials), _FAN_IN)]
            partials = [self._add("merge", (merge, *common, x)) if x[1:] else x[0] for x in bunches]
        return partials[-1]

    def _add(self, kind: str, task: Any) -> Key:
        key = f"kfuse-{kind}-{self._token}", len(self._layer)
        self._layer[key] = task
        return key

    def _common(self, passes: int) -> tuple[Key, list[Key], list[Key]]:
        """What each step takes first, once so many passes have ended."""
        return self._run, self._shared, [key for number, key in self._ended if number < passes]

    def _common_starts(self, cut: Iterable[tuple[Any, int]], rows: int) -> list[int]:
        """The rows at which a chunk of any input starts, or without Dask arrays every `rows`."""
        lazy = [(x, axis) for x, axis in cut if isinstance(x, da.Array) and x.shape[axis]]
        starts = {0} if lazy else {0, *range(0, self.total, rows)}
        for x, axis in lazy:
            steps = x.shape[axis] // self.total
            starts.update(int(end) // steps for end in itertools.accumulate(x.chunks[axis]))
        return sorted(start for start in starts if start < max(self.total, 1))

    def _blocks(self, starts: list[int]) -> list[tuple[range, list[Key]]]:
        """The rows from each start to the next, and those rows of each batched input."""
        cut = [(self._chunked(x, axis, starts), axis) for x, axis in self._cut]
        self._used += [x for x, _ in cut]
        ranges = itertools.starmap(range, itertools.pairwise([*starts, self.total]))
        return [(rows, [_key(x, axis, i) for x, axis in cut]) for i, rows in enumerate(ranges)]

    def _chunks(self, shape: Sequence[Any], axis: int | None, starts: list[int]) -> tuple[Any, ...]:
        chunks: list[tuple[Any, ...]] = [(length,) for length in shape]
        if axis is not None:
            steps = shape[axis] // max(self.total, 1)
            ends = itertools.pairwise([*starts, self.total])
            chunks[axis] = tuple((stop - start) * steps for start, stop in ends)
        return tuple(chunks)

    def _chunked(self, x: Any, axis: int | None, starts: list[int]) -> Any:
        """As a Dask array that is cut at these rows, and nowhere else."""
        chunks = self._chunks(x.shape, axis, starts)
        if not isinstance(x, da.Array):
            return da.from_array(x, chunks, name=False)
        if 0 in x.shape:  # Dask may leave its chunks as they are.
            return da.from_array(np.empty(x.shape, x.dtype), chunks, name=False)
        # The other method sends every block through a shuffle.
        return x.rechunk(chunks, method="tasks")


def _index(ndim: int, axis: int | None, block: int) -> tuple[int, ...]:
    return tuple(block if other == axis else 0 for other in range(ndim))


def _key(array: Any, axis: int | None, block: int) -> Key:
    return array.name, *_index(array.ndim, axis, block)
