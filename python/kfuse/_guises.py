"""Objects that traced code gets in the place of real ones, and that otherwise act as those do."""

from typing import Any

import numpy as np

# The key under which the globals of a function's copy keep those of the function.
REAL_GLOBALS = "<globals>"


class ArrayGuise(np.ndarray):
    """Stands for `_content`: an ordinary array with the same memory, or later a traced one.

    `_content` is None in one that compiled code has derived from another.
    """

    __slots__ = ("_content",)
    _content: Any


class Guise:
    """Stands for `_content`, a function or a module."""

    __slots__ = ("_content",)
    _content: Any


def content(item: Any) -> Any:
    """What a guise stands for. Anything else stands for itself."""
    if not issubclass(type(item), (ArrayGuise, Guise)):
        return item
    real = object.__getattribute__(item, "_content")
    return np.ndarray.view(item, np.ndarray) if real is None else real


def globals_of(function: Any) -> dict[str, Any]:
    """Those of its module, even if it was defined while a copy of a function ran with guises."""
    return function.__globals__.get(REAL_GLOBALS, function.__globals__)
