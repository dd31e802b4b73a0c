"""Notices what a run of a function wrote, takes it back, or puts results where it put stand-ins."""

import functools
import gc
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _guises, _objects
from .._objects import CONTAINERS, MISSING, Globals
from .._trace.number import Number
from .._trace.tracer import Tracer
from . import library
from .bytecode import mentions
from .nodes import Node, Role
from .survey import Survey

_MOST_SEARCHED = 100_000
_STAND_INS = (Tracer, Number)
_CLOSED = (type, types.ModuleType, *_STAND_INS)
_MUTABLE = (list, dict, set, deque)


@dataclass(eq=False)
class Write:
    """To the attribute `name` of `holder`, or without one to its items or its elements."""

    holder: Any
    name: str | None
    old: Any
    new: Any
    path: str
    # False if the function has no code that could have done it, so that another thread has.
    is_own: bool

    @functools.cached_property
    def is_append(self) -> bool:
        is_list = self.name is None and type(self.old) is list
        return is_list and all(map(operator.is_, self.old, self.new))

    @property
    def added(self) -> list[Any]:
        """The objects that it put there."""
        if self.name is not None:
            return [self.new]
        if type(self.old) is not list:
            return []
        if self.is_append:
            return self.new[len(self.old) :]
        before = set(map(id, self.old))
        return [item for item in self.new if id(item) not in before]

    def undo(self) -> None:
        if self.name is not None:
            # Another thread's call may have had its own stand-in there for the moment.
            if type(self.old) is not Tracer:
                _objects.put(self.holder, self.name, _guises.content(self.old))
        elif type(self.old) is list:
            _objects.refill(self.holder, list(map(_guises.content, self.old)))
        else:
            self.holder[...] = self.old

    def stand_ins(self, known: Collection[int]) -> list[Any]:
        return list(stand_ins(self.added, known))

    def settle(self, results: "Replacer") -> list[Any]:
        """Puts results in the places of stand-ins, and gives what it then has added."""
        if self.name is None:
            return results.in_items(self.holder, self.added)
        _objects.put(self.holder, self.name, new := results.replaced(self.new))
        return [new]


def _is_same(a: Any, b: Any) -> bool:
    """Another thread's run may put a guise in the place of a value, or take it away."""
    return a is b or _guises.content(a) is _guises.content(b)


