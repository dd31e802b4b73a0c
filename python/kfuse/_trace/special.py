"""Functions of `scipy.special`, as compositions that stay accurate in the tails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .tracer import op

# What the nearest double lacks of the square root of a half.
_ROOT_HALF_ERROR = -4.833646656726457e-17


def _logit(p: Any) -> Any:
    # Near a half, the logarithm would magnify the rounding of the odds. There `2 * p - 1` is exact.
    centred = 2 * p - 1
    return np.where(abs(centred) < 0.5, 2 * np.arctanh(centred), np.log(p / (1 - p)))


def _ndtr(x: Any) -> Any:
    # In the lower tail erfc magnifies the rounding of its argument z by 2 z^2, so that is undone.
    scale = float(x.dtype.type(math.sqrt(0.5)))
    scale_error = math.sqrt(0.5) - scale + _ROOT_HALF_ERROR
    depth = np.clip(-x, -40, 40)
    z = depth * scale
    lost = op("fma", depth, scale_error, op("fma", depth, scale, -z))
    tail = op("erfc", z)
    return 0.5 * op("fma", -2 * np.maximum(z, 0) * lost, tail, tail)


def _times(logarithm: Any) -> Callable[[Any, Any], Any]:
    return lambda x, y: np.where((x == 0) & (y == y), 0, x * logarithm(y))


# By name. Each takes floats of one type.
UFUNCS: dict[str, Callable[..., Any]] = {
    "expit": lambda x: op("sigmoid", x),
    "log_expit": lambda x: -op("softplus", -x),
    "logit": _logit,
    "ndtr": _ndtr,
    "xlogy": _times(np.log),
    "xlog1py": _times(np.log1p),
}
