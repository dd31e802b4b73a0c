"""Holds what Oclgrind counted, as count_loads.cpp prints it, against what `explain` says."""

import re
from dataclasses import dataclass

from driver import Failure, Json, dense_bytes, elements, inputs

# Below this, the largest input can be a broadcast one, as the centroids are beside a few points.
FEWEST_ELEMENTS = 1024

Histogram = dict[int, int]  # For a number of loads, how many bytes got that many.


@dataclass(frozen=True)
class Launch:
    kernel: str
    loads: list[tuple[str, Histogram]]  # For each buffer parameter.


def parse_launches(stdout: str) -> list[Launch]:
    def buffer(word: str) -> tuple[str, Histogram]:
        name, bars = word.split("=")
        return name, {int(times): int(size) for times, size in re.findall(r"(\d+):(\d+)", bars)}

    lines = (line.split() for line in stdout.splitlines() if line.startswith("launch "))
    return [Launch(kernel, list(map(buffer, words))) for _, kernel, *words in lines]


def count_passes(loads: Histogram, size: int) -> int:
    """The most times that half or more of a tensor was loaded.

    Spare lanes and spare work-items load the last element or row again. At small sizes that adds
    up to several times the tensor, so a total would need slack enough to hide a real pass.
    """
    covered = 0
    for times in sorted(loads, reverse=True):
        covered += loads[times]
        if 2 * covered >= size:
            return times
    return 0


def check_launches(launches: list[Launch], explanation: Json) -> None:
    launched = [launch.kernel for launch in launches]
    listed = [kernel["name"] for kernel in explanation["kernels"]]
    if launched != listed:
        raise Failure(f"launched {launched}, but `explain` lists {listed}")


def check_passes(launches: list[Launch], explanation: Json) -> list[str]:
    """Checks the loads of each full-size operand, and gives its counted and stated passes.

    An operand is full-size if it has over half the elements of the largest input. The others are
    broadcast or hold a value for each row, and every work-item that needs one may load it.
    """
    largest = max(map(elements, inputs(explanation)))
    counts = []
    for launch, kernel in zip(launches, explanation["kernels"], strict=True):
        # A kernel's parameters start with what it reads, in the same order.
        for read, (parameter, loads) in zip(kernel["reads"], launch.loads):
            name = read["name"]
            if read["role"] == "input" and parameter != f"in_{name}":
                raise Failure(f"{launch.kernel} has `{parameter}` in the place of `{name}`")
            if elements(read) < FEWEST_ELEMENTS or 2 * elements(read) <= largest:
                continue
            if "passes" not in read:
                raise Failure(f"`explain` does not give the passes over `{name}`")
            if not loads:
                raise Failure(f"no load of `{name}` was counted in {launch.kernel}")
            passes = count_passes(loads, dense_bytes(read))
            if passes > read["passes"]:
                raise Failure(
                    f"{launch.kernel} makes {passes} passes over `{name}`, "
                    f"but `explain` says {read['passes']}"
                )
            counts.append(f"{name} {passes}/{read['passes']}")
    return counts
