"""Holds what Oclgrind counted, as count_loads.cpp prints it, against what `explain` says."""

from dataclasses import dataclass

from driver import Failure, Json, dense_bytes, elements, inputs

# The spare lanes at the end of a row load its last element again. This allows for them (a row of
# 49 in 64 lanes), and leaves no room for another pass, even one over a stencil's interior.
SPARE_PASSES = 1 / 3
# In a smaller tensor, spare lanes can outnumber the elements.
FEWEST_ELEMENTS = 1024


@dataclass(frozen=True)
class Launch:
    kernel: str
    loaded: list[tuple[str, int]]  # Each buffer parameter, and the bytes loaded from it.


def parse_launches(stdout: str) -> list[Launch]:
    lines = (line.split() for line in stdout.splitlines() if line.startswith("launch "))
    return [
        Launch(kernel, [(name, int(size)) for name, size in (pair.split("=") for pair in pairs)])
        for _, kernel, *pairs in lines
    ]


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
        for read, (parameter, loaded) in zip(kernel["reads"], launch.loaded):
            name = read["name"]
            if read["role"] == "input" and parameter != f"in_{name}":
                raise Failure(f"{launch.kernel} has `{parameter}` in the place of `{name}`")
            if elements(read) < FEWEST_ELEMENTS or 2 * elements(read) <= largest:
                continue
            if "passes" not in read:
                raise Failure(f"`explain` does not give the passes over `{name}`")
            passes = loaded / dense_bytes(read)
            if not 0 < passes <= read["passes"] + SPARE_PASSES:
                raise Failure(
                    f"{launch.kernel} makes {passes:.2f} passes over `{name}`, "
                    f"but `explain` says {read['passes']}"
                )
            counts.append(f"{name} {passes:.2f}/{read['passes']}")
    return counts
