"""Orders a graph into stages that alternate between PyTorch and kfuse, with few of kfuse's."""

import operator
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from . import _meta
from ._lowerings import LOCAL, key
from ._support import Role


class Stages:
    """Even stages are PyTorch's and odd ones kfuse's. A free node is in none."""

    def __init__(self, graph: Graph, roles: Mapping[Node, Role]) -> None:
        self._roles = roles
        self._position = {node: i for i, node in enumerate(graph.nodes)}
        self._stage = _earliest(graph, roles)
        # The first and the last stage that uses each node, directly or through free nodes.
        self._uses: dict[Node, tuple[int, int]] = {}
        may_sink = not any(map(_writes, graph.nodes))
        for node in reversed(graph.nodes):
            spans = [span for user in node.users if (span := self._span(user))]
            if not spans:
                continue
            first, _ = self._uses[node] = min(s[0] for s in spans), max(s[1] for s in spans)
            # What only a later region uses is computed there, where it need not be stored.
            if may_sink and roles[node] is Role.FUSED and key(node) in LOCAL and first % 2 == 1:
                self._stage[node] = first
        self._symbols = {
            _meta.value(node).node.expr: node
            for node in graph.find_nodes(op="placeholder")
            if isinstance(_meta.value(node), torch.SymInt)
        }

    def _span(self, user: Node) -> tuple[int, int] | None:
        if self._roles[user] is Role.FREE:
            return self._uses.get(user)
        return self._stage[user], self._stage[user]

    def in_order(self) -> list[list[Node]]:
        stages = defaultdict(list)
        for node, stage in self._stage.items():
            if self._roles[node] is not Role.FREE:
                stages[stage].append(node)
        return [stages[stage] for stage in sorted(stages)]

    def free_ancestors(self, nodes: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
        """The free nodes that `nodes` need, in the graph's order."""
        found: set[Node] = set()
        stack = list(nodes)
        while stack:
            for operand in stack.pop().all_input_nodes:
                if self._roles[operand] is Role.FREE and not (operand in found or operand in known):
                    found.add(operand)
                    stack.append(operand)
        return sorted(found, key=self._position.__getitem__)

    def region(self, stage: list[Node]) -> tuple[list[Node], list[Node], list[Node]]:
        """The inputs, the nodes and the outputs of a stage of kfuse's."""
        nodes = sorted([*stage, *self.free_ancestors(stage)], key=self._position.__getitem__)
        inside = set(nodes)
        inputs = {x: None for node in nodes for x in node.all_input_nodes if x not in inside}
        symbols = {symbol for node in inputs for symbol in _symbols(_meta.value(node))}
        inputs |= {node: None for symbol, node in self._symbols.items() if symbol in symbols}
        outputs = [node for node in stage if self._uses.get(node, (0, 0))[1] > self._stage[node]]
        return list(inputs), nodes, outputs


def _symbols(fake: Any) -> set[Any]:
    return {s for e in _meta.expressions(fake) if e is not None for s in e.free_symbols}


def _earliest(graph: Graph, roles: Mapping[Node, Role]) -> dict[Node, int]:
    stages: dict[Node, int] = {}
    latest = last_effect = last_write = 0
    for node in graph.nodes:
        stage = max([last_write, *(stages[operand] for operand in node.all_input_nodes)])
        if node.op == "output" or _writes(node):
            stage = latest
        elif _has_effect(node):
            stage = max(stage, last_effect)
        if roles[node] is not Role.FREE:
            stage += stage % 2 != (roles[node] is Role.FUSED)
        stages[node], latest = stage, max(latest, stage)
        last_effect = stage if _has_effect(node) else last_effect
        last_write = stage if _writes(node) else last_write
    return stages


def _writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _has_effect(node: Node) -> bool:
    """Whether it must keep its place among its like, as a draw of random numbers must."""
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    if not isinstance(node.target, torch._ops.OpOverload):
        return isinstance(node.target, torch._ops.HigherOrderOperator)
    return torch.Tag.nondeterministic_seeded in node.target.tags or node.is_impure()
