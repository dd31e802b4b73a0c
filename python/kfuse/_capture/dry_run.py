"""Runs a function on copies of what it captures, for a trace that serves many calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _tree
from .._arguments import Arguments
from .._trace.context import Trace
from .._trace.made import Adoption
from .._trace.recording import Value
from .._trace.tracer import Tracer
from .._traced import Result
from . import blame
from .copies import Copies, hidden
from .guised_run import Guising
from .nodes import Node, Role
from .runs import Arranged, flattened, is_immutable, with_identities
from .substitutes import substitute
from .survey import Survey
from .writes import Snapshot, may_write_elements, may_write_items


# These two are no `Exception`, so that nothing on their way takes them for the function's own.
class Unrepeatable(BaseException):
    """The function does more than a trace could repeat."""


class NeededOnHost(BaseException):
    """The function needs the very values of these free nodes."""

    def __init__(self, nodes: set[Node]) -> None:
        self.nodes = nodes


class DryRun:
    """A run that leaves no mark, with stand-ins for the `free` nodes, whose trace can be kept.

    With an `adoption`, the function gets guises for NumPy and for its other arrays.
    """

    is_once = False

    def __init__(
        self,
        function: Any,
        call: Arguments,
        survey: Survey,
        names: list[str],
        free: list[Node],
        adoption: Adoption | None,
    ) -> None:
        self._adoption = adoption
        # Whether it has needed a stand-in's elements, which it might not with guises.
        self.was_refused = False
        self.has_raised = False
        self._function, self._call, self._survey = function, call, survey
        self._free = dict(enumerate(free, call.given))
        self.names = names + [node.path for node in free]
        self._inputs: dict[Value, frozenset[int] | None] = {}
        # By id, with the object itself, so that no other takes that id.
        self._reached: dict[int, tuple[Any, int]] = {}

    def _copies(self, leaves: list[Any]) -> tuple[Copies, Snapshot]:
        """What the function might write to is copied too, so that little needs to be undone."""
        survey, snapshot = self._survey, Snapshot(self._survey)
        others = {node: leaves[i] for i, node in self._free.items()}
        fixed = [n for n in survey.nodes if n.role is Role.ARRAY and n not in others]
        may_write = survey.words.stores or survey.is_reflective or may_write_items(survey)
        unseen = hidden(survey)
        for node in fixed:
            if node in unseen and node.value.flags.writeable and may_write_elements(survey, node):
                others[node] = node.value.copy("K")
        also = [n for n in unseen if n.role is Role.COPYABLE] if may_write or self._adoption else []
        copies = Copies(others, also)
        for node in survey.nodes:
            snapshot.watch(node, copies[node])
        for node in fixed:
            snapshot.watch_elements(node, copies[node])
        return copies, snapshot

    def perform(self, trace: Trace, leaves: list[Any]) -> tuple[list[Any], _tree.Structure]:
        call, survey = self._call, self._survey
        self._inputs = {
            leaves[i].value: frozenset([i]) if i in self._free else None for i in call.arrays
        }
        leaves = with_identities(survey, call, leaves)
        copies, snapshot = self._copies(leaves)
        for i, node in survey.arguments.items():
            leaves[i] = copies[node]
        function = self._function if survey.root.value is None else copies[survey.root]
        seen = [(copies[n], n.index) for n in survey.nodes if not is_immutable(n.value)]
        self._reached = {id(value): (value, index) for value, index in seen}
        real = {id(node.value) for node in survey.nodes}
        guising = Guising(survey, copies.__getitem__, self._adoption, self._reached)
        try:
            with guising.active(trace, snapshot):
                arranged = Arranged(call, list(map(substitute, leaves)), survey)
                result = substitute(function)(*arranged.args, **arranged.kwargs)
        except BaseException as error:
            self.has_raised, self.was_refused = True, trace.refused is not None
            if self._undo(snapshot, real) and isinstance(error, Exception):
                raise Unrepeatable from error
            raise
        if self._undo(snapshot, real) | bool(arranged.writes()):
            raise Unrepeatable
        returned, structure = flattened(guising.cleared(result), set(self._reached))
        # A copy of such a dataclass has attributes that no call would check.
        kinds = set(map(type, _tree.containers(result, structure)))
        if kinds & survey.partly_read or (
            _tree.Extras in survey.partly_read and kinds & arranged.kinds
        ):
            raise Unrepeatable
        return returned, structure

    def _undo(self, snapshot: Snapshot, real: set[int]) -> bool:
        """Whether the function wrote anything."""
        own = [
            write
            for write in snapshot.writes()
            if write.is_own or id(write.holder) not in real or write.stand_ins(real)
        ]
        for write in own:
            write.undo()
        return bool(own)

    def stored(self) -> list[Tracer]:
        return []

    def review(self, trace: Trace, values: list[Value], written: Mapping[int, Value]) -> None:
        if not self._free:
            return
        call, inputs = self._call, dict(self._inputs)
        numbers = {i: place for i, place in call.places.items() if i not in call.arrays}
        for i, place in numbers.items():
            for slot in trace.tape.dependents(place).intersection(trace.scalars):
                so_far = inputs.get(trace.scalars[slot], frozenset())
                is_captured = i in self._free and so_far is not None
                inputs[trace.scalars[slot]] = (
                    frozenset([i, *(so_far or ())]) if is_captured else None
                )
        found = blame.origins(values, inputs)
        # An array that takes traced values can only be free.
        needed = blame.inexact(found) - {i for i, value in written.items() if found[value] is None}
        needed |= blame.overworked(found)
        needed.update(i for i in self._free if numbers.get(i) in trace.pinned)
        if needed:
            raise NeededOnHost({self._free[i] for i in needed})

    def to_blame(self, error: Exception) -> set[Node]:
        """The free arrays that a run which raised `error` may have needed on the host."""
        return {self._free[i] for i in blame.refused(error, self._inputs)}

    def result(self, leaf: Any) -> Result:
        if id(leaf) in self._reached:
            return Result("reached", self._reached[id(leaf)][1])
        if type(leaf) is np.ndarray and not leaf.dtype.hasobject:
            return Result("array", leaf.copy("K"))
        if is_immutable(leaf):
            return Result("constant", leaf)
        raise Unrepeatable  # Each call makes an object of its own.
