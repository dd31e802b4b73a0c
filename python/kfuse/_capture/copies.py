"""Copies the objects that lead to free values, and puts stand-ins in the copies.

The traced function runs on the copies, so no other thread sees a stand-in and none is left behind.
"""

import functools
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _objects
from .._guises import globals_of
from .._objects import CONTAINERS
from .bytecode import mentions
from .nodes import Node, Role
from .survey import Survey


def hidden(survey: Survey) -> set[Node]:
    """The nodes that copies can hide, on every path that leads to them."""
    stores, under = survey.words.stores, defaultdict(list)
    for node in survey.nodes:
        for holder in node.holders:
            under[holder].append(node)
    stack = [
        child for holder in under if holder.role is not Role.COPYABLE for child in under[holder]
    ]
    # Each copy of a function has globals of its own, where the others would miss a store.
    for node in survey.nodes:
        if type(node.value) is types.FunctionType and node.role is Role.COPYABLE:
            stack += [] if stores.isdisjoint(mentions(node.value.__code__).globals) else [node]
        elif type(node.value) is types.ModuleType:
            stack += [] if stores.isdisjoint(name for _, name in node.edges) else [node]
    exposed = set(stack)
    while stack:
        for child in under[stack.pop()]:
            if child not in exposed:
                exposed.add(child)
                stack.append(child)
    return set(survey.nodes) - exposed


class Copies:
    """Gives each node's stand-in, its copy, or else its own value.

    The nodes in `also` are copied, though no stand-in lies under them.
    """

    def __init__(self, stand_ins: Mapping[Node, Any], also: list[Node]) -> None:
        self._stale = _above([*stand_ins, *also]).union(also)
        self._made = dict(stand_ins)
        for node in self._stale:
            self[node]
        # Only now, as objects may hold each other.
        for node in self._stale:
            self._fill(node, self._made[node])

    def __getitem__(self, node: Node) -> Any:
        if node in self._stale and node not in self._made:
            self._made[node] = self._new(node)
        return self._made.get(node, node.value)

    def _part(self, node: Node, name: str) -> Any:
        child = node.edges.get(("part", name))
        return None if child is None else self[child]

    def _items(self, node: Node) -> list[Any]:
        content = _objects.items(node.value)
        for (way, i), child in node.edges.items():
            if way == "item":
                content[i] = self[child]
        return content

    def _new(self, node: Node) -> Any:
        """A copy, with nothing in it that can be put there later."""
        old, kind = node.value, type(node.value)
        if kind is types.FunctionType:
            cells = tuple(self[child] for (way, _), child in node.edges.items() if way == "cell")
            scope = globals_of(old).copy()
            return types.FunctionType(old.__code__, scope, old.__name__, None, cells)
        if kind is types.MethodType:
            return kind(self._part(node, "__func__"), self._part(node, "__self__"))
        if kind is functools.partial:
            return kind(self._part(node, "func"), *self._part(node, "args"))
        if kind is types.CellType:
            return kind()
        if issubclass(kind, tuple):
            return tuple.__new__(kind, self._items(node))
        bases = (types.ModuleType, types.SimpleNamespace, *CONTAINERS, object)
        base: Any = next(base for base in bases if issubclass(kind, base))
        new = base.__new__(kind)
        if base is deque:
            deque.__init__(new, (), old.maxlen)
        return new

    def _fill(self, node: Node, new: Any) -> None:
        for name, value in _objects.attributes(node.value).items():
            _objects.put(new, name, value)
        for (way, key), child in node.edges.items():
            if way == "attribute":
                _objects.put(new, key, self[child])
            elif way == "global":
                new.__globals__[key] = self[child]
            elif key in ("__defaults__", "__kwdefaults__", "default_factory"):
                setattr(new, key, self[child])
            elif key == "keywords":
                new.keywords.update(zip(child.value, self._items(child)[len(child.value) :]))
        if issubclass(type(new), CONTAINERS) and not issubclass(type(new), tuple):
            _objects.refill(new, self._items(node))


def _above(nodes: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    stack = list(nodes)
    while stack:
        for holder in stack.pop().holders:
            if holder not in found:
                found.add(holder)
                stack.append(holder)
    return found
