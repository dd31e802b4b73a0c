"""Times the loops of `examples/iterations.py` beside JAX and Numba.

    loops.py [--rounds 3]

The first call is from an empty cache, and has the tracing and the build. Numba gets the loops that
one would write for it, on all cores where the points are independent.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np

sys.path += [str(Path(__file__).parents[2] / part) for part in ("benches/peers", "python/examples")]

import iterations  # noqa: E402
from race import median_ms  # noqa: E402

import kfuse  # noqa: E402


def jax_conjugate_gradient(a: Any, b: Any, tolerance: float) -> Any:
    return jax.scipy.sparse.linalg.cg(a, b, tol=tolerance)[0]


def jax_moving_average(x: Any, weight: float) -> Any:
    return jax.lax.scan(lambda mean, v: ((1 - weight) * mean + weight * v,) * 2, x[0], x)[1]


def jax_mandelbrot(re: Any, im: Any, limit: int) -> Any:
    def point(a: Any, b: Any) -> Any:
        return jax.lax.while_loop(
            lambda s: (s[0] * s[0] + s[1] * s[1] <= 4) & (s[2] < limit),
            lambda s: (s[0] * s[0] - s[1] * s[1] + a, 2 * s[0] * s[1] + b, s[2] + 1),
            (jnp.float32(0), jnp.float32(0), jnp.int32(0)),
        )[2]

    return jax.vmap(lambda b: jax.vmap(lambda a: point(a, b))(re))(im)


def numba_conjugate_gradient(a: Any, b: Any, tolerance: float) -> Any:
    x, r, p, rho = np.zeros_like(b), b.copy(), b.copy(), b @ b
    enough = tolerance**2 * rho
    while rho > enough:
        q = a @ p
        alpha = rho / (p @ q)
        x += alpha * p
        r -= alpha * q
        rho, before = r @ r, rho
        p = r + rho / before * p
    return x


def numba_moving_average(x: Any, weight: float) -> Any:
    means, mean = np.empty_like(x), x[0]
    for t in range(len(x)):
        means[t] = mean = (1 - weight) * mean + weight * x[t]
    return means


def numba_mandelbrot(re: Any, im: Any, limit: int) -> Any:
    counts = np.empty((len(im), len(re)), np.int32)
    for i in numba.prange(len(im)):
        for j in range(len(re)):
            x, y, count = np.float32(0), np.float32(0), 0
            while x * x + y * y <= 4 and count < limit:
                x, y, count = x * x - y * y + re[j], (x + x) * y + im[i], count + 1
            counts[i, j] = count
    return counts


def contestants(name: str, arguments: tuple[Any, ...]) -> dict[str, Callable[[], Any]]:
    """Each has its own copy of the function, which it has not yet compiled."""
    ours = kfuse.jit(getattr(iterations, name).__wrapped__)
    xla, placed = jax.jit(globals()[f"jax_{name}"]), jax.device_put(arguments)
    native = numba.njit(globals()[f"numba_{name}"], parallel=name == "mandelbrot")
    return {
        "kfuse": functools.partial(ours, *arguments),
        "JAX": lambda: xla(*placed).block_until_ready(),
        "Numba": functools.partial(native, *arguments),
    }


def race(label: str, calls: dict[str, Callable[[], Any]], rounds: int) -> None:
    firsts, results = [], []
    for call in calls.values():
        start = time.perf_counter()
        result = call()
        firsts.append(time.perf_counter() - start)
        results.append(np.asarray(result[0] if type(result) is tuple else result))
    # A peer that rounds otherwise counts otherwise at the edge of the set.
    if any(np.isclose(own, results[0], 1e-6, 1e-6).mean() < 0.99 for own in results):
        sys.exit(f"{label}: the results disagree")
    times = np.min([list(map(median_ms, calls.values())) for _ in range(rounds)], axis=0)
    cells = (f"{ms:9.2f} ({first:4.1f})" for ms, first in zip(times, firsts, strict=True))
    print(f"{label:32}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    jax.config.update("jax_enable_x64", True)
    cases = [
        ("conjugate_gradient", "200", (*iterations.system(200), 1e-10)),
        ("conjugate_gradient", "2,000", (*iterations.system(2000), 1e-10)),
        ("moving_average", "1,000,000", (iterations.series(1_000_000), 0.1)),
        ("mandelbrot", "1,000 x 1,000", (*iterations.grid(1000), 200)),
    ]
    print(f"{'ms (first call, s)':32}", *(f"{name:>16}" for name in ("kfuse", "JAX", "Numba")))
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(KFUSE_CACHE_DIR=f"{folder}/kfuse", POCL_CACHE_DIR=f"{folder}/pocl")
        for name, size, arguments in cases:
            race(f"{name} {size}", contestants(name, arguments), rounds)


if __name__ == "__main__":
    main()
