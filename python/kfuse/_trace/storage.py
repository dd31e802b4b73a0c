"""Gives NumPy's views and writes their meaning in a graph, whose values never change.

A `Cell` is the memory of an array: it holds the array's latest value. A `Window` leads from a
cell to a view of it, and a write to the view goes back through it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .._errors import UnsupportedError
from .draft import Value


@dataclass(eq=False, slots=True)
class Cell:
    value: Value
    # Whether the caller sees what is written here.
    is_argument: bool = False
    # How many live arrays look at it.
    holders: int = 0


@dataclass(eq=False, slots=True)
class Window:
    # The NumPy function that made it.
    name: str
    # The view, from the array under it.
    read: Callable[[Value], Value]
    # That array with a new value in the view. None where there is no one answer.
    write: Callable[[Value, Value], Value] | None
    # Whether NumPy makes a view or a copy, depending on strides that a trace does not have.
    may_copy: bool = False
    parent: "Window | None" = None


def read(cell: Cell, window: Window | None) -> Value:
    """The view's value after a write to its cell."""
    value = cell.value
    for step in _path(window):
        if step.may_copy:
            raise _refusal(f"the result of {step.name} after a write to the array under it")
        value = step.read(value)
    return value


def write(cell: Cell, window: Window | None, new: Value) -> None:
    """Gives the view a new value."""
    path, under = _path(window), [cell.value]
    for step in path[:-1]:
        under.append(step.read(under[-1]))
    for step, old in zip(reversed(path), reversed(under), strict=False):
        if step.write is None:
            raise _refusal(f"a write to the result of {step.name}")
        new = step.write(old, new)
    cell.value = new


def is_writable(window: Window | None) -> bool:
    """Whether NumPy is sure to give each of the view's elements its own place to write to."""
    return all(step.write is not None or step.may_copy for step in _path(window))


def _path(window: Window | None) -> list[Window]:
    path = []
    while window is not None:
        path.append(window)
        window = window.parent
    return path[::-1]


def _refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"kfuse cannot trace {what}, as they may share memory; use .copy()")
