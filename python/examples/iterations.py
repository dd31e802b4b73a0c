"""Three loops that stay in the graph: to a tolerance, along a series, and for each pixel."""

from typing import Any

import numpy as np

import kfuse


@kfuse.jit
def conjugate_gradient(a: Any, b: Any, tolerance: float) -> tuple[Any, Any]:
    """Solves `a @ x == b` for a symmetric positive definite matrix. Also gives its steps."""

    def goes_on(state: Any) -> Any:
        *_, rho, steps = state
        return (rho > tolerance**2 * (b @ b)) & (steps < 10 * len(b))

    def step(state: Any) -> Any:
        x, r, p, rho, steps = state
        q = a @ p
        alpha = rho / (p @ q)
        r = r - alpha * q
        return x + alpha * p, r, r + (r @ r) / rho * p, r @ r, steps + 1

    x, *_, steps = kfuse.while_loop(goes_on, step, (np.zeros_like(b), b, b, b @ b, 0))
    return x, steps


@kfuse.jit
def moving_average(x: Any, weight: float) -> Any:
    """The exponential moving average down the first axis."""

    def step(mean: Any, value: Any) -> tuple[Any, Any]:
        mean = (1 - weight) * mean + weight * value
        return mean, mean

    return kfuse.scan(step, x[0], x)[1]


@kfuse.jit
def mandelbrot(re: Any, im: Any, limit: int) -> Any:
    """How many steps each point of the grid takes to leave the circle, up to the limit."""

    def is_inside(state: Any) -> Any:
        x, y, count = state
        return (x * x + y * y <= 4) & (count < limit)

    def step(state: Any) -> Any:
        x, y, count = state
        return x * x - y * y + re, 2 * x * y + im[:, None], count + 1

    origin = np.zeros_like(re + im[:, None])
    return kfuse.while_loop(is_inside, step, (origin, origin, np.int32(0)))[2]


def system(size: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    m = rng.standard_normal((size, size))
    return m @ m.T / size + 0.01 * np.eye(size), rng.standard_normal(size)


def series(steps: int) -> Any:
    return np.random.default_rng(0).standard_normal(steps)


def grid(side: int) -> tuple[Any, Any]:
    return np.linspace(-2, 0.5, side, dtype="f4"), np.linspace(-1.25, 1.25, side, dtype="f4")


def main() -> None:
    a, b = system(200)
    x, steps = conjugate_gradient(a, b, 1e-10)
    print(f"after {steps} steps the residual is {np.linalg.norm(a @ x - b):.0e}")
    print(f"the average of noise varies by {moving_average(series(1_000_000), 0.1).std():.2f}")
    print(f"the set's area is about {(mandelbrot(*grid(1000), 200) == 200).mean() * 2.5**2:.1f}")


if __name__ == "__main__":
    main()
