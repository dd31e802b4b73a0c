"""The exceptions. Each is also the built-in one that NumPy would raise for the same fault."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """The base of all of kfuse's exceptions. Raised itself, it reports a bug in kfuse."""


class GraphError(Error, ValueError):
    """A graph is malformed, or its types or shapes clash."""


class InputError(Error, ValueError):
    """The arrays or sizes of a call do not fit."""


class OutOfRangeError(Error, IndexError):
    """An index lies outside its axis."""


class UnsupportedError(Error, TypeError):
    """Something cannot be traced, imported or streamed, or the device cannot run it."""


class DeviceError(Error, RuntimeError):
    """There is no such OpenCL device, or its driver failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class FileError(Error, OSError):
    """A file could not be read or written, or is malformed."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """The end of a message about a misspelt name, or nothing where no known one is near."""
    near = difflib.get_close_matches(str(name), list(map(str, known)), 1)
    return f"; did you mean `{near[0]}`?" if near else ""
