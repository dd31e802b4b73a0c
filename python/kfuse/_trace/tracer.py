"""The stand-in for an array, and the means to turn whatever meets it into values of the graph."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._dtypes import FLOATS, DType, supported
from .._errors import UnsupportedError
from . import storage
from .context import current, dispatch
from .draft import Value
from .naming import assigned_name
from .number import Number, compute, hint, length
from .storage import Cell, Window

# A captured array with more elements is an input of the graph, and not a literal in it.
_MOST_IN_LITERAL = 64
_METHODS = frozenset(
    "all any argmax argmin astype clip conj conjugate copy cumprod cumsum diagonal dot max mean min"
    " prod ravel repeat round squeeze std sum swapaxes take trace var".split()
)


class Tracer(NDArrayOperatorsMixin):
    """An array whose type and shape are known, and whose elements are not."""

    __slots__ = ("_source", "_value", "cell", "window")

    def __init__(self, value: Value, cell: Cell | None = None, window: Window | None = None):
        self.cell, self.window = cell or Cell(value), window
        self.cell.holders += 1
        self._value, self._source = value, self.cell.value

    def __del__(self) -> None:
        self.cell.holders -= 1

    @property
    def value(self) -> Value:
        """What it holds now."""
        current(self._value.draft)
        if self._source is not self.cell.value:
            self._value, self._source = storage.read(self.cell, self.window), self.cell.value
        return self._value

    def assign(self, new: Any) -> None:
        """`self[...] = new`."""
        value = op("broadcast_to", array(new, self.dtype), self._value.shape).value
        if self.cell.holders == 1 and not self.cell.is_argument:
            self.cell, self.window = Cell(value, holders=1), None
        else:
            storage.write(self.cell, self.window, value)
        self._value, self._source = value, self.cell.value

    def through(self, window: Window) -> "Tracer":
        """A view of it."""
        window = dataclasses.replace(window, parent=self.window)
        return Tracer(window.read(self.value), self.cell, window)

    @property
    def is_scalar(self) -> bool:
        """Whether NumPy would have a scalar here, as it does for each result without axes."""
        return self.ndim == 0 and self.window is None and not self.cell.is_argument

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(length, self._value.shape))

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        return dispatch(np.transpose, self)

    @property
    def mT(self) -> Any:
        return dispatch(np.swapaxes, self, -1, -2)

    @property
    def real(self) -> "Tracer":
        return self

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return dispatch(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return dispatch(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return dispatch(np.ravel, self, order).copy()

    def fill(self, value: Any) -> None:
        self.assign(value)

    def view(self, dtype: Any) -> "Tracer":
        wanted = supported(dtype)
        return self.through(
            Window(
                "view",
                lambda x: op("bitcast", x, wanted).value,
                lambda old, new: op("bitcast", new, old.dtype).value,
            )
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _METHODS:
            return lambda *args, **kwargs: dispatch(getattr(np, name), self, *args, **kwargs)
        if name in ("item", "tolist"):
            self._refuse(f"call .{name}() on")
        raise AttributeError(f"kfuse cannot trace the attribute `{name}` of an array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch(np.ufunc, ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return dispatch(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        dispatch(operator.setitem, self, key, value)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __round__(self, digits: int = 0) -> Any:
        return dispatch(np.round, self, digits)

    def __copy__(self, memo: object = None) -> "Tracer":
        return Tracer(self.value)

    __deepcopy__ = __copy__

    def __bool__(self) -> bool:
        self._refuse("branch on", "use np.where, np.maximum or the operators &, | and ~")

    def __float__(self) -> float:
        self._refuse("make a Python number of", "use NumPy's functions in place of math's")

    __int__ = __index__ = __complex__ = __float__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self._refuse(
            "make a real array of",
            "np.asarray and np.array take `like=x`, np.zeros_like(x) can be assigned to, "
            "and np.take(table, x) looks up",
        )

    def _refuse(self, action: str, advice: str = "return it instead") -> NoReturn:
        raise UnsupportedError(
            f"cannot {action} {self!r}, whose elements are not known while tracing; {advice}"
        )

    def __repr__(self) -> str:
        value = self._value
        name = "" if value.label == "result" else f"`{value.label}` "
        sources = dict.fromkeys(f"`{operand.label}`" for operand in _named_sources(value))
        origin = f", from {' and '.join(sources)}" if sources else ""
        return f"the traced array {name}({value.type}{origin})"


def _named_sources(value: Value) -> list[Value]:
    """The nearest values under an unnamed one that have names."""
    found: list[Value] = []
    stack = [value] if value.label == "result" else []
    for _ in range(32):
        for operand in stack.pop().operands if stack else ():
            (stack if operand.label == "result" else found).append(operand)
    return found[:3]


def op(function: str, *args: Any, **named: Any) -> Tracer:
    """Calls a function of the language. A `Number` among the arguments is taken as a size."""
    trace = current()
    named = {key: _argument(arg) for key, arg in named.items()}
    label = trace.label or assigned_name()
    return Tracer(trace.draft.call(label, function, _argument(args), named))


def _argument(item: Any) -> Any:
    if type(item) is Tracer:
        return item.value
    if type(item) is Number:
        return item.pin() if item.dim is None else item.dim
    if isinstance(item, list | tuple):
        return [_argument(part) for part in item]
    if isinstance(item, slice):
        return slice(*_argument((item.start, item.stop, item.step)))
    return item.item() if isinstance(item, np.generic) else item


def is_weak(operand: Any) -> bool:
    """Whether it is a Python number, which takes the type of the array beside it."""
    return type(hint(operand)) in (int, float)


def result_type(*operands: Any) -> DType:
    """The type that NumPy promotes to."""
    return supported(np.result_type(*(hint(x) if is_weak(x) else dtype_of(x) for x in operands)))


def dtype_of(operand: Any) -> DType:
    if type(operand) is not Tracer and _holds_traced(operand):
        operand = hint(operand) if type(operand) is Number else array(operand)
    return operand.dtype if type(operand) is Tracer else np.asarray(operand).dtype


def array(operand: Any, dtype: Any = None) -> Tracer:
    """`np.asarray(operand, dtype)`, as a traced array."""
    wanted = None if dtype is None else supported(dtype)
    if type(operand) is Tracer:
        return (
            operand if wanted is None or wanted == operand.dtype else op("astype", operand, wanted)
        )
    if type(operand) is Number:
        return _scalar(operand, supported(dtype_of(operand)) if wanted is None else wanted)
    if _holds_traced(operand):
        wanted = np.result_type(*map(dtype_of, operand)) if wanted is None else wanted
        return op("stack", [array(item, wanted) for item in operand])
    if isinstance(operand, np.ma.MaskedArray):
        raise UnsupportedError("kfuse cannot trace a masked array")
    known = np.asarray(operand, wanted)
    return _constant(np.asarray(known, supported(known.dtype)))


def _holds_traced(operand: Any) -> bool:
    if type(operand) in (list, tuple):
        return any(map(_holds_traced, operand))
    return type(operand) in (Tracer, Number)


def _scalar(number: Number, dtype: DType) -> Tracer:
    trace = current(number.tape)
    converted = compute(np.asarray, number, dtype)
    if number.dim is not None and number.origins <= trace.axes:
        # The graph must know that this is a length, to be run in batches along it.
        bool(compute(np.ndim, converted))  # An int that overflows the type is still an error.
        return op("astype", number, dtype)
    if converted.slot not in trace.scalars:
        trace.scalars[converted.slot] = trace.draft.input("number", dtype, ())
    return Tracer(trace.scalars[converted.slot])


def _constant(known: Any) -> Tracer:
    dtype = known.dtype
    bits = known.view(f"u{dtype.itemsize}")
    if known.size == 0:
        return op("zeros", known.shape, dtype)
    if known.ndim > 0 and (bits == bits.flat[0]).all():
        return op("broadcast_to", _constant(known[(0,) * known.ndim + (...,)]), known.shape)
    if known.size <= _MOST_IN_LITERAL:
        return op("asarray", (known.astype(float) if dtype in FLOATS else known).tolist(), dtype)
    trace = current()
    key = dtype, known.shape, known.tobytes()
    if key not in trace.memo:
        trace.memo[key] = trace.draft.input("captured", dtype, known.shape)
        trace.arrays[trace.memo[key]] = np.frombuffer(key[2], dtype).reshape(known.shape)
    return Tracer(trace.memo[key])


def deliver(result: Any, out: Any, casting: Any = "same_kind") -> Tracer:
    """The result of a function that takes `out=`."""
    if out is None:
        return result
    if type(out) is not Tracer:
        raise UnsupportedError(
            "kfuse cannot write a traced value into an array that is not traced; "
            "write `a = a + b`, or make the array with np.zeros_like(x, shape=...)"
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast {result.dtype} to {out.dtype} with casting rule {casting!r}")
    out.assign(result)
    return out


def _in_place(name: str) -> Callable[[Tracer, Any], Any]:
    update, plain = getattr(Tracer, f"__i{name}__"), getattr(Tracer, f"__{name}__")

    def method(self: Tracer, other: Any) -> Any:
        # `+=` replaces a scalar, and does not change it.
        return (plain if self.is_scalar else update)(self, other)

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(Tracer, f"__i{_name}__", _in_place(_name))
