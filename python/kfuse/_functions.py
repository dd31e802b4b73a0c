"""The language's functions that NumPy lacks. They fuse inside `jit`, and also work outside it.

Types promote as in NumPy, and integers become floats as they do for `np.sqrt`.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._dtypes import supported
from ._jit import jit
from ._trace.masked_elementwise import mapped
from ._trace.shaping import lengths
from ._trace.tracer import array, op, result_type

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]
Shape = int | tuple[int, ...]
Axis = int | tuple[int, ...] | None


def compiled(function: F) -> F:
    return cast(F, jit(function))


def _of_floats(name: str, *operands: Any, **named: Any) -> Any:
    """Calls `name`, with the operands that are not None in one type of floats."""
    common = result_type(*(x for x in operands if x is not None))
    dtype = np.sqrt.resolve_dtypes((common, None))[0]
    return op(name, *(None if x is None else array(x, dtype) for x in operands), **named)


def _elementwise(name: str, *operands: Any) -> Any:
    return mapped(functools.partial(_of_floats, name), operands, {})


def _axes(x: Any, axis: Axis) -> Any:
    return tuple(range(array(x).ndim)) if axis is None else np.atleast_1d(axis).tolist()


@compiled
def rsqrt(x: ArrayLike) -> Array:
    """`1 / sqrt(x)`."""
    return _elementwise("rsqrt", x)


@compiled
def erf(x: ArrayLike) -> Array:
    """The error function."""
    return _elementwise("erf", x)


@compiled
def erfc(x: ArrayLike) -> Array:
    """`1 - erf(x)`, accurate where that is small."""
    return _elementwise("erfc", x)


@compiled
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _elementwise("sigmoid", x)


@compiled
def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`."""
    return np.maximum(array(x), 0)


@compiled
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _elementwise("silu", x)


@compiled
def gelu(x: ArrayLike) -> Array:
    """The exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`."""
    return _elementwise("gelu", x)


@compiled
def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`."""
    return _elementwise("softplus", x)


@compiled
def fma(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
    """`x * y + z`, rounded once. The operators never fuse so."""
    return _elementwise("fma", x, y, z)


@compiled
def logsumexp(x: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    return _of_floats("logsumexp", x, axis=_axes(x, axis), keepdims=bool(keepdims))


@compiled
def softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`exp(x) / sum(exp(x))` along the axes, without overflow."""
    return _of_floats("softmax", x, axis=_axes(x, axis))


@compiled
def log_softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """The logarithm of `softmax`, without underflow."""
    return _of_floats("log_softmax", x, axis=_axes(x, axis))


@compiled
def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    axis: Axis = -1,
    eps: float = 1e-5,
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias` along the axes."""
    return _of_floats("layer_norm", x, weight, bias, axis=_axes(x, axis), eps=float(eps))


@compiled
def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, axis: Axis = -1, eps: float = 1e-5
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` along the axes."""
    return _of_floats("rms_norm", x, weight, axis=_axes(x, axis), eps=float(eps))


@compiled
def top_k(x: ArrayLike, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Array, Array]:
    """The `k` largest elements along an axis, or else the smallest, and their positions.

    The most extreme comes first, ties go to the lower position, and NaN counts as the largest.
    """
    arguments: Any = array(x), lengths(k)[0], operator.index(axis)
    values: Any = op("top_k", *arguments, largest=bool(largest))
    positions: Any = op("top_k", *arguments, largest=bool(largest), result=1)
    return values, positions


def _random(name: str, seed: Any, counter: Any, shape: Any, dtype: DTypeLike) -> Any:
    return op(name, array(seed), array(counter), lengths(shape), supported(dtype))


@compiled
def random_bits(
    seed: ArrayLike, counter: ArrayLike, shape: Shape, dtype: DTypeLike = np.uint32
) -> Array:
    """Random integers, each of which depends only on `seed`, `counter` and its position.

    Give each draw from one seed its own counter.
    """
    return _random("random_bits", seed, counter, shape, dtype)


@compiled
def random_uniform(
    seed: ArrayLike, counter: ArrayLike, shape: Shape, dtype: DTypeLike = np.float32
) -> Array:
    """Random floats from 0 up to, and never, 1. The arguments are those of `random_bits`."""
    return _random("random_uniform", seed, counter, shape, dtype)


@compiled
def random_normal(
    seed: ArrayLike, counter: ArrayLike, shape: Shape, dtype: DTypeLike = np.float32
) -> Array:
    """Random floats with mean 0 and variance 1. The arguments are those of `random_bits`."""
    return _random("random_normal", seed, counter, shape, dtype)
