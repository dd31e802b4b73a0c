"""Lets NumPy judge a call first, on cheap arrays of the same types.

So a call is rejected for whatever NumPy rejects in its types, axes and options, with NumPy's own
error. NumPy's result also tells whether a result without axes is a scalar or an array.
"""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from .context import implements
from .number import Number, is_found
from .tracer import Tracer, array, dtype_of, holds_traced

F = TypeVar("F", bound=Callable[..., Any])

# The parameters that take an array, and those that take a list of them.
ARRAY_PARAMETERS = frozenset(
    """a b v val x y x1 x2 m p A arr ary array values out where weights condition default a_min
    a_max min max prepend append indices dst src dx rtol atol start stop""".split()
)
_LISTS = frozenset("arrays tup condlist choicelist".split())
_MOST_FORMS = 4096


def validated(*functions: Any, views: bool = False) -> Callable[[F], F]:
    """As `implements`, with NumPy validating each call first.

    Every length is 1 there, so that shapes are left to the language. A function that makes only
    `views` costs nothing at any size, and gets the true lengths.
    """

    def register(implementation: F) -> F:
        for function in functions:
            implements(function)(_after_validation(function, implementation, views))
        return implementation

    return register


def _after_validation(function: Any, implementation: Any, views: bool) -> Callable[..., Any]:
    signature = inspect.signature(implementation)

    def dummy_for(name: str, value: Any) -> Any:
        if name in _LISTS and type(value) in (list, tuple):
            return tuple(dummy(item) for item in value)
        if name in ARRAY_PARAMETERS or name in _LISTS:
            # Index 0 is the only one that an axis of length 1 has.
            return dummy(value, views, fill=int(name != "indices"))
        # The count is 1 here, of which NumPy would warn.
        return 0 if name in ("ddof", "correction") and value is not None else hints(value)

    names = [name for name, p in signature.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]

    @functools.cache
    def check_signature(count: int, *keys: str) -> None:
        signature.bind(*range(count), **dict.fromkeys(keys))

    # The forms of the calls that NumPy has passed, which loops repeat, and if it gave a scalar.
    accepted: dict[Hashable, bool] = {}

    @functools.wraps(implementation)
    def call(*args: Any, **kwargs: Any) -> Any:
        check_signature(len(args), *kwargs)
        form = _form((len(args), *args, *kwargs.items()), views)
        if (is_scalar := accepted.get(form)) is not None:
            return _like(implementation(*args, **kwargs), is_scalar)
        # A plain list among those may be the subscripts of `einsum`.
        more = (
            x if type(x) is list and not holds_traced(x) else dummy(x) for x in args[len(names) :]
        )
        dummies = [*map(dummy_for, names, args), *more]
        try:
            with np.errstate(all="ignore"):
                model = function(*dummies, **{key: dummy_for(key, x) for key, x in kwargs.items()})
        except ValueError:
            # NumPy was given a guess for a length that the data gives, so each call must judge.
            if not (views and _has_found([*args, *kwargs.values()])):
                raise
            return implementation(*args, **kwargs)
        is_scalar = not isinstance(model, np.ndarray)
        if form is not None:
            if len(accepted) >= _MOST_FORMS:
                accepted.clear()
            accepted[form] = is_scalar
        return _like(implementation(*args, **kwargs), is_scalar)

    return call


def _form(items: tuple[Any, ...], true_lengths: bool) -> Hashable:
    """All that NumPy would be told of some arguments, or None if that is more than a few words."""
    parts: list[Any] = []
    for item in items:
        kind = type(item)
        if kind is Tracer:
            shape = item.shape if true_lengths else (item.ndim,)
            inner = _form(shape, False)
            parts.append(inner and (item.dtype, item.is_scalar, inner))
        elif kind is tuple:
            parts.append(_form(item, true_lengths))
        else:
            parts.append((kind, item) if kind in (int, bool, str, type(None)) else None)
    return None if None in parts else (tuple, *parts)


def _has_found(value: Any) -> bool:
    items = value.shape if type(value) is Tracer else value
    return any(map(_has_found, items)) if type(items) in (list, tuple) else is_found(value)


def dummy(operand: Any, true_lengths: bool = False, fill: Any = 1) -> Any:
    """Something real that NumPy treats as it would the operand."""
    if type(operand) is Tracer:
        dtype, shape = operand.dtype, operand.shape if true_lengths else (1,) * operand.ndim
        if operand.is_scalar:
            return dtype.type(fill)
    elif type(operand) is Number:
        return operand.hint
    elif operand is None or np.isscalar(operand):
        return operand
    elif type(operand) is list and not operand:
        return operand  # It has no type of its own.
    else:
        dtype = dtype_of(operand)
        shape = array(operand).shape if holds_traced(operand) else np.shape(operand)
    if true_lengths:
        return np.broadcast_to(dtype.type(fill), hints(shape))
    return np.array(fill, dtype, ndmin=len(shape))


def hints(value: Any) -> Any:
    """An option, such as an axis or a shape, as it is in the call that is being traced."""
    if type(value) in (list, tuple):
        return type(value)(map(hints, value))
    if type(value) is Tracer:
        return dummy(value)
    return value.hint if type(value) is Number else value


def _like(result: Any, is_scalar: bool) -> Any:
    if type(result) is Tracer and result.ndim == 0 and result.is_scalar != is_scalar:
        return Tracer(result.value, is_scalar=is_scalar)
    return result
