"""Subscripts of selections, and selections as subscripts, where neither need be gathered."""

import operator
from typing import Any

import numpy as np

from .._dtypes import BOOL, INTEGERS
from .context import Implementation, shortcut
from .indexing import is_colon
from .number import is_found
from .recording import Value
from .selection import Selection, beside, chosen, filling, narrowed, part_of, selection_of, whole_of
from .tracer import Tracer, holds_traced


@shortcut(operator.getitem)
def _getitem(usual: Implementation, x: Any, key: Any) -> Any:
    if selection := selection_of(x):
        if (view := _view(x, selection, key)) is not None:
            return view
        if mask := _narrowed(x, selection, key):
            return chosen(whole_of(x, selection), mask, 0)
    elif (looked_up := _looked_up(lambda indices: usual(x, indices), x, key)) is not None:
        return looked_up
    return usual(x, key)


@shortcut(operator.setitem)
def _setitem(usual: Implementation, x: Any, key: Any, new: Any) -> None:
    selection = selection_of(x)
    if selection is None:
        return usual(x, key, new)
    view = _view(x, selection, key)
    if view is not None and (own := selection_of(view)):
        if not (holds_traced(new) or np.ndim(new)):
            return usual(whole_of(view, own), ..., new)
        if type(new) is Tracer and new.ndim <= view.ndim:
            if (whole := beside(new, own.mask, view.ndim - own.axis - 1)) is not None:
                return usual(whole_of(view, own), ..., whole)
    elif mask := _narrowed(x, selection, key):
        return usual(whole_of(x, selection), Tracer(mask), new)
    del view
    if x.cell.holders == 1:
        # Gathered once, it takes this write and later ones with no scatter into the whole array.
        x.assign(x)
    return usual(x, key, new)


@shortcut(np.take)
def _take(usual: Implementation, a: Any, indices: Any, *more: Any, **options: Any) -> Any:
    def take(indices: Any) -> Any:
        return usual(a, indices, *more, **options)

    if len(more) < 2 and "out" not in options and not selection_of(a) and np.ndim(a) == 1:
        if (looked_up := _looked_up(take, a, indices)) is not None:
            return looked_up
    return take(indices)


def _view(x: Tracer, selection: Selection, key: Any) -> Tracer | None:
    """`x[key]`, for numbers and slices that leave the masked axis whole."""
    entries = list(key) if type(key) is tuple else [key]
    if not all(map(_is_basic, entries)):
        return None
    ellipses = [i for i, entry in enumerate(entries) if entry is Ellipsis]
    spare = x.ndim - sum(entry is not None and entry is not Ellipsis for entry in entries)
    if spare < 0 or len(ellipses) > 1:
        return None
    start = ellipses[0] if ellipses else len(entries)
    entries[start : start + 1] = [slice(None)] * spare
    place = [i for i, entry in enumerate(entries) if entry is not None][selection.axis]
    own = entries[place]
    if not is_colon(own):
        return None
    axis = sum(entry is None or type(entry) is slice for entry in entries[:place])
    entries[place : place + 1] = [own] * len(selection.axes)
    return part_of(whole_of(x, selection)[tuple(entries)], selection.mask, axis)


def _is_basic(entry: Any) -> bool:
    if entry is None or entry is Ellipsis or type(entry) is slice:
        return True
    is_whole = isinstance(entry, int | np.integer) and not isinstance(entry, bool)
    return is_whole and type(entry) is not Tracer and not is_found(entry)


def _narrowed(x: Tracer, selection: Selection, key: Any) -> Value | None:
    """For `u[u > 1]`: the mask that chooses the same from the whole array."""
    inner = selection_of(key)
    if not (inner and key.dtype == BOOL and selection.axis == inner.axis == 0):
        return None
    mask = whole_of(key, inner)
    covered = whole_of(x, selection).value.shape[: mask.ndim]
    if mask.value.shape != covered or not selection.has_mask(inner.mask):
        return None
    return narrowed(selection.mask, mask.value)


def _looked_up(gather: Implementation, table: Any, indices: Any) -> Tracer | None:
    """`gather(indices)`. Index 0 is read outside the mask, so the table must have one."""
    selection = selection_of(indices)
    if not (selection and indices.dtype in INTEGERS and np.ndim(table)):
        return None
    length = np.shape(table)[0]
    if is_found(length) or length == 0:
        return None
    safe = filling(whole_of(indices, selection), selection.mask, selection.axis, 0)
    return part_of(gather(safe), selection.mask, selection.axis)
