"""The attributes, methods and operators of NumPy's arrays, for their stand-ins.

Each leads to what stands in for one of NumPy's functions, or is refused with advice.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._plain import check_callers
from . import advice
from .context import dispatch
from .number import hint
from .refusals import conversion, refusal

_METHODS = frozenset(
    "all any argmax argmin astype conj conjugate cumprod cumsum diagonal dot max mean min prod"
    " ravel repeat round squeeze std sum swapaxes take trace var"
    " argpartition argsort nonzero put searchsorted".split()
)
_INSTEAD = {
    "item": "leave out `.item()`, as a traced scalar computes as a number does",
    "tolist": "write `list(x)` for a list of its traced elements or rows",
    "flat": "read from `x.ravel()`, and write with `np.put(x, positions, values)`",
}


class ArrayMethods(NDArrayOperatorsMixin):
    """A subclass has `dtype`, `shape`, `ndim`, `is_scalar` and `assign`."""

    __slots__ = ()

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
    def real(self) -> Any:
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
        if np.ndim(hint(value)):
            raise ValueError("setting an array element with a sequence.")
        if not self.is_scalar:
            self[...] = value

    def __getattr__(self, name: str) -> Any:
        """It has what NumPy's object has, so that `hasattr` agrees or raises."""
        kind = self.__class__
        if not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute {name!r}")
        if name in _METHODS:
            return lambda *args, **kwargs: dispatch(getattr(np, name), self, *args, **kwargs)
        instead = _INSTEAD.get(name, advice.RETURN)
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
            self._refuse("format", advice.RETURN)
        return repr(self)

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


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    update, replace = getattr(ArrayMethods, f"__i{name}__"), getattr(ArrayMethods, f"__{name}__")

    def method(self: Any, other: Any) -> Any:
        # `+=` replaces a scalar, and does not change it.
        return (replace if self.is_scalar else update)(self, other)

    return method


def _direct(name: str, ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """The operator, which for the usual operands skips NumPy's search for overrides."""
    general = getattr(ArrayMethods, name)

    def method(self: Any, other: Any) -> Any:
        if type(other) in (ArrayMethods, float, int):
            return dispatch(np.ufunc, ufunc, "__call__", (self, other), {})
        return general(self, other)

    return method


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
}.items():
    setattr(ArrayMethods, f"__{_name}__", _direct(f"__{_name}__", _ufunc))
for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(ArrayMethods, f"__i{_name}__", _in_place(_name))
