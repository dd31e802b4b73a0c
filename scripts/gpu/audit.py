"""What a plan must meet to suit a large GPU, judged from `kfuse explain`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from driver import Failure, Json

# A kernel that moves less is over before its schedule matters.
LARGE_BYTES = 4 << 20
# With no device, kfuse plans for so many compute units. Each needs a work-group.
COMPUTE_UNITS = 128
LEAST_COALESCING = 0.5
MOST_TRAFFIC = 2.0
CHECKS = ("groups", "coalescing", "traffic", "spills")


class Finding(NamedTuple):
    check: str
    detail: str


def kernels(explanation: Json) -> Iterator[Json]:
    """Also those of the loops whose trips the host makes."""
    yield from explanation["kernels"]
    for loop in explanation.get("loops", ()):
        yield from kernels(loop["trip"])


def of_plan(explanation: Json) -> Iterator[Finding]:
    for kernel in kernels(explanation):
        if kernel["bytes"] < LARGE_BYTES:
            continue
        name, groups = kernel["name"], kernel["work_items"] // kernel["group_size"]
        if groups < COMPUTE_UNITS:
            yield Finding("groups", f"{name} has {groups}")
        if (share := kernel["coalescing"] or 1) < LEAST_COALESCING:
            yield Finding("coalescing", f"{name} uses {share:.0%} of what it touches")
    moved, least = explanation["bytes"], explanation["least_bytes"]
    if moved >= LARGE_BYTES and moved > MOST_TRAFFIC * least:
        yield Finding("traffic", f"it moves {moved / least:.1f} times the least")


def known_shortfalls(path: Path) -> set[tuple[str, str]]:
    """Each graph and check. A line has a check, and then the graphs that fail it."""
    known = set()
    for line in path.read_text().splitlines():
        if words := line.partition("#")[0].split():
            if words[0] not in CHECKS:
                raise Failure(f"{path} names the check `{words[0]}`, which is none of {CHECKS}")
            known |= {(graph, words[0]) for graph in words[1:]}
    return known
