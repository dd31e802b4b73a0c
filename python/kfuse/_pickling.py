"""The form in which kfuse's objects are pickled, which later releases must still open.

A pickle calls `restore` with the number of its format, a kind, and plain data. It names nothing
else that is private, so `restore` alone must keep its name and its module.
"""

import io
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from ._errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

# Raise it whenever a kind's fields change, and keep reading the earlier ones.
FORMAT = 1
_READERS: dict[str, Callable[..., Any]] = {}


def reads(kind: str) -> Callable[[F], F]:
    """Registers what makes an object of this kind from its fields."""

    def register(reader: F) -> F:
        _READERS[kind] = reader
        return reader

    return register


def reduced(kind: str, *fields: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns."""
    return restore, (FORMAT, kind, *fields)


def restore(format: int, kind: str, *fields: Any) -> Any:
    if format > FORMAT or kind not in _READERS:
        raise UnsupportedError(
            f"this pickle is from a later release of kfuse (a {kind} in format {format}); upgrade"
        )
    return _READERS[kind](*fields)


def dump_code(function: Any, reduce: Callable[[Any], Any]) -> tuple[bytes, str | None]:
    """Pickles a function, and names the Python whose bytecode that holds, if it holds any.

    `reduce` is asked first about each object, and may answer `NotImplemented`.
    """
    file, python = io.BytesIO(), None

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            nonlocal python
            if isinstance(item, types.CodeType):
                python = sys.implementation.cache_tag
            own = reduce(item)
            return super().reducer_override(item) if own is NotImplemented else own

    Pickler(file).dump(function)
    return file.getvalue(), python


def load_code(pickled: bytes, python: str | None) -> Any:
    # Another version's bytecode may crash the interpreter.
    if python not in (None, sys.implementation.cache_tag):
        raise UnsupportedError(
            f"this pickle holds a function's bytecode for {python}, and this is "
            f"{sys.implementation.cache_tag}; define the function in a module that both can import"
        )
    return cloudpickle.loads(pickled)
