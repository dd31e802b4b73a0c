"""Sorts, searches and the functions of sets. Every sort is stable."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._dtypes import INTEGERS
from .._errors import UnsupportedError
from .context import implements
from .number import is_found
from .shaping import lengths
from .tracer import Tracer, array, finding, op, result_type
from .validation import dummy, validated


def _along(a: Any, axis: Any) -> tuple[Tracer, int]:
    x = array(a).ravel() if axis is None or not array(a).ndim else array(a)
    return x, normalize_axis_index(0 if axis is None else axis, x.ndim)


def _sorts(name: str, partial_name: str) -> None:
    @validated(getattr(np, name))
    def sort(
        a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
    ) -> Tracer:
        return op(name, *_along(a, axis))

    @implements(getattr(np, partial_name))
    def partition(
        a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
    ) -> Tracer:
        getattr(np, partial_name)(dummy(a), 0, axis, kind, order)
        x, along = _along(a, axis)
        count, places = x.shape[along], lengths(kth)
        for k in places:
            if not (is_found(count) or is_found(k) or count == 0 or -count <= k < count):
                raise ValueError(f"kth(={k}) out of bounds ({count})")
        return op(partial_name, x, places if is_found(count) else (), along)


_sorts("sort", "partition")
_sorts("argsort", "argpartition")


@implements(np.lexsort)
def _lexsort(keys: Any, axis: Any = -1) -> Tracer:
    first, *others = map(array, keys)
    if any(key.shape != first.shape for key in others):
        raise ValueError("all keys need to be the same shape")
    if first.ndim == 0:
        return array(0, np.int64)
    along = normalize_axis_index(axis, first.ndim)
    order = op("argsort", first, along)
    for key in others:
        within = op("argsort", op("take_along_axis", key, order, along), along)
        order = op("take_along_axis", order, within, along)
    return order


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Tracer:
    np.searchsorted(dummy(a), dummy(v), side, dummy(sorter, fill=0))
    table, values = array(a), array(v)
    if sorter is not None:
        if array(sorter).shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        table = op("take", table, array(sorter), 0)
    dtype = result_type(table, values)
    return op("searchsorted", array(table, dtype), array(values, dtype), side)


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Tracer:
    return op("digitize", array(x), array(bins), bool(right))


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Tracer:
    given = x, xp, fp, left, right, period
    return op("interp", *(None if each is None else array(array(each), float) for each in given))


@implements(np.isin)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Tracer:
    np.isin(dummy(element), dummy(test_elements), kind=kind)
    x, table = array(element), array(test_elements)
    dtype, may_match = result_type(x, table), None
    if x.dtype in INTEGERS and table.dtype in INTEGERS and dtype not in INTEGERS:
        # One is `uint64`. The two agree only where both have the same bits, and the top one clear.
        dtype, may_match = np.dtype(np.int64), op("greater_equal", array(x, np.int64), 0)
    found = op("isin", array(x, dtype), array(table, dtype))
    found = found if may_match is None else op("logical_and", found, may_match)
    return Tracer((op("logical_not", found) if invert else found).value)


@implements(np.unique)
def _unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    x, wanted = array(ar), [bool(flag) for flag in (return_index, return_inverse, return_counts)]
    along = None if axis is None else normalize_axis_index(axis, x.ndim)
    along = along if x.ndim > 1 else None
    for other, count in enumerate(x.shape if along is not None else ()):
        if other != along:
            operator.index(count)  # The number of sorts depends on it.
    key = "unique", x, along, bool(equal_nan)
    results = tuple(
        Tracer(finding(key, "unique", x, *wanted, along, equal_nan=key[3], result=i).value)
        for i in range(1 + sum(wanted))
    )
    return results if any(wanted) else results[0]


def _standard_unique(function: Callable[..., Any], *wanted: bool) -> None:
    kind = type(function(np.zeros(0)))
    implements(function)(lambda x: kind(*_unique(x, *wanted, equal_nan=False)))


_standard_unique(np.unique_all, True, True, True)
_standard_unique(np.unique_inverse, False, True, False)
_standard_unique(np.unique_counts, False, False, True)
implements(np.unique_values)(lambda x: _unique(x, equal_nan=False))


@implements(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return _unique(np.concatenate([array(ar1).ravel(), array(ar2).ravel()]))


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    x = array(ar1).ravel() if assume_unique else _unique(ar1)
    return x[_isin(x, ar2, invert=True)]


@implements(np.intersect1d)
def _intersect1d(
    ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False
) -> Any:
    if return_indices:
        raise UnsupportedError(
            "kfuse cannot trace numpy.intersect1d with return_indices; "
            "`np.argmax(common[:, None] == x, axis=1)` gives those in `x`"
        )
    dtype = result_type(array(ar1), array(ar2))
    x = _unique(array(ar1, dtype))
    return x[_isin(x, array(array(ar2), dtype))]
