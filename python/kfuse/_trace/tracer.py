"""The stand-in for an array, and the means to turn whatever meets it into values of the graph."""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._dtypes import FLOATS, INTEGERS, DType, supported, widened
from .._errors import GraphError
from .._faults import Fault
from .._guises import ArrayGuise, content
from .._plain import check_callers, check_plain, plain
from . import advice, storage
from .context import ACTIVE, current, dispatch
from .naming import assigned_name
from .number import Number, compute, hint, is_found, length
from .recording import Shape, Value
from .refusals import conversion, refusal
from .storage import Cell, ViewOp

# What a recording takes as it is.
_READY = frozenset([Value, int, float, bool, str, type(None), type(...)])
# A captured array with more elements is an input of the graph, and not a literal in it.
_MOST_IN_LITERAL = 64
_METHODS = frozenset(
    "all any argmax argmin astype conj conjugate cumprod cumsum diagonal dot max mean min prod"
    " ravel repeat round squeeze std sum swapaxes take trace var"
    " argpartition argsort nonzero put searchsorted".split()
)
# The attributes that only arrays have, or only scalars.
_OF_ONE_KIND = frozenset(dir(np.ndarray)).symmetric_difference(dir(np.float32))
# Traced code must not find these, as `getattr(x, "value", x)` would.
_OURS = frozenset("assign cell is_scalar through value view_op".split())
_RETURN = "return it, and do so outside the jit function"
_INSTEAD = {
    "item": "leave out `.item()`, as a traced scalar computes as a number does",
    "tolist": "write `list(x)` for a list of its traced elements or rows",
    "flat": "read from `x.ravel()`, and write with `np.put(x, positions, values)`",
}


class _Unlisted(type):
    """Hides a class's methods from `Iterable` and its like, which then go by `__class__` alone."""

    __mro__ = property(lambda cls: ())  # type: ignore


