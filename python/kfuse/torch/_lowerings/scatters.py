"""The operations that write where indices say. Each takes its values in their order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch.fx import Node

from ..._dtypes import BOOL, FLOATS
from ..._trace.tracer import array, op
from .indices import covered, from_start, subscripts
from .scalars import converted, fitting
from .table import LOCAL, computed, lowers

# Takes a target, values and the name of a way to combine them.
Scatter = Callable[[Any, Any, str], Any]

_COMBINES = {
    **{"add": "add", "sum": "add", "mean": "add", "multiply": "multiply", "prod": "multiply"},
    **{"amin": "min", "amax": "max"},
}


def _reduced(
    node: Node, scatter: Scatter, x: Any, values: Any, reduce: str, include_self: bool = True
) -> Any:
    x, values, combine = computed(node, x), computed(node, values), _COMBINES[reduce]
    start = x if include_self else scatter(x, _identity(combine, x.dtype), "set")
    result = scatter(start, values, combine)
    if reduce != "mean":
        return result
    counts = scatter(np.full_like(x, int(include_self), np.int64), array(1), "add")
    counts = np.maximum(counts, 1)
    return result / array(counts, x.dtype) if x.dtype in FLOATS else result // counts


def _identity(combine: str, dtype: Any) -> Any:
    if combine in ("add", "multiply"):
        return array(int(combine == "multiply"), dtype)
    if dtype in FLOATS:
        return array(np.inf if combine == "min" else -np.inf, dtype)
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return array(high if combine == "min" else low, dtype)


def _value(value: Any, x: Any) -> Any:
    return converted(fitting(value, x.dtype), x.dtype)


def _along(dim: int, index: Any) -> Scatter:
    """Scatters single elements. The target and the values may be longer than the index."""
    index = np.atleast_1d(from_start(index))
    axis = dim % index.ndim

    def scatter(x: Any, values: Any, combine: str) -> Any:
        result = np.atleast_1d(x).copy()
        part = result[covered(index, axis)]
        values = values[covered(index)] if values.ndim else values
        if combine == "set" and index.value.shape[axis] == 1:
            # One element to a row, as in the gradient of a loss, fuses with what follows it.
            positions = op("arange", part.shape[axis])
            along = positions.reshape([-1 if i == axis else 1 for i in range(index.ndim)])
            part[...] = np.where(positions[index] == along, values, part)
        else:
            part[...] = op("scatter_along_axis", part, index, values, axis, combine)
        return result.reshape(x.shape)

    return scatter


@lowers("scatter", LOCAL)
def _scatter(node: Node, x: Any, dim: int, index: Any, src: Any, *, reduce: Any = None) -> Any:
    if reduce is None:
        return _along(dim, index)(x, _value(src, x), "set")
    return _reduced(node, _along(dim, index), x, _value(src, x), reduce)


@lowers("scatter_add")
def _scatter_add(node: Node, x: Any, dim: int, index: Any, src: Any) -> Any:
    return _reduced(node, _along(dim, index), x, src, "add")


@lowers("scatter_reduce")
def _scatter_reduce(
    node: Node, x: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Any:
    return _reduced(node, _along(dim, index), x, src, reduce, include_self)


def _slices(dim: int, index: Any) -> Scatter:
    """Scatters whole slices."""

    def scatter(x: Any, values: Any, combine: str) -> Any:
        return op("scatter", np.atleast_1d(x), index.ravel(), values, dim, combine).reshape(x.shape)

    return scatter


@lowers("index_add")
def _index_add(node: Node, x: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    scaled = source if alpha == 1 else computed(node, source) * computed(node, _value(alpha, x))
    return _reduced(node, _slices(dim, from_start(index)), x, scaled, "add")


@lowers("index_copy")
def _index_copy(_: Node, x: Any, dim: int, index: Any, source: Any) -> Any:
    return _slices(dim, from_start(index))(x, source, "set")


@lowers("index_fill")
def _index_fill(_: Node, x: Any, dim: int, index: Any, value: Any) -> Any:
    return _slices(dim, index)(x, _value(value, x), "set")


@lowers("index_reduce")
def _index_reduce(
    node: Node, x: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    return _reduced(node, _slices(dim, from_start(index)), x, source, reduce, include_self)


@lowers("index_put.default _unsafe_index_put", LOCAL)
def _index_put(node: Node, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        x, values = computed(node, x), computed(node, values)
    tensors = [index for index in indices if index is not None]
    if any(index.dtype in (BOOL, np.uint8) for index in tensors):
        # Any other values would have to match a count that only the data gives.
        after = x.ndim - tensors[0].ndim - [index is None for index in indices].index(False)
        if len(tensors) > 1 or any(n != 1 for n in values.shape[: max(values.ndim - after, 0)]):
            raise NotImplementedError("kfuse puts only one value or row, under one mask")
        values = values.reshape(values.shape[max(values.ndim - after, 0) :])
        mask = (tensors[0] != 0)[(..., *[None] * after)]
        return np.where(mask, x + values if accumulate else values, x)
    result, key = x.copy(), subscripts(indices)
    if accumulate:
        np.add.at(result, key, values)
    else:
        result[key] = values
    return result


@lowers("embedding_dense_backward")
def _embedding_backward(
    node: Node, grad: Any, indices: Any, count: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Any:
    index, width = indices.ravel(), grad.shape[-1]
    rows = computed(node, grad).reshape(index.shape[0], width)
    if padding_idx >= 0:
        rows = np.where((index == padding_idx)[:, None], 0, rows)
    sums = op("scatter", op("zeros", [count, width], rows.dtype), index, rows, 0, "add")
    if not scale_grad_by_freq:
        return sums
    counts = op("scatter", op("zeros", [count], index.dtype), index, 1, 0, "add")
    return sums / array(np.maximum(counts, 1), sums.dtype)[:, None]
