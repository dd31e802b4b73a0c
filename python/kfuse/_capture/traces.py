"""Finds the trace for a call, or makes one, choosing which captured values it leaves free."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._arguments import Arguments
from .._arrays import DeviceArray
from .._dtypes import BY_NAME
from .._errors import Error
from .._executable import Settings
from .._family import Family
from .._programs import Programs
from .._rolling import TooLarge
from .._trace.made import Adoption
from .._trace.promotion import TraceFromStart
from .._traced import Traced
from .copies import hidden
from .dry_run import DryRun, NeededOnHost, Unrepeatable
from .live_run import LiveRun, Once
from .nodes import Node, Role
from .runs import captor, surveyed
from .substitutes import can_substitute
from .survey import Survey

Found = tuple[Traced, list[Any]]

_MOST_KINDS = 1024
_MOST_LAYOUTS = 64
_MOST_FAMILIES = 32
# A captured array with more elements is free from the start.
_MOST_ELEMENTS = 64
# Fixed arrays are compared at each call. Beyond these bytes, running the function costs less: one
# limit is for arrays that it computes with on the host, and one for those that it may only pass on.
_MOST_COMPARED = 1 << 24
_MOST_COMPARED_UNSEEN = 1 << 18
# How many calls go straight to a live run after a dry run that failed for no lasting cause.
_PAUSE = 64


class _Layout:
    """The traces for calls that reach the like of one survey, and leave the same nodes free."""

    def __init__(self, survey: Survey, free: list[Node]) -> None:
        self.source = survey.reader.source(survey.nodes)
        self.read = survey.reader.compiled(self.source)
        self.free = [node.index for node in free]
        fixed = set(survey.nodes).difference(free)
        self._atoms, self._numbers, arrays = (
            [node.index for node in survey.nodes if node.role is role and node in fixed]
            for role in (Role.ATOM, Role.NUMBER, Role.ARRAY)
        )
        self._arrays = {i: survey.nodes[i].path for i in arrays}
        compared = sum(survey.nodes[i].value.nbytes for i in arrays)
        self._room = max(1, min(_MOST_FAMILIES, _MOST_COMPARED // max(compared, 1)))
        self._tests_identity = survey.tests_identity
        self.families: tuple[tuple[list[Any], Family], ...] = ()

    def key(self, call: Arguments, reached: list[Any]) -> list[Any]:
        """Adds the free values to the call, and gives what a family's calls have in common."""
        call.reached, call.fixed = reached, self._arrays
        key: list[Any] = call.capture([reached[i] for i in self.free]) if self.free else []
        for i in self._atoms:
            key.append(reached[i])
        for i in self._numbers:
            # The spelling tells -0.0 from 0.0.
            key.append(reached[i] or repr(reached[i]))
        for i in self._arrays:
            array = reached[i]
            key += array.dtype, array.shape, array.nbytes <= _MOST_COMPARED and array.tobytes()
        if self._tests_identity:
            ids = [id(call.leaves[i]) for i in call.arrays] + [id(reached[i]) for i in self._arrays]
            numbered: dict[int, int] = {}
            key += [numbered.setdefault(each, len(numbered)) for each in ids]
        return key

    def family(self, key: list[Any]) -> Family | None:
        for known, family in self.families:
            if known == key:
                return family
        return None

    def add(self, key: list[Any], family: Family) -> None:
        self.families = ((key, family), *self.families[: self._room - 1])


