"""The decorator that compiles NumPy functions."""

import functools
import sys
import types
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, Generic, TypeVar, overload

from . import _core, _tree
from ._arguments import Arguments, parameters
from ._capture.live_run import Once
from ._capture.nodes import Wrapper
from ._capture.substitutes import substitute
from ._capture.traces import Traces
from ._capture.writes import may_change_state
from ._errors import Error, UnsupportedError
from ._executable import Executable, Settings, Target
from ._out import places
from ._pickling import dump_code, load_code, reads, reduced
from ._trace.assignment import deliver
from ._trace.context import ACTIVE
from ._trace.made import promoted
from ._trace.refusals import locate
from ._trace.tracer import array
from ._traced import Traced

R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Function(Wrapper, Generic[R]):
    """A function that `jit` has wrapped. Only `jit` makes one.

    Threads may share it, and it pickles.
    """

    def __init__(self, function: Callable[..., R], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings = function, settings
        self._has_own_out = any(parameter.name == "out" for parameter in parameters(function))
        self._traces = Traces(function, settings)

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        """Calls it. `out=` takes an array for each result, unless the function has its own."""
        out = None if self._has_own_out else kwargs.pop("out", None)
        if ACTIVE.get() is not None:
            return _inline(substitute(self._function)(*args, **kwargs), out)
        call = Arguments(args, kwargs)
        traced, slots = self._find(call)
        return traced.run(call, slots, out)

    def _find(self, call: Arguments) -> tuple[Traced, list[Any]]:
        try:
            # A trace converts constants and numbers, which the host's flush-to-zero would change.
            return _core.in_default_mode(self._traces.find, call)
        except Error as error:
            locate(error, self._function)
            raise

    def _executable(self, args: Any, kwargs: Any) -> tuple[Executable, dict[str, int], Traced]:
        traced, slots = self._find(Arguments(args, kwargs))
        traced.cancel()
        if traced.executable is None:
            raise UnsupportedError("the function computes no array, so it has no graph")
        return traced.executable, traced.sizes(slots), traced

    def graph(self, /, *args: Any, **kwargs: Any) -> str:
        """The graph for these arguments, in the `.kf` language."""
        return str(self._executable(args, kwargs)[0].graph)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The OpenCL C for these arguments."""
        executable, sizes, _ = self._executable(args, kwargs)
        return executable.plan(sizes).source

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What is fused for these arguments, and for each cut why and at what cost."""
        executable, sizes, traced = self._executable(args, kwargs)
        text = executable.plan(sizes).explanation
        if isinstance(traced, Once):
            text += f"\nThe function's Python code runs at each call, as {traced.cause}.\n"
        return text

    @property
    def traces(self) -> int:
        """How many traces it holds."""
        return len(self._traces)

    @property
    def builds(self) -> int:
        """How many programs the driver has built or loaded for it."""
        return self._traces.programs.builds

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _importable_name(self) -> str | None:
        """The name by which another process finds it in its module."""
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        found = functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), module)
        return name if found is self and self.__module__ != "__main__" else None

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._importable_name() or reduced(
            "function", *dump_code(self._function, _reduce_inner), *astuple(self._settings)
        )

    def __repr__(self) -> str:
        return f"kfuse.jit({self._function!r})"


@reads("function")
def _read(pickled: bytes, python: str | None, *settings: Any) -> Function[Any]:
    shared, has_state = _read_once(pickled, python, *settings)
    if not has_state:
        return shared
    own = _read_inner(load_code(pickled, python), *settings)
    own._traces.programs = shared._traces.programs
    return own


# A Dask worker gets the same function with every task, and should trace it once.
@functools.lru_cache(maxsize=64)
def _read_once(pickled: bytes, python: str | None, *settings: Any) -> tuple[Function[Any], bool]:
    function = load_code(pickled, python)
    return _read_inner(function, *settings), may_change_state(function)


def _reduce_inner(item: Any) -> Any:
    """A `Function` that the code refers to joins the same pickle, since it may call itself."""
    if isinstance(item, Function) and not item._importable_name():
        return reduced("inner function", item._function, *astuple(item._settings))
    return NotImplemented


@reads("inner function")
def _read_inner(function: Callable[..., Any], *settings: Any) -> Function[Any]:
    return Function(function, Settings(*settings))


def _inline(result: Any, out: Any) -> Any:
    """The result of a call from inside another trace."""
    if out is None:
        return result
    results: list[Any] = []
    structure = _tree.flatten(result, results)
    pairs = zip(results, places(out, structure), strict=True)
    return _tree.unflatten(
        structure, (x if to is None else deliver(array(x), promoted(to)) for x, to in pairs)
    )


@overload
def jit(
    function: Callable[..., T],
    /,
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Function[T]: ...
@overload
def jit(
    *, device: str | int | None = None, target: Target | None = None, interpret: bool = False
) -> Callable[[Callable[..., T]], Function[T]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Any:
    """Compiles a NumPy function into fused kernels, at its first call with each kind of arguments.

    What it reads through objects, closures and globals is current at each call. If it draws random
    numbers or assigns to any of those, its Python code runs at each call.

    `device` is an index into `devices()`, `cpu`, `gpu` or a part of a name; without it,
    `KFUSE_DEVICE` or else the first GPU or other device that suits the function is used. `target`
    forces a family of schedules. `interpret` runs the unfused interpreter, which gives the same
    bits with no OpenCL.
    """
    settings = Settings(device, target, interpret)
    if function is None:
        return functools.partial(jit, device=device, target=target, interpret=interpret)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Function(function._function if isinstance(function, Function) else function, settings)
