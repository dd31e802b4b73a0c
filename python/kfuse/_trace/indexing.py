"""Subscripts, to read and to assign, and the functions that gather."""

import itertools
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import clip_slice
from .._dtypes import BOOL, INTEGERS
from .._errors import OutOfRangeError, UnsupportedError
from .assignment import assigned, deliver
from .context import dispatch, implements
from .found import clipped, nonzero, under_mask
from .number import Number, is_found, length
from .recording import Value
from .selection import beside, chosen, selection_of, spread
from .storage import ViewOp
from .tracer import Tracer, array, dtype_of, fitted, holds_traced, op
from .validation import validated

_BASIC = frozenset([int, slice])


class _Chosen(NamedTuple):
    """The positions at which a constant mask is true on one of its axes, and that axis's length."""

    positions: Tracer
    length: int


@implements(operator.getitem)
def _getitem(x: Tracer, key: Any) -> Tracer:
    given = _entries(key)
    entries = _normalised(x, given)
    if masked := _masked(x, given, entries):
        return chosen(*masked)
    indices = [entry for entry in entries if type(entry) is Tracer]
    if not all(index.is_scalar and not _is_mask(index) for index in indices):
        gathered = _gather(x, given, entries)
        return Tracer(gathered.value) if _count(given, Ellipsis) else gathered
    view = x.through(_traced_subscript(given, entries) if indices else _subscript(entries))
    # One element is a scalar in NumPy, and no view. Nor is what an array without axes picks.
    is_element = view.ndim == 0 and not _count(given, Ellipsis)
    by_array = any(type(entry) is np.ndarray for entry in _spread(key))
    return Tracer(view.value, is_scalar=is_element) if is_element or by_array else view


@implements(operator.setitem)
def _setitem(x: Tracer, key: Any, new: Any) -> None:
    if type(key) is not tuple and _is_mask(key):
        value = _converted(new, x)
        if value.ndim > 1 and key.ndim == x.ndim:
            raise TypeError("a value to put under a mask of every axis has at most one axis")
        # A constant mask too is then a select.
        if type(key) is not Tracer and _trimmed(value).ndim <= x.ndim - key.ndim:
            key = array(key)
    given = _entries(key)
    entries, value = _normalised(x, given), _converted(new, x)
    if (masked := _masked(x, given, entries)) and _assign_under(*masked, value):
        return None
    indices = [entry for entry in entries if type(entry) is Tracer]
    if any(index.ndim or _is_mask(index) for index in indices):
        return x.assign(op("[]=", x, *_advanced(given, entries), _trimmed(value)))
    view = x.through(_traced_subscript(given, entries) if indices else _subscript(entries))
    if value.ndim and not (view.ndim or _count(given, Ellipsis)):
        raise ValueError("setting an array element with a sequence.")
    # `x[key] += y` ends by assigning a view to itself.
    if (
        not indices
        and value.cell is x.cell
        and value.view_op
        and view.view_op
        and _is_same(value.view_op, view.view_op)
    ):
        return None
    return view.assign(value.reshape(value.shape[max(value.ndim - view.ndim, 0) :]))


def _converted(new: Any, x: Tracer) -> Tracer:
    """To the type of `x`. A selection stays one."""
    return new.astype(x.dtype, copy=False) if selection_of(new) else assigned(new, x.dtype)


def _masked(x: Tracer, given: list[Any], entries: list[Any]) -> tuple[Tracer, Value, int] | None:
    """Where a mask is the only array among the subscripts: the view that the others pick, the mask,
    and the first of the view's axes that it covers.
    """
    places = [i for i, entry in enumerate(entries) if type(entry) is Tracer]
    if len(places) != 1 or not _is_mask(mask := entries[places[0]]) or mask.ndim == 0:
        return None
    before, after = entries[: places[0]], entries[places[0] + 1 :]
    basic = [*before, *[slice(None)] * mask.ndim, *after]
    is_all = all(e is Ellipsis or e is mask or is_colon(e) for e in given)
    view = x if is_all else x.through(_subscript(basic))
    axis = sum(entry is None or type(entry) is slice for entry in before)
    # NumPy puts the masked axis first if anything parts the mask from a whole number.
    kinds = [entry is None or entry is Ellipsis or type(entry) is slice for entry in given]
    if [kind for kind, _ in itertools.groupby(kinds)].count(False) > 1:
        view = dispatch(
            np.moveaxis, view, tuple(range(axis, axis + mask.ndim)), tuple(range(mask.ndim))
        )
        axis = 0
    return view, mask.value, axis


def is_colon(entry: Any) -> bool:
    return type(entry) is slice and entry.start is entry.stop is entry.step is None


