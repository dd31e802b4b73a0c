"""The functions that rearrange elements into a new array."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._errors import UnsupportedError
from .context import implements
from .shaping import at_least_1d, at_least_2d, lengths
from .tracer import Tracer, array, deliver, op, result_type


def _promoted(arrays: Any, dtype: Any) -> list[Tracer]:
    parts = [array(part) for part in arrays]
    wanted = result_type(*parts) if dtype is None else dtype
    return [array(part, wanted) for part in parts]


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Tracer:
    parts = _promoted(arrays, dtype)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return deliver(op("concat", parts, normalize_axis_index(axis, parts[0].ndim)), out)


@implements(np.stack)
def _stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Tracer:
    parts = _promoted(arrays, dtype)
    return deliver(op("stack", parts, normalize_axis_index(axis, parts[0].ndim + 1)), out)


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Tracer:
    parts = [at_least_1d(part) for part in tup]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Tracer:
    return _concatenate([at_least_2d(part) for part in tup], dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Any) -> Tracer:
    return _concatenate([x if x.ndim > 2 else x[..., None] for x in map(at_least_2d, tup)], 2)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Tracer:
    return _concatenate([x if x.ndim > 1 else at_least_2d(x).T for x in map(array, tup)], 1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return _concatenate([arr, values], axis)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return op("roll", a, sum(lengths(shift)))
    return op("roll", a, lengths(shift), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True))


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Tracer:
    return op("tile", A, lengths(reps))


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    if type(repeats) is Tracer:
        raise UnsupportedError("kfuse cannot trace numpy.repeat with traced counts")
    x, counts = a.ravel() if axis is None else a, lengths(repeats)
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    if len(counts) == 1:
        return op("repeat", x, counts[0], along)
    return op("take", x, array(np.repeat(np.arange(x.shape[along]), repeats)), along)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    x, widths = array, _pairs(pad_width, array.ndim)
    if mode in ("edge", "reflect", "wrap"):
        return op("pad", x, widths, mode)
    if mode != "constant":
        raise UnsupportedError(f"kfuse cannot trace numpy.pad with mode={mode!r}")
    for axis, values in enumerate(_pairs(constant_values, x.ndim)):
        before, after = (
            [np.full_like(x, value, shape=(*x.shape[:axis], width, *x.shape[axis + 1 :]))]
            if width
            else []
            for width, value in zip(widths[axis], values, strict=True)
        )
        x = _concatenate([*before, x, *after], axis)
    return x


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """An item for each end of each axis, from one item, one pair, or a pair for each axis."""

    def spread(item: Any, count: int) -> list[Any]:
        items = list(item) if _is_sequence(item) else [item]
        if len(items) not in (1, count):
            raise ValueError(f"pad takes one value, a pair, or a pair for each of {rank} axes")
        return items * count if len(items) == 1 else items

    if _is_sequence(given) and _is_sequence(given[0]):
        return [spread(pair, 2) for pair in spread(given, rank)]
    return [spread(given, 2)] * rank


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


@implements(np.tril)
def _tril(m: Any, k: Any = 0) -> Tracer:
    return op("tril", m, k)


@implements(np.triu)
def _triu(m: Any, k: Any = 0) -> Tracer:
    return op("triu", m, k)
