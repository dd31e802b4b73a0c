"""Makes each refusal reach the user as kfuse's error, with the line of theirs that caused it."""

import contextlib
import dis
import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import numpy as np

from .._errors import Error, UnsupportedError
from . import advice
from .context import ACTIVE, Trace

# The type that an array is left with when its elements have moved into the graph.
_MOVED = "moved into the graph"
NO_ELEMENTS = np.dtype([(_MOVED, "V0"), ("by kfuse", "V0")])
_SYMPTOMS = re.compile(f"{_MOVED}|VoidDType|writable")
UNFOLLOWED = (
    "code that kfuse cannot follow has read an array that holds traced values; pass it "
    "`np.asarray(a)`, or make the array with `like=x`, where `x` is any traced array"
)
_LIBRARIES = frozenset(["kfuse", "ml_dtypes", "numpy", "scipy", *sys.stdlib_module_names])


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_users(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] not in _LIBRARIES


def _stack() -> tuple[FrameType | None, list[FrameType]]:
    """The user's innermost frame, and those inside it from the outermost on."""
    inner: list[FrameType] = []
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if is_users(frame):
            return frame, inner[::-1]
        inner.append(frame)
    return None, []


def refusal(message: str) -> UnsupportedError:
    """For a use of a stand-in that needs its elements. NumPy may hide it behind its own error."""
    if (trace := ACTIVE.get()) is not None:
        frame, _ = _stack()
        trace.refused = (id(frame), frame.f_lasti if frame else 0), message
    return UnsupportedError(message)


def conversion(subject: str, action: str, otherwise: str) -> UnsupportedError:
    """Refuses to turn a stand-in into something real, for the reason that the user's code shows."""
    frame, inner = _stack()
    unknown = "whose elements are not known while tracing"
    if name := _library_function(inner):
        return refusal(advice.cannot_trace(name))
    step = _instruction(frame) if frame else ""
    # Otherwise kfuse itself has asked, and the array is one that it follows.
    is_direct = bool(inner) and inner[0].f_code.co_name not in ("__getitem__", "__setitem__")
    is_direct = is_direct and _module(inner[0]).endswith(".methods")
    if step in ("read", "write") and not is_direct:
        if action == "make a Python int of":
            return refusal(f"cannot bound a slice by {subject}, {unknown}; {advice.SLICE}")
    elif step == "write":
        return refusal(
            f"cannot use {subject} in a write to an array that is not traced; {advice.WRITE}"
        )
    elif step == "read":
        return refusal(
            f"cannot index a list, or an array that is not traced, by {subject}; {advice.LOOKUP}"
        )
    return refusal(f"cannot {action} {subject}, {unknown}; {otherwise}")


def _library_function(frames: list[FrameType]) -> str | None:
    """The name of SciPy's function that the user has called, or of `np.vectorize`."""
    for frame in frames:
        public = [part for part in _module(frame).split(".") if not part.startswith("_")]
        name = frame.f_code.co_name
        if frame.f_code.co_qualname.startswith("vectorize.") and public[0] == "numpy":
            return "numpy.vectorize"
        # Decorators lie outside the function itself.
        if public[:1] == ["scipy"] and len(public) > 1 and not name.startswith("_"):
            return ".".join([*public, name])
        if public == ["scipy"] and (wrapped := frame.f_locals.get("f")) and callable(wrapped):
            parts = [*wrapped.__module__.split("."), wrapped.__name__]
            return ".".join(part for part in parts if not part.startswith("_"))
    return None


def _instruction(frame: FrameType) -> str:
    """`read` or `write` if the frame is at a subscript."""
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    name, detail = steps[-1].opname, steps[-1].argrepr
    if name in ("STORE_SUBSCR", "STORE_SLICE"):
        return "write"
    return "read" if name in ("BINARY_SUBSCR", "BINARY_SLICE") or detail == "[]" else ""


def _users_place(error: BaseException) -> tuple[FrameType, int, int] | None:
    """The user's innermost frame that the error came through, its instruction and its line."""
    place, entry = None, error.__traceback__
    while entry is not None:
        if is_users(entry.tb_frame):
            place = entry.tb_frame, entry.tb_lasti, entry.tb_lineno
        entry = entry.tb_next
    return place


@contextlib.contextmanager
def unmasking(trace: Trace) -> Iterator[None]:
    """Turns the errors that others raise because of a stand-in into refusals."""
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(error, Error) or (place := _users_place(error)) is None:
            raise
        if trace.refused and trace.refused[0] == (id(place[0]), place[1]):
            message = trace.refused[1]
        elif trace.has_promoted and _SYMPTOMS.search(str(error)):
            message = UNFOLLOWED
        elif isinstance(error, TypeError) and "Tracer" in str(error):
            message = f"compiled code cannot take a traced array; {advice.OUTSIDE}"
        else:
            raise
        raise UnsupportedError(message).with_traceback(error.__traceback__) from None


def locate(error: Error, function: Any) -> None:
    """Ends the message with the user's line, or else with the function's first."""
    code: CodeType | None = None
    if (place := _users_place(error)) is not None:
        code, line = place[0].f_code, place[2]
    elif isinstance(error, UnsupportedError) and not str(error).startswith("line "):
        inner = inspect.unwrap(getattr(function, "__func__", function))
        if inspect.isfunction(inner) and str(inner.__module__).partition(".")[0] not in _LIBRARIES:
            code, line = inner.__code__, inner.__code__.co_firstlineno
    if code is not None and len(error.args) == 1 and "\n  at " not in str(error):
        source = linecache.getline(code.co_filename, line).strip()
        where = f"{code.co_filename}, line {line}, in {code.co_name}"
        error.args = (f"{error}\n  at {where}{': ' * bool(source)}{source}",)
