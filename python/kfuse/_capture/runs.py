"""The two ways to run a function for a trace: on copies for many calls, or for real for one."""

import contextlib
import enum
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import _objects, _tree
from .._arguments import Arguments
from .._errors import Error, InputError, UnsupportedError
from .._programs import Programs
from .._trace.context import Trace
from .._trace.draft import Value
from .._trace.tracer import Tracer
from .._traced import Result, Traced
from . import blame, library
from .copies import Copies, hidden
from .survey import Node, Role, Survey
from .writes import Replacer, Snapshot, Write, may_write_elements, may_write_items, stand_ins

# In bytes. A smaller array costs less to copy than to reason about.
_SMALL = 1 << 16


# These two are no `Exception`, so that nothing on their way takes them for the function's own.
class Unrepeatable(BaseException):
    """The function does more than a trace could repeat."""


class NeededOnHost(BaseException):
    """The function needs the very values of these free nodes."""

    def __init__(self, nodes: set[Node]) -> None:
        self.nodes = nodes


def captor(function: Any) -> Any:
    """The function, or None if it is kfuse's own, which captures nothing that changes."""
    inner = function.__func__ if type(function) is types.MethodType else function
    is_ours = type(inner) is types.FunctionType and inner.__globals__.get("__package__") in _OURS
    return None if is_ours else function


_OURS = ("kfuse", "kfuse.torch")


@contextlib.contextmanager
def surveyed(function: Any, call: Arguments) -> Iterator[tuple[Survey, list[str]]]:
    """A survey for this call, and the names of its given leaves."""
    names = [name for _, name in call.names(function)]
    kinds = dict.fromkeys(map(type, _tree.containers(call.tree, call.structure)))
    survey = Survey(
        captor(function),
        {i: (names[i], call.leaves[i]) for i in call.objects},
        [kind for kind in kinds if kind not in library.PLAIN_BASES],
    )
    try:
        yield survey, names
    finally:
        survey.release()


def _is_dataclass(container: Any) -> bool:
    return not issubclass(type(container), tuple | list | dict)


class _Arranged:
    """The call's containers made anew around other leaves, and watched for changes."""

    def __init__(self, call: Arguments, leaves: list[Any], survey: Survey) -> None:
        self.args, self.kwargs = tree = _tree.unflatten(call.structure, iter(leaves))
        self.containers = list(_tree.containers(tree, call.structure))
        self.kinds = set(map(type, filter(_is_dataclass, self.containers)))
        self._snapshot = Snapshot(survey)
        for container in self.containers:
            self._snapshot.watch_items(container, "")
            if _is_dataclass(container):
                self._snapshot.watch_attributes(container, None, "")

    def writes(self) -> list[Write]:
        """Those to the attributes of dataclasses."""
        writes = self._snapshot.writes()
        if any(write.name is None for write in writes):
            raise UnsupportedError(
                "the function changes a list, dict or the like that it is given, and its caller "
                "would not see that; return a new one, or write into the array with `x[...] = new`"
            )
        return writes


def _flattened(result: Any, known: set[int]) -> tuple[list[Any], _tree.Structure]:
    """`known` has the ids of the objects that were there before the run."""
    leaves: list[Any] = []
    structure = _tree.flatten(result, leaves, known)
    for leaf in leaves:
        if next(stand_ins([leaf], known), leaf) is not leaf:
            raise UnsupportedError(
                f"the function returns traced values inside a {type(leaf).__name__}; "
                "return them in a tuple, list, dict or dataclass"
            )
    return leaves, structure


def _is_immutable(leaf: Any) -> bool:
    kind = type(leaf)
    is_library_class = issubclass(kind, type) and not library.is_users(leaf)
    return (
        library.is_atom(kind)
        or library.is_number(kind)
        or issubclass(kind, enum.Enum)
        or is_library_class
    )


class DryRun:
    """A run that leaves no mark, with stand-ins for the `free` nodes, whose trace can be kept."""

    is_once = False

    def __init__(
        self, function: Any, call: Arguments, survey: Survey, names: list[str], free: list[Node]
    ) -> None:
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
        also = [n for n in unseen if n.role is Role.COPYABLE] if may_write else []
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
        copies, snapshot = self._copies(leaves)
        for i, node in survey.arguments.items():
            leaves[i] = copies[node]
        function = self._function if survey.root.value is None else copies[survey.root]
        arranged = _Arranged(call, leaves, survey)
        seen = [(copies[n], n.index) for n in survey.nodes if not _is_immutable(n.value)]
        self._reached = {id(value): (value, index) for value, index in seen}
        real = {id(node.value) for node in survey.nodes}
        try:
            result = function(*arranged.args, **arranged.kwargs)
        except BaseException as error:
            if self._undo(snapshot, real) and isinstance(error, Exception):
                raise Unrepeatable from error
            raise
        if self._undo(snapshot, real) | bool(arranged.writes()):
            raise Unrepeatable
        returned, structure = _flattened(result, set(self._reached))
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
        if _is_immutable(leaf):
            return Result("constant", leaf)
        raise Unrepeatable  # Each call makes an object of its own.


