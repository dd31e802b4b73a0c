"""`scaled_dot_product_attention` and its gradients.

PyTorch itself writes it as products and a softmax wherever its fused kernel does not apply.
"""

from typing import Any

import numpy as np
from torch.fx import Node

from ..._trace.tracer import op
from .table import WHOLE, lowers, same_floats, unrounded


class _Attention:
    """Where heads share keys and values, they have two axes: the group, and the place in it."""

    def __init__(
        self, node: Node, q: Any, k: Any, v: Any, dropout: Any, causal: bool, mask: Any, scale: Any
    ) -> None:
        same_floats(q, k, v)
        if dropout != 0:
            raise NotImplementedError("kfuse takes no dropout in attention")
        self._node, self._heads, self._groups = node, q.shape[1], k.shape[1]
        self.is_grouped = bool(self._heads != self._groups)
        self.q, self.k, self.v = map(self.split, (q, k, v))
        self.scale = unrounded(node, q.shape[-1] ** -0.5 if scale is None else scale)
        scores = self.q @ self.k.mT * self.scale
        if causal:
            is_past = op("arange", k.shape[2]) <= op("arange", q.shape[2])[:, None]
            scores = np.where(is_past, scores, -np.inf)
        if mask is not None:
            scores = scores + self.split(mask[(None,) * (4 - mask.ndim)])
        # A row that is wholly masked gives zeros, where a softmax would give NaN.
        top = scores.max(-1, keepdims=True)
        is_empty = top == -np.inf
        top = np.where(is_empty, 0, top)
        powers = np.exp(scores - top)
        total = np.where(is_empty, 1, powers.sum(-1, keepdims=True))
        self.weights, self.log_total = powers / total, (top + np.log(total))[..., 0]

    def split(self, x: Any) -> Any:
        x = unrounded(self._node, x)
        if not self.is_grouped:
            return x
        if x.shape[1] != self._heads:
            return x[:, :, None]
        return x.reshape(x.shape[0], self._groups, self._heads // self._groups, *x.shape[2:])

    def joined(self, x: Any) -> Any:
        return x.reshape(x.shape[0], self._heads, *x.shape[3:]) if self.is_grouped else x


@lowers("_scaled_dot_product_flash_attention_for_cpu", WHOLE)
def _attention(
    node: Node,
    q: Any,
    k: Any,
    v: Any,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    a = _Attention(node, q, k, v, dropout_p, is_causal, attn_mask, scale)
    return [a.joined(a.weights @ a.v), a.joined(a.log_total)]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", WHOLE)
def _attention_backward(
    node: Node,
    grad: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    log_total: Any,
    dropout_p: Any,
    is_causal: bool,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    a = _Attention(node, q, k, v, dropout_p, is_causal, attn_mask, scale)
    grad = a.split(grad)
    shift = (grad * a.split(out)).sum(-1, keepdims=True)
    of_scores = a.weights * (grad @ a.v.mT - shift) * a.scale
    shared = [of_scores.mT @ a.q, a.weights.mT @ grad]
    return [a.joined(of_scores @ a.k), *(x.sum(2) if a.is_grouped else x for x in shared)]
