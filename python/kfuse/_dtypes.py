"""The element types that kfuse has, as NumPy's dtypes. The language accepts NumPy's names."""

from typing import Any

import ml_dtypes
import numpy as np

from ._errors import UnsupportedError

DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = (np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64))
INTEGERS = tuple(np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8))
BY_NAME: dict[str, DType] = {dtype.name: dtype for dtype in (BOOL, *INTEGERS, *FLOATS)}
# `dtype.name` takes microseconds.
NAMES: dict[DType, str] = {dtype: name for name, dtype in BY_NAME.items()}
_BY_ID = {id(dtype): dtype for dtype in NAMES}


def supported(dtype: Any) -> DType:
    """The dtype that `dtype` means, in the machine's byte order, if kfuse has it."""
    if (known := _BY_ID.get(id(dtype))) is not None:
        return known
    meant = np.dtype(dtype)
    name = NAMES.get(meant) or meant.name
    if meant.kind == "c":
        raise UnsupportedError(
            f"kfuse has no complex numbers, such as {name}; keep the real and the imaginary parts "
            "in two arrays"
        )
    if name not in BY_NAME:
        raise UnsupportedError(
            f"kfuse has bools, integers and floats up to 64 bits, not {name}; convert to one of "
            "those with astype, outside the jit function"
        )
    return BY_NAME[name]


def widened(dtype: DType) -> DType:
    """The type to compute in: 16-bit floats round only their result."""
    return np.dtype(np.float32) if dtype in FLOATS and dtype.itemsize == 2 else dtype
