"""The state of a loop or the result of a branch: a tree whose leaves keep type and shape."""

from collections.abc import Sequence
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
        if is_weak(leaf):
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


def _is_numeric(leaf: Any) -> bool:
    return type(leaf) is Number or isinstance(
        hint(leaf), np.ndarray | np.number | np.bool | int | float
    )


class Leaves:
    """The arrays and numbers of a tree. Its other leaves, such as None, are a part of its form."""

    def __init__(self, tree: Any, stem: str) -> None:
        leaves: list[Any] = []
        self._structure = _tree.flatten(tree, leaves)
        pairs = list(zip(_tree.names(self._structure, stem), leaves, strict=True))
        self.names = [name for name, leaf in pairs if _is_numeric(leaf)]
        self.items = [content(leaf) for _, leaf in pairs if _is_numeric(leaf)]
        self._others = {name: leaf for name, leaf in pairs if not _is_numeric(leaf)}
        self._stem = stem

    def tree(self, items: Sequence[Any]) -> Any:
        """The same tree around other arrays and numbers."""
        leaves = self._others | dict(zip(self.names, items, strict=True))
        return _tree.unflatten(
            self._structure, map(leaves.get, _tree.names(self._structure, self._stem))
        )

    def like(self, tree: Any, subject: str, wanted: str) -> list[Any]:
        """The arrays and numbers of another tree, which must have its form."""
        other = Leaves(tree, self._stem)
        items = dict(zip(other.names, other.items, strict=True))
        if items.keys() != set(self.names) or other._others != self._others:
            raise GraphError(
                f"{subject} gives {other}, and must give {self}, as {wanted}; only arrays and "
                "numbers can change, in tuples, lists, dicts and dataclasses of one form"
            )
        return [items[name] for name in self.names]

    def __str__(self) -> str:
        names = [f"`{name}`" for name in self.names]
        return (
            ", ".join(names + [f"`{name}` = {leaf!r}" for name, leaf in self._others.items()])
            or "nothing"
        )
