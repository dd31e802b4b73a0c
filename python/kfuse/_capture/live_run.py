"""Runs a function on the user's own objects, for a trace that serves one call."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import _objects, _tree
from .._arguments import Arguments
from .._errors import Error, InputError, UnsupportedError
from .._programs import Programs
from .._trace.context import Trace
from .._trace.made import Adoption
from .._trace.number import is_found
from .._trace.recording import Value
from .._trace.tracer import Tracer
from .._traced import Result, Traced
from .guised_run import Guising
from .nodes import Role
from .runs import Arranged, flattened, is_immutable, with_identities
from .substitutes import can_substitute, may_need_substitutes, substitute
from .survey import Survey
from .writes import Replacer, Snapshot, Write, may_write_elements, stand_ins

# In bytes. A smaller array costs less to copy than to reason about.
_SMALL = 1 << 16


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

    @property
    def cause(self) -> str:
        """Why no trace serves later calls."""
        if self._survey.volatile:
            return f"it can reach {', '.join(sorted(self._survey.volatile)[:3])}"
        if self._writes:
            return f"it changes `{self._writes[0].path}`"
        if self._makes_objects:
            return "it returns an object of its own making"
        return "what it captures can be neither compared nor made an input"

    @property
    def logs(self) -> frozenset[str]:
        """The paths of the lists that it appended to."""
        appends = (write for write in self._writes if write.is_append)
        return frozenset(write.path for write in appends if type(write.holder) is list)

    def perform(self, trace: Trace, leaves: list[Any]) -> tuple[list[Any], _tree.Structure]:
        call, survey, snapshot = self._call, self._survey, Snapshot(self._survey)
        for node in survey.nodes:
            snapshot.watch(node, node.value, everything=True)
        writable = [node for node in self._arrays if may_write_elements(survey, node)]
        for node in writable:
            if node.value.nbytes <= _SMALL or self._argument_in(node.value) is not None:
                snapshot.watch_elements(node, node.value)
        trace.is_steady = _steady([n.value for n in self._arrays], [n.value for n in writable])
        leaves = with_identities(survey, call, leaves)
        # It cannot run again if it turns out to need guises.
        is_guised = may_need_substitutes(survey) and can_substitute(survey)
        guising = Guising(
            survey, lambda node: node.value, Adoption() if is_guised else None, self._known
        )
        try:
            with guising.active(trace, snapshot):
                arranged = Arranged(call, list(map(substitute, leaves)), survey)
                result = substitute(self._function)(*arranged.args, **arranged.kwargs)
        finally:
            self._note(snapshot.writes(), trace)
        originals = _tree.containers(call.tree, call.structure)
        behind = dict(zip(map(id, arranged.containers), originals, strict=True))
        guising.clear(arranged.snapshot)
        for write in arranged.writes():
            assert write.name is not None
            original = behind[id(write.holder)]
            old = _objects.attributes(original).get(write.name, _objects.MISSING)
            new = behind.get(id(write.new), write.new)
            _objects.put(original, write.name, new)
            self._note([Write(original, write.name, old, new, write.name, True)], trace)
        guising.check(self._writes)
        self._check_arguments()
        return flattened(guising.cleared(result), self._known)

    def _note(self, writes: list[Write], trace: Trace) -> None:
        for write in writes:
            self._writes.append(write)
            own = [
                item
                for item in write.stand_ins(self._known)
                if (item.cell.value.recording if type(item) is Tracer else item.tape)
                in (trace.recording, trace.tape)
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

    def stored(self) -> list[Any]:
        return [item for item in self._stored if type(item) is Tracer or is_found(item)]

    def review(self, trace: Trace, values: list[Value], written: Mapping[int, Value]) -> None:
        pass

    def result(self, leaf: Any) -> Result:
        is_new = id(leaf) not in self._known
        self._makes_objects |= is_new and not (is_immutable(leaf) or type(leaf) is np.ndarray)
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
        self.cause = live.cause
        live.hide()

    def run(self, call: Arguments, slots: list[Any], out: Any) -> Any:
        with self._live.undoing():
            outs = {} if out is None else self.places_for(out)
            outputs = self._compute(call, slots, outs)
            self._live.settle(self._leaves(self._stored, call, slots, outputs, outs))
        return self.assemble(call, slots, outputs, outs)

    def cancel(self) -> None:
        self._live.undo()
