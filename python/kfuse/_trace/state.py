"""The state of a loop or the result of a branch: a tree whose leaves keep type and shape."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _tree
from .._dtypes import DType
from .._errors import GraphError
from .._guises import content
from .number import Number, hint, of_kernels
from .recording import Shape, Value
from .tracer import Tracer, array, dtype_of, is_weak, op, result_type


class Kind(NamedTuple):
    """That of a leaf. A weak one is a Python number, which takes its neighbour's type."""

    dtype: DType
    shape: Shape
    is_weak: bool

    @staticmethod
    def of(leaf: Any) -> "Kind":
        if is_weak(leaf):
            return Kind(dtype_of(leaf), (), True)
        value = array(leaf).value
        return Kind(value.dtype, value.shape, False)

    def takes(self, leaf: Any) -> bool:
        """Whether the leaf can be of this kind, as it is or because it is weak."""
        if is_number(leaf):
            return result_type(np.empty(0, self.dtype), leaf) == self.dtype
        return Kind.of(leaf) == self

    def value(self, leaf: Any) -> Value:
        x = array(leaf, self.dtype).value
        return x if x.shape == self.shape else op("broadcast_to", x, self.shape).value

    def stand_in(self, value: Value) -> Any:
        x = Tracer(value, is_scalar=not value.shape)
        return of_kernels(self.dtype.type(1).item(), x) if self.is_weak else x

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


def is_number(leaf: Any) -> bool:
    """Whether it is one of Python's, a bool included."""
    return type(leaf) is not Tracer and type(hint(leaf)) in (bool, int, float)


def _paths(structure: _tree.Structure) -> Iterator[tuple[Hashable, ...]]:
    """The keys that lead to each leaf. Unlike its name, they are its own."""
    if structure is None:
        yield ()
        return
    _, keys, children = structure
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from ((key, *path) for path in _paths(child))


def _is_numeric(leaf: Any) -> bool:
    return type(leaf) is Number or isinstance(
        hint(leaf), np.ndarray | np.number | np.bool | int | float
    )


class Leaves:
    """The arrays and numbers of a tree. Its other leaves, such as None, are a part of its form."""

    def __init__(self, tree: Any, stem: str) -> None:
        leaves: list[Any] = []
        self._structure = _tree.flatten(tree, leaves)
        pairs = list(zip(_paths(self._structure), leaves, strict=True))
        self._names = dict(zip(dict(pairs), _tree.names(self._structure, stem), strict=True))
        self._items = {path: content(leaf) for path, leaf in pairs if _is_numeric(leaf)}
        self.others = {path: leaf for path, leaf in pairs if not _is_numeric(leaf)}
        self.names = [self._names[path] for path in self._items]
        self.items = list(self._items.values())
        self._stem = stem

    def tree(self, items: Sequence[Any]) -> Any:
        """The same tree around other arrays and numbers."""
        leaves = self.others | dict(zip(self._items, items, strict=True))
        return _tree.unflatten(self._structure, map(leaves.get, self._names))

    def like(self, tree: Any, subject: str, wanted: str) -> list[Any]:
        """The arrays and numbers of another tree, which must have its form."""
        other = Leaves(tree, self._stem)
        if other._items.keys() != self._items.keys() or other.others != self.others:
            raise GraphError(
                f"{subject} gives {other}, and must give {self}, as {wanted}; only arrays and "
                "numbers can change, in tuples, lists, dicts and dataclasses of one form"
            )
        return [other._items[path] for path in self._items]

    def __str__(self) -> str:
        names = [f"`{name}`" for name in self.names]
        others = [f"`{self._names[path]}` = {leaf!r}" for path, leaf in self.others.items()]
        return ", ".join(names + others) or "nothing"
