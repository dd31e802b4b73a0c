"""PyTorch's conversions. Those of Python's numbers are done on the host, at each call."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from ..._dtypes import BOOL, FLOATS, DType, widened
from ..._faults import DomainError
from ..._trace.number import Number, compute
from ..._trace.tracer import Tracer, array


def converted(operand: Any, dtype: DType) -> Tracer:
    """A tensor or a number in this type. Integers wrap, and 16-bit floats go by `float32`."""
    if type(operand) is Tracer:
        return operand if operand.dtype == dtype else array(array(operand, widened(dtype)), dtype)
    return array(on_host(operand, dtype))


def on_host(number: Any, dtype: DType) -> Any:
    """The converted number, on which a lowering can branch."""
    return compute(_convert, number, dtype) if type(number) is Number else _convert(number, dtype)


def _convert(number: Any, dtype: DType) -> Any:
    if type(number) is int and not -(2**63) <= number < 2**64:
        raise OverflowError("int too big to convert")
    with np.errstate(all="ignore"):
        return np.array(number).astype(widened(dtype)).astype(dtype)[()]


def fitting(operand: Any, dtype: DType) -> Any:
    """The operand itself, where PyTorch raises for a number that the type cannot hold."""
    if type(operand) is Tracer:
        return operand
    if not (compute(_fits, operand, dtype) if type(operand) is Number else _fits(operand, dtype)):
        raise DomainError(f"value cannot be converted to type {dtype} without overflow")
    return operand


def _fits(number: Any, dtype: Any) -> bool:
    if dtype == BOOL:
        return True
    if dtype in FLOATS:
        return not math.isfinite(number) or abs(number) <= float(ml_dtypes.finfo(dtype).max)
    limits = np.iinfo(dtype)
    # A negative int may wrap once into an unsigned type.
    low = -limits.max if dtype.kind == "u" and type(number) is int else limits.min
    return low <= number <= limits.max
