"""Lloyd's k-means, whose step is a matrix product, an argmin and two scatters.

Each cluster adds up its points in their order, so a run gives the same centres on every device.
"""

from typing import Any

import numpy as np

import kfuse


@kfuse.jit
def step(points: Any, centres: Any) -> tuple[Any, Any]:
    """The next centres, and each point's cluster. A cluster with no point keeps its centre."""
    labels = ((centres * centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
    sums = np.zeros_like(centres)
    counts = np.zeros_like(labels, shape=centres.shape[0])
    np.add.at(sums, labels, points)
    np.add.at(counts, labels, 1)
    sizes = counts[:, None].astype(points.dtype)
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), centres), labels


def blobs(count: int, clusters: int = 8, width: int = 16) -> tuple[Any, Any]:
    """Points around some centres, and those centres."""
    rng = np.random.default_rng(0)
    centres = 4 * rng.standard_normal((clusters, width), np.float32)
    noise = rng.standard_normal((count, width), np.float32)
    return centres[np.arange(count) % clusters] + noise, centres


def main(count: int = 200_000) -> None:
    points, truth = blobs(count)
    centres, steps = points[: len(truth)], 0
    while not np.array_equal(moved := step(points, centres)[0], centres) and steps < 100:
        centres, steps = moved, steps + 1
    print(f"after {steps} steps, the centres are within {abs(centres - truth).max():.2f}")


if __name__ == "__main__":
    main()