class Snapshot:
    """The state of some objects before a run."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._attributes: list[tuple[Any, Collection[str] | None, dict[str, Any], str]] = []
        self._items: list[tuple[Any, list[Any], str]] = []
        self._arrays: list[tuple[Node, Any, Any]] = []

    def watch(self, node: Node, value: Any, everything: bool = False) -> None:
        """`value` is the node's own, or a copy of it.

        `everything` adds the attributes that only code which the survey has not read could assign.
        """
        if node.role not in (Role.COPYABLE, Role.UNIQUE):
            return
        survey, named = self._survey, {name for way, name in node.edges if way == "attribute"}
        everything = survey.is_reflective or (everything and bool(survey.volatile))
        if type(value) is types.FunctionType and node.role is Role.COPYABLE:
            names = mentions(value.__code__).globals
            self.watch_attributes(Globals(value), None if "globals" in names else names, "")
        self.watch_attributes(value, None if everything else survey.words.stores | named, node.path)
        self.watch_items(value, node.path)

    def watch_attributes(self, holder: Any, names: Collection[str] | None, path: str) -> None:
        self._attributes.append((holder, names, _objects.attributes(holder), path))

    def watch_items(self, holder: Any, path: str) -> None:
        if issubclass(type(holder), _MUTABLE):
            self._items.append((holder, _objects.items(holder), path))

    def watch_elements(self, node: Node, array: Any) -> None:
        self._arrays.append((node, array, np.array(array)))

    def writes(self, is_same: Callable[[Any, Any], bool] = _is_same) -> list[Write]:
        found, survey = [], self._survey
        for holder, names, before, path in self._attributes:
            after = _objects.attributes(holder)
            for name in before | after if names is None else names:
                old, new = before.get(name, MISSING), after.get(name, MISSING)
                if old is not new and not is_same(old, new):
                    is_own = survey.is_reflective or name in survey.words.stores
                    place = path if name == _objects.CELL else f"{path}.{name}".lstrip(".")
                    found.append(Write(holder, name, old, new, place, is_own))
        for holder, old, path in self._items:
            new = _objects.items(holder)
            if len(old) != len(new) or not all(map(is_same, old, new)):
                found.append(Write(holder, None, old, new, path, may_write_items(survey)))
        for node, array, old in self._arrays:
            if old.shape == array.shape and old.tobytes() != array.tobytes():
                is_own = may_write_elements(survey, node)
                found.append(Write(array, None, old, None, node.path, is_own))
        return found


def may_write_items(survey: Survey) -> bool:
    """Whether the function has code that could change a container."""
    words = survey.words
    return (
        "mutates" in words.traits or bool(words.updates) or words.uses(library.CONTAINER_MUTATORS)
    )


def may_write_elements(survey: Survey, node: Node) -> bool:
    """Whether the function has code that could change this array in place."""
    words = survey.words
    return (
        "mutates" in words.traits
        or words.uses(library.ARRAY_MUTATORS)
        or not node.names.isdisjoint(words.updates)
        or not all(map(library.is_source, survey.volatile))
    )


def may_change_state(function: Any) -> bool:
    """Whether a call could draw from or write to anything that the function captures."""
    survey = Survey(function, {}, [])
    try:
        arrays = [node for node in survey.nodes if node.role is Role.ARRAY]
        has_items = any(issubclass(type(node.value), _MUTABLE) for node in survey.nodes)
        return bool(
            survey.volatile
            or survey.words.stores
            or survey.words.uses(["setattr", "__setattr__"])
            or (has_items and may_write_items(survey))
            or any(may_write_elements(survey, node) for node in arrays)
        )
    finally:
        survey.release()


def stand_ins(
    roots: Iterable[Any], known: Collection[int] = (), kinds: tuple[type, ...] = _STAND_INS
) -> Iterator[Any]:
    """The stand-ins among `roots` and in them. It does not look into the objects `known` by id."""
    seen, queue = set(known), deque(roots)
    while queue and len(seen) < _MOST_SEARCHED:
        item = queue.popleft()
        kind = type(item)
        if id(item) in seen:
            continue
        seen.add(id(item))
        if issubclass(kind, kinds):
            yield item
        elif kind is types.FunctionType:
            queue += [item.__closure__, item.__defaults__, item.__kwdefaults__]
        elif not (issubclass(kind, _CLOSED) or _is_globals(item)):
            queue += gc.get_referents(item)


def _is_globals(item: Any) -> bool:
    name = item.get("__name__") if type(item) is dict else None
    return type(name) is str and getattr(sys.modules.get(name), "__dict__", None) is item


class Replacer:
    """Puts `results`, which are by the id of a stand-in, in the places of those stand-ins."""

    def __init__(
        self,
        results: Mapping[int, Any],
        known: Collection[int],
        kinds: tuple[type, ...] = _STAND_INS,
    ) -> None:
        self._done, self._known, self._kinds = dict(results), known, kinds
        # So that no other object takes one of their ids.
        self._visited: list[Any] = []

    def replaced(self, item: Any) -> Any:
        """The item, which is changed in place unless it is a stand-in or a tuple."""
        if id(item) in self._done:
            return self._done[id(item)]
        kind = type(item)
        inside = next(stand_ins([item], self._known, self._kinds), None)
        if inside is None or issubclass(kind, self._kinds):
            return item
        self._done[id(item)] = item
        self._visited.append(item)
        if issubclass(kind, tuple):
            self._done[id(item)] = tuple.__new__(kind, map(self.replaced, _objects.items(item)))
        elif issubclass(kind, CONTAINERS):
            self.in_items(item, _objects.items(item))
        elif kind is types.FunctionType:
            self.replaced(item.__closure__)
            item.__defaults__ = self.replaced(item.__defaults__)
            self.replaced(item.__kwdefaults__)
        for name, value in _objects.attributes(item).items():
            if (new := self.replaced(value)) is not value:
                _objects.put(self._done[id(item)], name, new)
        return self._done[id(item)]

    def in_items(self, container: Any, some: list[Any]) -> list[Any]:
        """Replaces them one by one, so that what other threads have added stays."""
        new = {id(item): self.replaced(item) for item in some}
        if issubclass(type(container), set | frozenset):
            return some
        base, content = _objects.builtin_base(container), _objects.items(container)
        count = len(content) // 2 if issubclass(base, dict) else len(content)
        keys = content[:count] if issubclass(base, dict) else range(count)
        left = sum(new[id(item)] is not item for item in some)
        for key, item in zip(reversed(keys), reversed(content), strict=False):
            if not left:
                break
            if new.get(id(item), item) is not item:
                base.__setitem__(container, key, new[id(item)])
                left -= 1
        return list(new.values())
