"""One trace of a function: its graph, the calls that it serves, and how a call maps onto it."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _core, _tree
from ._arguments import Arguments
from ._arrays import DeviceArray, to_device
from ._errors import InputError
from ._executable import Executable
from ._out import check_out, places
from ._programs import Programs
from ._rolling import Loops, roll
from ._ties import Tie
from ._trace.context import ACTIVE, Trace
from ._trace.control import prune
from ._trace.exact_types import refusing_exact_types
from ._trace.number import Number, is_found, length
from ._trace.recording import Value
from ._trace.refusals import unmasking
from ._trace.tape import Tape
from ._trace.tracer import Tracer
from ._trace.tracer import array as as_array


class Result(NamedTuple):
    """A leaf of what the function returns.

    It is an `output`, an `argument`, a `number`, something that the function `reached`, a
    `constant`, or a constant `array`, of which each call gets a copy.
    """

    kind: str
    which: Any


class Run(Protocol):
    """Runs the function for a trace."""

    # Of the call's leaves.
    names: list[str]
    # Whether the trace is for one call, so that floats need no stand-ins.
    is_once: bool

    def perform(self, trace: Trace, leaves: list[Any]) -> tuple[list[Any], _tree.Structure]:
        """The leaves of what the function returns for these leaves, and their structure."""

    def stored(self) -> list[Any]:
        """The stand-ins that it left in the user's objects."""

    def review(self, trace: Trace, values: list[Value], written: Mapping[int, Value]) -> None:
        """Raises if the graph that computes `values` is not to be used."""

    def result(self, leaf: Any) -> Result:
        """For a returned leaf that is no stand-in."""


