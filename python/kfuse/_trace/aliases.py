"""Gives a traced array the views that an ordinary array has, from their addresses and strides."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .recording import Value
from .storage import ViewOp
from .tracer import Tracer, array, op


def alias(traced: Any, owner: Any, view: Any) -> Tracer:
    """What is to `traced` as `view` is to `owner`, whose memory and type it has."""
    if view is owner:
        result = traced
    elif view.size == 0:
        result = Tracer(array(view).value)
    elif (steps := _as_subscript(owner, view)) is not None:
        key, order, widened = steps
        result = traced[key].transpose(order)[widened]
    else:
        result = _by_positions(traced.transpose(_memory_order(owner)), owner, view)
    if not view.flags.c_contiguous:
        result = _marked_as_strided(result)
    if view.flags.writeable:
        return result
    return result.through(ViewOp("a read-only view", lambda value: value, None))


def _marked_as_strided(x: Tracer) -> Tracer:
    """So that `ravel` knows. The view holds `x`, as a write drops the views of a lone array."""
    return x.through(ViewOp("a strided view", lambda value: value, lambda _, new: (x, new)[1]))


def _memory_order(owner: Any) -> list[int]:
    return sorted(range(owner.ndim), key=lambda axis: -owner.strides[axis])


def _offset(owner: Any, view: Any) -> int:
    return view.ctypes.data - owner.ctypes.data


def _as_subscript(owner: Any, view: Any) -> tuple[Any, list[int], Any] | None:
    """A subscript, an order of axes and a subscript that adds axes, if they lead to the view."""
    axes = [axis for axis in _memory_order(owner) if owner.shape[axis] > 1]
    key: list[Any] = [0] * owner.ndim
    rest = _offset(owner, view)
    for axis in axes:
        key[axis], rest = divmod(rest, owner.strides[axis])
    sources: list[int] = []
    for count, stride in zip(view.shape, view.strides, strict=True):
        if count == 1:
            continue
        along = next((axis for axis in axes if owner.strides[axis] <= abs(stride)), None)
        if along is None or along in sources or stride % owner.strides[along]:
            return None
        step = stride // owner.strides[along]
        last = key[along] + (count - 1) * step
        if not 0 <= last < owner.shape[along]:
            return None
        key[along] = slice(key[along], last + 1 if step > 0 else last - 1 if last else None, step)
        sources.append(along)
    order = [sorted(sources).index(axis) for axis in sources]
    return (*key, ...), order, (*(None if n == 1 else slice(None) for n in view.shape), ...)


def _by_positions(traced: Tracer, owner: Any, view: Any) -> Tracer:
    """For any other view. `traced` has its axes in the order of the memory."""
    first, shape = _offset(owner, view) // view.itemsize, view.shape
    places: Any = slice(first, first + view.size)
    is_distinct = True
    if not view.flags.c_contiguous:
        strides = [stride // view.itemsize * 8 for stride in view.strides]
        positions = as_strided(np.arange(owner.size, dtype=np.int64)[first:], shape, strides)
        places, is_distinct = array(positions.ravel()), np.unique(positions).size == view.size

    def read(value: Value) -> Value:
        return op("reshape", op("[]", op("reshape", value, [-1]), places), shape).value

    def write(old: Value, new: Value) -> Value:
        flat = op("reshape", old, [-1]), places, op("reshape", new, [-1])
        return op("reshape", op("[]=", *flat), old.shape).value

    return traced.through(ViewOp("a strided view", read, write if is_distinct else None))
