"""What a node's fake value says about the real one, read without making PyTorch guard on it."""

from typing import Any

import torch
from torch.fx import Node

from .._dtypes import BY_NAME, DType

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
DTYPES: dict[Any, DType] = {getattr(torch, name): dtype for name, dtype in BY_NAME.items()}


def value(node: Node) -> Any:
    return node.meta.get("val")


def hint(number: Any) -> Any:
    """Its value in the call that is being compiled, or None if that depends on the data."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def shape(tensor: Any) -> tuple[Any, ...]:
    return tuple(map(hint, tensor.shape))


def expressions(fake: Any) -> list[Any]:
    """For each length of a tensor, or for a number, its SymPy expression or else None."""
    numbers = fake.shape if isinstance(fake, torch.Tensor) else [fake]
    return [n.node.expr if isinstance(n, torch.SymInt) else None for n in numbers]


def memory_order(tensor: Any) -> list[int] | None:
    """Its axes from the outermost in memory, or None if it has gaps or overlaps."""
    lengths, strides = shape(tensor), [hint(stride) for stride in tensor.stride()]
    long = [axis for axis, length in enumerate(lengths) if length != 1]
    if 0 in lengths:
        return list(range(len(lengths)))
    ordered, step = sorted(long, key=strides.__getitem__), 1
    for axis in ordered:
        if strides[axis] != step:
            return None
        step *= lengths[axis]
    order = [ordered.pop() if axis in long else axis for axis in range(len(lengths))]
    return order if hint(tensor.storage_offset()) == 0 else None
