"""The stand-in for an array, and the means to turn whatever meets it into values of the graph."""

import operator
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from .._dtypes import FLOATS, INTEGERS, DType, supported, widened
from .._faults import Fault
from .._guises import ArrayGuise, content
from .._plain import check_plain, plain
from . import advice, storage
from .constants import captured
from .context import ACTIVE, current, dispatch
from .methods import ArrayMethods
from .number import Number, compute, hint, is_found, length
from .recording import Shape, Value
from .storage import Cell, ViewOp

# What a recording takes as it is.
_READY = frozenset([Value, int, float, bool, str, type(None), type(...)])
# The attributes that only arrays have, or only scalars.
_OF_ONE_KIND = frozenset(dir(np.ndarray)).symmetric_difference(dir(np.float32))
# Traced code must not find these, as `getattr(x, "value", x)` would.
_OURS = frozenset("assign cell is_scalar through value view_op".split())


class _Unlisted(type):
    """Hides a class's methods from `Iterable` and its like, which then go by `__class__` alone."""

    __mro__ = property(lambda cls: ())  # type: ignore


class Tracer(ArrayMethods, metaclass=_Unlisted):  # type: ignore[metaclass]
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
            trace = current(cell.value.recording)
        if _source(self) is not cell.value:
            if trace.bodies and cell.born < trace.bodies[-1]:
                trace.forgetters.append(partial(_remember, self, self._value, self._source))
            self._value, self._source = storage.read(cell, self.view_op), cell.value
        return _last_value(self)

    @property
    def _dims(self) -> Shape:
        return (self._value if self._source else self.value).shape

    def assign(self, new: Any) -> None:
        """`self[...] = new`."""
        current().check_write(self.cell.born)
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

    def copy(self, order: str = "C") -> "Tracer":
        return self.__copy__() if self._source else dispatch(np.copy, self)

    def view(self, dtype: Any = None) -> "Tracer":
        dtype = content(dtype)
        if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
            if dtype is not np.ndarray:
                self._refuse(f"make a {dtype.__name__} of", advice.RETURN)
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

    def __copy__(self, memo: object = None) -> "Tracer":
        return Tracer(self.value, is_scalar=self.is_scalar)

    __deepcopy__ = __copy__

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


def _remember(x: Tracer, value: Value, source: Value | None) -> None:
    x._value, x._source = value, source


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
    label = trace.next_label()
    value = trace.recording.call(label, function, _arguments(args), named)
    return Tracer(value, None, None, not value.shape)


def finding(counted: Iterable[Any], function: str, *args: Any, **named: Any) -> Tracer:
    """As `op`, for a result with a length that the data gives. `counted` says what that counts."""
    trace = current()
    label = trace.next_label()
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
        return Tracer(captured(np.asarray(operand, wanted)), is_scalar=True)
    if issubclass(type(operand), ArrayGuise):
        return array(content(operand), wanted)
    if holds_traced(operand):
        wanted = np.result_type(*map(dtype_of, operand)) if wanted is None else wanted
        return op("stack", [array(item, wanted) for item in operand])
    if not np.isscalar(operand) and type(operand) not in (list, tuple):
        operand = plain(operand)
    check_plain(operand)
    known = np.asarray(operand, wanted)
    return Tracer(captured(np.asarray(known, supported(known.dtype))), is_scalar=known.ndim == 0)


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
        # Python adds its bools as ints. `~` stays logical, as `not` cannot be traced.
        counts = type(number.hint) in (int, float) and function is not operator.invert
        kinds = (np.int64 if counts and type(hint(x)) is bool else None for x in operands)
        pairs = zip(operands, kinds, strict=True)
        return array(function(*(array(x, kind) if is_found(x) else x for x, kind in pairs)), dtype)
    converted = compute(np.asarray, number, dtype)
    # The graph must know that this is a length, to be run in batches along it. Beyond 2**53,
    # NumPy would round it twice on its way to a float.
    if number.dim is not None and number.origins <= trace.axes and abs(number) <= 2**53:
        bool(compute(np.ndim, converted))  # An int that overflows the type is still an error.
        return op("astype", number, dtype)
    if converted.slot not in trace.scalars:
        trace.scalars[converted.slot] = trace.recording.input("number", dtype, ())
    return Tracer(trace.scalars[converted.slot], is_scalar=True)
