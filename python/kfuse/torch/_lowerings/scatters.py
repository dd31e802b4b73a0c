"""The gradients of upsampling and of embeddings, whose indices are known to be in range.

The language has no scatter, so each position compares itself with every index along its axis.
"""

from typing import Any

import numpy as np
from torch.fx import Node

from ..._trace.tracer import op
from .table import WHOLE, computed, lowers


def _scattered(values: Any, axis: int, index: Any, length: Any) -> Any:
    """For each position, the sum of the values along the axis whose index is that position."""
    is_chosen = op("arange", length)[:, None] == index
    is_chosen = is_chosen[(..., *[None] * (values.ndim - axis - 1))]
    return np.where(is_chosen, np.expand_dims(values, axis), 0).sum(axis + 1)


@lowers("_unsafe_index_put", WHOLE)
def _index_add(node: Node, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    indexed = {axis: index for axis, index in enumerate(indices) if index is not None}
    is_grid = len(indices) == values.ndim == x.ndim and all(
        index.shape == (values.shape[axis], *[1] * (x.ndim - axis - 1))
        for axis, index in indexed.items()
    )
    if not (accumulate and is_grid and len(indexed) == x.ndim - min(indexed)):
        raise NotImplementedError("kfuse scatters only sums, over a grid on the last axes")
    values = computed(node, values)
    for axis, index in indexed.items():
        from_start = np.where(index < 0, index + x.shape[axis], index).ravel()
        values = _scattered(values, axis, from_start, x.shape[axis])
    return computed(node, x) + values


@lowers("embedding_dense_backward", WHOLE)
def _embedding_backward(
    node: Node, grad: Any, indices: Any, count: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Any:
    index = np.where(indices == padding_idx, -1, indices).ravel()
    rows = computed(node, grad).reshape(index.shape[0], grad.shape[-1])
    sums = _scattered(rows, 0, index, count)
    if not scale_grad_by_freq:
        return sums
    return sums / np.maximum(_scattered(np.ones_like(rows[:, :1]), 0, index, count), 1)
