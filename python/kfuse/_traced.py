"""One trace of a function: its graph, the calls that it serves, and how a call maps onto it."""

import gc
import operator
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _core, _tree
from ._arguments import Arguments
from ._arrays import DeviceArray, to_device
from ._errors import InputError, UnsupportedError
from ._executable import Executable, Settings
from ._out import check_out, places
from ._trace.context import ACTIVE, Trace
from ._trace.draft import Value
from ._trace.number import Number, length
from ._trace.tape import Tape
from ._trace.tracer import Tracer

# These refer to much that is no part of a result.
_NAMESPACES = (type, types.ModuleType, types.FunctionType)


class Tie(NamedTuple):
    """Says that a freed number of a call is `scale` times the one at `base`, plus `offset`."""

    base: int
    scale: int = 1
    offset: int = 0


class Result(NamedTuple):
    """A leaf of what the function returns: an `output`, `argument`, `number` or `constant`."""

    kind: str
    which: Any


class Traced:
    """Traces `function`. The lengths and ints at the places in `ties` are free, as floats are.

    `pinned` collects the places whose very values the function needed, even if it fails.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        call: Arguments,
        ties: Mapping[int, Tie],
        settings: Settings,
        pinned: set[int],
    ) -> None:
        self._names = [name for _, name in call.names(function)]
        self._tape = Tape(call.numbers)
        trace = Trace(self._tape, pinned=pinned)
        token = ACTIVE.set(trace)
        try:
            leaves = self._stand_ins(trace, call, ties)
            before = {i: leaves[i].value for i in call.arrays}
            args, kwargs = _tree.unflatten(call.structure, iter(leaves))
            returned: list[Any] = []
            self._structure = _tree.flatten(function(*args, **kwargs), returned)
            _check_containers(call, leaves, (args, kwargs))
            written = {i: leaves[i].value for i in before if leaves[i].value is not before[i]}
            given = {id(leaves[i]): i for i in before}
            fresh = {id(x): x.value for x in returned if type(x) is Tracer and id(x) not in given}
        finally:
            ACTIVE.reset(token)

        values = [*fresh.values(), *written.values()]
        self.executable: Executable | None = None
        inputs: dict[Value, str] = {}
        outputs: list[str] = []
        if values:
            graph, inputs, outputs = trace.draft.finish(values)
            self.executable = Executable(graph, settings)
        named = dict(zip(fresh, outputs, strict=False))
        self._scalar_outputs = {named[id(x)] for x in returned if id(x) in named and x.is_scalar}
        self.results = [_result(leaf, named, given) for leaf in returned]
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
            dims[base] = trace.draft.size()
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
                leaves[i] = Tracer(trace.draft.input(self._names[i], array.dtype, shape))
                leaves[i].cell.is_argument = True
            elif type(leaf) is int and first not in ties:
                self._fixed.append((first, leaf))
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
        inputs = {name: call.arrays[i] for name, i in self.arrays.items()}
        return inputs | {name: slots[slot] for name, slot in self._scalars.items()} | self._captured

    def sizes(self, slots: list[Any]) -> dict[str, int]:
        return {name: slots[slot] for name, slot in self._sizes.items()}

    def run(self, call: Arguments, slots: list[Any], out: Any) -> Any:
        outs = {} if out is None else self.places_for(out)
        if self.writes:
            self._check_writes(call)
            outs |= {name: self._memory(call, i) for name, i in self.writes.items()}
        outputs = {}
        if self.executable:
            inputs, settings = self.inputs(call, slots), self.executable.settings
            if self._captured and not settings.interpret:
                self._uploaded = self._uploaded or {
                    name: to_device(array, settings.device)
                    for name, array in self._captured.items()
                }
                inputs |= self._uploaded
            outputs = self.executable.run(inputs, self.sizes(slots), outs, call.on_device)
        return self.assemble(call, slots, outputs, outs)

    def assemble(
        self, call: Arguments, slots: list[Any], outputs: Mapping[str, Any], outs: Mapping[str, Any]
    ) -> Any:
        """What the function would have returned, with None for an output that is not given."""
        leaves = []
        for kind, which in self.results:
            if kind == "output":
                leaf = outputs.get(which)
                if which in self._scalar_outputs and type(leaf) is np.ndarray and which not in outs:
                    leaf = leaf[()]
            elif kind == "constant":
                leaf = which.copy() if isinstance(which, np.ndarray) else which
            else:
                leaf = call.leaves[which] if kind == "argument" else slots[which]
            leaves.append(leaf)
        return _tree.unflatten(self._structure, iter(leaves))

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
        check_out(self._names[i], array, array.dtype, array.shape)
        return array

    def _check_writes(self, call: Arguments) -> None:
        """A trace takes its arguments to be apart, which matters once one is written to."""
        arrays, written = call.arrays, list(self.writes.values())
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
                    f"the function writes to `{self._names[i]}`, which shares memory with "
                    f"`{self._names[j]}`; pass a copy of one"
                )


def _result(leaf: Any, outputs: Mapping[int, str], arguments: Mapping[int, int]) -> Result:
    if id(leaf) in outputs:
        return Result("output", outputs[id(leaf)])
    if id(leaf) in arguments:
        return Result("argument", arguments[id(leaf)])
    if type(leaf) is Number:
        return Result("number", leaf.slot)
    if _hides_traced(leaf):
        raise UnsupportedError(
            f"the function returns traced values inside a {type(leaf).__name__}; "
            "return them in a tuple, list, dict or dataclass"
        )
    return Result("constant", leaf)


def _hides_traced(leaf: Any) -> bool:
    """Looks a few references deep, where an object keeps its attributes and items."""
    near = [leaf]
    for _ in range(3):
        near = gc.get_referents(*(x for x in near if not issubclass(type(x), _NAMESPACES)))
        if any(type(x) in (Tracer, Number) for x in near):
            return True
    return False


def _check_containers(call: Arguments, leaves: list[Any], arguments: Any) -> None:
    after: list[Any] = []
    if _tree.flatten(arguments, after) != call.structure or any(
        map(operator.is_not, leaves, after)
    ):
        raise UnsupportedError(
            "the function changes a list, dict or dataclass that it is given, and its caller would "
            "not see that; return a new one, or write into the array with `x[...] = new`"
        )
