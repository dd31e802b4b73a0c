"""PyTorch's tensors as NumPy's arrays, and back, with no copy."""

from typing import Any

import numpy as np
import torch

from .._dtypes import BFLOAT16


def to_numpy(argument: Any) -> Any:
    if not isinstance(argument, torch.Tensor):
        return argument
    # `Tensor.numpy` would forbid resizing the tensor's storage for good.
    tensor = argument.detach().resolve_neg()
    if tensor.dtype is torch.bfloat16:
        return np.from_dlpack(tensor.view(torch.int16)).view(BFLOAT16)
    return np.from_dlpack(tensor)


def to_torch(result: Any, axes: list[int]) -> Any:
    # Transposed by NumPy, since autograd forbids writes to a view that was made in here.
    array = np.asarray(result).transpose(axes)
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
