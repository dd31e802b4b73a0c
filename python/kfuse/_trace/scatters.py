"""The functions that write where the data says, and the ufuncs' methods that combine in order."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._dtypes import BOOL, FLOATS, INTEGERS
from .._errors import UnsupportedError
from .assignment import assigned, deliver, writable
from .context import implements
from .indexing import combined, positions
from .tracer import Tracer, array, fitted, is_weak, op, result_type
from .validation import dummy, hints, validated

_COMBINES: dict[np.ufunc, str] = {
    np.add: "add",
    np.multiply: "multiply",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_and: "min",
    np.logical_or: "max",
}
_Rule = Callable[[Any, Any, Any], Any]


def _arithmetic(combine: str, negates: bool = False) -> _Rule:
    def rule(x: Tracer, key: Any, values: Tracer) -> Tracer:
        # NumPy takes each step in the type that both promote to, and then rounds.
        wide = np.result_type(x.dtype, values.dtype) if x.dtype in FLOATS else x.dtype
        own = array(values, wide)
        return combined(x, key, op("negative", own) if negates else own, combine)

    return rule


def _extreme(combine: str) -> _Rule:
    def rule(x: Tracer, key: Any, values: Tracer) -> Tracer:
        # Rounding keeps the order of floats, and wrapping does not keep that of integers.
        dtype = x.dtype if x.dtype in FLOATS else np.result_type(x.dtype, values.dtype)
        return combined(array(x, dtype), key, array(values, dtype), combine)

    return rule


def _ignoring_nan(combine: str, worst: float) -> _Rule:
    def rule(x: Any, key: Any, values: Any) -> Any:
        if x.dtype not in FLOATS:
            return _extreme(combine)(x, key, values)
        both = x, array(values, x.dtype)
        own, new = (op("where", each == each, each, worst) for each in both)
        has_number = combined(x == x, key, array(values == values), "max")
        return op("where", has_number, combined(own, key, new, combine), x)

    return rule


def _bitwise(combine: str) -> _Rule:
    """Each bit is an element of its own, on a new last axis."""

    def rule(x: Any, key: Any, values: Any) -> Any:
        dtype = np.dtype(np.uint8) if x.dtype == BOOL else x.dtype
        shifts = array(np.arange(1 if x.dtype == BOOL else 8 * x.itemsize, dtype=dtype))
        own, new = (array(each, dtype)[..., None] >> shifts & 1 for each in (x, values))
        key = (*key, slice(None)) if type(key) is tuple else (key, slice(None))
        key = key if any(entry is Ellipsis for entry in key) else (*key[:-1], ..., key[-1])
        bits: Any = combined(array(own, np.uint8), key, array(new, np.uint8), combine)
        return (array(bits & 1, dtype) << shifts).sum(-1, dtype)

    return rule


@functools.cache
def _has_weak_numbers() -> bool:
    """Whether this NumPy's `at` rounds a Python number to the target's type, as later ones do."""
    total = np.full(1, 2048, np.float16)
    np.add.at(total, [0], 1.0004)
    return bool(total[0] == 2048)


def _at(ufunc: np.ufunc, rule: _Rule) -> None:
    @implements(ufunc.at)
    def at(a: Any, indices: Any, b: Any) -> None:
        x = writable(a)
        # A number that the target's floats hold gives the same bits with no wider ones.
        with np.errstate(all="ignore"):
            is_exact = type(b) in (int, float) and x.dtype in FLOATS and float(x.dtype.type(b)) == b
        if _has_weak_numbers() and is_weak(b):
            values = array(b, result_type(x, b))
        else:
            values = array(b, x.dtype if is_exact else None)
        with np.errstate(all="ignore"):
            ufunc.at(np.ones(1, x.dtype), [0], np.ones(1, values.dtype))
        is_logical = ufunc.__name__.startswith("logical")
        values = array(values, BOOL) if is_logical else values
        # NumPy would convert each step's result, which only another kind of scatter could repeat.
        if (x.dtype in INTEGERS and values.dtype in FLOATS) or (
            x.dtype != BOOL if is_logical else x.dtype == BOOL != values.dtype
        ):
            raise UnsupportedError(
                f"kfuse cannot trace {ufunc.__name__}.at of {values.dtype} into {x!r}; "
                "convert one with .astype"
            )
        x.assign(rule(x, indices, values))


for _ufunc, _combine in _COMBINES.items():
    _at(_ufunc, _extreme(_combine) if _combine in ("min", "max") else _arithmetic(_combine))
_at(np.subtract, _arithmetic("add", negates=True))
_at(np.fmin, _ignoring_nan("min", np.inf))
_at(np.fmax, _ignoring_nan("max", -np.inf))
_at(np.bitwise_and, _bitwise("min"))
_at(np.bitwise_or, _bitwise("max"))
_at(np.bitwise_xor, _bitwise("add"))


def _in_order(ufunc: np.ufunc, combine: str) -> None:
    def prepared(a: Any, axis: Any, dtype: Any, out: Any) -> tuple[Tracer, int]:
        model = ufunc.accumulate(dummy(a), hints(axis), dtype, dummy(out))
        return array(a, model.dtype), normalize_axis_index(axis, model.ndim)

    @implements(ufunc.reduceat)
    def reduceat(a: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tracer:
        x, along = prepared(a, axis, dtype, out)
        return deliver(op("reduceat", x, positions(indices), along, combine), out, "unsafe")

    def accumulate(a: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tracer:
        x, along = prepared(a, axis, dtype, out)
        ordered = array(x, np.uint8 if x.dtype == BOOL else None)
        return deliver(array(op(f"cumulative_{combine}", ordered, along), x.dtype), out, "unsafe")

    if combine in ("min", "max"):
        implements(ufunc.accumulate)(accumulate)


for _ufunc, _combine in _COMBINES.items():
    _in_order(_ufunc, _combine)


def _cycled(values: Any, dtype: Any, count: Any) -> Any:
    """The values, repeated or cut to `count` of them. None if there are none."""
    flat: Any = assigned(values, dtype).ravel()
    (own,), wanted = flat.value.shape, op("arange", count)
    if own == 0:
        return None
    return flat if own == 1 or (own,) == wanted.value.shape else flat[wanted % flat.size]


@implements(np.put)
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x = writable(a)
    places: Any = positions(ind).ravel()
    if mode == "wrap":
        places = array(places, np.int64) % x.size
    elif mode == "clip":
        places = np.clip(array(places, np.int64), 0, x.size - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if (values := _cycled(v, x.dtype, places.size)) is not None:
        x.assign(op("scatter", x.ravel(), places, values).reshape(x.shape))


@implements(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    x = writable(a)
    np.putmask(dummy(x), dummy(x), dummy(values))
    if (new := _cycled(values, x.dtype, x.size)) is not None:
        chosen = op("reshape", array(mask, BOOL), [x.size])
        x.assign(op("where", chosen, new, x.ravel()).reshape(x.shape))


@validated(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    whole, places = writable(arr), array(indices)
    x = whole.ravel() if axis is None else whole
    along = normalize_axis_index(0 if axis is None else axis, x.ndim)
    shape = op("take_along_axis", x, places, along).value.shape
    new = assigned(values, x.dtype)
    new = new.reshape(new.shape[max(new.ndim - x.ndim, 0) :])
    new = op("broadcast_to", fitted(new, shape), shape)
    # Where the indices stretch an axis of length 1, NumPy writes all of them to its one place.
    if any(i != along and n != shape[i] for i, n in enumerate(x.value.shape)):
        key = [op("arange", n)[(..., *[None] * (x.ndim - 1 - i))] for i, n in enumerate(x.shape)]
        key[along] = places
        whole.assign(combined(x, tuple(key), new, "set"))
    else:
        whole.assign(op("put_along_axis", x, places, new, along).reshape(whole.shape))
