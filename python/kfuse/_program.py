"""Graphs that come from `.kf` text, and calls of them."""

import functools
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from . import _core
from ._arrays import DeviceArray, host
from ._dtypes import BY_NAME, DType
from ._errors import InputError, UnsupportedError
from ._executable import Executable, Settings
from ._pickling import reads, reduced
from ._plain import plain


@dataclass(frozen=True)
class Port:
    """The `dtype` and `shape` of an input or an output.

    A length that depends on named sizes is text, such as `n - 2`.
    """

    dtype: DType
    shape: tuple[int | str, ...]


class Program:
    """A graph that `load` or `parse` has read. Only they make one.

    Threads may share it, and it pickles.
    """

    _KIND = "graph"

    def __init__(self, origin: Any, settings: Settings) -> None:
        self._origin, self._settings = origin, settings
        self._executable: Executable | None = None
        self._dtypes = self._input_types()

    def _read(self) -> _core.Graph:
        return _core.Graph.parse(self._origin)

    def _input_types(self) -> dict[str, DType]:
        return {name: port.dtype for name, port in self.inputs.items()}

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
        """The outputs, in the order in which a call returns them."""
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

        outs = {name: out for name, out in take("out").items() if out is not None}
        return _checked(take("sizes")), outs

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
        dtype = self._dtypes.get(name)
        try:
            if type(value) in (bool, int, float, list, tuple) and dtype is not None:
                if plain(value).dtype.kind != "f" or dtype.kind not in "biu":
                    return _core.in_default_mode(functools.partial(np.asarray, dtype=dtype), value)
            return host(value)
        except (ValueError, OverflowError) as error:
            raise InputError(f"input `{name}`: {error}") from None
        except TypeError as error:
            raise UnsupportedError(f"input `{name}`: {error}") from None

    def build(self, /, **sizes: int | range) -> None:
        """Builds now, and caches, what calls will need for these values of each named size."""
        ranges = []
        for name, values in sizes.items():
            ends = (
                sorted([values[0], values[-1]])
                if isinstance(values, range) and values
                else [values]
            )
            first, last = (_checked({name: end})[name] for end in (ends[0], ends[-1]))
            ranges.append((name, first, last))
        self._general.build(ranges)

    @property
    def builds(self) -> int:
        """How many times it has had the driver build or load new kernels."""
        return self._executable.builds if self._executable else 0

    def source(self, /, **sizes: int) -> str:
        """The OpenCL C for these sizes. One that is left out is 4096."""
        return self._general.plan(_checked(sizes)).source

    def explain(self, /, **sizes: int) -> str:
        """What is fused at these sizes, and for each cut why and at what cost."""
        return self._general.plan(_checked(sizes), to_explain=True).explanation

    def graph(self) -> str:
        """The graph in the `.kf` language."""
        return str(self._general.graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self._KIND, self._origin, *astuple(self._settings))

    def __repr__(self) -> str:
        return f"<kfuse.Program of {', '.join(self._dtypes)}>"


def read_pickles_of(kind: type[Program]) -> None:
    # A Dask worker gets the same program with every task, and should build it once.
    @reads(kind._KIND)
    @functools.lru_cache(maxsize=16)
    def read(origin: Any, *settings: Any) -> Program:
        return kind(origin, Settings(*settings))


read_pickles_of(Program)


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
