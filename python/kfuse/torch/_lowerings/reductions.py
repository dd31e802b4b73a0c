"""Reductions, scans and matrix products."""

import math
from typing import Any

import numpy as np
from torch.fx import Node

from ..._dtypes import widened
from ..._trace.reductions import axes_of
from ..._trace.tracer import array, op
from .scalars import fitting
from .table import PRODUCTS, computed, lowers, unrounded


def _axes(x: Any, dim: Any) -> Any:
    """An empty list means every axis, and a tensor without axes has an axis 0 to reduce."""
    if dim is None or x.ndim == 0 or (isinstance(dim, list) and not dim):
        return None
    return tuple(dim) if isinstance(dim, list) else dim


def _reduction(names: str, function: Any) -> None:
    @lowers(names)
    def lowering(
        node: Node, x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
    ) -> Any:
        # A mean alone does not round its operand to a 16-bit `dtype`.
        return function(
            (unrounded if function is np.mean else computed)(node, x),
            axis=_axes(x, dim),
            keepdims=keepdim,
        )


_reduction("sum", np.sum)
_reduction("mean", np.mean)
_reduction("prod", np.prod)
_reduction("amax max.default", np.max)
_reduction("amin min.default", np.min)


def _of_operand(names: str, function: Any) -> None:
    @lowers(names)
    def lowering(_: Node, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        axes = () if isinstance(dim, list) and not dim else _axes(x, dim)
        return function(x, axis=axes, keepdims=keepdim)


_of_operand("any", np.any)
_of_operand("all", np.all)
_of_operand("argmax", np.argmax)
_of_operand("argmin", np.argmin)


def _with_position(name: str, extreme: Any, position: Any) -> None:
    @lowers(name)
    def lowering(_: Node, x: Any, dim: int, keepdim: bool = False) -> Any:
        return [f(x, axis=_axes(x, dim), keepdims=keepdim) for f in (extreme, position)]


_with_position("max.dim", np.max, np.argmax)
_with_position("min.dim", np.min, np.argmin)


@lowers("var_mean.correction")
def _var_mean(
    node: Node, x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    """Corrects a first mean, so that a constant row has exactly its own value and no variance."""
    x, less = computed(node, x), 1 if correction is None else correction
    over: Any = {"axis": _axes(x, dim), "keepdims": True}
    first = x.mean(**over).clip(x.min(**over, initial=np.inf), x.max(**over, initial=-np.inf))
    distance = x - first
    error, squares = distance.mean(**over), (distance * distance).sum(**over)
    axes = axes_of(x, over["axis"])
    count = math.prod(x.shape[i] for i in axes)
    corrected = np.maximum(squares - error * error * unrounded(node, count), 0)
    variance = np.where(np.isinf(squares), squares, corrected) / unrounded(
        node, max(count - less, 0)
    )
    mean = np.where(np.isfinite(error), first + error, first)
    return [z if keepdim else z.squeeze(axes) for z in (variance, mean)]


@lowers("var.correction")
def _var(node: Node, *args: Any, **kwargs: Any) -> Any:
    return _var_mean(node, *args, **kwargs)[0]


@lowers("cumsum")
def _cumsum(node: Node, x: Any, dim: int, *, dtype: Any = None) -> Any:
    return np.cumsum(computed(node, x), dim).reshape(x.shape)


@lowers("cumprod")
def _cumprod(node: Node, x: Any, dim: int, *, dtype: Any = None) -> Any:
    return np.cumprod(computed(node, x), dim).reshape(x.shape)


@lowers("mm.default bmm.default mv dot", PRODUCTS)
def _product(_: Node, x: Any, y: Any) -> Any:
    return op("matmul", x, y)


@lowers("addmm.default baddbmm.default addmv", PRODUCTS)
def _add_product(node: Node, bias: Any, x: Any, y: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    wide = widened(x.dtype)
    product: Any = op("matmul", array(x, wide), array(y, wide))
    if alpha == 0:  # Then even a NaN in the product is ignored.
        product = np.zeros_like(product)
    elif alpha != 1:
        product = unrounded(node, fitting(alpha, wide)) * product
    if beta == 0:
        return product
    bias = computed(node, bias)
    return product + (bias if beta == 1 else unrounded(node, fitting(beta, wide)) * bias)
