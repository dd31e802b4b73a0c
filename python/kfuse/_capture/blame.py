"""Finds the free captured values that the function needs on the host, and which must be fixed."""

import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .._dtypes import FLOATS
from .._programs import ancestry
from .._trace.recording import Value
from .._trace.tracer import Tracer

# What the kernels compute with the bits that NumPy gives.
_EXACT = frozenset(
    """
    add subtract multiply divide negative positive abs absolute sqrt square reciprocal where
    equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    astype bitcast broadcast_to concatenate expand_dims flip reshape squeeze stack take transpose
    [] []= carry after end
    """.split()
)

_MOST_STEPS = 64

# The captured leaves that a value comes from, or None if it comes from an argument too.
Origins = dict[Value, frozenset[int] | None]


def origins(values: list[Value], inputs: Mapping[Value, frozenset[int] | None]) -> Origins:
    """Of `values` and of all that they come from, given those of the graph's inputs."""
    found: Origins = {}
    for value in ancestry(values):
        parts = [found[operand] for operand in value.operands] or [inputs.get(value, frozenset())]
        known = [part for part in parts if part is not None]
        # NumPy has no `random_normal` to disagree with.
        is_random = value.call is not None and value.call.function.startswith("random_")
        found[value] = None if len(known) < len(parts) or is_random else frozenset().union(*known)
    return found


def inexact(found: Origins) -> set[int]:
    """The leaves from which kernels would compute what NumPy does when they are fixed.

    The last bits could then depend on whether they had changed in earlier calls.
    """
    return {i for value, leaves in found.items() if leaves and not _is_exact(value) for i in leaves}


def overworked(found: Origins) -> set[int]:
    """The leaves that a loop works through element by element, which is no job for a kernel."""
    scalars = {
        (repr(x.call), i) for x, leaves in found.items() if not x.shape for i in leaves or ()
    }
    steps = Counter(i for _, i in scalars)
    return {i for i, count in steps.items() if count > _MOST_STEPS}


def _is_exact(value: Value) -> bool:
    if value.call is None:
        return True
    function = value.call.function
    if function == "astype" and value.operands[0].dtype in FLOATS:
        return value.dtype in FLOATS
    return function in _EXACT or (function in ("sum", "any") and value.dtype not in FLOATS)


def refused(error: BaseException, inputs: Mapping[Value, frozenset[int] | None]) -> set[int]:
    """The leaves behind the stand-ins that kfuse was handling when it raised `error`."""
    values = [
        tracer.cell.value
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("kfuse._trace.")
        for tracer in _tracers(list(frame.f_locals.values()), depth=4)
    ]
    found = origins(values, inputs)
    return {i for value in values for i in found[value] or ()}


def _tracers(item: Any, depth: int) -> Iterator[Tracer]:
    if type(item) is Tracer:
        yield item
    elif type(item) in (list, tuple, dict) and depth:
        for part in item.values() if type(item) is dict else item:
            yield from _tracers(part, depth - 1)
