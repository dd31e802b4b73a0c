"""Decides who runs each node. kfuse takes one only after lowering it once, alone, as a trial."""

import enum
import operator
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from .._trace.context import ACTIVE, Trace
from .._trace.tape import Tape
from .._trace.tracer import Tracer
from . import _meta
from ._doubles import is_double
from ._lowerings import FREE, LOWERINGS, PRODUCTS, WHOLE, key, lower
from ._options import Options
from ._rehearsal import rejection


class Role(enum.Enum):
    TORCH = enum.auto()
    FUSED = enum.auto()
    # A view, a constant or arithmetic on sizes, which each side that uses it makes for itself.
    FREE = enum.auto()


def classify(graph: Graph, options: Options) -> tuple[dict[Node, Role], dict[Node, str]]:
    """Each node's role, and the reason for each operation that stays with PyTorch."""
    roles, reasons = {}, {}
    for node in graph.nodes:
        roles[node] = Role.TORCH
        if node.op != "call_function":
            continue
        if node.target is operator.getitem:
            roles[node] = roles[node.args[0]]
        elif _is_on_numbers(node, roles):
            pass
        elif (reason := _obstacle(node, options)) is None:
            roles[node] = Role.FREE if key(node) in FREE else Role.FUSED
        elif _tensors(_meta.value(node)) and not getattr(node.target, "is_view", False):
            reasons[node] = reason
    # kfuse makes only dense tensors, and PyTorch's side relies on the strides that it expects.
    for node in reversed(graph.nodes):
        if roles[node] is Role.FUSED and any(roles[user] is not Role.FUSED for user in node.users):
            fake = _meta.value(node)
            if isinstance(fake, torch.Tensor) and _meta.memory_order(fake) is None:
                roles[node], reasons[node] = Role.TORCH, "its result is not dense"
    return roles, reasons


def _is_on_numbers(node: Node, roles: dict[Node, Role]) -> bool:
    """Whether it works on doubles without axes, none of which a kernel has computed."""
    operands = node.all_input_nodes
    tensors = _tensors([_meta.value(x) for x in (node, *operands)])
    return (
        any(map(is_double, tensors))
        and all(tensor.ndim == 0 for tensor in tensors)
        and not any(is_double(_meta.value(x)) and roles[x] is Role.FUSED for x in operands)
    )


def _tensors(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def _obstacle(node: Node, options: Options) -> str | None:
    if key(node) not in LOWERINGS:
        return f"kfuse has no {node.target}"
    if key(node) in PRODUCTS and not (options.matmul or options.whole):
        return "matrix products stay with PyTorch unless the option `matmul` is set"
    if key(node) in WHOLE and not options.whole:
        return "it stays with PyTorch unless the option `whole` is set"
    results = _tensors(_meta.value(node))
    operands = [_meta.value(operand) for operand in node.all_input_nodes]
    for tensor in results + _tensors(operands):
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            return f"it has a {tensor.layout} tensor on {tensor.device}"
        if tensor.dtype not in _meta.DTYPES:
            return f"kfuse has no {tensor.dtype}"
        if None in _meta.shape(tensor):
            return "a shape depends on the data"
    if any(_meta.hint(operand) is None for operand in operands):
        return "a number depends on the data"
    if rejected := rejection(node.target, *map_arg((node.args, node.kwargs), _meta.value)):
        return rejected
    try:
        shapes = _trial(node)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    wanted = [_meta.shape(tensor) for tensor in results]
    return None if shapes == wanted else f"kfuse would give it the shapes {shapes}, not {wanted}"


def _trial(node: Node) -> list[tuple[int, ...]]:
    trace = Trace(Tape([]), label=node.name)

    def stand_in(operand: Node) -> Any:
        fake = _meta.value(operand)
        if not isinstance(fake, torch.Tensor):
            return _meta.hint(fake)
        return Tracer(
            trace.recording.input(operand.name, _meta.DTYPES[fake.dtype], _meta.shape(fake))
        )

    token = ACTIVE.set(trace)
    try:
        result = lower(node, stand_in)
        return [
            x.shape for x in (result if type(result) is list else [result]) if type(x) is Tracer
        ]
    finally:
        ACTIVE.reset(token)
