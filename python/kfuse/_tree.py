"""Takes nested tuples, lists, dicts and dataclasses apart into leaves, and puts them together."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from types import SimpleNamespace
from typing import Any

from . import _objects

# None for a leaf, or a container's type, its keys (None in a sequence) and its items' structures.
Structure = tuple[type, tuple[Hashable, ...] | None, tuple[Any, ...]] | None

_EXTRAS = "__dict__"


class Extras(SimpleNamespace):
    """The attributes of a dataclass that are not fields, as one leaf."""


def flatten(tree: Any, leaves: list[Any], inside: tuple[int, ...] | None = ()) -> Structure:
    """Appends the leaves of `tree`, and returns what is left of it.

    With None for `inside`, a dataclass's other attributes become `Extras`. Otherwise they are taken
    apart as fields are, and `inside` has the id of each dataclass that they could lead back to.
    """
    kind = type(tree)
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        keys, items = None, tree
    elif kind is dict or kind is OrderedDict:
        keys, items = tuple(tree), tree.values()
    elif hasattr(kind, "__dataclass_fields__") and id(tree) not in (inside or ()):
        rest = _objects.attributes(tree)
        state = {name: rest.pop(name) for name in tree.__dataclass_fields__ if name in rest}
        if inside is not None:
            inside = (*inside, id(tree))
        elif rest:
            rest = {_EXTRAS: Extras(**rest)}
        state |= rest
        keys, items = tuple(state), state.values()
    else:
        leaves.append(tree)
        return None
    return kind, keys, tuple([flatten(item, leaves, inside) for item in items])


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
