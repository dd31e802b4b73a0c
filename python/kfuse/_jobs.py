"""Turns a call of a program or of a `jit` function into the graph and arrays of a batched run."""

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _core
from ._arguments import Arguments
from ._batched import Batched
from ._capture.live_run import LiveRun
from ._capture.runs import surveyed
from ._dtypes import BY_NAME, DType
from ._errors import Error, GraphError, InputError, OutOfRangeError, UnsupportedError, suggestion
from ._executable import Executable
from ._jit import Function
from ._out import check_outputs
from ._program import Program
from ._ties import Tie
from ._trace.refusals import locate
from ._traced import Traced
from ._tree import Extras

# What a trace calls its first named size.
_ROWS = "n"
_NEEDS_ROWS = (
    "the function needs the very number of rows, as len, range and np.zeros do; use x.shape in "
    "arithmetic, and make arrays with np.zeros_like(x) or np.zeros_like(x, shape=x.shape)"
)


@dataclass
class Job:
    """One run in batches."""

    batched: Batched
    # Whole arrays, or the first batch.
    inputs: dict[str, Any]
    sizes: dict[str, int]
    outs: Mapping[str, Any]
    # The graph's inputs, from the batched arguments by name.
    batch: Callable[[dict[str, Any]], dict[str, Any]]
    # What the caller gets, from some outputs and, at the end, the number of all the rows.
    assemble: Callable[[dict[str, Any], int | None], Any]

    def __post_init__(self) -> None:
        self.graph, self.size = self.batched.graph, self.batched.size
        self.inputs = {name: np.asarray(x) for name, x in self.inputs.items()}

    @property
    def stream(self) -> _core.Stream:
        return self.batched.stream

    def all_sizes(self) -> dict[str, int]:
        """The value of each of the graph's sizes, for `inputs`."""
        sizes = self.graph.solve_sizes(list(self.inputs.items()), list(self.sizes.items()))
        return dict(zip(self.graph.sizes, sizes, strict=True))

    def rows(self) -> int:
        """How many rows `inputs` have."""
        return self.all_sizes()[self.size]

    def placed(self) -> dict[str, tuple[DType, tuple[int, ...]]]:
        """The type and shape, for `inputs`, of each output that is batched or has a place."""
        names = {name for name, _, _ in self.graph.outputs}
        names = {x for x in names if x in self.outs or self.stream.output_axis(x) is not None}
        if not names:  # Only then may the data give a shape.
            return {}
        shapes = self.graph.solve(list(self.inputs.items()), list(self.sizes.items()))
        ports = zip(self.graph.outputs, shapes, strict=True)
        return {x: (BY_NAME[dtype], tuple(shape)) for (x, dtype, _), shape in ports if x in names}


