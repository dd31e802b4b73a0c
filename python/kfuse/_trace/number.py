"""Stand-ins for the numbers that may differ between calls: float arguments, and freed sizes.

Arithmetic on them is Python's own, done on the host at each call. Whatever needs the very value,
such as `range(n)`, gets it, and the trace then serves only calls with that value.

A length that the data gives has no value on the host. Arithmetic on it is done in the graph, and
whatever needs its very value is refused.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Dim
from .context import ACTIVE, current, dispatch
from .refusals import refusal
from .tape import Tape

# What a found size is taken to be where NumPy validates a call. Many numbers divide it.
_FOUND_HINT = 5040
# A function and its operands.
Recipe = tuple[Callable[..., Any], tuple[Any, ...]]


class Number:
    """A slot of the tape. `dim` is its value in terms of named sizes, where it has one.

    One that depends on the data has the `recipe` that computes it, and its slot has only its type.
    """

    __slots__ = ("dim", "origins", "recipe", "slot", "tape")

    def __init__(
        self,
        tape: Tape,
        slot: int,
        origins: frozenset[int],
        dim: Dim | int | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        self.tape, self.slot, self.origins, self.dim, self.recipe = tape, slot, origins, dim, recipe

    @property
    def hint(self) -> Any:
        """Its value in the call that is being traced."""
        return self.tape.slots[self.slot]

    # With this, `isinstance(axis, int)` goes the way that it would without tracing.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.hint)

    def pin(self) -> Any:
        """Its value, to which the trace is tied from now on."""
        self._require_known()
        if self.tape.is_finished:
            return self.hint  # A logging handler may format its message much later.
        current(self.tape).pinned.update(self.origins)
        self.tape.compute(_same, self.slot, self.tape.constant(self.hint), guard=True)
        return self.hint

    def _require_known(self) -> None:
        if self.recipe:
            trace = ACTIVE.get()
            if trace and trace.unknown_number and self.dim is None:
                raise refusal(trace.unknown_number)
            raise refusal(
                "a length that depends on the data is not known while tracing, so len, range, int "
                "and a branch cannot have it; x.shape[0] and x.size work in arithmetic, in "
                "np.where and kfuse.cond, in slices and in shapes, as in "
                "np.arange(x.size, like=x). If a function of NumPy's needs the length, as "
                "np.convolve and np.gradient do, return the array and pass it to another jit "
                "function"
            )

    def __bool__(self) -> bool:
        self._require_known()
        truth = bool(self.hint)
        if not self.tape.is_finished:
            current(self.tape).tape.compute(bool if truth else operator.not_, self.slot, guard=True)
        return truth

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __hash__(self) -> int:
        return hash(self.pin())

    def __format__(self, spec: str) -> str:
        return repr(self) if self.recipe and not spec else format(self.pin(), spec)

    def __repr__(self) -> str:
        return "<depends on the data>" if self.recipe else repr(self.pin())

    def __str__(self) -> str:
        return repr(self) if self.recipe else str(self.pin())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.hint, name):
            raise AttributeError(f"{type(self.hint).__name__!r} object has no attribute {name!r}")
        return getattr(self.hint if name in ("dtype", "shape", "ndim") else self.pin(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.nout == 1 and not kwargs and all(map(_is_scalar, inputs)):
            return compute(ufunc, *inputs)
        return dispatch(np.ufunc, ufunc, method, inputs, kwargs)

    def __round__(self, digits: int | None = None) -> "Number":
        return compute(round, self, digits)

    def __divmod__(self, other: Any) -> Any:
        return compute(operator.floordiv, self, other), compute(operator.mod, self, other)


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    """The result of a pure function of numbers, to be computed again at each call."""
    operands = tuple(x.pin() if type(x) is Number and x.tape.is_finished else x for x in operands)
    numbers = [operand for operand in operands if type(operand) is Number]
    if not numbers:
        return function(*operands)
    tape = [current(number.tape) for number in numbers][0].tape
    if any(number.recipe for number in numbers):
        return _from_data(tape, function, operands)
    slots = [x.slot if type(x) is Number else tape.constant(_plain(x)) for x in operands]
    origins = frozenset().union(*(number.origins for number in numbers))
    try:
        slot = tape.compute(function, *slots)
    except Exception:
        # The function may catch this, and then its trace is right only for these values.
        for number in numbers:
            number.pin()
        raise
    return Number(tape, slot, origins, _dim(function, operands))


def _from_data(tape: Tape, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    """As `compute`, where an operand depends on the data."""
    if function in _COMPARISONS and (gap := _dim(operator.sub, operands)) is not None:
        low, high = bounds(gap)
        answers = {function(end, 0) for end in (low, high, max(low, min(high, 0)))}
        if len(answers) == 1:
            return answers.pop()
    if (dim := _dim(function, operands)) is not None:
        return length(dim)
    with np.errstate(all="ignore"):
        model = function(*(type(x.hint)(1) if is_found(x) else hint(x) for x in operands))
    return Number(tape, tape.constant(model), frozenset(), None, (function, operands))


def of_kernels(model: float, scalar: Any) -> Number:
    """A Python number of the model's type, which only the kernels know, from a traced scalar."""
    tape = current().tape
    return Number(tape, tape.constant(model), frozenset(), None, (lambda: scalar, ()))


