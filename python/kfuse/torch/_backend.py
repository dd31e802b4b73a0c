"""From Dynamo's graph, through AOTAutograd, to graphs whose supported parts are calls of kfuse."""

import functools
import logging
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from ._decompositions import decompositions
from ._doubles import narrow_doubles
from ._options import Options, read_options
from ._refusals import refuse_break, refuse_fallbacks
from ._region import Region
from ._report import Report
from ._stages import Stages
from ._support import Role, classify
from ._weights import weights

_log = logging.getLogger("kfuse.torch")


def backend(
    module: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Compiles a graph of Dynamo's.

    The `options` of `torch.compile` are `device`, `target` and `interpret`, as for `kfuse.jit`;
    `matmul`, which moves matrix products from PyTorch into kfuse; and `whole`, which moves
    attention, convolution and pooling too, and makes an error of whatever would stay.
    """
    chosen = read_options(options or {})
    if chosen.whole:
        refuse_break(module)
    compile_graph = functools.partial(_compile, chosen)
    return aot_autograd(
        fw_compiler=functools.partial(compile_graph, "forward"),
        bw_compiler=functools.partial(compile_graph, "backward"),
        inference_compiler=functools.partial(compile_graph, "inference"),
        decompositions=decompositions(chosen.whole),
        partition_fn=min_cut_rematerialization_partition,
    )(module, example_inputs)


def _compile(
    options: Options, kind: str, module: GraphModule, _: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    narrow_doubles(module.graph)
    roles, reasons = classify(module.graph, options)
    if options.whole:
        refuse_fallbacks(kind, reasons)
    steady = weights(module.graph) if options.whole and kind == "inference" else set()
    stages = Stages(module.graph, roles)
    graph, regions = Graph(), []
    copies: dict[Node, Node] = {}
    forms: dict[Hashable, Region] = {}

    def copy(node: Node) -> None:
        for needed in [*stages.free_ancestors([node], copies), node]:
            copies[needed] = graph.node_copy(needed, copies.__getitem__)

    for nodes in stages.in_order():
        if roles[nodes[0]] is not Role.FUSED:
            for node in nodes:
                copy(node)
            continue
        region = Region(*stages.region(nodes), steady, options.settings, forms)
        regions.append(region)
        call = graph.call_function(region.entry(), tuple(copies[node] for node in region.inputs))
        for i, node in enumerate(region.outputs):
            copies[node] = graph.call_function(operator.getitem, (call, i))

    fused = [node for node, role in roles.items() if role is Role.FUSED]
    report = Report(kind, fused, reasons, regions)
    _log.info("%s", report)
    return _boxed(GraphModule(module, graph), report)


def _boxed(module: GraphModule, report: Report) -> Callable[[list[Any]], Any]:
    """Takes the arguments in a list and empties it, so that each is freed after its last use."""
    module.graph.set_codegen(_BoxedCodeGen())
    module.recompile()
    forward = module.forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run.__dict__.update(_boxed_call=True, report=report)
    return run
