"""The operations that PyTorch is asked to write in terms of simpler ones.

One is listed only if kfuse supports what it becomes: PyTorch's own kernel for a convolution or
an attention is faster than the pieces would be. Random operations stay whole, and so draw
the numbers that they would in eager mode.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from . import _encoder, _group_norm
from ._rehearsal import rejection

_NAMES = """
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data logsumexp
    native_layer_norm native_layer_norm_backward _fused_rms_norm _fused_rms_norm_backward
    native_group_norm native_group_norm_backward native_batch_norm_backward
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _weight_norm_interface linalg_vector_norm
    gelu gelu_backward silu silu_backward mish mish_backward elu elu_backward celu glu glu_backward
    leaky_relu leaky_relu_backward hardtanh hardtanh_backward hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardshrink softshrink softshrink_backward softplus
    softplus_backward log_sigmoid_forward log_sigmoid_backward threshold threshold_backward
    sigmoid_backward tanh_backward logit logit_backward _prelu_kernel _prelu_kernel_backward
    native_dropout_backward
    nll_loss_forward nll_loss_backward nll_loss2d_forward nll_loss2d_backward mse_loss
    mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss huber_loss_backward
    binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits
    soft_margin_loss soft_margin_loss_backward
    addcmul addcdiv lerp rsub masked_fill nan_to_num xlogy special_xlog1py special_entr sinc frac
    sgn heaviside deg2rad rad2deg isposinf isneginf count_nonzero nansum aminmax std std_mean
    select_backward slice_backward select_scatter stack zero fill
""".split()
_CENTRED: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.native_group_norm.default: _group_norm.forward,
    torch.ops.aten.native_group_norm_backward.default: _group_norm.backward,
}
_WHOLE_NAMES = """
    pixel_shuffle pixel_unshuffle channel_shuffle im2col col2im unfold_backward _unsafe_masked_index
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
""".split()
_WHOLE: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._native_multi_head_attention.default: _encoder.attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder.layer,
}


@functools.cache
def decompositions(whole: bool) -> dict[Any, Any]:
    names = _NAMES + _WHOLE_NAMES if whole else _NAMES
    table = get_decompositions([getattr(torch.ops.aten, name) for name in names])
    table.update(_WHOLE if whole else {})
    for operation, centred in _CENTRED.items():
        table[operation] = functools.partial(centred, table[operation])
    return {operation: _unless_rejected(operation, rule) for operation, rule in table.items()}


def _unless_rejected(operation: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        return NotImplemented if rejection(operation, args, kwargs) else rule(*args, **kwargs)

    return decompose
