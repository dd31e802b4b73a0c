"""Group norm about its mean.

PyTorch's decompositions multiply the input and its mean apart and subtract afterwards. That
overflows or cancels for a group that is nearly constant, so they get a centred input here.
"""

from collections.abc import Callable
from typing import Any

import torch


def forward(rule: Callable[..., Any], x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    y, mean, rstd = rule(_widened(x), None, None, *rest)
    shape = [-1] + [1] * (x.ndim - 2)
    y = y if weight is None else y * weight.reshape(shape)
    y = y if bias is None else y + bias.reshape(shape)
    return y.to(x.dtype), mean.to(x.dtype), rstd.to(x.dtype)


def backward(
    rule: Callable[..., Any], grad: Any, x: Any, mean: Any, rstd: Any, weight: Any, *rest: Any
) -> Any:
    (batch, channels), groups = x.shape[:2], mean.shape[1]
    centre = mean[:, :, None].expand(batch, groups, channels // groups)
    centred = _widened(x) - centre.reshape(batch, channels, *[1] * (x.ndim - 2))
    dx, *others = rule(grad, centred, torch.zeros_like(mean), rstd, weight, *rest)
    dtype = x.dtype if weight is None else weight.dtype
    return _as(dx, x.dtype), *(_as(gradient, dtype) for gradient in others)


def _widened(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _as(gradient: Any, dtype: Any) -> Any:
    return None if gradient is None else gradient.to(dtype)