class Tracer(NDArrayOperatorsMixin, metaclass=_Unlisted):  # type: ignore[metaclass]
    """An array or a NumPy scalar whose type and shape are known, and whose elements are not."""

    __slots__ = ("_source", "_value", "cell", "is_scalar", "view_op")

    def __init__(
        self,
        value: Value,
        cell: Cell | None = None,
        view_op: ViewOp | None = None,
        is_scalar: bool = False,
        is_read: bool = True,
    ):
        """Unless `is_read`, `value` has only the type and the rank, until the view is needed."""
        cell = cell or Cell(value)
        cell.holders += 1
        self.cell, self.view_op, self.is_scalar = cell, view_op, is_scalar
        self._value, self._source = value, cell.value if is_read else None

    # With this, `isinstance` and `match` go the way that they would without tracing.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    def __del__(self) -> None:
        _cell(self).holders -= 1

    @property
    def value(self) -> Value:
        """What it holds now."""
        cell, trace = _cell(self), ACTIVE.get()
        if trace is None or trace.recording is not cell.value.recording:
            current(cell.value.recording)
        if _source(self) is not cell.value:
            self._value, self._source = storage.read(cell, self.view_op), cell.value
        return _last_value(self)

    @property
    def _dims(self) -> Shape:
        return (self._value if self._source else self.value).shape

    def assign(self, new: Any) -> None:
        """`self[...] = new`."""
        self.cell.claim()
        shape = self._dims
        value = op("broadcast_to", fitted(array(new, self.dtype), shape), shape).value
        is_alone = self.cell.holders == 1 and not self.cell.is_argument
        if is_alone and storage.is_writable(self.view_op):
            self.cell, self.view_op = Cell(value, holders=1), None
        else:
            storage.write(self.cell, self.view_op, value)
        self._value, self._source = value, self.cell.value

    def through(self, view_op: ViewOp) -> "Tracer":
        """A view of it, or of a copy if it is a scalar."""
        if self.is_scalar:
            return Tracer(_value(self)).through(view_op)
        view_op = ViewOp(view_op.name, view_op.read, view_op.write, view_op.may_copy, self.view_op)
        return Tracer(view_op.read(_value(self)), _cell(self), view_op)

    @property
    def dtype(self) -> DType:
        return _last_value(self).dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._refuse("assign .dtype of", "write `x = x.view(dtype)`")

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(length, self._dims))

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._refuse("assign .shape of", "write `x = x.reshape(shape)`")

    @property
    def ndim(self) -> int:
        return len(_last_value(self).shape)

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

    @real.setter
    def real(self, value: Any) -> None:
        self[...] = value

    @property
    def imag(self) -> Any:
        return dispatch(np.imag, self)

    @property
    def device(self) -> str:
        return "cpu"

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    def copy(self, order: str = "C") -> "Tracer":
        return self.__copy__() if self._source else dispatch(np.copy, self)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **kwargs: Any) -> Any:
        return dispatch(np.clip, self, min, max, *args, **kwargs)

    def reshape(self, shape: Any, /, *more: Any, **options: Any) -> Any:
        return dispatch(np.reshape, self, (shape, *more) if more else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return dispatch(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return dispatch(np.ravel, self, order).copy()

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return dispatch(np.compress, condition, self, *args, **kwargs)

    def sort(self, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
        if not self.is_scalar:
            self.assign(dispatch(np.sort, self, operator.index(axis), *args, **kwargs))

    def partition(self, kth: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
        self.assign(dispatch(np.partition, self, kth, operator.index(axis), *args, **kwargs))

    def fill(self, value: Any) -> None:
        if array(value).ndim:
            raise ValueError("setting an array element with a sequence.")
        if not self.is_scalar:
            self.assign(assigned(value, self.dtype))

    def view(self, dtype: Any = None) -> "Tracer":
        dtype = content(dtype)
        if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
            if dtype is not np.ndarray:
                self._refuse(f"make a {dtype.__name__} of", _RETURN)
            dtype = None
        wanted = self.dtype if dtype is None else supported(dtype)
        view = self.through(
            ViewOp("view", lambda x: _bitcast(x, wanted), lambda old, new: _bitcast(new, old.dtype))
        )
        return Tracer(view.value, is_scalar=True) if self.is_scalar else view

    def __getattribute__(self, name: str) -> Any:
        if name in _OURS:
            if sys._getframe(1).f_globals.get("__name__", "")[:6] != "kfuse.":
                raise AttributeError(name)
        elif name in _OF_ONE_KIND and not hasattr(self.__class__, name):
            raise AttributeError(name)
        return _attribute(self, name)

    def __getattr__(self, name: str) -> Any:
        """It has what NumPy's object has, so that `hasattr` agrees or raises."""
        kind = self.__class__
        if not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute {name!r}")
        if name in _METHODS:
            return lambda *args, **kwargs: dispatch(getattr(np, name), self, *args, **kwargs)
        instead = _INSTEAD.get(name, _RETURN)
        if callable(getattr(kind, name)):
            return lambda *args, **kwargs: self._refuse(f"call .{name}() on", instead)
        if name == "__array_priority__":
            return np.zeros((), self.dtype)[() if self.is_scalar else ...].__array_priority__
        if name.startswith("__array_"):
            self.__array__()
        self._refuse(f"read .{name} of", instead)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch(np.ufunc, ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return dispatch(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.is_scalar:
            raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        dispatch(operator.setitem, self, key, value)

    def __pow__(self, other: Any) -> Any:
        return dispatch(operator.pow, self, other)

    def __rpow__(self, other: Any) -> Any:
        return dispatch(operator.pow, other, self)

    def __ipow__(self, other: Any) -> Any:
        return dispatch(operator.pow, self, other, self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __round__(self, digits: int | None = None) -> Any:
        if not hasattr(self, "__round__"):
            raise TypeError(f"type numpy.{self.__class__.__name__} doesn't define __round__ method")
        if digits is None:
            self._refuse("make a Python int of", "write `np.round(x).astype(int)`")
        return dispatch(np.round, self, digits)

    def __format__(self, spec: str) -> str:
        if spec:
            self._refuse("format", _RETURN)
        return repr(self)

    def __copy__(self, memo: object = None) -> "Tracer":
        return Tracer(self.value, is_scalar=self.is_scalar)

    __deepcopy__ = __copy__

    def __bool__(self) -> bool:
        self._refuse_conversion("branch on", advice.BRANCH)

    def __float__(self) -> float:
        self._refuse_conversion("make a Python number of", advice.NUMBER)

    def __index__(self) -> int:
        self._refuse_conversion("make a Python int of", advice.WHOLE_NUMBER)

    __int__, __complex__ = __index__, __float__

    def __contains__(self, item: Any) -> bool:
        self._refuse("test what is in", "write `(x == item).any()`")

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        self._refuse("make a key of", "keep the values in an array, and index that")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self._refuse_conversion("make an ordinary array of", advice.CONVERSION)

    def _refuse(self, action: str, instead: str) -> NoReturn:
        check_callers()
        raise refusal(
            f"cannot {action} {self!r}, whose elements are not known while tracing; {instead}"
        )

    def _refuse_conversion(self, action: str, instead: str) -> NoReturn:
        check_callers()
        raise conversion(repr(self), action, instead)

    def __repr__(self) -> str:
        value = self._value
        name = "" if value.label == "result" else f"`{value.label}` "
        sources = dict.fromkeys(f"`{operand.label}`" for operand in _named_sources(value))
        origin = f", from {' and '.join(sources)}" if sources else ""
        return f"the traced array {name}({value.type}{origin})"


# These spare the commonest reads a call of `__getattribute__`, of which an operation has dozens.
_attribute = object.__getattribute__
_cell, _source, _last_value, _value = (
    vars(Tracer)[name].__get__ for name in ("cell", "_source", "_value", "value")
)


def _bitcast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else op("bitcast", x, dtype).value


def _named_sources(value: Value) -> list[Value]:
    """The nearest values under an unnamed one that have names."""
    found: list[Value] = []
    stack = [value] if value.label == "result" else []
    for _ in range(32):
        for operand in stack.pop().operands if stack else ():
            (stack if operand.label == "result" else found).append(operand)
    return found[:3]


def op(function: str, *args: Any, **named: Any) -> Tracer:
    """Calls a function of the language. A `Number` among the arguments is taken as a size.

    A result without axes is a scalar, as most of NumPy's are.
    """
    trace = ACTIVE.get() or current()
    if named:
        named = dict(zip(named, _arguments(named.values()), strict=True))
    label = trace.label or trace.target or assigned_name()
    value = trace.recording.call(label, function, _arguments(args), named)
    return Tracer(value, None, None, not value.shape)


def finding(counted: Iterable[Any], function: str, *args: Any, **named: Any) -> Tracer:
    """As `op`, for a result with a length that the data gives. `counted` says what that counts."""
    trace = current()
    label = trace.label or trace.target or assigned_name()
    value = trace.recording.finding(_arguments(counted), label, function, _arguments(args), named)
    return Tracer(value)


def fitted(x: Tracer, shape: Shape) -> Tracer:
    """With the length of `shape` on each axis, from the last, where only a call can tell whether
    the two agree. The call then checks that they do.
    """
    recording = x.value.recording  # Reading a selection finds its size.
    for axis in range(-min(x.ndim, len(shape)), 0) if recording.found else ():
        own = list(x.value.shape)
        pair = own[axis], shape[axis]
        if pair[0] != pair[1] and 1 not in pair and any(map(recording.is_found, pair)):
            own[axis] = shape[axis]
            x = op("reshape", x, own)
    return x


def checked(result: Tracer, is_bad: Any, fault: Fault) -> Tracer:
    """The result, in a graph that raises `fault` if `is_bad` holds for any of its elements."""
    index = op("where", is_bad, array(fault.index, np.int32), 0)
    passed = op("take", array([True]), op("broadcast_to", index, result.value.shape), 0)
    return op("where", passed, result, array(0, result.dtype))


def _arguments(items: Iterable[Any]) -> list[Any]:
    """With values for the stand-ins of arrays, sizes for those of numbers, and Python's numbers."""
    arguments = []
    for item in items:
        kind = type(item)
        if kind in _READY:
            pass
        elif kind is Tracer:
            item = _value(item)
        elif kind is Number:
            item = _arguments([item.pin()])[0] if item.dim is None else item.dim
        elif kind is slice:
            if not _READY.issuperset(map(type, parts := (item.start, item.stop, item.step))):
                item = slice(*_arguments(parts))
        elif isinstance(item, (list, tuple)):
            item = _arguments(item)
        elif isinstance(item, np.generic):
            item = item.item()
        arguments.append(item)
    return arguments


def is_weak(operand: Any) -> bool:
    """Whether it is a Python number, which takes the type of the array beside it."""
    return type(operand) is not Tracer and type(hint(operand)) in (int, float)


def result_type(*operands: Any) -> DType:
    """The type that NumPy promotes to."""
    return supported(np.result_type(*(hint(x) if is_weak(x) else dtype_of(x) for x in operands)))


def dtype_of(operand: Any) -> DType:
    if type(operand) is not Tracer:
        operand = content(operand)
    if type(operand) is not Tracer and holds_traced(operand):
        operand = hint(operand) if type(operand) is Number else array(operand)
    return operand.dtype if type(operand) is Tracer else plain(operand).dtype


def array(operand: Any, dtype: Any = None) -> Tracer:
    """`np.asarray(operand, dtype)`, as a traced array or scalar."""
    wanted = None if dtype is None else supported(dtype)
    if type(operand) is Tracer:
        if wanted is None or wanted == _last_value(operand).dtype:
            return operand
        return _cast(operand, wanted)
    if type(operand) is Number:
        return _scalar(operand, supported(dtype_of(operand)) if wanted is None else wanted)
    if type(operand) in (int, float) and wanted is not None:
        return _captured(np.asarray(operand, wanted))
    if issubclass(type(operand), ArrayGuise):
        return array(content(operand), wanted)
    if holds_traced(operand):
        wanted = np.result_type(*map(dtype_of, operand)) if wanted is None else wanted
        return op("stack", [array(item, wanted) for item in operand])
    if not np.isscalar(operand) and type(operand) not in (list, tuple):
        operand = plain(operand)
    check_plain(operand)
    known = np.asarray(operand, wanted)
    return _captured(np.asarray(known, supported(known.dtype)))


def stored(value: Any, dtype: Any, store: Callable[[Any, DType], Any]) -> Tracer:
    """As `array`. NumPy's functions differ on a number that an integer type cannot hold, which
    some wrap and some reject, so `store` asks the one in question.
    """
    wanted: Any = supported(dtype)
    is_traced = type(value) is Tracer or is_found(value)
    if not is_traced and wanted in INTEGERS and np.isscalar(hint(value)):
        if not np.iinfo(wanted).min <= value <= np.iinfo(wanted).max:
            value = compute(store, value, wanted) if type(value) is Number else store(value, wanted)
    return array(value, wanted)


def assigned(value: Any, dtype: DType) -> Tracer:
    """What an assignment to an array of this type makes of the value."""
    return stored(value, dtype, _assign)


def _assign(number: Any, dtype: DType) -> Any:
    place = np.empty(1, dtype)
    place[0] = number
    return place[0]


def holds_traced(operand: Any) -> bool:
    if type(operand) in (list, tuple):
        return any(map(holds_traced, operand))
    return type(content(operand)) in (Tracer, Number)


def _cast(x: Tracer, dtype: DType) -> Tracer:
    saturated = op("astype", x, dtype)
    if x.dtype not in FLOATS or dtype not in INTEGERS or (dtype.kind == "i" and dtype.itemsize > 2):
        return saturated
    # NumPy wraps a float that fits in a C int or long, and calls any other an invalid value.
    through: Any = np.dtype(np.int32 if dtype.itemsize < 4 else np.int64)
    wide = op("astype", x, widened(x.dtype))
    fits = op("less", op("abs", wide), -float(np.iinfo(through).min))
    return op("where", fits, op("astype", op("astype", x, through), dtype), saturated)


def _scalar(number: Number, dtype: DType) -> Tracer:
    trace = current(number.tape)
    if number.recipe and number.dim is not None:
        return dispatch(length, number.dim, dtype)
    if number.recipe:
        function, operands = number.recipe
        return array(function(*(array(x) if is_found(x) else x for x in operands)), dtype)
    converted = compute(np.asarray, number, dtype)
    # The graph must know that this is a length, to be run in batches along it. Beyond 2**53,
    # NumPy would round it twice on its way to a float.
    if number.dim is not None and number.origins <= trace.axes and abs(number) <= 2**53:
        bool(compute(np.ndim, converted))  # An int that overflows the type is still an error.
        return op("astype", number, dtype)
    if converted.slot not in trace.scalars:
        trace.scalars[converted.slot] = trace.recording.input("number", dtype, ())
    return Tracer(trace.scalars[converted.slot], is_scalar=True)


def _captured(known: Any) -> Tracer:
    trace = current()
    if (borrowed := trace.borrow(known)) is not None:
        return Tracer(borrowed)
    constant = _constant(known)
    trace.note_constant(constant.value, known)
    return constant


def _constant(known: Any) -> Tracer:
    dtype = known.dtype
    if known.ndim == 0 and (number := known.item()) == number:
        return op("asarray", number, dtype)
    bits = known.view(f"u{dtype.itemsize}")
    if known.size == 0:
        return op("zeros", known.shape, dtype)
    if known.ndim > 0 and (bits == bits.flat[0]).all():
        return op("broadcast_to", _constant(known[(0,) * known.ndim + (...,)]), known.shape)
    if known.size <= _MOST_IN_LITERAL and not _has_payload(known, bits):
        return op("asarray", (known.astype(float) if dtype in FLOATS else known).tolist(), dtype)
    trace = current()
    key = dtype, known.shape, known.tobytes()
    if key not in trace.memo:
        trace.memo[key] = trace.recording.input("captured", dtype, known.shape)
        trace.arrays[trace.memo[key]] = np.frombuffer(key[2], dtype).reshape(known.shape)
    return Tracer(trace.memo[key], is_scalar=known.ndim == 0)


def _has_payload(known: Any, bits: Any) -> bool:
    """Whether it has a NaN other than the one that the language can spell."""
    if known.dtype not in FLOATS:
        return False
    with np.errstate(invalid="ignore"):
        return (np.isnan(known) & (bits != np.array(np.nan, known.dtype).view(bits.dtype))).any()


def writable(place: Any) -> Tracer:
    """The array that a function is to write to."""
    if type(place) is not Tracer:
        check_plain(place)
        raise refusal(
            "cannot write a traced value into an array that is not traced; write `a = a + b` for "
            f"`a += b`, or {advice.WRITE}"
        )
    if place.is_scalar:
        raise TypeError("the place for a result must be an array, and not a scalar")
    return place


def deliver(result: Any, out: Any, casting: Any = "same_kind", broadcast: bool = False) -> Tracer:
    """The result of a function that takes `out=`."""
    if out is None:
        return result
    writable(out)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast {result.dtype} to {out.dtype} with casting rule {casting!r}")
    if not broadcast and result.value.shape != out.value.shape:
        raise GraphError(f"{out!r} has another shape than the result, {result.value.type}")
    out.assign(result)
    return out


def _in_place(name: str) -> Callable[[Tracer, Any], Any]:
    update, replace = getattr(Tracer, f"__i{name}__"), getattr(Tracer, f"__{name}__")

    def method(self: Tracer, other: Any) -> Any:
        # `+=` replaces a scalar, and does not change it.
        return (replace if self.is_scalar else update)(self, other)

    return method


def _direct(name: str, ufunc: np.ufunc) -> Callable[[Tracer, Any], Any]:
    """The operator, which for the usual operands skips NumPy's search for overrides."""
    general = getattr(Tracer, name)

    def method(self: Tracer, other: Any) -> Any:
        if type(other) in (Tracer, float, int):
            return dispatch(np.ufunc, ufunc, "__call__", (self, other), {})
        return general(self, other)

    return method


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
}.items():
    setattr(Tracer, f"__{_name}__", _direct(f"__{_name}__", _ufunc))
for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(Tracer, f"__i{_name}__", _in_place(_name))
