"""The kernels that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in inference.

PyTorch has no decompositions of them. The parameters are those of its operators.
"""

from typing import Any

import torch
import torch.nn.functional as F

# The `mask_type` of a mask with a row of keys for each item of the batch.
_PADDING = 1


def attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    weight: Any,
    bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    scores = q * (width // heads) ** -0.5 @ k.mT
    if mask is not None:
        # The kernel takes a mask of floats as truth values too.
        is_hidden = (mask[:, None, None] if mask_type == _PADDING else mask).bool()
        scores = scores.masked_fill(is_hidden, -torch.inf)
    weights = scores.softmax(-1)
    y = F.linear((weights @ v).transpose(1, 2).flatten(2), weight, bias)
    if not need_weights:
        return y, None
    return y, weights.mean(1) if average_attn_weights else weights


def layer(
    x: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    weight: Any,
    bias: Any,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    gain_1: Any,
    shift_1: Any,
    gain_2: Any,
    shift_2: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    def attend(x: Any) -> Any:
        weights = qkv_weight, qkv_bias, weight, bias
        return attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Any) -> Any:
        wide = (F.gelu if use_gelu else F.relu)(F.linear(x, up_weight, up_bias))
        return F.linear(wide, down_weight, down_bias)

    for part, norm in ((attend, (gain_1, shift_1)), (feed_forward, (gain_2, shift_2))):
        if norm_first:
            x = x + part(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + part(x), [width], *norm, eps)
    return x
