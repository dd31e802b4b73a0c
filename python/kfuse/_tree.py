"""Takes nested tuples, lists, dicts and dataclasses apart into leaves, and puts them together."""

import dataclasses
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Any

# None for a leaf, or a container's type, its keys (None in a sequence) and its items' structures.
Structure = tuple[type, tuple[Hashable, ...] | None, tuple[Any, ...]] | None


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    """Appends the leaves of `tree`, and returns what is left of it."""
    kind = type(tree)
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        keys, items = None, tree
    elif kind is dict or kind is OrderedDict:
        keys, items = tuple(tree), tree.values()
    elif hasattr(kind, "__dataclass_fields__"):
        keys = tuple(field.name for field in dataclasses.fields(tree))
        items = [getattr(tree, key) for key in keys]
    else:
        leaves.append(tree)
        return None
    return kind, keys, tuple([flatten(item, leaves) for item in items])


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The tree of this structure with the next of `leaves`."""
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if issubclass(kind, dict):
        return kind(zip(keys, items, strict=True))
    # A dataclass's own constructor may check or convert its fields, which was done already.
    instance: object = object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(instance, str(key), item)
    return instance


def names(structure: Structure, stem: str) -> Iterator[str]:
    """A name for each leaf, such as `params_bias`."""
    if structure is None:
        yield stem
        return
    _, keys, children = structure
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from names(child, f"{stem}_{key}" if stem else str(key))
