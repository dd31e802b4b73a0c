"""Pooling, adaptive too, with the positions of the maxima and the gradients."""

import math
from typing import Any

import numpy as np
from torch.fx import Node

from ..._dtypes import FLOATS
from ..._trace.tracer import array, op
from . import windows
from .table import WHOLE, computed, for_each_axis, lowers, same_floats, uses_result
from .windows import Windows


def _rank(node: Node) -> int:
    """PyTorch pools one axis as two."""
    return 3 if "3d" in str(node.target) else 2


def _geometry(node: Node, window: Any, stride: Any, padding: Any, dilation: Any = 1) -> list[Any]:
    return [for_each_axis(x, _rank(node)) for x in (window, stride or window, padding, dilation)]


def _regular(x: Any, pooled: Any, geometry: list[Any]) -> Windows:
    rank = len(geometry[0])
    return windows.regular(x.shape[-rank:], pooled.shape[-rank:], *geometry)


def _pool(name: str, x: Any, window: Any, **options: Any) -> Any:
    is_batch = x.ndim == len(window) + 2
    y = op(name, x if is_batch else x[None], window, **options)
    return y if is_batch else y[0]


def _maxima(x: Any, over: Windows) -> list[Any]:
    """With PyTorch's position for each: that of the last NaN, or else of the first maximum."""
    elements, positions, is_inside = over.gather(x), over.gather(over.positions()), over.is_inside()
    lowest = -np.inf if x.dtype in FLOATS else np.iinfo(x.dtype).min
    top = np.where(is_inside, elements, lowest).max(over.axes, keepdims=True)
    first = np.where(is_inside & (elements == top), positions, math.prod(over.lengths))
    last = np.where(is_inside & (elements != elements), positions, -1).max(over.axes)
    return [top.squeeze(over.axes), np.where(last < 0, first.min(over.axes), last)]


def _to_maxima(grad: Any, positions: Any, over: Windows) -> Any:
    back = over.inverse()
    is_chosen = back.gather(positions) == np.expand_dims(over.positions(), back.axes)
    return np.where(back.is_inside() & is_chosen, back.gather(grad), 0).sum(back.axes)


@lowers("max_pool2d_with_indices max_pool3d_with_indices", WHOLE)
def _max_pool(
    node: Node,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    x, geometry = computed(node, x), _geometry(node, kernel_size, stride, padding, dilation)
    options = dict(zip(("stride", "padding", "dilation"), geometry[1:], strict=True))
    y = _pool("max_pool", x, geometry[0], ceil_mode=ceil_mode, **options)
    # Finding the positions would tie the trace to the image's size, and inference seldom uses them.
    is_wanted = uses_result(node, 1)
    return [y, _maxima(x, _regular(x, y, geometry))[1] if is_wanted else np.zeros_like(y, np.int64)]


@lowers("max_pool2d_with_indices_backward max_pool3d_with_indices_backward", WHOLE)
def _max_pool_backward(node: Node, grad: Any, x: Any, *options: Any) -> Any:
    *geometry, _, positions = options
    over = _regular(x, grad, _geometry(node, *geometry))
    return _to_maxima(computed(node, grad), positions, over)


@lowers("adaptive_max_pool2d adaptive_max_pool3d", WHOLE)
def _adaptive_max_pool(node: Node, x: Any, output_size: Any) -> Any:
    same_floats(x)
    return _maxima(computed(node, x), windows.adaptive(x.shape[-_rank(node) :], output_size))


@lowers("adaptive_max_pool2d_backward adaptive_max_pool3d_backward", WHOLE)
def _adaptive_max_pool_backward(node: Node, grad: Any, x: Any, positions: Any) -> Any:
    over = windows.adaptive(x.shape[-_rank(node) :], grad.shape[-_rank(node) :])
    return _to_maxima(computed(node, grad), positions, over)


def _divided(x: Any, counts: list[Any]) -> Any:
    return x / array(math.prod(windows.spread(counts)), x.dtype)


@lowers("avg_pool2d avg_pool3d", WHOLE)
def _avg_pool(
    node: Node,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Any:
    same_floats(x)
    x, geometry = computed(node, x), _geometry(node, kernel_size, stride, padding)
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    y = _pool("avg_pool", x, geometry[0], stride=geometry[1], padding=geometry[2], **options)
    return y if divisor_override is None else _regular(x, y, geometry).sum(x) / divisor_override


@lowers("avg_pool2d_backward avg_pool3d_backward", WHOLE)
def _avg_pool_backward(node: Node, grad: Any, x: Any, *options: Any) -> Any:
    *given, _, count_include_pad, divisor_override = options
    grad, geometry = computed(node, grad), _geometry(node, *given)
    over = counted = _regular(x, grad, geometry)
    if divisor_override is not None:
        return over.inverse().sum(grad / divisor_override)
    if count_include_pad:
        window, stride, padding, dilation = geometry
        padded = [n + 2 * p for n, p in zip(over.lengths, padding, strict=True)]
        counts = grad.shape[-len(window) :]
        counted = windows.regular(padded, counts, window, stride, [0] * len(window), dilation)
    return over.inverse().sum(_divided(grad, counted.counts()))


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d", WHOLE)
def _adaptive_avg_pool(node: Node, x: Any, output_size: Any) -> Any:
    same_floats(x)
    x, lengths = computed(node, x), x.shape[-_rank(node) :]
    pairs = [divmod(int(n), int(count)) for n, count in zip(lengths, output_size, strict=True)]
    if not any(rest for _, rest in pairs):
        return _avg_pool(node, x, [window for window, _ in pairs])
    over = windows.adaptive(lengths, output_size)
    return _divided(over.sum(x), over.counts())


@lowers("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", WHOLE)
def _adaptive_avg_pool_backward(node: Node, grad: Any, x: Any) -> Any:
    over = windows.adaptive(x.shape[-_rank(node) :], grad.shape[-_rank(node) :])
    return over.inverse().sum(_divided(computed(node, grad), over.counts()))
