"""A part of a graph as a `jit` function, which is how its sizes come to be freed and compiled."""

import math
from collections.abc import Callable, Container, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from .._arguments import Arguments
from .._core import Constant
from .._errors import OutOfRangeError
from .._executable import Settings
from .._faults import BadIndexError
from .._jit import Function
from .._trace.context import current
from .._trace.tracer import Tracer, op
from .._traced import Traced
from . import _meta
from ._lowerings import lower
from ._tensors import to_numpy, to_torch
from ._variants import Variant, Variants


class Region:
    """Computes `outputs` from `inputs`, with the strides that PyTorch expects them to have."""

    def __init__(
        self,
        inputs: list[Node],
        nodes: list[Node],
        outputs: list[Node],
        weights: Container[Node],
        settings: Settings,
        earlier: "dict[Hashable, Region]",
    ) -> None:
        """A model's layers make equal regions, which share the function of the `earlier` one."""
        self.inputs, self._nodes, self.outputs = inputs, nodes, outputs
        fakes = map(_meta.value, outputs)
        self._orders = [_meta.memory_order(x) or list(range(x.ndim)) for x in fakes]
        self._inverses = [np.argsort(order).tolist() for order in self._orders]
        self._escaping = {i: _meta.value(x).dtype for i, x in enumerate(outputs) if _escapes(x)}
        twin = earlier.setdefault(_form(inputs, nodes, outputs), self)
        self._names = [node.name for node in twin.inputs]
        self._function: Function[Any] = (
            self._with_constants({}, settings) if twin is self else twin._function
        )
        self._variants = Variants(
            Variant(self._function, range(len(inputs))),
            [i for i, node in enumerate(inputs) if node in weights],
            lambda constants: twin._with_constants(constants, settings),
        )
        self._last: Any = None
        self.calls = self.constants = 0

    def entry(self) -> Callable[..., list[Any]]:
        """What PyTorch's graph calls."""

        def kfuse_region(*arguments: Any) -> list[Any]:
            function, inputs = self._variants.find(arguments)
            call = Arguments((), {self._names[i]: to_numpy(arguments[i]) for i in inputs})
            traced, slots = self._last = function._find(call)
            tensors = self._allocate(traced, slots)
            places = [
                None if x is None else to_numpy(x).transpose(order)
                for x, order in zip(tensors, self._orders, strict=True)
            ]
            try:
                results = traced.run(call, slots, places if self._escaping else None)
            except OutOfRangeError as error:
                raise BadIndexError(*error.args) from None
            self.calls += 1
            self.constants = len(arguments) - len(inputs)
            triples = zip(tensors, results, self._inverses, strict=True)
            return [to_torch(result, axes) if x is None else x for x, result, axes in triples]

        return kfuse_region

    def _allocate(self, traced: Traced, slots: list[Any]) -> list[Any]:
        """PyTorch's own memory, which alone can be resized, for the results that the user may get.

        The others are None, and come from the device's pool.
        """
        tensors: list[Any] = [None] * len(self.outputs)
        if self._escaping:
            assert traced.executable
            sizes = traced.sizes(slots)
            shapes = {name: shape for name, _, shape in traced.executable.graph.outputs}
            for i, dtype in self._escaping.items():
                shape = [
                    n if isinstance(n, int) else n.evaluate(*[sizes[name] for name in n.sizes])
                    for n in shapes[traced.results[i].which]
                ]
                lengths = [shape[axis] for axis in self._inverses[i]]
                tensors[i] = torch.empty_permuted(
                    lengths, self._orders[i], dtype=dtype, device="cpu"
                )
        return tensors

    def explain(self) -> str:
        traced, slots = self._last
        return traced.executable.plan(traced.sizes(slots)).explanation if traced.executable else ""

    def _with_constants(
        self, constants: Mapping[int, Constant], settings: Settings
    ) -> Function[Any]:
        def kfuse_region(**arguments: Any) -> list[Any]:
            return self._evaluate(arguments, {self.inputs[i]: x for i, x in constants.items()})

        return Function(kfuse_region, settings)

    def _evaluate(
        self, arguments: Mapping[str, Any], constants: Mapping[Node, Constant]
    ) -> list[Any]:
        values = _in_symbols({x: arguments[x.name] for x in self.inputs if x not in constants})
        for node, constant in constants.items():
            current().label = node.name
            values[node] = op("constant", constant)
        for node in self._nodes:
            current().label = node.name
            values[node] = lower(node, values.__getitem__)
        results = []
        for node, order in zip(self.outputs, self._orders, strict=True):
            current().label = node.name
            results.append(op("transpose", values[node], order))
        return results


def _form(inputs: list[Node], nodes: list[Node], outputs: list[Node]) -> Hashable:
    """All that lowering can see of a region, but for its names."""
    places = {node: place for place, node in enumerate([*inputs, *nodes])}

    def described(item: Any) -> Hashable:
        if isinstance(item, Node):
            return places[item]
        if isinstance(item, list | tuple):
            return tuple(map(described, item))
        if isinstance(item, torch.Tensor):
            layout = item.shape, item.stride(), item.storage_offset()
            return item.dtype, item.device, repr(layout)
        # As text, 1 is not 1.0, and 0.0 is not -0.0.
        return type(item).__qualname__, repr(item)

    steps = [(node.target, described([node.args, list(node.kwargs.items())])) for node in nodes]
    return tuple(steps), described(list(map(_meta.value, places))), described(outputs)


def _escapes(node: Node) -> bool:
    """Whether the graph may return its memory, as it is or under a view."""
    stack, seen = [node], {node}
    while stack:
        for user in stack.pop().users.keys() - seen:
            if user.op == "output":
                return True
            if _may_alias(user):
                stack.append(user)
                seen.add(user)
    return False


def _may_alias(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return True
    is_marked = any(result.alias_info for result in node.target._schema.returns)
    return is_marked or "unsafe" in node.target.__name__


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
