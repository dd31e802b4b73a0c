"""Runs a function or a program in batches. The Rust library cuts, overlaps and combines them."""

import contextlib
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import dense
from ._batched import rows_of
from ._dtypes import BOOL
from ._errors import InputError
from ._faults import translating
from ._jit import Function
from ._jobs import FunctionJobs, Job, ProgramJobs
from ._model import Model
from ._places import Places
from ._program import Program
from ._progress import bar
from ._waiting import Relay, interruptibly

Arrays = list[tuple[str, Any]]


class Stream:
    """Runs `function` in batches, with the same bits as one whole run.

    For a `Program`, `along` is a named size. For a `jit` function, it names the parameters whose
    arrays are cut, along `axis`. `rows` is the length of the batches that whole arrays are cut
    into. `progress` shows a bar on standard error. What cannot be run in batches, such as a scan
    along that axis, raises an `UnsupportedError` that names it.
    """

    def __init__(
        self,
        function: Function[Any] | Program,
        along: str | Sequence[str],
        *,
        axis: int = 0,
        rows: int = 4096,
        progress: bool = False,
    ) -> None:
        self._rows, self._progress = operator.index(rows), progress
        if self._rows < 1:
            raise InputError("a batch needs at least one row")
        self._jobs: ProgramJobs | FunctionJobs
        self._model = (function, str(along)) if isinstance(function, Model) else None
        self._overridden: tuple[Program, ProgramJobs] | None = None
        if isinstance(function, Program) and isinstance(along, str):
            if axis != 0:
                raise InputError("a program's shapes say where its size lies, so it takes no axis")
            self._jobs = ProgramJobs(function, along)
        elif isinstance(function, Function):
            self._jobs = FunctionJobs(function, [along] if isinstance(along, str) else along, axis)
        else:
            raise TypeError("Stream takes a Program and a size, or a jit function and parameters")

    @translating
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs on whole arrays, such as memory-mapped files, `rows` rows at a time.

        The arguments and the result are the function's own. A place in `out=` may also be the
        path of a `.npy` file, which gets its name only once it is complete.
        """
        job = self._jobs_for(kwargs, ()).whole(args, kwargs)
        ports, total = job.placed(), job.rows()
        with contextlib.ExitStack() as stack:
            targets = Places(stack, job.inputs.values(), spare=job.stream.indexes)
            for name, (dtype, shape) in ports.items():
                targets.add(name, job.outs.get(name), dtype, shape)
            places = targets.arrays
            count = stack.enter_context(bar(total * job.stream.passes, "rows", self._progress))

            def fill(start: int, stop: int, parts: Arrays) -> None:
                for name, part in parts:
                    axis = job.stream.output_axis(name) or 0
                    places[name][rows_of(places[name], axis, start, stop, total)] = part
                count(stop - start)

            results = dict(self._run_whole(job, total, fill))
            for name in results.keys() & places.keys():
                places[name][...] = results[name]
            results |= targets.finish()
        return job.assemble(results, total)

    def _jobs_for(
        self, given: dict[str, Any], batched: Collection[str]
    ) -> ProgramJobs | FunctionJobs:
        """A model's graph depends on which of its initializers the run overrides."""
        if self._model is None:
            return self._jobs
        model, size = self._model
        names = model._optional & {*given, *batched}
        if not names:
            return self._jobs
        program, last = model._overriding(names)._deciding_by(given), self._overridden
        if last is None or last[0] is not program:
            last = self._overridden = program, ProgramJobs(program, size, is_variant=True)
        for name in names.intersection(batched).difference(last[1].batched):
            raise InputError(f"input `{name}` lacks size `{size}`, and is in a batch")
        return last[1]

    def _run_whole(self, job: Job, total: int, sink: Callable[..., None]) -> Arrays:
        axes = {name: job.stream.input_axis(name) for name in job.inputs}
        cut = {name: axis for name, axis in axes.items() if axis is not None}
        shared = [(name, dense(x)) for name, x in job.inputs.items() if name not in cut]
        batched = [(name, job.inputs[name]) for name in cut]
        if total == 0 or all(x.flags.c_contiguous and x.dtype != BOOL for _, x in batched):
            relay = Relay()
            call = shared + batched, list(job.sizes.items()), self._rows
            return interruptibly(
                functools.partial(job.stream.run, *call, functools.partial(relay, sink)),
                relay=relay,
            )

        # Strided arrays and bools are made dense a batch at a time.
        def batches() -> Iterator[Arrays]:
            for start in range(0, total, self._rows):
                stop = min(start + self._rows, total)
                yield [(n, dense(x[rows_of(x, cut[n], start, stop, total)])) for n, x in batched]

        sizes = list((job.sizes | {job.size: total}).items())
        return _run_batches(job, shared, sizes, batches, False, sink)

    @translating
    def run_batches(
        self, batches: Iterable[Any], sink: Callable[[Any], object] | None = None, /, **shared: Any
    ) -> Any:
        """Runs on any iterable of batches, such as a PyTorch `DataLoader`.

        A batch is an array, a tuple with one for each batched argument, or a dict by name. `shared`
        has the other arguments. The batched results are joined, or with `sink` go to it as they
        come. Where rows need a reduction over all rows, `batches` is gone through more than once,
        and an `InputError` is raised if its rows change.
        """
        rest = iter(batches)
        first = list(itertools.islice(rest, 1))
        if not first:
            raise InputError("there are no batches")
        jobs = self._jobs_for(shared, first[0] if isinstance(first[0], Mapping) else ())
        job = jobs.open(_named(first[0], jobs.batched), shared)
        passes = itertools.chain([itertools.chain(first, rest)], itertools.repeat(batches))
        cut = [name for name in job.inputs if job.stream.input_axis(name) is not None]
        whole = [(name, dense(x)) for name, x in job.inputs.items() if name not in cut]
        parts: defaultdict[str, list[Any]] = defaultdict(list)
        total = 0

        # A generator may refill one buffer, and its next batch is fetched while this one is read.
        copy = None if isinstance(batches, list | tuple) else True

        def start() -> Iterator[Arrays]:
            for batch in next(passes):
                inputs = job.batch(_named(batch, jobs.batched))
                yield [(name, dense(np.array(inputs[name], copy=copy, order="C"))) for name in cut]

        def deliver(begin: int, end: int, outputs: Arrays) -> None:
            nonlocal total
            total = max(total, end)
            count(end - begin)
            if sink is None:
                for name, part in outputs:
                    parts[name].append(part)
            elif outputs:
                sink(job.assemble(dict(outputs), None))

        with bar(None, "rows", self._progress) as count:
            sizes, once = list(job.sizes.items()), rest is batches
            results = dict(_run_batches(job, whole, sizes, start, once, deliver))
        if total == 0:
            parts.update(
                {x: [np.empty(shape, dtype)] for x, (dtype, shape) in job.placed().items()}
            )
        for name, pieces in parts.items():
            if sink is None and (axis := job.stream.output_axis(name)) is not None:
                results[name] = np.concatenate(pieces, axis)
        return job.assemble(results, total)

    def run_dask(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes Dask arrays among the function's arguments, and gives its results as Dask arrays.

        Nothing runs until they are computed. Dask's workers then take the blocks in parallel,
        `rows` rows at a time, and each result has the bits of one whole run, whatever the chunks.
        """
        from . import _dask  # Dask is optional.

        return _dask.run(self._jobs_for(kwargs, ()), args, kwargs, self._rows)


def _run_batches(
    job: Job,
    shared: Arrays,
    sizes: list[tuple[str, int]],
    start: Callable[[], Iterator[Arrays]],
    once: bool,
    sink: Callable[..., None],
) -> Arrays:
    """Runs on another thread, so that this one can take signals. `start` and `sink` run here."""
    relay = Relay()

    def batches() -> Iterator[Arrays]:
        rest = relay(start)
        while (batch := relay(next, rest, None)) is not None:
            yield batch
            del batch

    call = (shared, sizes), batches, once, functools.partial(relay, sink)
    return interruptibly(functools.partial(job.stream.run_batches, *call), relay=relay)


def _named(batch: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(batch, Mapping) and all(name in batch for name in names):
        return {name: batch[name] for name in names}
    items = batch if isinstance(batch, list | tuple) else [batch]
    if len(items) != len(names):
        wanted = ", ".join(f"`{name}`" for name in names)
        raise InputError(f"a batch must have an item for each of {wanted}, and has {len(items)}")
    return dict(zip(names, items, strict=True))
