"""The exceptions. Each is also the built-in one that NumPy would raise for the same fault."""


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


class FileError(Error, OSError):
    """A file could not be read or written, or is malformed."""
