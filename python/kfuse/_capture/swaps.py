"""Puts guises where a function's globals do not lead: in classes, attributes, lists and dicts.

In a dry run most of those holders are copies. The others are the user's own, so a guise stays only
while a run needs it, and to any other thread it acts as what it stands for.
"""

import contextlib
import functools
import os
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _objects
from .._guises import content
from .nodes import Node, Role, Wrapper
from .substitutes import MOST_ITEMS, member, substitute
from .survey import Survey

_MEMBERS = (types.FunctionType, staticmethod, classmethod, property, functools.cached_property)
# Python's own machinery calls these, on any thread and at any time.
_LEFT_ALONE = frozenset(
    "__new__ __del__ __getattribute__ __setattr__ __delattr__ __hash__ __eq__".split()
)


@dataclass
class _Swap:
    holder: Any
    # That of an attribute, or None for an item.
    name: str | None
    guise: Any
    runs: int = 0

    def exchange(self, new: Any) -> None:
        """Replaces the real thing or a guise of it, unless something else has taken its place."""
        holder, real = self.holder, content(self.guise)
        if self.name is not None:
            if content(_objects.attributes(holder).get(self.name)) is real:
                _objects.put(holder, self.name, new)
            return
        # An item may have moved.
        for key, item in list(holder.items() if type(holder) is dict else enumerate(holder)):
            if content(item) is real:
                holder[key] = new


# Threads that trace with one holder share its guises.
_SWAPS: dict[tuple[int, Any, int], _Swap] = {}
_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


@contextlib.contextmanager
def in_use() -> Iterator[set[int]]:
    """The ids of the guises that some run has put in a holder, which meanwhile stay the same."""
    with _LOCK:
        yield {id(swap.guise) for swap in _SWAPS.values()}


@contextlib.contextmanager
def swapped(survey: Survey, seen: Callable[[Node], Any]) -> Iterator[None]:
    """`seen` gives each node's value in this run."""
    wanted, taken = list(_wanted(survey, seen)), []
    try:
        with _LOCK:
            for swap in wanted:
                place = id(swap.holder), swap.name, id(content(swap.guise))
                swap = _SWAPS.setdefault(place, swap)
                swap.runs += 1
                taken.append(place)
                swap.exchange(swap.guise)
        yield
    finally:
        with _LOCK:
            for place in taken:
                swap = _SWAPS[place]
                swap.runs -= 1
                if not swap.runs:
                    del _SWAPS[place]
                    swap.exchange(content(swap.guise))


def _wanted(survey: Survey, seen: Callable[[Node], Any]) -> Iterator[_Swap]:
    has_tables = "indexes" in survey.words.traits
    for node in survey.nodes:
        holder = seen(node)
        kind = type(holder)
        if kind in (types.ModuleType, types.CellType) or issubclass(kind, Wrapper):
            continue
        for (way, key), child in node.edges.items():
            value = seen(child)
            if way == "attribute" and issubclass(kind, type) and type(value) in _MEMBERS:
                if key not in _LEFT_ALONE and _is_followed(child):
                    yield _Swap(holder, key, member(value))
                continue
            is_item = way == "item" and kind in (list, dict) and len(holder) <= MOST_ITEMS
            is_wanted = {
                np.ndarray: has_tables,
                # Only a copy, which no other thread sees, can hold a guise of NumPy itself.
                types.ModuleType: holder is not node.value,
                tuple: False,
            }.get(type(value), True)
            if is_wanted and (is_item or way == "attribute") and substitute(value) is not value:
                yield _Swap(holder, None if is_item else key, substitute(value))


def _is_followed(node: Node) -> bool:
    """Whether a class's member runs a function of the user's that names anything outside it."""
    functions = [node] if type(node.value) is types.FunctionType else list(node.edges.values())
    return any(
        type(each.value) is types.FunctionType
        and each.role is Role.COPYABLE
        and substitute(each.value) is not each.value
        for each in functions
    )
