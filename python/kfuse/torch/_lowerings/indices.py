"""PyTorch's rules for tensors of indices, which gathers and scatters share."""

from typing import Any

import numpy as np

from ..._faults import Fault
from ..._trace.tracer import array


def from_start(indices: Any) -> Any:
    """In most operations a negative index is an error, so it is moved out of the axis."""
    wide = array(indices, np.int64)
    return np.where(wide < 0, Fault.NEGATIVE_INDEX.index, wide)


def covered(index: Any, whole: int | None = None) -> tuple[slice, ...]:
    """The part of a tensor that has the index's lengths, on all axes but one that stays whole."""
    return tuple(slice(None if axis == whole else n) for axis, n in enumerate(index.shape))


def subscripts(indices: Any) -> tuple[Any, ...]:
    """PyTorch writes None for a whole axis."""
    return tuple(slice(None) if index is None else index for index in indices)
