"""Copies of weights that graphs hold as constants, each used only while its tensor still equals it.

A version counter cannot tell that: writes through `.data`, fused optimizers and batch norm's
statistics all leave it alone. So a weight's memory is marked as copy-on-write, with nothing to
share it. PyTorch takes the mark off, in place, whenever it gives out an address to write to. Only
an address that was given out earlier escapes this, so a weight with a view gets no mark.
"""

import threading
import weakref
from collections.abc import Hashable
from typing import Any

import torch
from torch.fx import Graph, Node

from .._arrays import dense
from .._core import Constant
from . import _meta
from ._tensors import to_numpy


class Snapshot:
    """The elements that a tensor had, and where it had them."""

    def __init__(self, tensor: Any, constant: Constant) -> None:
        self.constant, self.place = constant, _place(tensor)
        self._storage = weakref.ref(tensor.untyped_storage())

    @property
    def is_outdated(self) -> bool:
        """Whether its tensor is gone, or has been seen to change."""
        storage = self._storage()
        return storage is None or _snapshots.get(storage) is not self


_snapshots: "weakref.WeakKeyDictionary[Any, Snapshot]" = weakref.WeakKeyDictionary()
# Held around `current` and `taken`, as a mark is set before the elements are read.
LOCK = threading.RLock()


def weights(graph: Graph) -> set[Node]:
    """The parameters and buffers that the graph being compiled only reads."""
    facts = torch._guards.TracingContext.get().fw_metadata
    places = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    nodes = [node for i, node in enumerate(graph.find_nodes(op="placeholder")) if i in places]
    return {node for node in nodes if _has_fixed_shape(_meta.value(node))}


def _has_fixed_shape(fake: Any) -> bool:
    return isinstance(fake, torch.Tensor) and all(type(length) is int for length in fake.shape)


def current(tensor: Any) -> Snapshot | None:
    """The snapshot of the tensor, if it has one that is still true."""
    storage = tensor.untyped_storage()
    snapshot = _snapshots.get(storage)
    if snapshot is None:
        return None
    if snapshot.place == _place(tensor):
        if torch._C._is_cow_tensor(tensor):
            return snapshot
        # Some operations take the mark off only to read, as `torch.save` does.
        is_alone, elements = _is_alone(tensor), to_numpy(tensor)
        del _snapshots[storage]
        if is_alone:
            _mark(tensor)
        if snapshot.constant.holds(dense(elements)):
            _snapshots[storage] = snapshot
            return snapshot
    _snapshots.pop(storage, None)
    return None


def taken(tensor: Any) -> Snapshot | None:
    """A new snapshot, or None if a write to the tensor could go unnoticed."""
    if not _is_alone(tensor):
        return None
    view = to_numpy(tensor)
    if not _mark(tensor):
        return None
    elements = dense(view)
    constant = Constant(elements)
    if not constant.holds(elements):
        return None
    snapshot = _snapshots[tensor.untyped_storage()] = Snapshot(tensor, constant)
    return snapshot


def _place(tensor: Any) -> Hashable:
    return tensor.const_data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_neg()


def _is_alone(tensor: Any) -> bool:
    """Whether nothing else holds its memory. The storage's own Python object is a second user."""
    users = torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)
    return bool(users == 2 and tensor._use_count() == 1)


def _mark(tensor: Any) -> bool:
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:  # The memory is another's: NumPy's, a file's, or shared by processes.
        return False
    return bool(torch._C._is_cow_tensor(tensor))
