"""The functions that rearrange elements into a new array."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._errors import UnsupportedError
from .assignment import assigned, deliver
from .context import implements
from .found import fitted_together
from .number import is_found
from .shaping import at_least_1d, at_least_2d, lengths
from .tracer import Tracer, array, dtype_of, finding, fitted, is_weak, op, result_type
from .validation import dummy, validated


def _in_one_type(given: list[Any], out: Any, dtype: Any, casting: Any) -> list[Tracer]:
    if out is not None and dtype is not None:
        raise TypeError("concatenate takes `out` or `dtype`, and not both")
    if out is not None:
        dtype = dtype_of(out)
    elif dtype is None:
        dtype = result_type(*given)
    for part in given:
        kind = result_type(part, np.zeros((), dtype)) if is_weak(part) else dtype_of(part)
        if not np.can_cast(kind, dtype, casting):
            raise TypeError(
                f"cannot cast {kind} to {np.dtype(dtype)} with casting rule {casting!r}"
            )
    return [array(part, dtype) for part in given]


@implements(np.concatenate)
def _concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    # Python's numbers are weak only where there is no axis.
    given = [array(x) if axis is not None and is_weak(x) else x for x in arrays]
    parts = _in_one_type(given, out, dtype, casting)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return deliver(op("concat", parts, normalize_axis_index(axis, parts[0].ndim)), out)


@implements(np.stack)
def _stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = _in_one_type(list(fitted_together(*map(array, arrays))), out, dtype, casting)
    return deliver(op("stack", parts, normalize_axis_index(axis, parts[0].ndim + 1)), out)


@implements(np.hstack)
def _hstack(tup: Any, **options: Any) -> Tracer:
    parts = [at_least_1d(part) for part in tup]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), **options)


@implements(np.vstack)
def _vstack(tup: Any, **options: Any) -> Tracer:
    return _concatenate([at_least_2d(part) for part in tup], **options)


@implements(np.dstack)
def _dstack(tup: Any) -> Tracer:
    return _concatenate([x if x.ndim > 2 else x[..., None] for x in map(at_least_2d, tup)], 2)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Tracer:
    return _concatenate([x if x.ndim > 1 else at_least_2d(x).T for x in map(array, tup)], 1)


def _pieces(items: tuple[Any, ...]) -> list[Tracer]:
    if any(type(item) is str for item in items):
        raise UnsupportedError(
            "kfuse traces np.r_ and np.c_ only without a string; write np.concatenate with an axis"
        )
    given = [np.r_[item] if type(item) is slice else item for item in items]
    return [array(item, result_type(*given)) for item in given]


@implements(type(np.r_))
def _r(*items: Any) -> Tracer:
    return _concatenate(list(map(at_least_1d, _pieces(items))))


@implements(type(np.c_))
def _c(*items: Any) -> Tracer:
    return _concatenate([x if x.ndim > 1 else at_least_2d(x).T for x in _pieces(items)], -1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return _concatenate([array(arr), array(values)], axis)


@validated(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return op("roll", a, sum(lengths(shift)))
    shifts, axes = lengths(shift), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if not (shifts and axes):
        return a.copy()
    return op("roll", a, shifts, axes)


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Tracer:
    return Tracer(op("tile", A, lengths(reps)).value)


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    x = array(a).ravel() if axis is None or not array(a).ndim else array(a)
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    if type(repeats) is Tracer:
        np.repeat([0], dummy(repeats))
        each = fitted(array(repeats, np.int64), x.value.shape[along : along + 1])
        return finding(("repeat", each, x.shape[along]), "repeat", x, each, along)
    counts = lengths(repeats)
    if len(counts) == 1:
        return op("repeat", x, counts[0], along)
    return op("take", x, array(np.repeat(np.arange(x.shape[along]), repeats)), along)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    if isinstance(pad_width, dict):
        raise UnsupportedError(
            "kfuse traces numpy.pad only with widths in a sequence, not a dict; "
            "give a pair for each axis"
        )
    x: Any = np.copy(array)
    widths = [list(lengths(pair)) for pair in _pairs(pad_width, array.ndim)]
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError("index can't contain negative values")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"mode {mode!r} takes no constant_values")
    if mode in ("edge", "reflect", "wrap"):
        return op("pad", x, widths, mode) if x.ndim else x
    if mode == "symmetric":
        for axis, (before, after) in enumerate(widths):
            x = _mirrored(x, axis, before, after)
        return x
    if mode != "constant":
        raise UnsupportedError(
            f"kfuse cannot trace numpy.pad with mode={mode!r}; "
            "compute the borders, and join them with np.concatenate"
        )
    for axis, values in enumerate(
        _pairs(0 if constant_values is None else constant_values, x.ndim)
    ):
        before, after = widths[axis]
        is_alike = values[0] is values[1]
        sides = [(before, after)] if is_alike else [(before, 0), (0, after)]
        for pair, value in zip(sides, values, strict=False):
            if any(pair):
                every = [pair if other == axis else (0, 0) for other in range(x.ndim)]
                x = op("pad", x, every, constant_values=assigned(value, x.dtype))
    return x


def _mirrored(x: Any, axis: int, before: Any, after: Any) -> Any:
    """Padded along one axis with its mirror image, in which the edge comes twice."""
    n, whole = x.shape[axis], (slice(None),) * axis
    if not any(map(is_found, (n, before, after))) and before <= n and after <= n:
        first, last = x[(*whole, slice(before))], x[(*whole, slice(n - after, None))]
        return op("concat", [op("flip", first, axis), x, op("flip", last, axis)], axis)
    period = op("concat", [x, op("flip", x, axis)], axis)
    widths = [(before, after) if other == axis else (0, 0) for other in range(x.ndim)]
    return op("[]", op("pad", period, widths, "wrap"), *whole, slice(before + n + after))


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


def _square(m: Any) -> Any:
    """A vector stands for each row of a matrix."""
    return op("broadcast_to", m, m.shape * 2) if m.ndim == 1 else m


validated(np.tril)(lambda m, k=0: op("tril", _square(m), k))
validated(np.triu)(lambda m, k=0: op("triu", _square(m), k))
