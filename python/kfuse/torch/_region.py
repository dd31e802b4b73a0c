"""A part of a graph as a `jit` function, which is how its sizes come to be freed and compiled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from .._arguments import Arguments
from .._dtypes import BFLOAT16
from .._executable import Settings
from .._jit import Function
from .._trace.context import current
from .._trace.tracer import Tracer, op
from . import _meta
from ._lowerings import lower


class Region:
    """Computes `outputs` from `inputs`, with the strides that PyTorch expects them to have."""

    def __init__(
        self, inputs: list[Node], nodes: list[Node], outputs: list[Node], settings: Settings
    ) -> None:
        self.inputs, self._nodes, self.outputs = inputs, nodes, outputs
        fakes = map(_meta.value, outputs)
        self._orders = [_meta.memory_order(x) or list(range(x.ndim)) for x in fakes]
        self._inverses = [np.argsort(order).tolist() for order in self._orders]
        self._names = [node.name for node in inputs]
        self._function = Function(self._evaluate, settings)
        self._last: Any = None
        self.calls = 0

    def entry(self) -> Callable[..., list[Any]]:
        """What PyTorch's graph calls."""

        def kfuse_region(*arguments: Any) -> list[Any]:
            call = Arguments((), dict(zip(self._names, map(_to_numpy, arguments), strict=True)))
            traced, slots = self._last = self._function._find(call)
            results = traced.run(call, slots, None)
            self.calls += 1
            return list(map(_to_torch, results, self._inverses))

        return kfuse_region

    def explain(self) -> str:
        traced, slots = self._last
        return traced.executable.plan(traced.sizes(slots)).explanation if traced.executable else ""

    def _evaluate(self, /, **arguments: Any) -> list[Any]:
        values = _in_symbols({node: arguments[node.name] for node in self.inputs})
        for node in self._nodes:
            current().label = node.name
            values[node] = lower(node, values.__getitem__)
        results = []
        for node, order in zip(self.outputs, self._orders, strict=True):
            current().label = node.name
            results.append(op("transpose", values[node], order))
        return results


def _in_symbols(values: dict[Node, Any]) -> dict[Node, Any]:
    """The same values, with a length such as `batch * time` spelled so, as a reshape needs it."""

    def lengths(node: Node) -> list[tuple[Any, Any]]:
        """Each length of an input as PyTorch's expression, if it has one, and as it is traced."""
        given = values[node].shape if type(values[node]) is Tracer else [values[node]]
        return list(zip(_meta.expressions(_meta.value(node)), given, strict=True))

    symbols = {e: n for node in values for e, n in lengths(node) if e is not None and e.is_Symbol}

    def spell(expression: Any, length: Any) -> Any:
        names = [] if expression is None else list(expression.free_symbols)
        if not (names and symbols.keys() >= set(names) and expression.is_polynomial(*names)):
            return length
        spelled = 0
        for powers, factor in expression.as_poly(*names).terms():
            pairs = zip(names, powers, strict=True)
            spelled += int(factor) * math.prod(symbols[s] for s, k in pairs for _ in range(k))
        return spelled if spelled == length else length

    result = {}
    for node, value in values.items():
        spelled = [spell(*pair) for pair in lengths(node)]
        is_array = type(value) is Tracer
        result[node] = op("[]", value, *map(slice, spelled), ...) if is_array else spelled[0]
    return result


def _to_numpy(argument: Any) -> Any:
    if not isinstance(argument, torch.Tensor):
        return argument
    if argument.dtype is torch.bfloat16:
        return argument.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    return argument.numpy(force=True)


def _to_torch(result: Any, axes: list[int]) -> Any:
    # Transposed by NumPy, since autograd forbids writes to a view that was made in here.
    array = np.asarray(result).transpose(axes)
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
