"""The trace that this thread is making, and the table of the NumPy functions that it knows."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .._errors import UnsupportedError
from . import advice
from .naming import assigned_name
from .recording import Recording, Value
from .tape import Tape
from .unwatched import unwatched

Implementation = Callable[..., Any]
F = TypeVar("F", bound=Implementation)


@dataclass(eq=False)
class Trace:
    """What one run of a function has recorded so far."""

    tape: Tape
    recording: Recording = field(default_factory=Recording)
    # Each named size's slot in the tape.
    sizes: dict[str, int] = field(default_factory=dict)
    # The slots of the sizes that some array has, and not only an int argument.
    axes: set[int] = field(default_factory=set)
    # The slots of the call's numbers that the function needed the very values of.
    pinned: set[int] = field(default_factory=set)
    # The inputs that are not arguments: scalars from the tape, and arrays that were captured.
    scalars: dict[int, Value] = field(default_factory=dict)
    arrays: dict[Value, Any] = field(default_factory=dict)
    # The elements of each value that is written out in the graph, or the one that they all equal.
    literals: dict[Value, Any] = field(default_factory=dict)
    # Tells the arrays that will not change before the graph has run, and so need no copy.
    is_steady: Callable[[Any], bool] = lambda array: False
    # What is made once for the whole trace.
    memo: dict[Hashable, Any] = field(default_factory=dict)
    # The name for new values, where the traced code's variables have none to offer.
    label: str | None = None
    # While a call of the user's is dispatched, the variable that their statement assigns to.
    target: str | None = None
    # Whether the thread has a trace function, and that is kfuse's alone.
    is_watched: bool = False
    # Whether it has made a selection, for which some functions have a shortcut.
    has_selections: bool = False
    # The refusal for the very value of a number that the kernels compute, other than a length.
    unknown_number: str | None = None
    # While the function runs with guises for its ordinary arrays, the `made.Adoption` of those.
    adoption: Any = None
    # Whether one of those has moved into the graph.
    has_promoted: bool = False
    # Where the function last needed the elements of a stand-in, and what it was told.
    refused: tuple[Hashable, str] | None = None
    # When each body of a loop or a branch that the function is in began.
    bodies: list[int] = field(default_factory=list)
    is_in_loop: bool = False
    # What forgets the views that those bodies have read anew, whose values end with them.
    forgetters: list[Callable[[], None]] = field(default_factory=list)
    # Whether Python's loops may be rolled up.
    rolls: bool = True

    def check_write(self, born: int) -> None:
        """For a write to an array that was made then."""
        if self.bodies and born < self.bodies[-1]:
            raise UnsupportedError(
                "the body of a loop or a branch writes to an array from outside it; pass that "
                "array in the state or as an operand, write to it there, and return it"
            )

    def next_label(self) -> str:
        """The name for a value that is recorded now."""
        return self.label or self.target or assigned_name()

    def borrow(self, array: Any) -> Value | None:
        """An input that reads the array where it is, if that is safe."""
        if not self.is_steady(array):
            return None
        key = array.ctypes.data, array.dtype, array.shape, array.strides
        if key not in self.memo:
            self.memo[key] = self.recording.input("captured", array.dtype, array.shape)
            self.arrays[self.memo[key]] = array
        return self.memo[key]

    def note_constant(self, value: Value, array: Any) -> None:
        """Remembers what a literal holds, so that it can become an input."""
        source = value.operands[0] if value.operands else value
        if source.call is not None and array.size:
            self.literals[value] = np.array(array if source is value else array.flat[0])


ACTIVE: ContextVar[Trace | None] = ContextVar("kfuse trace", default=None)
# Takes the place of the recording in the values of a body that has ended.
ENDED = Recording()
_FUNCTIONS: dict[Any, tuple[Callable[..., Any], inspect.Signature]] = {}
_SHORTCUTS: dict[Any, Implementation] = {}


def current(owner: object = None) -> Trace:
    """The trace in progress, which must be the one whose recording or tape is `owner`."""
    trace = ACTIVE.get()
    if owner is ENDED:
        raise UnsupportedError(
            "a value of the body of a loop or a branch is used outside it; make it a part of the "
            "state or the result, and keep the body from changing Python's objects"
        )
    if trace is None or owner not in (None, trace.recording, trace.tape):
        raise UnsupportedError(
            "a traced value was used outside the call that made it; return it from the function"
        )
    return trace


def implements(*functions: Any) -> Callable[[F], F]:
    """Registers what stands in for `functions` when an argument is traced.

    One of a library that kfuse does not import is given by its public dotted name.
    """

    def register(implementation: F) -> F:
        entry = implementation, inspect.signature(implementation)
        _FUNCTIONS.update(dict.fromkeys(functions, entry))
        return implementation

    return register


def shortcut(*functions: Any) -> Callable[[F], F]:
    """Registers a way to spare a selection its gather. It is given the implementation first."""

    def register(way: F) -> F:
        _SHORTCUTS.update(dict.fromkeys(functions, way))
        return way

    return register


def is_implemented(function: Any) -> bool:
    if function not in _FUNCTIONS and type(function) is types.FunctionType:
        name = f"{str(function.__module__).partition('._')[0]}.{function.__name__}"
        if name in _FUNCTIONS:
            _FUNCTIONS[function] = _FUNCTIONS[name]
    return function in _FUNCTIONS


def signature_of(function: Any) -> inspect.Signature:
    return _FUNCTIONS[function][1]


def dispatch(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls what stands in for `function`."""
    if function not in _FUNCTIONS:
        raise UnsupportedError(advice.cannot_trace(f"{function.__module__}.{function.__name__}"))
    implementation, signature = _FUNCTIONS[function]
    trace = ACTIVE.get()
    if trace and trace.has_selections and function in _SHORTCUTS:
        implementation = functools.partial(_SHORTCUTS[function], implementation)
    try:
        if trace is None or trace.target is not None:
            return implementation(*args, **kwargs)
        try:
            trace.target = trace.label or assigned_name()
            if trace.adoption is not None:
                args, kwargs = trace.adoption.prepare(function, args, kwargs)
            if trace.is_watched:
                return unwatched(implementation, args, kwargs)
            return implementation(*args, **kwargs)
        finally:
            trace.target = None
    except TypeError:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            name = f"{function.__module__}.{function.__name__}"
            raise UnsupportedError(
                f"kfuse cannot trace this call of {name}: {error}; it takes {_spelled(signature)}"
            ) from None
        raise


def _spelled(signature: inspect.Signature) -> str:
    return ", ".join(f"`{name}`" for name in signature.parameters)