def is_found(value: Any) -> bool:
    """Whether it is a number that depends on the data."""
    return type(value) is Number and value.recipe is not None


def bounds(dim: Any) -> tuple[int, int]:
    """The least and the greatest value that a length may have."""
    return (dim, dim) if isinstance(dim, int) else dim.bounds


def length(dim: Dim | int) -> Any:
    """The length of an axis as traced code sees it: an int, or a `Number`."""
    if isinstance(dim, int):
        return dim
    trace, names = current(), dim.sizes
    if dim not in trace.memo and trace.recording.is_found(dim):
        sizes, known = trace.sizes, trace.tape.slots
        model = dim.evaluate(*(known[sizes[n]] if n in sizes else _FOUND_HINT for n in names))
        slot = trace.tape.constant(model)
        trace.memo[dim] = Number(trace.tape, slot, frozenset(), dim, (length, (dim,)))
    if dim not in trace.memo:
        slots = [trace.sizes[name] for name in names]
        slot = trace.tape.compute(dim.evaluate, *slots)
        trace.memo[dim] = Number(trace.tape, slot, frozenset(slots), dim)
    return trace.memo[dim]


def hint(value: Any) -> Any:
    """A value as it is in the call that is being traced, for what depends only on its type."""
    return value.hint if type(value) is Number else value


def _dim(function: Callable[..., Any], operands: tuple[Any, ...]) -> Dim | int | None:
    dims: list[Any] = [x.dim if type(x) is Number else x for x in operands]
    if not all(type(dim) is Dim or (type(dim) is int and abs(dim) < 2**32) for dim in dims):
        return None
    if function is operator.neg:
        return Dim.combine("-", 0, dims[0])
    symbol = _SYMBOLS.get(function)
    return Dim.combine(symbol, *dims) if symbol else None


def _is_scalar(value: Any) -> bool:
    # Not `isinstance`, for which a traced scalar is one of NumPy's.
    return issubclass(type(_plain(value)), Number | int | float | np.generic)


def _plain(value: Any) -> Any:
    return value[()] if type(value) is np.ndarray and value.ndim == 0 else value


def _same(a: Any, b: Any) -> bool:
    return a == b if type(a) is int else repr(a) == repr(b)


_COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
_SYMBOLS: dict[Any, str] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.floordiv: "//",
    operator.mod: "%",
}


def _binary(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Number, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        return compute(function, other, self) if reflected else compute(function, self, other)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: compute(function, self)


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(Number, f"__{_name}__", _binary(getattr(operator, f"__{_name}__"), False))
    setattr(Number, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), True))
for _name in "lt le gt ge eq ne".split():
    setattr(Number, f"__{_name}__", _binary(getattr(operator, _name), False))
for _name in "neg pos abs invert".split():
    setattr(Number, f"__{_name}__", _unary(getattr(operator, _name)))
for _name in "floor ceil trunc".split():
    setattr(Number, f"__{_name}__", _unary(getattr(math, _name)))
