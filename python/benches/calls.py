"""Times each workload as a NumPy function, beside `kfuse bench` on its file.

    calls.py target/release/kfuse [--rounds 7] [NAME ...]

The function gets NumPy arrays and returns new ones. The command times the kernels alone, with all
data on the device. The two take turns. The speed of memory can drift by a fifth within seconds, so
the ratio is taken within each round, and the median round counts.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benches/peers"), str(ROOT / "python/examples")]

import workloads  # noqa: E402
from race import INPUT_BYTES, median_ms  # noqa: E402
from workload import Workload  # noqa: E402

import kfuse  # noqa: E402


def compare(binary: str, name: str, rounds: int) -> tuple[float, ...]:
    """The times of the command and of the function, in ms, and their ratio."""
    workload = Workload(ROOT / f"examples/workloads/{name}.kf")
    n, function = workload.size_for(INPUT_BYTES["memory"]), getattr(workloads, name)
    call = functools.partial(function, **workload.sample(n))
    command = [binary, "bench", str(workload.path), "--size", f"n={n}", "--only-fused", "--json"]
    theirs, ours = [], []
    for _ in range(rounds):
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        theirs.append(json.loads(output)["median_ms"])
        # Memory is slower for a moment after a process has freed so much of it. The command has
        # that moment too, while it makes its inputs.
        median_ms(call)
        ours.append(median_ms(call))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return tuple(map(statistics.median, (theirs, ours, ratios)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kfuse")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_intermixed_args()
    every = [name for name, value in vars(workloads).items() if isinstance(value, kfuse.Function)]

    ratios = []
    print(f"{'workload':20} {'bench ms':>9} {'Python ms':>10} {'ratio':>6}")
    for name in options.names or every:
        theirs, ours, ratio = compare(options.kfuse, name, options.rounds)
        ratios.append(ratio)
        print(f"{name:20} {theirs:9.2f} {ours:10.2f} {ratio:6.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
    tiny = np.ones(16, np.float32)
    overhead = median_ms(lambda: workloads.scaled_sum(tiny, tiny, 2.0))
    print(f"a call on 16 elements takes {overhead * 1e3:.0f} µs")


if __name__ == "__main__":
    main()
