"""Gives NumPy's views and writes their meaning in a graph, whose values never change.

A `Cell` is the memory of an array: it holds the array's latest value. A `ViewOp` leads from a
cell to a view of it, and a write to the view goes back through it.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from .._errors import UnsupportedError
from .recording import Value

# Gives rising numbers, which tell whether an array is older than a loop's body.
birth = itertools.count().__next__


@dataclass(eq=False, slots=True)
class Cell:
    value: Value
    # Whether the caller sees what is written here.
    is_argument: bool = False
    # How many live arrays look at it.
    holders: int = 0
    born: int = field(default_factory=birth)

    def claim(self) -> None:
        """Raises if it cannot take a write."""


@dataclass(eq=False, slots=True)
class ViewOp:
    # The NumPy function that made it.
    name: str
    # The view, from the array under it.
    read: Callable[[Value], Value]
    # That array with a new value in the view. None where there is no one answer.
    write: Callable[[Value, Value], Value] | None
    # Whether NumPy makes a view or a copy, depending on strides that a trace does not have.
    may_copy: bool = False
    parent: "ViewOp | None" = None


def read(cell: Cell, view_op: ViewOp | None) -> Value:
    """The view's value after a write to its cell."""
    value = cell.value
    for step in _path(view_op):
        if step.may_copy:
            raise UnsupportedError(
                f"kfuse cannot trace the result of {step.name} after a write to the array under "
                "it, as they may share memory; take it again after the write, or take a .copy()"
            )
        value = step.read(value)
    return value


def write(cell: Cell, view_op: ViewOp | None, new: Value) -> None:
    """Gives the view a new value."""
    path, under = _path(view_op), [cell.value]
    for step in path[:-1]:
        under.append(step.read(under[-1]))
    for step, old in zip(reversed(path), reversed(under), strict=False):
        if step.write is None:
            raise UnsupportedError(
                f"kfuse cannot trace a write to the result of {step.name}, which may share memory "
                "with the array under it; write to a .copy(), or index that array itself, as in "
                "`x[...] = new.reshape(x.shape)` or `x[i, i] = new`"
            )
        new = step.write(old, new)
    cell.value = new


def is_writable(view_op: ViewOp | None) -> bool:
    """Whether NumPy is sure to give each of the view's elements its own place to write to."""
    return all(step.write is not None or step.may_copy for step in _path(view_op))


def _path(view_op: ViewOp | None) -> list[ViewOp]:
    path = []
    while view_op is not None:
        path.append(view_op)
        view_op = view_op.parent
    return path[::-1]