class ProgramJobs:
    """Makes jobs for a program, from whole arrays or from the first batch.

    A model that `is_variant` of another has that one's pickle.
    """

    def __init__(self, program: Program, size: str, is_variant: bool = False) -> None:
        self._program = program
        self._graph = Batched(program._general, size, None if is_variant else program)
        self.batched = [x for x in program.inputs if self._graph.roles.input_axis(x) is not None]

    def whole(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job:
        program, graph = self._program, self._program._general.graph
        sizes, outs = program._options(kwargs)
        check_outputs(outs, program.outputs)

        def batch(named: dict[str, Any]) -> dict[str, Any]:
            return program._bind((), named)

        def assemble(outputs: dict[str, Any], _: int | None) -> Any:
            return {name: outputs[name] for name, _, _ in graph.outputs if name in outputs}

        inputs = program._bind(args, kwargs)
        return Job(self._graph, inputs, sizes, outs, batch, assemble)

    def open(self, first: dict[str, Any], shared: dict[str, Any]) -> Job:
        _check_shared(first, shared, "out" in self._program.inputs)
        return self.whole((), first | shared)


class FunctionJobs:
    """The same for a `jit` function, which is traced with the number of rows left free.

    Each run traces it anew, so what it captures is current.
    """

    def __init__(self, function: Function[Any], batched: Sequence[str], axis: int) -> None:
        self._function, self.batched, self._axis = function, list(batched), axis
        self._graphs = weakref.WeakKeyDictionary[Executable, Batched]()

    def whole(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job:
        out = None if self._function._has_own_out else kwargs.pop("out", None)
        return self._job(Arguments(args, kwargs), out, None)

    def open(self, first: dict[str, Any], shared: dict[str, Any]) -> Job:
        _check_shared(first, shared, self._function._has_own_out)
        return self._job(Arguments((), first | shared), None, shared)

    def _job(self, call: Arguments, out: Any, shared: dict[str, Any] | None) -> Job:
        """With `shared`, the call has only the first batch."""
        places = self._places(call)
        trace = functools.partial(self._trace, places=places, is_first_batch=shared is not None)
        try:
            traced, graph = _core.in_default_mode(trace, call)
        except Error as error:
            locate(error, self._function._function)
            raise
        slots = _core.in_default_mode(traced.fit, call.numbers)
        assert traced.executable and slots is not None
        first_slots = slots

        def counted(numbers: list[Any], rows: int) -> list[Any]:
            return [rows if i in places else n for i, n in enumerate(numbers)]

        def batch(named: dict[str, Any]) -> dict[str, Any]:
            later = Arguments((), named | (shared or {}))
            if later.kind != call.kind:
                raise InputError("a batch differs from the first in its types or its axes")
            if not all(is_same(later.leaves[i], call.leaves[i]) for i in call.objects):
                raise InputError("a batch differs from the first in an object that is no array")
            if repr(counted(later.numbers, 0)) != repr(counted(call.numbers, 0)):
                raise InputError(
                    "a batch differs from the first in a number, or in a length other than its rows"
                )
            return {name: np.asarray(later.arrays[i]) for name, i in traced.arrays.items()}

        def assemble(outputs: dict[str, Any], rows: int | None) -> Any:
            final = first_slots if rows is None else traced.fit(counted(call.numbers, rows))
            if final is None:
                raise UnsupportedError(
                    f"the function goes another way for all {rows} rows than for the first batch; "
                    "choose with np.where, or call the stream on whole arrays"
                )
            return traced.assemble(call, final, outputs, outs)

        outs = {} if out is None else traced.places_for(out)
        return Job(graph, traced.inputs(call, slots), {}, outs, batch, assemble)

    def _places(self, call: Arguments) -> list[int]:
        """Where the lengths of the batched axes are among the call's numbers."""
        parameters = [parameter for parameter, _ in call.names(self._function._function)]
        cut = {i: x for i, x in call.arrays.items() if parameters[i] in self.batched}
        for name in set(self.batched) - {parameters[i] for i in cut}:
            hint = suggestion(name, {parameters[i] for i in call.arrays})
            raise InputError(f"the call has no array for `{name}`{hint}")
        places = [call.places[i] + normalize_axis_index(self._axis, x.ndim) for i, x in cut.items()]
        if len(rows := sorted({call.numbers[place] for place in places})) != 1:
            raise InputError(f"the batched arrays must have one number of rows, not {rows}")
        return places

    def _trace(
        self, call: Arguments, places: list[int], is_first_batch: bool
    ) -> tuple[Traced, Batched]:
        function, pinned = self._function._function, set[int]()
        ties = dict.fromkeys(places, Tie(places[0]))
        with surveyed(function, call) as (survey, names):
            run = LiveRun(function, call, survey, names, is_once=bool(survey.volatile))
            with run.undoing():
                try:
                    # Unrolled, each trip can be a pass over the rows.
                    traced = Traced(run, call, ties, self._function._traces.programs, pinned, False)
                except (GraphError, OutOfRangeError) as error:
                    # An array with this batch's length clashes with those of any length.
                    if places[0] in pinned:
                        refusal = UnsupportedError(_NEEDS_ROWS)
                        raise refusal.with_traceback(error.__traceback__) from error
                    raise
                if places[0] in pinned:
                    raise UnsupportedError(_NEEDS_ROWS)
                if traced.writes or run.pending or (executable := traced.executable) is None:
                    raise UnsupportedError(
                        "to run in batches, a function must return its results, and not write "
                        "them to an argument or an object"
                    )
                if is_first_batch:
                    _check_first_batch_will_do(traced, call, places)
                if executable not in self._graphs:
                    self._graphs[executable] = Batched(executable, _ROWS)
        return traced, self._graphs[executable]


def is_same(a: Any, b: Any) -> bool:
    if type(a) is type(b) is Extras:
        return vars(a).keys() == vars(b).keys() and all(
            is_same(value, getattr(b, name)) for name, value in vars(a).items()
        )
    return a is b or (type(a) is type(b) and isinstance(a, Hashable) and a == b)


def _check_first_batch_will_do(traced: Traced, call: Arguments, places: list[int]) -> None:
    """Refuses what a run would take from the first batch where it needs them all."""
    if traced.computes_from(places[0]):
        raise UnsupportedError(
            "the function makes a fraction of the number of rows, which batches do not tell "
            "beforehand; divide the array by it, as in `x.sum() / x.shape[0]`"
        )
    for i in (result.which for result in traced.results if result.kind == "argument"):
        if any(0 <= place - call.places[i] < call.arrays[i].ndim for place in places):
            raise UnsupportedError(
                "the function returns a batched argument itself; return its `.copy()`"
            )


def _check_shared(batched: dict[str, Any], shared: dict[str, Any], has_own_out: bool) -> None:
    if twice := batched.keys() & shared.keys():
        raise InputError(f"`{twice.pop()}` comes with the batches, and is given besides")
    if "out" in shared and not has_own_out:
        raise InputError("batches of unknown number have no `out`; pass a sink")
