"""Puts ordinary arrays into the graph: as literals, or as inputs that the trace supplies."""

from typing import Any

import numpy as np

from .._dtypes import FLOATS
from .context import Trace, current
from .recording import Value

# A captured array with more elements is an input of the graph, and not a literal in it.
_MOST_IN_LITERAL = 64


def captured(known: Any) -> Value:
    trace = current()
    if (borrowed := trace.borrow(known)) is not None:
        return borrowed
    value = _constant(trace, known)
    trace.note_constant(value, known)
    return value


def _constant(trace: Trace, known: Any) -> Value:
    def record(function: str, *args: Any) -> Value:
        return trace.recording.call(trace.next_label(), function, list(args), {})

    dtype = known.dtype
    if known.ndim == 0 and (number := known.item()) == number:
        return record("asarray", number, dtype)
    bits = known.view(f"u{dtype.itemsize}")
    if known.size == 0:
        return record("zeros", list(known.shape), dtype)
    if known.ndim > 0 and (bits == bits.flat[0]).all():
        first = _constant(trace, known[(0,) * known.ndim + (...,)])
        return record("broadcast_to", first, list(known.shape))
    if known.size <= _MOST_IN_LITERAL and not _has_payload(known, bits):
        return record(
            "asarray", (known.astype(float) if dtype in FLOATS else known).tolist(), dtype
        )
    key = dtype, known.shape, known.tobytes()
    if key not in trace.memo:
        trace.memo[key] = trace.recording.input("captured", dtype, known.shape)
        trace.arrays[trace.memo[key]] = np.frombuffer(key[2], dtype).reshape(known.shape)
    return trace.memo[key]


def _has_payload(known: Any, bits: Any) -> bool:
    """Whether it has a NaN other than the one that the language can spell."""
    if known.dtype not in FLOATS:
        return False
    with np.errstate(invalid="ignore"):
        return (np.isnan(known) & (bits != np.array(np.nan, known.dtype).view(bits.dtype))).any()
