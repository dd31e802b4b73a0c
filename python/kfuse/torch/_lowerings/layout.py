"""Views, constants, and the operations that move elements."""

import itertools
from typing import Any

import numpy as np
from torch.fx import Node

from ..._dtypes import INTEGERS, widened
from ..._trace.tracer import array, op
from .indices import covered, from_start, subscripts
from .scalars import converted, fitting
from .table import FREE, LOCAL, lowers, result_dtype

# What PyTorch writes for a slice that goes to the end.
_END = 2**63 - 1


def _at(x: Any, dim: int, entry: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), entry)


def _span(start: Any, end: Any, step: Any) -> slice:
    start = None if type(start) is int and start == 0 else start
    return slice(start, None if type(end) is int and end == _END else end, step)


lowers("alias detach", FREE)(lambda _, x: x)
lowers("view.default _unsafe_view", FREE)(lambda _, x, shape: op("reshape", x, shape))
lowers("permute", FREE)(lambda _, x, dims: x.transpose(dims))
lowers("transpose.int", FREE)(lambda _, x, a, b: x.swapaxes(a, b))
lowers("t", FREE)(lambda _, x: x.T)
lowers("unsqueeze", FREE)(lambda _, x, dim: np.expand_dims(x, dim))
lowers("select.int", FREE)(lambda _, x, dim, index: x[_at(x, dim, index)])
lowers("unbind.int", FREE)(lambda _, x, dim=0: np.unstack(x, axis=dim))


@lowers("squeeze", FREE)
def _squeeze(_: Node, x: Any, dim: Any = None) -> Any:
    dims = range(x.ndim) if dim is None else dim if isinstance(dim, list) else [dim]
    return x.squeeze(tuple(axis for axis in dims if x.ndim and x.shape[axis] == 1))


@lowers("expand", FREE)
def _expand(_: Node, x: Any, shape: Any, *, implicit: bool = False) -> Any:
    wanted = [x.shape[i - len(shape)] if n < 0 else n for i, n in enumerate(shape)]
    return np.broadcast_to(x, wanted)


@lowers("slice.Tensor", FREE)
def _slice(_: Node, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return x[_at(x, dim, _span(start, end, step))]


@lowers("as_strided", FREE)
def _as_strided(node: Node, x: Any, *layout: Any) -> Any:
    """Pooling in the channels-last layout gives other strides to axes of length 1."""

    def walk(fake: Any) -> str:
        steps = zip(fake.shape, fake.stride(), strict=True)
        return str([fake.storage_offset(), *((n, str(n) != "1" and step) for n, step in steps)])

    if walk(node.meta["val"]) != walk(node.all_input_nodes[0].meta["val"]):
        raise NotImplementedError("kfuse takes `as_strided` only where it moves no element")
    return x


@lowers("split_with_sizes unsafe_split_with_sizes", FREE)
def _split_with_sizes(_: Node, x: Any, sizes: Any, dim: int = 0) -> Any:
    cuts = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[_at(x, dim, slice(start, stop))] for start, stop in cuts]


@lowers("split.Tensor unsafe_split.Tensor", FREE)
def _split(node: Node, x: Any, size: Any, dim: int = 0) -> Any:
    return _split_with_sizes(node, x, [size] * len(node.meta["val"]), dim)


def _full(node: Node, shape: Any, value: Any) -> Any:
    dtype = result_dtype(node)
    return op("broadcast_to", converted(fitting(value, dtype), dtype), shape)


def _filled(names: str, value: int) -> None:
    plain, like, new = names.split()
    lowers(plain, FREE)(lambda node, shape, **_: _full(node, shape, value))
    # These have a tensor for an operand, which a free node would keep alive.
    lowers(like, LOCAL)(lambda node, x, **_: _full(node, x.shape, value))
    lowers(new, LOCAL)(lambda node, x, shape, **_: _full(node, shape, value))


