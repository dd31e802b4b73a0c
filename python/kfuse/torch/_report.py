"""What became of each graph's operations."""

import itertools
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping

from torch.fx import Node

from ._region import Region

_alive: "weakref.WeakValueDictionary[int, Report]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Report:
    """What kfuse made of one of PyTorch's graphs.

    `kind` is `forward`, `backward` or `inference`. `fused` is the set of the operations that run
    wholly in kfuse's kernels, and `fallbacks` says of each other one why it stays with PyTorch.

    Operations go by their ATen names from before they were decomposed, as `native_layer_norm`.
    Views are left out, since they cost nothing on either side.
    """

    def __init__(
        self, kind: str, fused: Iterable[Node], left: Mapping[Node, str], regions: list[Region]
    ) -> None:
        self.kind = kind
        self.fallbacks: dict[str, str] = {origin(node): why for node, why in left.items()}
        self.fused: set[str] = {origin(node) for node in fused} - self.fallbacks.keys()
        self._counts = Counter(map(origin, left))
        self._regions = regions
        _alive[next(_numbers)] = self

    @property
    def calls(self) -> int:
        """How many calls of kfuse's programs the graph has made."""
        return sum(region.calls for region in self._regions)

    @property
    def constants(self) -> int:
        """How many parameters and buffers were constants of the programs in their last calls."""
        return sum(region.constants for region in self._regions)

    def explain(self) -> str:
        """The kernels of each fused region that has run, as `kfuse explain` shows them."""
        parts = (region.explain() for region in self._regions if region.calls)
        return "\n".join(parts)

    def __str__(self) -> str:
        lines = [f"{self.kind}: {len(self._regions)} fused regions"]
        lines.append(f"  in kfuse: {', '.join(sorted(self.fused)) or 'nothing'}")
        for name, why in sorted(self.fallbacks.items()):
            lines.append(f"  in PyTorch: {name} ({self._counts[name]} nodes): {why}")
        return "\n".join(lines)


def reports() -> list[Report]:
    """A report on each compiled graph that PyTorch still holds, oldest first.

    A backward graph is compiled when it first runs.
    """
    return list(_alive.values())


def origin(node: Node) -> str:
    target = node.meta.get("original_aten", node.target)
    return str(getattr(target, "__name__", target)).split(".")[0]
