"""Takes nested tuples, lists, dicts and dataclasses apart into leaves, and puts them together."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Set
from enum import Enum
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

from . import _objects

# None for a leaf, or a container's type, its keys (None in a sequence) and its items' structures.
Structure = tuple[type, tuple[Hashable, ...] | None, tuple[Any, ...]] | None

_EXTRAS = "__dict__"
_COMMON_LEAVES = frozenset([np.ndarray, float, int])
_PLAIN_KEYS = (str, bytes, int, float, NoneType, Enum, np.generic)


class Extras(SimpleNamespace):
    """The attributes of a dataclass that are not fields, as one leaf."""


def flatten(
    tree: Any, leaves: list[Any], whole: Set[int] = frozenset(), is_argument: bool = False
) -> Structure:
    """Appends the leaves of `tree`, and returns what is left of it.

    `whole` has the ids of containers that count as leaves. A dataclass's other attributes are taken
    apart as its fields are, but those of an argument, which may never be read, become `Extras`.
    """
    kind = type(tree)
    keys: tuple[Any, ...] | None = None
    items: Any = None
    if whole and id(tree) in whole:
        pass
    elif kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        items = tree
    elif kind is dict or kind is OrderedDict:
        # A structure is kept, and must keep no object alive.
        if not (is_argument and tree) or all(map(_is_plain_key, tree)):
            keys, items = tuple(tree), tree.values()
    elif hasattr(kind, "__dataclass_fields__"):
        rest = _objects.attributes(tree)
        state = {name: rest.pop(name) for name in tree.__dataclass_fields__ if name in rest}
        if rest and is_argument:
            rest = {_EXTRAS: Extras(**rest)}
        elif rest:
            whole = whole | {id(tree)}  # They may lead back to it.
        state |= rest
        keys, items = tuple(state), state.values()
    if items is None:
        leaves.append(tree)
        return None
    children: list[Structure] = []
    for item in items:
        if type(item) in _COMMON_LEAVES:
            leaves.append(item)
            children.append(None)
        else:
            children.append(flatten(item, leaves, whole, is_argument))
    return kind, keys, tuple(children)


def _is_plain_key(key: Any) -> bool:
    return type(key) is str or (
        all(map(_is_plain_key, key)) if isinstance(key, tuple) else isinstance(key, _PLAIN_KEYS)
    )


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The tree of this structure with the next of `leaves`."""
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is None:
        return tuple.__new__(kind, items) if issubclass(kind, tuple) else items
    state = zip(keys, items, strict=True)
    if kind is dict or kind is OrderedDict:
        return kind(state)
    # A dataclass's own constructor may check or convert its fields, which was done already.
    instance: object = object.__new__(kind)
    for key, item in state:
        for name, value in vars(item).items() if key == _EXTRAS else [(str(key), item)]:
            _objects.put(instance, name, value)
    return instance


def containers(tree: Any, structure: Structure) -> Iterator[Any]:
    """Each container in a tree that has this structure."""
    if structure is None:
        return
    yield tree
    kind, keys, children = structure
    items: Any = _objects.attributes(tree) if keys and kind not in (dict, OrderedDict) else tree
    for key, child in zip(keys or range(len(children)), children, strict=True):
        if child is not None:
            yield from containers(items[key], child)


def names(structure: Structure, stem: str) -> Iterator[str]:
    """A name for each leaf, such as `params_bias`."""
    if structure is None:
        yield stem
        return
    _, keys, children = structure
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from names(child, f"{stem}_{key}" if stem and key != _EXTRAS else stem or str(key))
