"""Runs a function or a program step after step. The Rust library keeps the state on the device."""

import functools
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._arrays import DeviceArray, dense
from ._errors import InputError, UnsupportedError
from ._faults import translating
from ._jit import Function
from ._out import check_outputs
from ._program import Program
from ._progress import bar
from ._step_jobs import FunctionSteps, ProgramSteps, StepJob
from ._trace.context import ACTIVE
from ._waiting import Relay, interruptibly

Stops = Callable[[int], object]
_Outcome = tuple[int, list[tuple[str, Any]], list[tuple[str, Any]]]


@dataclass(frozen=True)
class Stepped:
    """The results of a run of `Steps`.

    `done` is the number of steps that were run: all, unless `progress` stopped it. `outputs` is
    what the last of them returned. `records` has what was recorded, stacked along a new first axis.
    """

    done: int
    outputs: Any
    records: Any


class Steps:
    """Runs `function` `count` times, with the bits of as many calls. The state stays on the device.

    `carry` maps inputs to the outputs that take their place in the next step. For a `jit` function
    it maps parameters to positions, keys or fields of the result. It may also be one parameter, for
    the whole result, or a tuple with one for each item. An argument that the function writes to is
    carried without being named.

    The input or parameter `number` is not given, and counts the steps from `first`. `record` keeps
    the outputs after every so many steps, or is a dict that says so for some of them. `progress` is
    `True` for a bar, or a function that hears how many steps are done and returns `True` to stop.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        count: int,
        *,
        carry: str | Sequence[str | None] | Mapping[str, Hashable] | None = None,
        number: str | None = None,
        first: int = 0,
        record: int | Mapping[Any, int] | None = None,
        progress: bool | Stops = False,
    ) -> None:
        self._count, self._first = _whole("count", count, 1), _whole("first", first, 0)
        if isinstance(record, Mapping):
            record = {key: _whole(f"record[{key!r}]", every, 1) for key, every in record.items()}
        elif record is not None:
            record = _whole("record", record, 1)
        self._progress = progress
        self._bound: tuple[Any, ...] = ()
        if isinstance(function, types.MethodType):
            self._bound, function = (function.__self__,), function.__func__
        self._jobs: ProgramSteps | FunctionSteps
        if isinstance(function, Program):
            self._jobs = ProgramSteps(function, carry, number, record)
        elif isinstance(function, Function):
            self._jobs = FunctionSteps(function, carry, number, record)
        else:
            raise UnsupportedError(
                "Steps takes a Program or a jit function; wrap a plain function in kfuse.jit"
            )

    @translating
    def __call__(self, /, *args: Any, **kwargs: Any) -> Stepped:
        """Runs it on the arguments of the first step, which are the function's own, with `out=`."""
        if ACTIVE.get() is not None:
            raise UnsupportedError("Steps cannot run inside jit; call the function in a for loop")
        job = self._jobs.job(self._bound + args, kwargs)
        graph = job.executable.graph
        if graph.found_sizes:
            raise UnsupportedError(
                "steps cannot have a length that depends on the data; keep the whole array and "
                "choose with np.where, or call the function in a for loop"
            )
        number = None if job.number is None else (job.number, self._first)
        steps = _core.Steps(graph, self._count, job.carries, number, job.records)
        with bar(self._count, "steps", self._progress is True) as count:
            heard = self._progress if callable(self._progress) else _counting(count)
            done, outputs, records = _run(job, steps, heard if self._progress else None)
        if job.on_device and not job.executable.settings.interpret:
            outputs = [(name, DeviceArray(tensor)) for name, tensor in outputs]
        return Stepped(
            done, *job.assemble(job.executable.deliver(dict(outputs), job.outs), dict(records))
        )


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not (
        isinstance(value, int | np.integer) and least <= value < 2**63
    ):
        raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}")
    return int(value)


def _counting(count: Callable[[int], object]) -> Stops:
    """Moves a bar on, which takes the steps since its last move."""
    shown = 0

    def heard(done: int) -> None:
        nonlocal shown
        count(done - shown)
        shown = done

    return heard


def _run(job: StepJob, steps: _core.Steps, progress: Stops | None) -> _Outcome:
    """Runs on another thread, so that this one can take signals. `progress` runs here."""
    executable, sizes = job.executable, list(job.sizes.items())
    relay, is_over = Relay(), threading.Event()
    stops = functools.partial(relay, progress) if progress else lambda _: is_over.is_set()
    _check_places(job)
    try:
        if executable.settings.interpret:
            given = [(name, dense(np.asarray(x))) for name, x in job.inputs.items()]
            call = executable.graph, given, sizes, stops
            return interruptibly(lambda _: steps.interpret(*call), relay=relay)
        held = [(n, x._tensor if type(x) is DeviceArray else x) for n, x in job.inputs.items()]
        direct = _direct(job)
        work = functools.partial(
            steps.run, executable._opened(), (held, sizes, direct), job.on_device, stops
        )
        outcome = interruptibly(work, [name for name, _ in direct], relay)
    finally:
        is_over.set()
    executable._warn_once()
    return outcome


def _check_places(job: StepJob) -> None:
    """Before the run, which may be long."""
    graph = job.executable.graph
    check_outputs(job.outs, [name for name, _, _ in graph.outputs])
    number = {name: np.zeros((), dtype) for name, dtype, _ in graph.inputs if name == job.number}
    if job.outs:
        job.executable._check_ahead(job.inputs | number, job.sizes, job.outs)


def _direct(job: StepJob) -> list[tuple[str, Any]]:
    """The places that the kernels write to: all or none, so that an interrupted run leaves them
    all at one step.
    """
    direct = job.executable._direct(job.outs, list(job.inputs.values()))
    # The library would carry an output into any input whose place it takes.
    replaced = [(name, to) for to, out in direct for name, x in job.inputs.items() if x is out]
    return direct if len(direct) == len(job.outs) and set(replaced) <= set(job.carries) else []
