"""Graphs that come from `.kf` text or from ONNX models."""

import functools
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from ._arrays import DeviceArray, dense, host
from ._dtypes import BY_NAME, DType
from ._errors import Error, FileError, GraphError, InputError
from ._executable import Executable, Settings, Target

_MOST_VARIANTS = 16


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    dtype: DType
    #: A length that depends on named sizes is text, such as `n - 2`.
    shape: tuple[int | str, ...]


class Program:
    """A graph that `load` or `parse` has read. Threads may share it, and it pickles."""

    def __init__(self, text: str, settings: Settings) -> None:
        self._origin: Any = text
        self._settings = settings
        self._executable: Executable | None = None
        self._dtypes = {name: port.dtype for name, port in self.inputs.items()}

    def _read(self) -> _core.Graph:
        return _core.Graph.parse(self._origin)

    @property
    def _general(self) -> Executable:
        """The graph that serves every call, with its sizes named."""
        if self._executable is None:
            self._executable = Executable(self._read(), self._settings)
        return self._executable

    @property
    def inputs(self) -> dict[str, Port]:
        """The inputs, in the order in which a call takes them."""
        return _ports(self._general.graph.inputs)

    @property
    def outputs(self) -> dict[str, Port]:
        """The outputs."""
        return _ports(self._general.graph.outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Runs it on inputs given by position or by name, and returns the outputs by name.

        Unless an input has the same name, `sizes=` sets the sizes that no shape gives, and `out=`
        is a dict of arrays to write outputs into.
        """
        sizes, out = self._options(kwargs)
        inputs = self._bind(args, kwargs)
        on_device = any(type(array) is DeviceArray for array in inputs.values())
        return self._run(inputs, sizes, out, on_device)

    def _run(self, inputs: dict[str, Any], sizes: Any, out: Any, on_device: bool) -> dict[str, Any]:
        return self._general.run(inputs, sizes, out, on_device)

    def _options(self, kwargs: dict[str, Any]) -> tuple[dict[str, int], Mapping[str, Any]]:
        """Takes `sizes` and `out` from among the arguments."""

        def take(name: str) -> Mapping[str, Any]:
            value = None if name in self._dtypes else kwargs.pop(name, None)
            if value is not None and not isinstance(value, Mapping):
                raise InputError(f"`{name}` is a dict by name, not {type(value).__name__}")
            return value or {}

        return _checked(take("sizes")), take("out")

    def _bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._dtypes):
            raise InputError(f"the graph has {len(self._dtypes)} inputs, not {len(args)}")
        given = dict(zip(self._dtypes, args, strict=False))
        if twice := given.keys() & kwargs.keys():
            raise InputError(f"input `{twice.pop()}` is given twice")
        return {name: self._input(name, value) for name, value in {**given, **kwargs}.items()}

    def _input(self, name: str, value: Any) -> Any:
        """Python's numbers and lists have no type of their own, and take the input's."""
        if type(value) is DeviceArray:
            return value
        if type(value) in (bool, int, float, list, tuple) and name in self._dtypes:
            dtype = self._dtypes[name]
            if np.asarray(value).dtype.kind != "f" or dtype.kind not in "biu":
                return np.asarray(value, dtype)
        return host(value)

    def source(self, /, **sizes: int) -> str:
        """The OpenCL C for these sizes. One that is left out is 4096."""
        return self._general.plan(_checked(sizes)).source

    def explain(self, /, **sizes: int) -> str:
        """What is fused at these sizes, and for each cut why and at what cost."""
        return self._general.plan(_checked(sizes)).explanation

    def graph(self) -> str:
        """The graph in the `.kf` language."""
        return str(self._general.graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (type(self), self._origin, self._settings)

    def __repr__(self) -> str:
        return f"<kfuse.Program of {', '.join(self._dtypes)}>"


class _Model(Program):
    """An ONNX model. Some import only once their inputs' shapes, or even values, are known."""

    def __init__(self, origin: bytes | Path, settings: Settings) -> None:
        self._origin, self._settings, self._executable = origin, settings, None
        self._model = _core.Model(origin)
        self._dtypes = {name: BY_NAME[dtype] for name, dtype, _ in self._model.inputs}
        self._deciding = [name for name, _, decides in self._model.inputs if decides]
        self._variants: dict[Hashable, Executable] = {}

    def _read(self) -> _core.Graph:
        return self._model.graph()

    def _run(self, inputs: dict[str, Any], sizes: Any, out: Any, on_device: bool) -> dict[str, Any]:
        values = [np.asarray(inputs[name]).tobytes() for name in self._deciding if name in inputs]
        key = *((name, x.shape) for name, x in inputs.items()), *values, *sizes.items()
        if key not in self._variants:
            if not self._deciding:
                try:
                    return self._general.run(inputs, sizes, out, on_device)
                except InputError:
                    pass  # If the fault is the caller's, it is found again below.
            given = [(name, dense(np.asarray(array))) for name, array in inputs.items()]
            made = Executable(self._model.graph_for(given, list(sizes.items())), self._settings)
            self._variants = dict([*self._variants.items(), (key, made)][-_MOST_VARIANTS:])
        executable = self._variants[key]
        # What the variant has fixed is no longer an input or a size of its graph.
        inputs = {name: array for name, array in inputs.items() if name not in self._deciding}
        sizes = {name: value for name, value in sizes.items() if name in executable.graph.sizes}
        return executable.run(inputs, sizes, out, on_device)


# A Dask worker gets the same program with every task, and should build it once.
@functools.lru_cache(maxsize=16)
def _receive(kind: type[Program], origin: Any, settings: Settings) -> Program:
    return kind(origin, settings)


def _checked(sizes: Mapping[str, Any]) -> dict[str, int]:
    for name, value in sizes.items():
        if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
            raise InputError(f"size `{name}` must be a whole number from 0 up, not {value!r}")
    return dict(sizes)


def _ports(ports: list[tuple[str, str, list[Any]]]) -> dict[str, Port]:
    return {
        name: Port(BY_NAME[dtype], tuple(n if isinstance(n, int) else str(n) for n in shape))
        for name, dtype, shape in ports
    }


def parse(
    text: str,
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Program:
    """Reads a graph in the `.kf` language. The options are those of `jit`."""
    return Program(text, Settings(device, target, interpret))


def load(
    path: str | os.PathLike[str],
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Program:
    """Opens an `.onnx` model, or else a `.kf` file. The options are those of `jit`."""
    file, settings = Path(path), Settings(device, target, interpret)
    contents = file.read_bytes()
    if file.suffix.lower() == ".onnx":
        try:
            return _Model(contents, settings)
        except Error:
            # Its weights may be in files beside it. If not, this error names the file.
            return _Model(file.resolve(), settings)
    try:
        return Program(contents.decode(), settings)
    except UnicodeDecodeError:
        raise FileError(f"{file} is not text, and its name does not end in .onnx") from None
    except GraphError as error:
        raise GraphError(f"{file}: {error}") from None
