"""Deposits the charge of particles on a periodic grid, by cloud-in-cell weights.

The cells and the weights are computed inside the scatter, and are never stored. The grid gets the
bits that NumPy gives it, because each cell takes its contributions in the particles' order.
"""

from typing import Any

import numpy as np

import kfuse


def deposit(grid: Any, x: Any, y: Any, charge: Any) -> None:
    """Shares each charge among the four cells around it. Positions are in units of cells."""
    corner = np.array([0, 1])
    (rows, across), (columns, along) = (
        ((np.floor(p).astype(np.int64)[:, None] + corner) % n, (p - np.floor(p))[:, None])
        for p, n in zip((x, y), grid.shape, strict=True)
    )
    across, along = (np.where(corner == 1, part, 1 - part) for part in (across, along))
    shares = charge[:, None, None] * across[:, :, None] * along[:, None, :]
    np.add.at(grid, (rows[:, :, None], columns[:, None, :]), shares)


compiled = kfuse.jit(deposit)


def particles(count: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    x, y = 60 * rng.standard_normal((2, count), np.float32)
    return x, y, rng.random(count, np.float32)


def main(count: int = 1_000_000) -> None:
    arrays = particles(count)
    ours, theirs = np.zeros((2, 256, 256), np.float32)
    compiled(ours, *arrays)
    deposit(theirs, *arrays)
    print(
        f"total charge {ours.sum():.1f}; same bits as NumPy: {ours.tobytes() == theirs.tobytes()}"
    )


if __name__ == "__main__":
    main()
