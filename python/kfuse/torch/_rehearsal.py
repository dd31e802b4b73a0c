"""Asks PyTorch's own kernel, on tiny tensors, whether it takes an operation's types and numbers.

Fake tensors and decompositions let much pass that the kernels reject, such as `gelu` of integers or
a fill of `float16` with 1e9. Such an operation stays with PyTorch, which then raises its own error.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from . import _meta

_LARGEST_HALF = torch.finfo(torch.float16).max


def rejection(operation: Any, args: Any, kwargs: Any) -> str | None:
    """The error of the kernel, if it can be asked and has one."""
    if not (_fits_any_lengths(operation) and any(map(_is_unusual, tree_leaves((args, kwargs))))):
        return None
    # An integer is a divisor in an elementwise operation, and an index in the others.
    whole = int(torch.Tag.pointwise in operation.tags or "div" in operation.__name__)

    def tiny(operand: Any) -> Any:
        if not isinstance(operand, torch.Tensor):
            return _meta.hint(operand)
        shape = [2 if n is None else min(n, 2) for n in _meta.shape(operand)]
        return torch.full(shape, operand.is_floating_point() or whole, dtype=operand.dtype)

    with _disable_current_modes(), torch.no_grad():
        try:
            operation(*tree_map(tiny, args), **tree_map(tiny, kwargs))
        except (RuntimeError, TypeError, OverflowError) as error:
            return f"PyTorch's own kernel raises {type(error).__name__}: {error}"
    return None


def _fits_any_lengths(operation: Any) -> bool:
    """Whether no argument holds lengths, which a kernel might trust without a check."""
    if not isinstance(operation, torch._ops.OpOverload) or operation.is_view:
        return False
    ints = {x.name for x in operation._schema.arguments if "int" in str(x.real_type).lower()}
    return ints <= {"dim", "reduction", "ignore_index"} and "backward" not in operation.__name__


def _is_unusual(operand: Any) -> bool:
    """Every kernel takes floats, with numbers that are small."""
    if isinstance(operand, torch.Tensor):
        return not operand.is_floating_point()
    number = _meta.hint(operand)
    return isinstance(number, int | float) and abs(number) > _LARGEST_HALF
