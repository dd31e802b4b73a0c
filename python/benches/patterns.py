"""Times scatters and sorts on input that is random, sorted, or all one value.

    patterns.py [--rounds 3] [NAME ...]

For a scatter, one value means that all contributions land in one bin. A ratio is a time over that
for random input. Each result is checked against NumPy's, bit for bit.
"""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "benches/peers"))

from race import median_ms  # noqa: E402

import kfuse  # noqa: E402

M = 1 << 20
PATTERNS: dict[str, Callable[[Any], Any]] = {
    "random": lambda keys: keys,
    "sorted": np.sort,
    "reversed": lambda keys: np.sort(keys)[..., ::-1].copy(),
    "all equal": lambda keys: np.full_like(keys, keys.flat[0]),
}


def sums(keys: Any, values: Any) -> Any:
    total = np.zeros_like(values, shape=(4096, *values.shape[1:]))
    np.add.at(total, keys, values)
    return total


def cases() -> dict[str, tuple[Any, ...]]:
    """A function, the array that gets each pattern, and its other arguments."""
    rng = np.random.default_rng(0)
    normal = functools.partial(rng.standard_normal, dtype=np.float32)
    return {
        "counts": (lambda x: np.bincount(x, minlength=256), rng.integers(0, 256, 8 * M, np.uint8)),
        "sums": (sums, rng.integers(0, 4096, 4 * M), normal(4 * M)),
        "row_sums": (sums, rng.integers(0, 4096, 200_000), normal((200_000, 64))),
        "sort": (lambda x: np.sort(x, stable=True), normal(4 * M)),
        "argsort": (lambda x: np.argsort(x, stable=True), rng.standard_normal(M)),
        "top_10": (lambda x: np.sort(x, stable=True)[:, -10:], normal((256, 32000))),
        "median": (lambda x: np.median(x), normal(4 * M)),
    }


def best_ms(name: str, function: Any, compiled: Any, arrays: list[Any], rounds: int) -> float:
    if compiled(*arrays).tobytes() != function(*arrays).tobytes():
        sys.exit(f"{name}: kfuse disagrees with NumPy")
    return min(median_ms(functools.partial(compiled, *arrays)) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options, every = parser.parse_args(), cases()
    if unknown := set(options.names) - set(every):
        parser.error(f"no case is called {', '.join(sorted(unknown))}")
    print(f"{'ms (ratio)':10}", *(f"{pattern:>16}" for pattern in PATTERNS))
    for name in options.names or every:
        function, keys, *others = every[name]
        compiled = kfuse.jit(function)
        times = [
            best_ms(name, function, compiled, [arrange(keys), *others], options.rounds)
            for arrange in PATTERNS.values()
        ]
        print(f"{name:10}", *(f"{ms:9.2f} ({ms / times[0]:4.2f})" for ms in times), flush=True)


if __name__ == "__main__":
    main()
