"""NumPy's rules for what is written to an array, and for the `out` of its functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import INTEGERS, DType, supported
from .._errors import GraphError
from .._plain import check_plain
from . import advice
from .number import Number, compute, hint, is_found
from .refusals import refusal
from .tracer import Tracer, array


def stored(value: Any, dtype: Any, store: Callable[[Any, DType], Any]) -> Tracer:
    """As `array`. NumPy's functions differ on a number that an integer type cannot hold, which
    some wrap and some reject, so `store` asks the one in question.
    """
    wanted: Any = supported(dtype)
    is_traced = type(value) is Tracer or is_found(value)
    if not is_traced and wanted in INTEGERS and np.isscalar(hint(value)):
        if not np.iinfo(wanted).min <= value <= np.iinfo(wanted).max:
            value = compute(store, value, wanted) if type(value) is Number else store(value, wanted)
    return array(value, wanted)


def assigned(value: Any, dtype: DType) -> Tracer:
    """What an assignment to an array of this type makes of the value."""
    return stored(value, dtype, _assign)


def _assign(number: Any, dtype: DType) -> Any:
    place = np.empty(1, dtype)
    place[0] = number
    return place[0]


def writable(place: Any) -> Tracer:
    """The array that a function is to write to."""
    if type(place) is not Tracer:
        check_plain(place)
        raise refusal(
            "cannot write a traced value into an array that is not traced; write `a = a + b` for "
            f"`a += b`, or {advice.WRITE}"
        )
    if place.is_scalar:
        raise TypeError("the place for a result must be an array, and not a scalar")
    return place


def deliver(result: Any, out: Any, casting: Any = "same_kind", broadcast: bool = False) -> Tracer:
    """The result of a function that takes `out=`."""
    if out is None:
        return result
    writable(out)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast {result.dtype} to {out.dtype} with casting rule {casting!r}")
    if not broadcast and result.value.shape != out.value.shape:
        raise GraphError(f"{out!r} has another shape than the result, {result.value.type}")
    out.assign(result)
    return out
