"""Histograms, medians and quantiles. The language has their arithmetic; NumPy's types are here."""

import math
from typing import Any

import numpy as np

from .._dtypes import BOOL, FLOATS, DType
from .._errors import UnsupportedError
from . import advice
from .assignment import deliver
from .context import implements
from .number import is_found
from .reductions import axes_of
from .shaping import lengths
from .tracer import Tracer, array, dtype_of, finding, fitted, holds_traced, is_weak, op, result_type
from .validation import validated


def _floats(dtype: DType) -> DType:
    return dtype if dtype in FLOATS else np.dtype(np.float64)


def _weights(weights: Any, x: Tracer) -> Tracer | None:
    return None if weights is None else fitted(array(weights), x.value.shape)


@validated(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tracer:
    numbers, (least,) = array(x), lengths(minlength)
    key = "bincount", numbers, least
    return finding(key, "bincount", numbers, _weights(weights, numbers), least)


def _bins(x: Tracer, bins: Any, range: Any) -> tuple[Tracer, Any, Any]:
    """The elements in the type of the edges, and the language's `bins` and `range`."""
    if isinstance(bins, str):
        raise UnsupportedError(
            f"kfuse cannot trace bins={bins!r}; give their number or their edges"
        )
    if array(bins).ndim:
        return x, array(bins), None
    (count,) = lengths(bins)
    if not is_found(count) and count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if range is None:
        return x, count, None
    low, high = range
    x = array(x, _floats(result_type(low, high, x)))
    if is_weak(low) and is_weak(high) and not holds_traced([low, high]):
        return x, count, [low, high]
    dtype = _floats(result_type(low, high))
    return x, count, [array(low, dtype), array(high, dtype)]


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, Tracer]:
    x, bins, range = _bins(array(a, np.uint8 if dtype_of(a) == BOOL else None), bins, range)
    arguments = x, bins, range, bool(density), _weights(weights, x)
    return op("histogram", *arguments), op("histogram", *arguments, result=1)


@implements(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tracer:
    return _histogram(a, bins, range)[1]


@implements(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, list[Tracer]]:
    if type(sample) in (list, tuple):
        dtype = result_type(*map(array, sample))
        columns = [array(column, dtype) for column in sample]
    else:
        columns = [array(sample)] if array(sample).ndim == 1 else list(array(sample).T)
    bins = list(bins) if _has_items(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ValueError("bins and range must have one entry for each dimension of the sample")
    flat: Any = array(0)
    edges: list[Any] = []
    for x, count, ends in zip(columns, bins, ranges, strict=True):
        # Unlike those of `histogram`, these edges keep the type of their range.
        like = x if ends is None else array(x, _floats(result_type(*ends)))
        edges.append(_histogram(like, count, ends)[1])
        # Bin 0 is for what lies outside.
        number = np.where(x <= edges[-1][-1], np.searchsorted(edges[-1][:-1], x, "right"), 0)
        flat = flat * edges[-1].shape[0] + number
    shape = [each.shape[0] for each in edges]
    sums = op("bincount", flat, _weights(weights, flat), length=math.prod(shape))
    counts: Any = array(sums, float).reshape(shape)[(slice(1, None),) * len(shape)].copy()
    if density:
        total = counts.sum()
        for axis, each in enumerate(edges):
            counts = counts / np.diff(each)[(..., *[None] * (len(edges) - 1 - axis))]
        counts = counts / total
    return counts, edges


def _has_items(bins: Any) -> bool:
    return type(bins) in (list, tuple) or array(bins).ndim > 0


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, ...]:
    bins = [bins, bins] if _has_items(bins) and len(bins) > 2 else bins
    counts, edges = _histogramdd([x, y], bins, range, density, weights)
    return counts, *edges


def _median(name: str) -> None:
    @validated(getattr(np, name))
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        keepdims: Any = False,
    ) -> Tracer:
        x = array(a)
        return deliver(op(name, x, axes_of(x, axis), keepdims=bool(keepdims)), out, "unsafe")


def _quantile(name: str) -> None:
    @validated(getattr(np, name))
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
    ) -> Tracer:
        if weights is not None:
            raise UnsupportedError(f"kfuse has no weighted {name}; {advice.WEIGHTED_QUANTILE}")
        x, kind = array(a), dtype_of(q)
        dtype = _floats(x.dtype) if is_weak(q) else np.result_type(x.dtype, _floats(kind))
        if kind not in FLOATS and method == "linear" and name.endswith("quantile"):
            method = "lower"  # Nothing lies between two elements, and NumPy keeps their type.
        # The language selects only where it is given the very numbers.
        is_known = not holds_traced(q) and _floats(kind) == np.float64 and np.size(q) > 0
        shares = np.asarray(q, float).tolist() if is_known else array(q)
        options = {"keepdims": bool(keepdims), "method": method, "dtype": dtype}
        return deliver(op(name, x, shares, axes_of(x, axis), **options), out, "unsafe")


for _prefix in ("", "nan"):
    _median(f"{_prefix}median")
    _quantile(f"{_prefix}quantile")
    _quantile(f"{_prefix}percentile")
