"""Tells plain arrays from those with a meaning of their own, such as labels, units or a mask.

kfuse reads only an array's elements, so it would compute something else than those do.
"""

import sys
import traceback
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._guises import ArrayGuise

_PROTOCOLS = ("__array_ufunc__", "__array_function__")
_ARITHMETIC = ("__add__", "__mul__")
# What a subclass of ndarray cannot define, and still be sure to compute as ndarray does.
_BEHAVIOUR = frozenset(dir(np.ndarray)).difference(
    """__array_finalize__ __array_priority__ __doc__ __module__ __new__ __init__ __repr__ __str__
    __format__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __class_getitem__""".split()
)
# The first of these that a class has is the conversion that its error suggests.
_CONVERSIONS = {
    "magnitude": "x.magnitude",
    "to_value": "x.to_value(unit)",
    "to_numpy": "x.to_numpy()",
    "toarray": "x.toarray()",
    "filled": "x.filled(value)",
}
# An `lru_cache` would keep the classes of arguments alive.
_VERDICTS = weakref.WeakKeyDictionary[type, bool]()


def plain(array: Any) -> NDArray[Any]:
    """`np.asarray(array)`, where that loses no meaning."""
    check_plain(array)
    converted = np.asanyarray(array)
    check_plain(converted)  # `__array__` may give a masked array.
    return np.asarray(converted)


def check_plain(item: Any) -> None:
    """Refuses an array with a meaning of its own, also inside lists and tuples."""
    if not issubclass(type(item), list | tuple):
        _check_kind(type(item))
    elif not set(map(type, item)) <= {bool, int, float}:
        for part in item:
            (plain if hasattr(part, "__array__") else check_plain)(part)


def _check_kind(kind: Any) -> None:
    if (is_refused := _VERDICTS.get(kind)) is None:
        is_refused = _VERDICTS[kind] = _has_own_meaning(kind)
    if is_refused:
        ways = (way for name, way in _CONVERSIONS.items() if hasattr(kind, name))
        raise UnsupportedError(
            f"kfuse takes no {kind.__name__} of {kind.__module__.partition('.')[0]}, whose "
            f"operations are not those of a plain array; pass `{next(ways, 'np.asarray(x)')}` if "
            "its elements alone are meant"
        )


def check_callers() -> None:
    """Refuses such an array if one of its operators has led here, as `table * x` does."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        is_ours = str(frame.f_globals.get("__name__")).startswith("kfuse.")
        if frame.f_code.co_name.startswith("__") and not is_ours:
            _check_kind(type(frame.f_locals.get("self")))


def _has_own_meaning(kind: type) -> bool:
    if issubclass(kind, ArrayGuise):
        return False
    if issubclass(kind, np.ndarray):
        added = (base for base in kind.__mro__ if base not in np.memmap.__mro__)
        return any(not _BEHAVIOUR.isdisjoint(vars(base)) for base in added)
    if issubclass(kind, np.generic) or not (hasattr(kind, "__array__") or hasattr(kind, "shape")):
        return False
    if any(getattr(kind, name, None) for name in _PROTOCOLS):
        return True
    # The tensors of PyTorch, JAX and their like vouch through DLPack that they are only elements.
    return any(hasattr(kind, name) for name in _ARITHMETIC) and not hasattr(kind, "__dlpack__")