_filled("zeros zeros_like new_zeros", 0)
_filled("ones ones_like new_ones", 1)
_filled("empty.memory_format empty_like new_empty", 0)
lowers("new_empty_strided", LOCAL)(lambda node, x, shape, strides, **_: _full(node, shape, 0))
lowers("full", FREE)(lambda node, shape, value, **_: _full(node, shape, value))
lowers("full_like", LOCAL)(lambda node, x, value, **_: _full(node, x.shape, value))
lowers("new_full", LOCAL)(lambda node, x, shape, value, **_: _full(node, shape, value))


@lowers("scalar_tensor", FREE)
def _scalar_tensor(node: Node, value: Any, **options: Any) -> Any:
    dtype = result_dtype(node)
    return converted(fitting(value, np.dtype(float) if widened(dtype) != dtype else dtype), dtype)


@lowers("arange", FREE)
def _arange(node: Node, *bounds: Any, **options: Any) -> Any:
    if all(isinstance(bound, int) for bound in bounds):
        return np.arange(*bounds, like=array(0))
    if node.all_input_nodes:
        raise NotImplementedError("kfuse takes fractions in `arange` only where all is constant")
    # PyTorch computes these in `float64`, which the device may lack.
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if result_dtype(node) in INTEGERS:
        raise NotImplementedError("kfuse takes no fractions in an `arange` of integers")
    return array(start + step * np.arange(len(node.meta["val"])), result_dtype(node))


@lowers("prims.iota", FREE)
def _iota(_: Node, length: Any, *, start: Any, step: Any, **options: Any) -> Any:
    return op("arange", length) * step + start


@lowers("cat", LOCAL)
def _cat(node: Node, tensors: Any, dim: int = 0) -> Any:
    # An empty tensor with one axis goes with tensors of any shape.
    parts = [x for x in tensors if x.value.shape != (0,)] or tensors
    return np.concatenate([converted(x, result_dtype(node)) for x in parts], dim)


@lowers("repeat", LOCAL)
def _repeat(_: Node, x: Any, repeats: Any) -> Any:
    return np.tile(x, repeats)


lowers("flip", LOCAL)(lambda _, x, dims: np.flip(x, dims))
lowers("roll", LOCAL)(lambda _, x, shifts, dims=(): np.roll(x, shifts, tuple(dims) or None))
lowers("tril", LOCAL)(lambda _, x, diagonal=0: np.tril(x, diagonal))
lowers("triu", LOCAL)(lambda _, x, diagonal=0: np.triu(x, diagonal))


def _widths(x: Any, pad: Any) -> list[tuple[Any, Any]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@lowers("constant_pad_nd", LOCAL)
def _constant_pad(_: Node, x: Any, pad: Any, value: Any = 0) -> Any:
    widths = _widths(x, pad)
    # A negative width cuts.
    x = x[tuple(slice(-a if a < 0 else None, b if b < 0 else None) for a, b in widths)]
    fill = converted(fitting(value, x.dtype), x.dtype)
    return np.pad(x, [(max(a, 0), max(b, 0)) for a, b in widths], constant_values=fill)


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d", LOCAL)
def _reflection_pad(_: Node, x: Any, pad: Any) -> Any:
    return np.pad(x, _widths(x, pad), "reflect")


@lowers("replication_pad1d replication_pad2d replication_pad3d", LOCAL)
def _replication_pad(_: Node, x: Any, pad: Any) -> Any:
    return np.pad(x, _widths(x, pad), "edge")


@lowers("slice_scatter", LOCAL)
def _slice_scatter(
    _: Node, x: Any, new: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    result = x.copy()
    result[_at(x, dim, _span(start, end, step))] = new
    return result


@lowers("index_select")
def _index_select(_: Node, x: Any, dim: int, index: Any) -> Any:
    chosen = np.take(np.atleast_1d(x), from_start(index.ravel()), dim)
    return chosen if x.ndim else chosen.reshape(())


@lowers("embedding")
def _embedding(_: Node, weight: Any, indices: Any, *backward_options: Any) -> Any:
    return weight[from_start(indices)]


@lowers("gather")
def _gather(_: Node, x: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    # The index may be shorter than the tensor on the other axes.
    return np.take_along_axis(x[covered(index, dim % x.ndim)], from_start(index), dim)


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(_: Node, x: Any, indices: Any) -> Any:
    return x[subscripts(indices)]
