"""Notes how far the recording has come whenever a loop of the user's begins a trip."""

import dis
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType

from .._errors import UnsupportedError
from .._trace.recording import Recording
from .._trace.refusals import is_users

# Tracing so many operations takes about five seconds.
MOST_VALUES = 250_000
WAY_OUT = (
    "write it with `kfuse.fori_loop(0, n, body, state)` or `kfuse.scan`, which trace the body "
    "once, or call the jit function from a loop outside it"
)


class TooLarge(UnsupportedError):
    """No other way of running the function would record less."""


@dataclass(eq=False, slots=True)
class Loop:
    """One run of a `for` or a `while`. Positions count the recording's values."""

    name: str
    # Its first trip may begin as early as this, as a `for` takes its item before its body's line.
    earliest: int
    # Where each trip begins.
    marks: list[int]

    def __str__(self) -> str:
        return self.name


@functools.lru_cache(maxsize=256)
def _spans(code: CodeType) -> dict[int, tuple[int, str]]:
    """For the offset at which a loop's trips begin: that of its last jump back, and its name."""
    spans: dict[int, tuple[int, str]] = {}
    lines: dict[int, int] = {}
    for step in dis.get_instructions(code):
        lines[step.offset] = (step.positions and step.positions.lineno) or code.co_firstlineno
        if "JUMP_BACKWARD" in step.opname and "NO_INTERRUPT" not in step.opname:
            line = min(lines[step.argval], lines[step.offset])
            spans[step.argval] = step.offset, f"the loop at line {line} of {code.co_name}"
    return dict(sorted(spans.items()))


class Loops:
    """The loops that have recorded something, in the order that they began."""

    def __init__(self, recording: Recording) -> None:
        self._values = recording.values
        self._all: list[Loop] = []

    def finished(self) -> list[Loop]:
        return [loop for loop in self._all if len(loop.marks) > 1]

    def follower(self, frame: FrameType) -> Callable[[FrameType], None] | None:
        """What to call at each line of a frame, if that has loops."""
        if not is_users(frame) or not (spans := _spans(frame.f_code)):
            return None
        values = self._values
        # Those that the frame is in, outermost first, each with its offsets.
        active: list[tuple[int, int, Loop]] = []
        last, earlier = -1, len(values)

        def on_line(frame: FrameType) -> None:
            nonlocal last, earlier
            at, position = frame.f_lasti, len(values)
            while active and not active[-1][0] <= at <= active[-1][1]:
                self._leave(active.pop()[2])
            if active and at <= last and position > active[-1][2].marks[-1]:
                active[-1][2].marks.append(position)
                if position > MOST_VALUES:
                    raise self._too_large(position)
            for start, (stop, name) in spans.items():
                if start <= at <= stop and (not active or start > active[-1][0]):
                    active.append((start, stop, Loop(name, earlier, [position])))
                    self._all.append(active[-1][2])
            last, earlier = at, position

        return on_line

    def _leave(self, loop: Loop) -> None:
        if len(loop.marks) == 1 and self._all[-1] is loop:
            self._all.pop()

    def _too_large(self, position: int) -> TooLarge:
        loop = max(self._all, key=lambda loop: loop.marks[-1] - loop.marks[0])
        return TooLarge(
            f"{loop} has made {len(loop.marks) - 1:,} trips, and the trace has {position:,} "
            f"operations, which is beyond the limit of {MOST_VALUES:,}; {WAY_OUT}"
        )