class Traced:
    """Traces a function. The lengths and ints at the places in `ties` are free, as floats are.

    `pinned` collects the places whose very values the function needed, even if it fails.
    """

    def __init__(
        self,
        run: Run,
        call: Arguments,
        ties: Mapping[int, Tie],
        programs: Programs,
        pinned: set[int],
        rolls: bool = True,
    ) -> None:
        self.names, self._is_once = run.names, run.is_once
        self._tape = Tape(call.numbers)
        trace = Trace(self._tape, pinned=pinned, rolls=rolls)
        loops = Loops(trace.recording)
        token = ACTIVE.set(trace)
        try:
            leaves = self._stand_ins(trace, call, ties)
            before = {i: leaves[i].value for i in call.arrays}
            with unmasking(trace), refusing_exact_types(trace, loops.follower):
                returned, self._structure = run.perform(trace, leaves)
            wanted = [as_array(x) if is_found(x) else x for x in [*returned, *run.stored()]]
            written = {i: leaves[i].value for i in before if leaves[i].value is not before[i]}
            given = {id(leaves[i]): i for i in before}
            fresh = {id(x): x.value for x in wanted if type(x) is Tracer and id(x) not in given}
        finally:
            ACTIVE.reset(token)
            self._tape.is_finished = True

        values = [*fresh.values(), *written.values()]
        run.review(trace, values, written)
        self.executable: Executable | None = None
        inputs: dict[Value, str] = {}
        outputs: list[str] = []
        if trace.rolls:
            roll(trace, values, loops.finished())
        if values:
            prune(values)
            self.executable, inputs, outputs = programs.find(trace, values)
        named = dict(zip(fresh, outputs, strict=False))
        self._scalar_outputs = {named[id(x)] for x in wanted if id(x) in named and x.is_scalar}
        results = [_result(leaf, named, given) or run.result(leaf) for leaf in wanted]
        self.results, self._stored = results[: len(returned)], results[len(returned) :]
        self.writes = dict(zip(outputs[len(fresh) :], written, strict=True))
        self.arrays = {inputs[value]: i for i, value in before.items() if value in inputs}
        self._scalars = {inputs[v]: slot for slot, v in trace.scalars.items() if v in inputs}
        self._captured = {inputs[v]: array for v, array in trace.arrays.items() if v in inputs}
        self._uploaded: dict[str, DeviceArray] | None = None
        sizes = self.executable.graph.sizes if self.executable else []
        self._sizes = {name: trace.sizes[name] for name in sizes}
        numbers = [result.which for result in self.results if result.kind == "number"]
        self._tape.finish([*self._scalars.values(), *numbers])

    def _stand_ins(self, trace: Trace, call: Arguments, ties: Mapping[int, Tie]) -> list[Any]:
        tape, leaves = trace.tape, list(call.leaves)
        dims: dict[int, Any] = {}
        for base in sorted({tie.base for tie in ties.values()}):
            dims[base] = trace.recording.size()
            trace.sizes[str(dims[base])] = base
        for place, (base, scale, offset) in ties.items():
            number = length(dims[base]) * scale + offset
            dims[place] = number.dim
            if place != base:
                tape.compute(operator.eq, place, number.slot, guard=True)
        self._fixed: list[tuple[int, int]] = []
        for i, first in call.places.items():
            leaf, array = leaves[i], call.arrays.get(i)
            if array is not None:
                axes = range(first, first + array.ndim)
                shape = tuple(dims.get(place, call.numbers[place]) for place in axes)
                self._fixed += [(p, call.numbers[p]) for p in axes if p not in ties]
                trace.axes.update(ties[place].base for place in axes if place in ties)
                leaves[i] = Tracer(trace.recording.input(self.names[i], array.dtype, shape))
                leaves[i].cell.is_argument = True
            elif (type(leaf) is int or self._is_once) and first not in ties:
                self._fixed += [(first, leaf)] if type(leaf) is int else []
            else:
                leaves[i] = Number(tape, first, frozenset([first]))
                # An int that is not negative can serve as a size.
                if type(leaf) is int and leaves[i] >= 0:
                    leaves[i] = length(dims[first])
        return leaves

    def fit(self, numbers: list[Any]) -> list[Any] | None:
        """The tape's slots for a call with these numbers, or None if it needs another trace."""
        for place, value in self._fixed:
            if numbers[place] != value:
                return None
        return self._tape.replay(numbers)

    def computes_from(self, place: int) -> bool:
        """Whether the graph gets a scalar that the host computes from that number."""
        return not self._tape.dependents(place).isdisjoint(self._scalars.values())

    def inputs(self, call: Arguments, slots: list[Any]) -> dict[str, Any]:
        inputs = self._captured.copy()
        for name, i in self.arrays.items():
            inputs[name] = call.arrays[i]
        for name, slot in self._scalars.items():
            inputs[name] = slots[slot]
        return inputs

    def sizes(self, slots: list[Any]) -> dict[str, int]:
        return {name: slots[slot] for name, slot in self._sizes.items()}

    def run(self, call: Arguments, slots: list[Any], out: Any) -> Any:
        """What the function would have returned."""
        outs = {} if out is None else self.places_for(out)
        return self.assemble(call, slots, self._compute(call, slots, outs), outs)

    def cancel(self) -> None:
        """Says that the call that found this trace will not run it."""

    def _compute(self, call: Arguments, slots: list[Any], outs: dict[str, Any]) -> dict[str, Any]:
        if self.executable is None:
            return {}
        if self.writes:
            self._check_writes(call)
            outs = outs | {name: self._memory(call, i) for name, i in self.writes.items()}
        inputs, settings = self.inputs(call, slots), self.executable.settings
        if self._captured and not (settings.interpret or self._is_once):
            self._uploaded = self._uploaded or {
                name: to_device(array, settings.device) for name, array in self._captured.items()
            }
            inputs |= self._uploaded
        return self.executable.run(inputs, self.sizes(slots), outs, call.on_device)

    def assemble(
        self, call: Arguments, slots: list[Any], outputs: Mapping[str, Any], outs: Mapping[str, Any]
    ) -> Any:
        """What the function would have returned, with None for an output that is not given."""
        leaves = self._leaves(self.results, call, slots, outputs, outs)
        return _tree.unflatten(self._structure, iter(leaves)) if self._structure else leaves[0]

    def _leaves(
        self,
        results: list[Result],
        call: Arguments,
        slots: list[Any],
        outputs: Mapping[str, Any],
        outs: Mapping[str, Any],
    ) -> list[Any]:
        leaves = []
        for kind, which in results:
            if kind == "output":
                leaf = outputs.get(which)
                if which in self._scalar_outputs and type(leaf) is np.ndarray and which not in outs:
                    leaf = leaf[()]
            elif kind == "argument":
                leaf = call.leaves[which]
            elif kind == "number":
                leaf = slots[which]
            elif kind == "reached":
                leaf = call.reached[which]
            else:
                leaf = which.copy() if kind == "array" else which
            leaves.append(leaf)
        return leaves

    def places_for(self, out: Any) -> dict[str, Any]:
        """The output that each leaf of `out` is for."""
        outs: dict[str, Any] = {}
        for leaf, (kind, which) in zip(places(out, self._structure), self.results, strict=True):
            if leaf is None:
                continue
            if kind != "output" or which in outs:
                raise InputError("`out` must have None for a result that is not a new array")
            outs[which] = leaf
        return outs

    def _memory(self, call: Arguments, i: int) -> Any:
        """Where a write to an argument goes: to the caller's memory, if the call reads a copy."""
        leaf, array = call.leaves[i], call.arrays[i]
        if leaf is not array and not np.may_share_memory(leaf, array):
            array = leaf
        check_out(self.names[i], array, array.dtype, array.shape)
        return array

    def _check_writes(self, call: Arguments) -> None:
        """A trace takes its arguments to be apart, which matters once one is written to."""
        written = list(self.writes.values())
        used = {*self.arrays.values(), *written}
        arrays = {i: x for i, x in call.arrays.items() if i < call.given or i in used}
        names = dict(enumerate(self.names))
        for index, name in call.fixed.items():
            arrays[~index], names[~index] = call.reached[index], name
        on_host = [i for i in arrays if type(arrays[i]) is not DeviceArray]
        hosted = [i for i in written if type(arrays[i]) is not DeviceArray]
        near = _core.overlaps([arrays[i] for i in hosted], [arrays[i] for i in on_host])
        pairs = [(hosted[a], on_host[b]) for a, b in near if hosted[a] != on_host[b]]
        pairs = [(i, j) for i, j in pairs if np.shares_memory(arrays[i], arrays[j])]
        last = {id(array): i for i, array in arrays.items()}
        first = {id(arrays[i]): i for i in reversed(arrays)}
        pairs += [(i, ends[id(arrays[i])]) for i in written for ends in (first, last)]
        for i, j in pairs:
            if i != j:
                raise InputError(
                    f"the function writes to `{names[i]}`, which shares memory with "
                    f"`{names[j]}`; pass a copy of one"
                )


def _result(leaf: Any, outputs: Mapping[int, str], arguments: Mapping[int, int]) -> Result | None:
    """For a stand-in."""
    if id(leaf) in outputs:
        return Result("output", outputs[id(leaf)])
    if id(leaf) in arguments:
        return Result("argument", arguments[id(leaf)])
    return Result("number", leaf.slot) if type(leaf) is Number else None
