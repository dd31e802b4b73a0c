"""Sorts, selections from them, searches and running extremes."""

from typing import Any

import numpy as np
import torch
from torch.fx import Node

from ..._dtypes import BOOL, FLOATS
from ..._trace.tracer import array, op
from .. import _meta
from .indices import from_start
from .scalars import converted
from .table import lowers, uses_result


def _part_of_sort(node: Node, x: Any, dim: int, descending: bool, part: slice) -> list[Any]:
    """The elements and their positions, for the cost of one sort or selection."""
    rows = np.atleast_1d(x)
    key = (*[slice(None)] * (dim % rows.ndim), part)
    positions = op("argsort", rows, dim, descending=descending)[key]
    if uses_result(node, 1):
        return [np.take_along_axis(rows, positions, dim), positions]
    return [op("sort", rows, dim, descending=descending)[key], positions]


def _check_selectable(x: Any) -> None:
    if x.dtype in (BOOL, np.uint16, np.uint32, np.uint64):
        raise TypeError(f"PyTorch selects no elements of {x.dtype}")


@lowers("sort.default sort.stable")
def _sort(node: Node, x: Any, dim: int = -1, descending: bool = False, *, stable: Any = 0) -> Any:
    return [y.reshape(x.shape) for y in _part_of_sort(node, x, dim, descending, slice(None))]


@lowers("topk")
def _topk(
    node: Node, x: Any, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    _check_selectable(x)
    return [y if x.ndim else y[0] for y in _part_of_sort(node, x, dim, largest, slice(k))]


@lowers("kthvalue")
def _kthvalue(node: Node, x: Any, k: Any, dim: int = -1, keepdim: bool = False) -> Any:
    _check_selectable(x)
    both = _part_of_sort(node, x, dim, False, slice(k - 1, k))
    return [y if keepdim and x.ndim else y.squeeze(dim) for y in both]


@lowers("median.dim")
def _median_along(node: Node, x: Any, dim: int, keepdim: bool = False) -> Any:
    """The lower of two middle elements, or else the first NaN."""
    rows = np.atleast_1d(x)
    value, position = _kthvalue(node, x, (rows.shape[dim] + 1) // 2, dim, keepdim)
    if x.dtype not in FLOATS:
        return [value, position]
    over: Any = {"axis": dim, "keepdims": bool(keepdim and x.ndim)}
    has_nan, first = np.isnan(rows).any(**over), np.isnan(rows).argmax(**over)
    return [np.where(has_nan, array(np.nan, x.dtype), value), np.where(has_nan, first, position)]


@lowers("median.default")
def _median(node: Node, x: Any) -> Any:
    return _median_along(node, x.ravel(), 0)[0]


def _search(node: Node, sequence: Any, values: Any, right: bool) -> Any:
    if sequence.ndim != 1:
        raise NotImplementedError("kfuse searches only a vector")
    fakes = [_meta.hint(_meta.value(x) if isinstance(x, Node) else x) for x in node.args[:2]]
    dtype = _meta.DTYPES[torch.result_type(*fakes)]
    sequence, values = converted(sequence, dtype), converted(values, dtype)
    return op("searchsorted", sequence, values, "right" if right else "left")


@lowers("searchsorted")
def _searchsorted(
    node: Node,
    sequence: Any,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Any:
    if side not in (None, "right") and (side != "left" or right):
        raise ValueError(f"PyTorch rejects the side {side!r} with right={right}")
    if sorter is not None and sequence.ndim == 1:
        sequence = sequence[from_start(sorter)]
    return _search(node, sequence, values, right or side == "right")


@lowers("bucketize")
def _bucketize(
    node: Node, values: Any, boundaries: Any, *, out_int32: bool = False, right: bool = False
) -> Any:
    return _search(node, boundaries, values, right)


def _running(name: str, function: str) -> None:
    @lowers(name)
    def lowering(_: Node, x: Any, dim: int) -> Any:
        """The position is that of the last NaN so far, or else of the last extreme element."""
        rows = np.atleast_1d(x)
        extremes = op(function, rows, dim)
        steps = op("arange", rows.shape[dim])[(..., *[None] * (rows.ndim - dim % rows.ndim - 1))]
        positions = op(
            "cumulative_max", np.where((rows == extremes) | (rows != rows), steps, 0), dim
        )
        return [extremes.reshape(x.shape), positions.reshape(x.shape)]


_running("cummax", "cumulative_max")
_running("cummin", "cumulative_min")
