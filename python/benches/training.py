"""Times a training step of the example's transformer block, under kfuse, Inductor and eager mode.

A step is the forward and backward passes and AdamW. The contestants take turns, and each one's
best median counts.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benches/peers"), str(ROOT / "python/examples")]

from race import SETTLE_S, median_ms  # noqa: E402
from transformer import trainer  # noqa: E402

CONTESTANTS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda block: block,
    "inductor": lambda block: torch.compile(block, dynamic=False),
    "kfuse": lambda block: torch.compile(block, backend="kfuse", dynamic=False),
    "kfuse+matmul": lambda block: torch.compile(
        block, backend="kfuse", dynamic=False, options={"matmul": True}
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=[8, 256, 256], metavar="N")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=list(CONTESTANTS), choices=CONTESTANTS)
    options = parser.parse_args()

    steps = {name: trainer(CONTESTANTS[name], *options.shape) for name in options.only}
    losses = {name: step() for name, step in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(options.rounds):
        for name, step in steps.items():
            time.sleep(SETTLE_S)
            times[name].append(median_ms(step))
    print("batch {}, time {}, width {}".format(*options.shape))
    for name in steps:
        print(f"{name:14} {min(times[name]):8.1f} ms a step, first loss {losses[name]:.6f}")


if __name__ == "__main__":
    main()
