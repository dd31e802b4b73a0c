"""Times the tracing of 10,000 operations up to their graph's text, and a call with a trace.

    tracing.py [--rounds 7]

The times are this process's on the CPU, and the least of the rounds counts.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import kfuse

OPERATIONS = 10_000
CALLS = 2_000


def of_arrays(x: Any, y: Any) -> Any:
    for _ in range(OPERATIONS // 4):
        x = np.tanh(x * y + x) - y
    return x


def with_numbers(x: Any, y: Any) -> Any:
    """No two of its constants are equal."""
    for i in range(OPERATIONS // 4):
        x = np.maximum(x * (1 + 1 / (i + 1)) + y, -i) - i
    return x


def with_views(x: Any, y: Any) -> Any:
    for _ in range(OPERATIONS // 6 + 1):
        flat = x.T.reshape(-1)
        x = np.concatenate([flat[1:], flat[:1]]).reshape(y.shape)
    return x


def with_reductions(x: Any, y: Any) -> Any:
    for _ in range(OPERATIONS // 5):
        x = (x - x.max(axis=1, keepdims=True)) @ y / x.sum()
    return x


def trace(function: Callable[..., Any], x: Any) -> None:
    kfuse.jit(function, interpret=True).graph(x, x)


def seconds(work: Callable[[], Any], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, x = parser.parse_args().rounds, np.ones((8, 8), np.float32)

    for function in (of_arrays, with_numbers, with_views, with_reductions):
        taken = seconds(functools.partial(trace, function, x), rounds)
        print(f"{function.__name__:16} {taken:5.2f} s")

    stencil = kfuse.jit(lambda u, rate: u[1:-1] + rate * (u[2:] - u[:-2]), interpret=True)
    for length in (15, 17):  # Its length is then a named size, with guards.
        stencil(np.ones(length, np.float32), 0.5)
    tiny = np.ones(16, np.float32)
    taken = seconds(lambda: [stencil(tiny, 0.5) for _ in range(CALLS)], rounds)
    print(f"an interpreted call on 16 elements takes {taken / CALLS * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
