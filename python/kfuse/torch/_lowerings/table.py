"""The table of lowerings, and what all of them share."""

from collections.abc import Callable
from operator import getitem
from typing import Any, TypeVar

import torch
from torch.fx import Node, map_arg

from ..._dtypes import FLOATS, DType, widened
from ..._trace.tracer import Tracer, array
from .. import _meta
from .scalars import converted

F = TypeVar("F", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}
# Views, constants and arithmetic on sizes.
FREE: set[Any] = set()
# Those whose result is no smaller than an operand, so that nothing is lost by putting them off.
LOCAL: set[Any] = set()
# Those that kfuse takes only under the option `matmul`, and only under `whole`.
PRODUCTS: set[Any] = set()
WHOLE: set[Any] = set()


def key(node: Node) -> Any:
    """The overload where that has a lowering of its own, and otherwise the operator."""
    return node.target if node.target in LOWERINGS else getattr(node.target, "overloadpacket", None)


def lowers(names: str, group: set[Any] | None = None) -> Callable[[F], F]:
    """Registers a lowering for names such as `add`, `max.dim` and `prims.iota`."""

    def register(lowering: F) -> F:
        for name in names.split():
            target = torch.ops if name.startswith("prims.") else torch.ops.aten
            for part in name.split("."):
                target = getattr(target, part)
            LOWERINGS[target] = lowering
            if group is not None:
                group.add(target)
        return lowering

    return register


def lower(node: Node, value_of: Callable[[Node], Any]) -> Any:
    """The node's value, in the type that PyTorch gives it."""
    args, kwargs = map_arg((node.args, node.kwargs), value_of)
    result = LOWERINGS[key(node)](node, *_plain(args), **kwargs)
    fake = _meta.value(node)
    if isinstance(fake, list | tuple):
        pairs = zip(result, fake, strict=True)
        return [None if f is None else array(x, _meta.DTYPES[f.dtype]) for x, f in pairs]
    return array(result, result_dtype(node)) if isinstance(fake, torch.Tensor) else result


def _plain(args: Any) -> list[Any]:
    """FX has a list type of its own."""
    return [list(arg) if type(arg) is not Tracer and isinstance(arg, list) else arg for arg in args]


def result_dtype(node: Node) -> DType:
    fake = _meta.value(node)
    # A gradient that nothing needs is None.
    results = fake if isinstance(fake, list | tuple) else [fake]
    return _meta.DTYPES[next(x for x in results if x is not None).dtype]


def uses_result(node: Node, position: int) -> bool:
    """Whether anything reads this one of the node's several results."""
    return any(
        user.target is getitem and user.args[1] == position and user.users for user in node.users
    )


def computed(node: Node, operand: Any) -> Any:
    """An operand in the type that the node computes in, by way of the type of its result."""
    return array(converted(operand, result_dtype(node)), widened(result_dtype(node)))


def unrounded(node: Node, operand: Any) -> Any:
    """The same for a number that PyTorch does not round to 16 bits first."""
    return converted(operand, widened(result_dtype(node)))


def same_floats(*operands: Any) -> None:
    types = {x.dtype for x in operands}
    if len(types) > 1 or not types <= set(FLOATS):
        raise TypeError(f"expected one type of floats, not {', '.join(sorted(map(str, types)))}")


def for_each_axis(option: Any, rank: int) -> list[Any]:
    """One number may stand for a stride or a padding along every axis."""
    numbers = list(option) if isinstance(option, list | tuple) else [option]
    return numbers * rank if len(numbers) == 1 else numbers
