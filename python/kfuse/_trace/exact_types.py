"""Refuses a test such as `type(x) is np.ndarray`, the one kind that a stand-in cannot pass.

Python tells no object that `type` is called on it. So a trace function looks at each function that
is entered, and follows those few whose code has such a test.
"""

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from .._errors import UnsupportedError
from .context import Trace
from .number import Number
from .tracer import Tracer

_TESTS = ("IS_OP", "COMPARE_OP", "CONTAINS_OP", "BINARY_SUBSCR", "BINARY_OP", "CALL")
_STORE_AND_LOAD = "STORE_FAST_LOAD_FAST"
_Steps = Sequence[dis.Instruction]


class _Site(NamedTuple):
    """The instructions of the argument of `type`, and of an expression that uses its result."""

    argument: _Steps
    test: _Steps


OnLine = Callable[[FrameType], None]


class _Follower:
    """The trace function of one frame. It passes each event on to a debugger's."""

    def __init__(self, on_event: OnLine | None, on_line: OnLine | None, other: Any) -> None:
        self._on_event, self._on_line, self._other = on_event, on_line, other

    def __call__(self, frame: FrameType, event: str, arg: Any) -> "_Follower":
        if self._on_event:
            self._on_event(frame)
        if self._on_line and event == "line":
            self._on_line(frame)
        if self._other:
            self._other = self._other(frame, event, arg) or self._other
        return self


@contextlib.contextmanager
def refusing_exact_types(
    trace: Trace, follow: Callable[[FrameType], OnLine | None]
) -> Iterator[None]:
    """Raises at its end, where the traced code cannot catch it.

    A thread has one trace function, so this also calls what `follow` gives for a frame at each of
    its lines.
    """
    previous, failed = sys.gettrace(), []

    def on_call(frame: FrameType, event: Any, arg: Any) -> Any:
        if _is_ours(frame):
            return previous and previous(frame, event, arg)
        if type(frame.f_trace) is _Follower:  # A generator goes on.
            return frame.f_trace
        has_test = "type" in frame.f_code.co_names and _sites(frame.f_code)
        on_line, other = follow(frame), previous and previous(frame, event, arg)
        if not (has_test or on_line):
            return other
        return _Follower(check if has_test else None, on_line, other)

    # Also as the frame ends or yields, for what its last line has named.
    def check(frame: FrameType) -> None:
        for site in _sites(frame.f_code).get(frame.f_lineno, ()):
            if kind := _missed(site, frame):
                failed.append((kind, frame.f_code.co_name, frame.f_lineno))

    sys.settrace(on_call)
    trace.is_watched = previous is None
    try:
        yield
    finally:
        if sys.gettrace() is on_call:  # A debugger may have taken over.
            sys.settrace(previous)
        for kind, function, line in failed:
            raise UnsupportedError(
                f"line {line} of {function} tests whether `type(...)` is {kind.__name__}, which it "
                "is not while kfuse traces; use isinstance, or compare `x.__class__`"
            )


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("kfuse.", "numpy."))


@functools.lru_cache(maxsize=256)
def _sites(code: CodeType) -> dict[int | None, list[_Site]]:
    """By line."""
    steps, sites = list(dis.get_instructions(code)), dict[int | None, list[_Site]]()
    for i, step in enumerate(steps):
        if step.opname != "LOAD_GLOBAL" or step.argval != "type":
            continue
        end = _user(steps, i)
        if end is None or steps[end].opname != "CALL" or _span(steps[end])[0] != _span(step)[0]:
            continue
        uses = [end]
        if steps[end + 1].opname.startswith("STORE_FAST"):
            name = _names(steps[end + 1])[0]
            uses = [j for j in range(end + 1, len(steps)) if name in _loaded(steps[j])]
        argument = [x for x in steps[i + 1 : end] if x.opname != "PRECALL"]
        for use in uses:
            if (user := _user(steps, use)) is not None:
                test = [x for x in steps if _is_inside(x, steps[user])]
                sites.setdefault(_span(steps[use])[0][0], []).append(_Site(argument, test))
    return sites


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (n or 0 for n in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)


def _is_inside(inner: dis.Instruction, outer: dis.Instruction) -> bool:
    return _span(outer)[0] <= _span(inner)[0] and _span(inner)[1] <= _span(outer)[1]


def _user(steps: _Steps, i: int) -> int | None:
    """The nearest comparison, subscript or call around an instruction."""
    # A load that Python has merged with a store has the store's position.
    is_merged = steps[i].opname == _STORE_AND_LOAD
    later = (j for j in range(i + 1, len(steps)) if steps[j].opname in _TESTS)
    return next((j for j in later if is_merged or _is_inside(steps[i], steps[j])), None)


def _names(step: dis.Instruction) -> tuple[str, ...]:
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _loaded(step: dis.Instruction) -> tuple[str, ...]:
    is_load = any(f"LOAD_{place}" in step.opname for place in ("FAST", "DEREF", "GLOBAL"))
    return _names(step)[step.opname == _STORE_AND_LOAD :] if is_load else ()


def _values(steps: _Steps, frame: FrameType) -> list[Any]:
    """What the instructions name, found without running any of the user's code."""
    scopes, values = (frame.f_locals, frame.f_globals, frame.f_builtins), list[Any]()
    for step in steps:
        for name in _loaded(step):
            values.append(next((scope[name] for scope in scopes if name in scope), None))
        if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            values.append(step.argval)
        elif step.opname == "LOAD_ATTR" and values and type(values[-1]) not in (Tracer, Number):
            values.append(inspect.getattr_static(values.pop(), step.argval, None))
    return values


def _with_items(values: list[Any]) -> list[Any]:
    kinds = (tuple, list, set, frozenset, dict)
    items = [item for value in values if type(value) in kinds for item in value]
    return values + items + [item for x in values if type(x) is dict for item in x.values()]


def _missed(site: _Site, frame: FrameType) -> type | None:
    """The class that the test looks for, if `type` is given a stand-in for one."""
    given, kinds = _values(site.argument, frame), set[type]()
    is_name = len(site.argument) == 1
    for value in given if is_name else _with_items(given):
        if type(value) in (Tracer, Number):
            kinds.add(value.__class__)
        if type(value) is Tracer and not is_name:
            kinds |= {np.ndarray, value.dtype.type}
    for value in _with_items(_values(site.test, frame)) if kinds else ():
        for kind in kinds:
            is_named = type(value) is str and value in (kind.__name__, kind.__module__)
            if is_named or (type(value) is type and value is not object and value in kind.__mro__):
                return kind
    return None
