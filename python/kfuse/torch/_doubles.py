"""Keeps Python's floats, which Dynamo passes as `float64` tensors without axes, off the device.

PyTorch does their arithmetic and narrows them, so a graph of `float32` tensors needs no `f64`.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from . import _meta
from ._lowerings import LOCAL, key


def is_double(fake: Any) -> bool:
    """Whether it is a `float64` tensor without axes."""
    return isinstance(fake, torch.Tensor) and fake.ndim == 0 and fake.dtype is torch.float64


def narrow_doubles(graph: Graph) -> None:
    """Gives its own node to the conversion of such a tensor where it meets narrower floats."""
    for node in list(graph.nodes):
        if key(node) not in LOCAL:
            continue
        fakes = [x for x in map(_meta.value, node.all_input_nodes) if isinstance(x, torch.Tensor)]
        floats = {x.dtype for x in fakes if x.ndim and x.is_floating_point()}
        if floats and torch.float64 not in floats and not any(x.is_complex() for x in fakes):
            for operand in node.all_input_nodes:
                if is_double(_meta.value(operand)):
                    node.replace_input_with(operand, _narrowed(operand, node))


def _narrowed(operand: Node, user: Node) -> Node:
    with user.graph.inserting_before(user):
        node = user.graph.call_function(
            torch.ops.aten._to_copy.default, (operand,), {"dtype": torch.float32}
        )
    node.meta.update(user.meta, val=_meta.value(operand).to(torch.float32))
    return node