class Traces:
    """Those of one function. Its collections are replaced or only added to, for threads' sake."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self._function, self._captor = function, captor(function)
        self.programs = Programs(settings)
        self._layouts: dict[Hashable, tuple[_Layout, ...]] = {}
        # For a kind of calls, how many are to have a live run without a dry one.
        self._pauses: dict[Hashable, int] = {}
        self._logs: frozenset[str] = frozenset()
        # By path: the captured values at the last trace, those that have changed, and those that
        # the function needs on the host.
        self._last: dict[str, Any] = {}
        self._changed: frozenset[str] = frozenset()
        self._needed: frozenset[str] = frozenset()
        # Whether the function has needed guises.
        self._is_guised = False

    def __len__(self) -> int:
        layouts = [layout for each in list(self._layouts.values()) for layout in each]
        return sum(len(family.traces) for layout in layouts for _, family in layout.families)

    def find(self, call: Arguments) -> Found:
        """A trace that serves the call, and its slots."""
        for layout in self._layouts.get(call.kind, ()):
            if (reached := layout.read(self._captor, call.leaves)) is not None:
                try:
                    family = layout.family(layout.key(call, reached))
                except Error:
                    break  # An array has a type that only the host can compute with.
                if family and (found := family.find(call)):
                    return found
                break
        return self._trace(call)

    def _trace(self, call: Arguments) -> Found:
        if max(len(self._layouts), len(self._pauses)) >= _MOST_KINDS:
            self._layouts, self._pauses = {}, {}
        needed: set[str] = set()
        pause = self._pauses.get(call.kind, 0)
        with surveyed(self._function, call, self._logs if pause else ()) as (survey, names):
            traced = (
                None if survey.volatile or pause else self._dry_runs(call, survey, names, needed)
            )
            if traced is None:
                live = LiveRun(self._function, call, survey, names, is_once=True)
                traced = Once(live, call, self.programs)
                self._logs = live.logs
                if not live.is_repeatable:
                    self._pauses[call.kind] = 1
                elif not survey.volatile:
                    self._pauses[call.kind] = pause - 1 if pause else _PAUSE
        # Only now is it sure that the function had no fault of its own.
        self._needed |= needed
        slots = traced.fit(call.numbers)
        assert slots is not None, "a trace serves the call that made it"
        return traced, slots

    def _dry_runs(
        self, call: Arguments, survey: Survey, names: list[str], needed: set[str]
    ) -> Traced | None:
        """Gives the function guises only once it has been refused without them."""
        runs: list[DryRun] = []

        def attempt(adoption: Callable[[], Adoption | None]) -> Traced | None:
            def run(free: list[Node]) -> DryRun:
                runs.append(DryRun(self._function, call, survey, names, free, adoption()))
                return runs[-1]

            needed.clear()
            return self._dry_run(call, survey, run, needed)

        is_possible = can_substitute(survey)
        # A handler could swallow that refusal.
        if not (is_possible and (self._is_guised or "catches" in survey.words.traits)):
            try:
                traced = attempt(lambda: None)
                if traced or not (is_possible and any(run.was_refused for run in runs)):
                    return traced
            except TooLarge:
                raise
            except Exception:
                if not (is_possible and any(run.was_refused for run in runs)):
                    raise
        self._is_guised, sites = True, set[Hashable]()
        while True:
            try:
                return attempt(lambda: Adoption(sites, may_restart=True))
            except TraceFromStart as restart:
                sites.add(restart.site)
            except TooLarge:
                raise
            except Exception:
                # It may need the elements of such an array before it writes a traced value there.
                if not (sites and runs[-1].has_raised):
                    raise
                break
        return attempt(Adoption)

    def _dry_run(
        self,
        call: Arguments,
        survey: Survey,
        start: Callable[[list[Node]], DryRun],
        needed: set[str],
    ) -> Traced | None:
        """Frees what it can, and adds what it cannot to `needed`. None if no trace would do."""
        possible = _replaceable(survey)
        self._note_changes(survey)
        free = {node for node in possible if self._wants_free(node, call)}
        untried = {node for node in possible if node.role is Role.ARRAY} - free
        errors: list[Exception] = []
        try:
            while _can_compare(survey, free, possible):
                ordered = [node for node in survey.nodes if node in free]
                run = start(ordered)
                try:
                    traced = self._attempt(run, call, survey, ordered)
                except Unrepeatable as stop:
                    if not (untried and isinstance(stop.__cause__, Error)):
                        break
                    free, culprits = set(), set()
                except NeededOnHost as need:
                    culprits = set(need.nodes)
                except TooLarge:
                    raise
                except Exception as error:
                    culprits = run.to_blame(error)
                    errors += [] if culprits else [error]
                    culprits = culprits or {n for n in free if n.role is Role.NUMBER} or free
                    if not free and not (untried and isinstance(error, Error)):
                        raise errors[0] from errors[0].__cause__
                else:
                    paths = {node.path for node in free}
                    needed -= paths
                    self._changed, self._needed = self._changed | paths, self._needed - paths
                    return traced
                needed.update(node.path for node in culprits)
                if free:
                    free = free - culprits
                else:
                    # Only a free array can be written to, or indexed by a traced one.
                    free, untried = {n for n in possible if n.role is Role.ARRAY}, set()
            return None
        finally:
            errors.clear()

    def _attempt(self, run: DryRun, call: Arguments, survey: Survey, free: list[Node]) -> Traced:
        layout, function = _Layout(survey, free), self._captor
        others = []
        for known in self._layouts.get(call.kind, ()):
            if known.source != layout.source or known.read(function, call.leaves) is None:
                others.append(known)
            elif known.free == layout.free:
                layout = known
        call.capture([])
        key = layout.key(call, [node.value for node in survey.nodes])
        known_family = layout.family(key)
        family = known_family or Family(call)
        traced = family.trace(
            call, lambda ties, pinned: Traced(run, call, ties, self.programs, pinned)
        )
        # Another thread may have changed something while the function read it.
        probe = Arguments(*call.tree)
        reached = layout.read(function, probe.leaves)
        if reached is not None and layout.key(probe, reached) == key:
            if known_family is None:
                layout.add(key, family)
            self._layouts[call.kind] = (layout, *others[: _MOST_LAYOUTS - 1])
            family.keep(traced, call, self._function)
        return traced

    def _note_changes(self, survey: Survey) -> None:
        now: dict[str, Any] = {}
        for node in survey.nodes:
            if node.role is Role.NUMBER:
                now[node.path] = now.get(node.path, ()) + (repr(node.value),)
            elif node.role is Role.ARRAY and not _is_large(node.value):
                now[node.path] = now.get(node.path, ()) + (node.value.tobytes(),)
        self._changed |= {path for path in now if self._last.get(path, now[path]) != now[path]}
        self._last = now

    def _wants_free(self, node: Node, call: Arguments) -> bool:
        """What an argument holds is treated as an argument is. Most other values never change."""
        value = node.value
        if node.path in self._needed:
            return False
        if node.path in self._changed or (node.of_argument and type(value) is not int):
            return True
        given = [x for i, x in call.arrays.items() if i < call.given and type(x) is np.ndarray]
        return node.role is Role.ARRAY and (
            _is_large(value) or any(np.may_share_memory(value, x) for x in given)
        )


def _is_large(array: Any) -> bool:
    return type(array) is DeviceArray or array.size > _MOST_ELEMENTS


def _replaceable(survey: Survey) -> set[Node]:
    """The numbers and arrays whose stand-ins the function could not tell from them."""
    if survey.asks_for_classes:
        return set()
    # A handler could swallow the refusal of a stand-in, and go on another way.
    catches = "catches" in survey.words.traits or survey.words.uses(["suppress"])
    return {
        node
        for node in hidden(survey)
        if node.role is Role.NUMBER
        or (node.role is Role.ARRAY and not catches and node.value.dtype.name in BY_NAME)
    }


def _can_compare(survey: Survey, free: set[Node], possible: set[Node]) -> bool:
    fixed = [node for node in survey.nodes if node.role is Role.ARRAY and node not in free]
    if any(type(node.value) is DeviceArray for node in fixed):
        return False
    return (
        sum(node.value.nbytes for node in fixed) <= _MOST_COMPARED
        and sum(node.value.nbytes for node in fixed if node not in possible)
        <= _MOST_COMPARED_UNSEEN
    )
