"""The errors of the option `whole`, for whatever PyTorch would otherwise run."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch.fx import GraphModule, Node

from .._errors import UnsupportedError
from ._report import origin

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_ADVICE = "Without the option `whole`, PyTorch runs that part."


def refuse_fallbacks(kind: str, reasons: Mapping[Node, str]) -> None:
    firsts: dict[str, Node] = {}
    for node in reasons:
        firsts.setdefault(origin(node), node)
    lines = [
        f"  {name}{_where(_FRAME.findall(node.meta.get('stack_trace') or ''))}: {reasons[node]}"
        for name, node in firsts.items()
    ]
    if lines:
        raise UnsupportedError(
            "\n".join([f"kfuse cannot run the whole {kind} graph:", *lines, _ADVICE])
        )


def refuse_break(module: GraphModule) -> None:
    """Where Dynamo ends a graph early, the code that follows runs in eager mode."""
    cause = getattr(module, "compile_subgraph_reason", None)
    if cause is not None and cause.graph_break:
        where = _where((frame.filename, frame.lineno) for frame in cause.user_stack)
        raise UnsupportedError(
            f"kfuse cannot run the whole model, as PyTorch breaks its graph{where}: "
            f"{cause.reason.strip()}\n{_ADVICE}"
        )


def _where(frames: Iterable[tuple[str, object]]) -> str:
    """The innermost line that is the user's, or else the innermost of PyTorch's own."""
    every, library = list(frames), Path(torch.__file__).parent
    lines = [frame for frame in every if not Path(frame[0]).is_relative_to(library)] or every
    return " at {}:{}".format(*lines[-1]) if lines else ""