class LiveRun:
    """A run on the user's own objects, which draws and writes as the plain function does."""

    def __init__(
        self, function: Any, call: Arguments, survey: Survey, names: list[str], is_once: bool
    ) -> None:
        self._function, self._call, self._survey = function, call, survey
        self.names, self.is_once = names, is_once
        self._writes: list[Write] = []
        # The writes that left stand-ins, and those stand-ins.
        self.pending: list[Write] = []
        self._stored: list[Any] = []
        self._makes_objects = False
        call.capture([])
        call.reached = [node.value for node in survey.nodes]
        self._known = set(map(id, call.reached))
        self._arrays = [
            node
            for node in survey.nodes
            if node.role is Role.ARRAY and isinstance(node.value, np.ndarray)
        ]
        call.fixed = {node.index: node.path for node in self._arrays}

    @property
    def is_repeatable(self) -> bool:
        """Whether a trace might have done for this run."""
        return not (self._writes or self._makes_objects)

    def perform(self, trace: Trace, leaves: list[Any]) -> tuple[list[Any], _tree.Structure]:
        call, survey, snapshot = self._call, self._survey, Snapshot(self._survey)
        for node in survey.nodes:
            snapshot.watch(node, node.value, everything=True)
        writable = [node for node in self._arrays if may_write_elements(survey, node)]
        for node in writable:
            if node.value.nbytes <= _SMALL or self._argument_in(node.value) is not None:
                snapshot.watch_elements(node, node.value)
        trace.is_steady = _steady([n.value for n in self._arrays], [n.value for n in writable])
        arranged = _Arranged(call, leaves, survey)
        originals = _tree.containers(call.tree, call.structure)
        behind = dict(zip(map(id, arranged.containers), originals, strict=True))
        try:
            result = self._function(*arranged.args, **arranged.kwargs)
        finally:
            self._note(snapshot.writes(), trace)
        for write in arranged.writes():
            assert write.name is not None
            original = behind[id(write.holder)]
            old = _objects.attributes(original).get(write.name, _objects.MISSING)
            new = behind.get(id(write.new), write.new)
            _objects.put(original, write.name, new)
            self._note([Write(original, write.name, old, new, write.name, True)], trace)
        self._check_arguments()
        return _flattened(result, self._known)

    def _note(self, writes: list[Write], trace: Trace) -> None:
        for write in writes:
            self._writes.append(write)
            own = [
                item
                for item in write.stand_ins(self._known)
                if (item.cell.value.draft if type(item) is Tracer else item.tape)
                in (trace.draft, trace.tape)
            ]
            self._stored += own
            self.pending += [write] if own else []

    def _argument_in(self, array: Any) -> int | None:
        arrays = self._call.arrays.items()
        shared = (i for i, x in arrays if type(x) is np.ndarray and np.may_share_memory(x, array))
        return next(shared, None)

    def _check_arguments(self) -> None:
        """The kernels read the arguments after the whole function has run."""
        for write in self._writes:
            is_elements = isinstance(write.holder, np.ndarray) and write.is_own
            if is_elements and (i := self._argument_in(write.holder)) is not None:
                raise InputError(
                    f"the function writes to `{write.path}`, which shares memory with "
                    f"`{self.names[i]}`; pass a copy of one"
                )

    def stored(self) -> list[Tracer]:
        return [item for item in self._stored if type(item) is Tracer]

    def review(self, trace: Trace, values: list[Value], written: Mapping[int, Value]) -> None:
        pass

    def result(self, leaf: Any) -> Result:
        is_new = id(leaf) not in self._known
        self._makes_objects |= is_new and not (_is_immutable(leaf) or type(leaf) is np.ndarray)
        return Result("constant", leaf)

    def undo(self, everything: bool = True) -> None:
        for write in reversed(self._writes):
            if (everything and write.is_own) or write in self.pending:
                write.undo()
        self._writes, self.pending = [], []

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        """After an error of the function's own, its plain writes stay, as without jit."""
        try:
            yield
        except BaseException as error:
            self.undo(everything=isinstance(error, Error))
            raise

    def hide(self) -> None:
        """Keeps stand-ins in attributes from other threads, while the kernels are built and run."""
        for write in self.pending:
            if write.name is not None and write.old is not _objects.MISSING:
                write.undo()

    def settle(self, results: list[Any]) -> None:
        """Puts each result in the places of its stand-in."""
        stored = self.stored()
        replacer = Replacer(dict(zip(map(id, stored), results, strict=True)), self._known)
        own = set(map(id, stored))
        for write in self.pending:
            if not own.isdisjoint(map(id, stand_ins(write.settle(replacer), self._known))):
                raise UnsupportedError(
                    f"the function leaves a traced value in `{write.path}`, inside an object where "
                    "kfuse cannot put the result; keep it in a list, a dict or an attribute"
                )


def _steady(reached: list[Any], writable: list[Any]) -> Callable[[Any], bool]:
    def is_steady(array: Any) -> bool:
        return (
            array.nbytes > _SMALL
            and array.flags.aligned
            and any(np.may_share_memory(array, other) for other in reached)
            and not any(np.may_share_memory(array, other) for other in writable)
        )

    return is_steady


class Once(Traced):
    """The trace of a live run, which serves that one call."""

    def __init__(self, live: LiveRun, call: Arguments, programs: Programs) -> None:
        self._live = live
        with live.undoing():
            super().__init__(live, call, {}, programs, set())
        live.hide()

    def run(self, call: Arguments, slots: list[Any], out: Any) -> Any:
        with self._live.undoing():
            outs = {} if out is None else self.places_for(out)
            outputs = self._compute(call, slots, outs)
            self._live.settle(self._leaves(self._stored, call, slots, outputs, outs))
        return self.assemble(call, slots, outputs, outs)

    def cancel(self) -> None:
        self._live.undo()