def _assign_under(view: Tracer, mask: Value, axis: int, value: Tracer) -> bool:
    """Assigns by a select, if that will do."""
    trailing = view.ndim - axis - len(mask.shape)
    if value.ndim > axis + 1 + trailing or (whole := beside(value, mask, trailing)) is None:
        return False
    view.assign(op("where", spread(mask, trailing), fitted(whole, view.value.shape), view))
    return True


def combined(x: Tracer, key: Any, values: Tracer, combine: str) -> Tracer:
    """A copy in which `x[key]` has taken in the values, one after another."""
    given = _entries(key)
    return op("at", x, *_advanced(given, _normalised(x, given)), values, combine)


def _trimmed(x: Tracer) -> Tracer:
    """Without the axes of length 1 at its front."""
    return op("reshape", x, list(itertools.dropwhile(lambda n: n == 1, x.value.shape)))


def _is_same(a: ViewOp, b: ViewOp) -> bool:
    return a.parent is b.parent and a.name == b.name


def _is_mask(key: Any) -> bool:
    return type(key) in (Tracer, np.ndarray) and key.dtype == BOOL


def _spread(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _entries(key: Any) -> list[Any]:
    """The subscripts as None, `...`, slices, whole numbers, masks and traced integers."""
    entries: list[Any] = []
    if _BASIC.issuperset(map(type, _spread(key))):
        return list(_spread(key))
    for entry in _spread(key):
        if type(entry) is np.ndarray and entry.ndim == 0:
            entry = entry[()]
        if entry is None or entry is Ellipsis or isinstance(entry, slice):
            entries.append(entry)
        elif holds_traced(entry) and dtype_of(entry) == BOOL:
            entries.append(array(entry))
        elif type(entry) is Tracer:
            entries.append(positions(entry))
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            entries.append(_whole(entry))
        elif dtype_of(entry) == BOOL and np.ndim(entry):
            entries += map(_Chosen, map(array, np.nonzero(entry)), np.shape(entry))
        else:
            entries.append(array(entry) if dtype_of(entry) == BOOL else positions(entry))
    if any(map(_is_mask, entries)) and sum(map(_has_found_length, entries)) > 1:
        # A call of the language can find only one size, which is none that is found already.
        each = [nonzero(e) if _is_mask(e) and e.ndim else [e] for e in entries]
        entries = [entry for some in each for entry in some]
    return entries


def _has_found_length(entry: Any) -> bool:
    return _is_mask(entry) or (type(entry) is Tracer and any(map(is_found, entry.shape)))


def positions(entry: Any) -> Tracer:
    indices = array(entry, np.int64 if type(entry) is list and not entry else None)
    if indices.dtype not in INTEGERS:
        raise OutOfRangeError(f"an index must be an integer, a slice or None, not {indices.dtype}")
    return indices


def _whole(number: Any) -> Any:
    return number if type(number) is Number else operator.index(number)


def _count(entries: Sequence[Any], wanted: Any) -> int:
    return list(map(id, entries)).count(id(wanted))


def _normalised(x: Tracer, given: list[Any]) -> list[Any]:
    """An entry for each axis, with every bound inside the axis and counted from its start."""
    if (simple := _simply_normalised(x, given)) is not None:
        return simple
    spare = x.ndim - len(given) + _count(given, None) + _count(given, Ellipsis)
    spare -= sum(entry.ndim - 1 for entry in given if _is_mask(entry))
    if spare < 0 or _count(given, Ellipsis) > 1:
        raise OutOfRangeError(f"too many indices for {x!r}")
    entries: list[Any] = []
    for entry in given if _count(given, Ellipsis) else [*given, Ellipsis]:
        entries += [slice(None)] * spare if entry is Ellipsis else [entry]
    axes = iter(enumerate(x.value.shape))
    for i, entry in enumerate(entries):
        if entry is None:
            continue
        if _is_mask(entry):
            dims = tuple(dim for _, dim in itertools.islice(axes, entry.ndim))
            entries[i] = fitted(entry, dims)
            if entries[i].value.shape != dims:
                raise OutOfRangeError(f"{entry!r} is no mask for {x!r}")
            continue
        axis, dim = next(axes)
        if isinstance(entry, slice):
            entries[i] = _clipped(entry, dim)
        elif type(entry) is _Chosen:
            if entry.length != length(dim):
                raise OutOfRangeError(f"a mask of {entry.length} does not fit axis {axis} of {x!r}")
            entries[i] = entry.positions
        elif is_found(entry) or (type(entry) is not Tracer and is_found(length(dim))):
            entries[i] = array(entry, np.int64)
        elif type(entry) is not Tracer:
            if not -length(dim) <= entry < length(dim):
                raise OutOfRangeError(f"index {entry} is out of range for axis {axis} of {x!r}")
            entries[i] = entry + length(dim) if entry < 0 else entry
    return entries


def _simply_normalised(x: Tracer, given: list[Any]) -> list[Any] | None:
    """The same for ints within fixed lengths and slices, which loops have by the thousand."""
    shape, entries = x.value.shape, list[Any]()
    if len(given) != len(shape):
        return None
    for entry, dim in zip(given, shape, strict=True):
        if type(entry) is int and type(dim) is int and -dim <= entry < dim:
            entries.append(entry % dim)
        elif type(entry) is slice and type(dim) is int:
            entries.append(_clipped(entry, dim))
        else:
            return None
    return entries


def _clipped(part: slice, dim: Any) -> slice:
    """With a named size, each comparison that the builder asks about becomes a guard."""
    step = 1 if part.step is None else _bounded(operator.index(part.step))
    bounds = [None if bound is None else _dim_of(bound) for bound in (part.start, part.stop)]
    try:
        start, stop = clip_slice(bounds, step, dim, lambda a, b: length(a) < length(b))
    except UnsupportedError:
        # The answer depends on the data.
        if bounds == [None, None]:
            start, stop = bounds
        elif step > 0:
            start, stop = clipped([None if end is None else length(end) for end in bounds], dim)
        else:
            raise UnsupportedError(
                "a slice of a length that depends on the data has no bounds with a negative step; "
                "slice forwards and then reverse, as in `u[:k][::-1]`"
            ) from None
    return slice(start, stop, None if step == 1 else step)


def _dim_of(bound: Any) -> Any:
    dim = bound.dim if type(bound) is Number else None
    return _bounded(operator.index(bound)) if dim is None else dim


def _bounded(number: int) -> int:
    return max(-sys.maxsize, min(number, sys.maxsize))


def _subscript(entries: list[Any]) -> ViewOp:
    def read(x: Value) -> Value:
        return op("[]", x, *entries).value if entries else x

    def write(old: Value, new: Value) -> Value:
        plain = [entry for entry in entries if entry is not None]
        new = op("reshape", new, op("[]", old, *plain, ...).value.shape).value
        return (
            new if new.shape == old.shape and all(map(_is_whole, plain)) else _put(old, plain, new)
        )

    return ViewOp(f"[{', '.join(map(_describe, entries))}]", read, write)


def _traced_subscript(given: list[Any], entries: list[Any]) -> ViewOp:
    """The view that traced scalars pick."""
    fixed = [entry.copy() if type(entry) is Tracer else entry for entry in entries]
    plain = [entry for entry in fixed if entry is not None]

    def write(old: Value, new: Value) -> Value:
        shape = _gather(Tracer(old), plain, plain).value.shape
        return _put(old, plain, op("reshape", new, shape).value)

    return ViewOp("a traced index", lambda x: _gather(Tracer(x), given, fixed).value, write)


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.step is None


def _put(old: Value, entries: list[Any], new: Value) -> Value:
    return op("[]=", old, *entries, new).value


def _describe(entry: Any) -> str:
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        return ":".join("" if part is None else _describe(part) for part in parts)
    if type(entry) is Number:
        return str(entry.pin() if entry.dim is None else entry.dim)
    return str(entry)


def _advanced(given: list[Any], entries: list[Any]) -> list[Any]:
    """The entries for NumPy's advanced indexing, in which a whole number counts as an array."""
    subscripts = [e if e is None or type(e) in (slice, Tracer) else array(e) for e in entries]
    if len(entries) < len(given):
        # `...` parts two arrays even where it stands for no axis.
        subscripts.insert([entry is Ellipsis for entry in given].index(True), Ellipsis)
    return subscripts


def _gather(x: Tracer, given: list[Any], entries: list[Any]) -> Tracer:
    subscripts, masks = _advanced(given, entries), list(filter(_is_mask, entries))
    return under_mask(masks[0], "[]", x, *subscripts) if masks else op("[]", x, *subscripts)


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tracer:
    x: Any = array(a).ravel() if axis is None or not array(a).ndim else array(a)
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    places: Any = array(indices, np.int64 if dtype_of(indices) == BOOL else None)
    places = positions(indices if type(indices) is list and not indices else places)
    if out is not None and not np.can_cast(dtype_of(out), x.dtype):
        raise TypeError(f"take cannot write {x.dtype} into an array of {dtype_of(out)}")
    if mode == "wrap":
        places = array(places, np.int64) % x.shape[along]
    elif mode == "clip":
        places = np.clip(array(places, np.int64), 0, x.shape[along] - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return deliver(op("take", x, places, along), out, "unsafe")


@validated(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    x = array(arr).ravel() if axis is None else array(arr)
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    return op("take_along_axis", x, positions(indices), along)
