"""A graph that runs in batches along a size, in this process or in one that it is sent to."""

import functools
from typing import Any

from . import _core
from ._executable import Executable
from ._program import Program


class Batched:
    """Opens its device at the first run, so a process that only hands out work needs none.

    `program` is one whose pickle gives this very graph. Without it, the graph travels as text.
    """

    def __init__(self, executable: Executable, size: str, program: Program | None = None) -> None:
        self.graph, self.size = executable.graph, size
        self._settings = executable.settings
        self._program = program
        # It refuses what cannot run in batches, and answers questions about the rest.
        self.roles = _core.Stream(self.graph, size, None, None, True)

    @functools.cached_property
    def stream(self) -> _core.Stream:
        """The one that runs."""
        return Executable(self.graph, self._settings).stream(self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._program is None:
            self._program = Program(str(self.graph), self._settings)
        return _opened, (self._program, self.size)


# Equal pickles give one program, so a worker builds each stage once for all of its tasks.
@functools.lru_cache(maxsize=16)
def _opened(program: Program, size: str) -> Batched:
    return Batched(program._general, size, program)


def rows_of(array: Any, axis: int, start: int, stop: int, total: int) -> tuple[slice, ...]:
    """The subscript for some rows, each of which may be several steps along the axis."""
    steps = array.shape[axis] // max(total, 1)
    return (slice(None),) * axis + (slice(start * steps, stop * steps),)
