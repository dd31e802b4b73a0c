"""Traced arrays that share the memory of an ordinary one, as `np.asarray(a, like=x)` does.

The graph gets a new copy whenever the host has changed that memory. The host could not see a traced
write, so one is refused while anything else can read the array.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np

from .._guises import content
from . import advice
from .context import ACTIVE, current
from .liveness import dead_references
from .recording import Value
from .refusals import refusal
from .storage import Cell
from .tracer import Tracer, array


class _Shared(Cell):
    __slots__ = ("_bytes", "_copy", "_host")
    _copy: Value

    def __init__(self, host: Any) -> None:
        super().__init__(array(host).value)
        self._host = host
        # None if the host will not change it.
        self._bytes = None if current().is_steady(host) else host.tobytes()

    @property
    def value(self) -> Value:
        trace = ACTIVE.get()
        if self._bytes is not None and trace and trace.recording is self._copy.recording:
            if (now := self._host.tobytes()) != self._bytes:
                self._copy, self._bytes = array(self._host).value, now
            if not _has_other_holders(self):
                self._bytes = None
        return self._copy

    @value.setter
    def value(self, new: Value) -> None:
        self._copy = new

    def claim(self) -> None:
        if self._host is None:
            return
        if not self._host.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if _has_other_holders(self) and _has_other_holders(self, only_live=True):
            raise refusal(
                "cannot write to this array, as it shares memory with one that is not traced; "
                + advice.WRITE
            )
        self._copy, self._host, self._bytes = self.value, None, None


def _has_other_holders(cell: _Shared, only_live: bool = False) -> bool:
    arrays = [cell._host]
    while type(arrays[-1].base) is np.ndarray:
        arrays.append(arrays[-1].base)
    if not arrays[-1].flags.owndata:
        return True
    ids = list(map(id, arrays))
    dead = dead_references(set(ids)) if only_live else Counter[int]()
    return any(n > 1 + dead[i] for i, n in zip(ids, references(arrays), strict=True))


def references(arrays: list[Any]) -> list[int]:
    """How many each has, beside that of the list."""
    # Versions of Python differ in the references that a call itself takes.
    arrays.append(np.empty(0))
    *counts, unheld = map(sys.getrefcount, arrays)
    arrays.pop()
    return [count - unheld for count in counts]


def shared(operand: Any) -> Tracer:
    """As `array`, for a function that gives a view of its operand where it can."""
    known = content(operand)
    if type(known) is not np.ndarray:
        return array(known)
    cell = _Shared(known)
    return Tracer(cell.value, cell)
