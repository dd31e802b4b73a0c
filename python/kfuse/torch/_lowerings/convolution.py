"""Convolutions, transposed ones too, and their gradients, which are convolutions again."""

from typing import Any

from torch.fx import Node

from ..._trace.tracer import op
from .table import WHOLE, computed, for_each_axis, lowers


def _options(w: Any, stride: Any, padding: Any, dilation: Any, groups: Any) -> dict[str, Any]:
    lists = {"stride": stride, "padding": padding, "dilation": dilation}
    return {name: for_each_axis(x, w.ndim - 2) for name, x in lists.items()} | {"groups": groups}


@lowers("convolution", WHOLE)
def _convolution(
    node: Node,
    x: Any,
    w: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Any:
    if w.dtype != x.dtype or (bias is not None and bias.dtype != x.dtype):
        raise TypeError("a convolution's input, weight and bias must have one type")
    options = _options(w, stride, padding, dilation, groups)
    if transposed:
        options["output_padding"] = for_each_axis(output_padding, w.ndim - 2)
    name = "conv_transpose" if transposed else "conv"
    y = op(name, computed(node, x), computed(node, w), **options)
    if bias is None:
        return y
    return y + op("reshape", computed(node, bias), [y.shape[1]] + [1] * (y.ndim - 2))


@lowers("convolution_backward", WHOLE)
def _convolution_backward(
    node: Node,
    grad: Any,
    x: Any,
    w: Any,
    bias_sizes: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
    output_mask: Any,
) -> Any:
    grad, x, w = (computed(node, z) for z in (grad, x, w))
    options = _options(w, stride, padding, dilation, groups)
    if transposed:
        of_input = _first(op("conv", grad, w, **options), x.shape[2:])
        of_weight = _of_weight(x, grad, w, **options)
    else:
        # The elements at the end that no window reached.
        lengths = x.shape[2:], w.shape[2:], *(options[k] for k in ("stride", "padding", "dilation"))
        left = [(n + 2 * p - d * (k - 1) - 1) % s for n, k, s, p, d in zip(*lengths, strict=True)]
        of_input = op("conv_transpose", grad, w, output_padding=left, **options)
        of_weight = _of_weight(grad, x, w, **options)
    return [of_input, of_weight, grad.sum((0, *range(2, grad.ndim)))]


def _of_weight(
    grad: Any, x: Any, w: Any, stride: Any, padding: Any, dilation: Any, groups: Any
) -> Any:
    """The gradient of the result slides over the input, with the batch for their channels."""
    batch, channels, *space = x.shape
    x = x.reshape(batch, groups, channels // groups, *space).swapaxes(0, 2)
    x = x.reshape(channels // groups, groups * batch, *space)
    swapped = {"stride": dilation, "dilation": stride}
    y = op("conv", x, grad.swapaxes(0, 1), padding=padding, groups=groups, **swapped)
    return _first(y, w.shape[2:]).swapaxes(0, 1)


def _first(x: Any, lengths: Any) -> Any:
    return x[(..., *map(slice, lengths))]
