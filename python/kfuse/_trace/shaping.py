"""The functions that NumPy answers with a view."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._errors import UnsupportedError
from .context import implements
from .number import Number, hint
from .recording import Value
from .sharing import shared
from .storage import ViewOp
from .tracer import Tracer, array, op, result_type
from .validation import validated


def lengths(shape: Any) -> tuple[Any, ...]:
    """A shape, or a list of counts, as a tuple of ints and `Number`s."""
    items = shape if isinstance(shape, Sequence) or np.ndim(hint(shape)) else (shape,)
    return tuple(n if type(n) is Number else operator.index(n) for n in items)


def _with_shape(name: str, x: Tracer, shape: Sequence[Any]) -> Tracer:
    """A view that only adds or removes axes of length 1."""
    return x.through(
        ViewOp(
            name,
            lambda value: op("reshape", value, shape).value,
            lambda old, new: op("reshape", new, old.shape).value,
        )
    )


@validated(np.reshape, views=True)
def _reshape(a: Any, shape: Any, order: str = "C") -> Tracer:
    if order == "F":
        return _transpose(_reshape(_transpose(a), lengths(shape)[::-1]))
    if order not in ("C", None):
        raise UnsupportedError(
            f"kfuse cannot trace order={order!r}, which depends on strides; give 'C' or 'F'"
        )
    x = array(a)
    dims = op("reshape", x, [-1 if n < 0 else n for n in lengths(shape)]).value.shape
    if [n for n in dims if n != 1] == [n for n in x.value.shape if n != 1]:
        return _with_shape("reshape", x, dims)
    return x.through(ViewOp("reshape", lambda value: op("reshape", value, dims).value, None, True))


@implements(np.ravel)
def _ravel(a: Any, order: str = "C") -> Tracer:
    flat = _reshape(a, a.size, order)
    if a.view_op is None or _is_unbroken(a):
        return flat
    # Unlike `reshape`, it copies elements that are not adjacent.
    return flat.through(ViewOp("reshape", lambda value: value, None, True))


def _is_unbroken(x: Tracer) -> bool:
    """Whether a view runs along the last axis of the array under it, in steps of one."""
    step = x.view_op
    while step is not None and (step.name == "view" or step.name.endswith(":]")):
        step = step.parent
    return step is None and x.value.shape[-1:] != (1,)


@validated(np.expand_dims, views=True)
def _expand_dims(a: Any, axis: Any) -> Tracer:
    rank, old = a.ndim + len(lengths(axis)), iter(a.shape)
    axes = normalize_axis_tuple(axis, rank)
    return _with_shape("expand_dims", a, [1 if i in axes else next(old) for i in range(rank)])


@validated(np.squeeze, views=True)
def _squeeze(a: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return _with_shape("squeeze", a, [n for n in a.shape if n != 1])
    axes = normalize_axis_tuple(axis, a.ndim) if a.ndim else ()
    return _with_shape("squeeze", a, op("squeeze", a, axes).value.shape)


@implements(np.atleast_1d)
def at_least_1d(a: Any) -> Tracer:
    x = array(a)
    return x if x.ndim else _expand_dims(x, 0)


@implements(np.atleast_2d)
def at_least_2d(a: Any) -> Tracer:
    x = at_least_1d(a)
    return x if x.ndim > 1 else _expand_dims(x, 0)


@validated(np.transpose, views=True)
def _transpose(a: Any, axes: Any = None) -> Tracer:
    order = tuple(reversed(range(a.ndim))) if axes is None else normalize_axis_tuple(axes, a.ndim)
    inverse = np.argsort(order).tolist()
    return array(a).through(
        ViewOp(
            "transpose",
            lambda value: op("transpose", value, order).value,
            lambda _, new: op("transpose", new, inverse).value,
        )
    )


@validated(np.swapaxes, views=True)
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return _transpose(a, order)


@validated(np.moveaxis, views=True)
def _moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    sources, places = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return _transpose(a, order)


@validated(np.broadcast_to, views=True)
def _broadcast_to(array: Any, shape: Any) -> Any:
    dims = lengths(shape)
    return array.through(ViewOp("broadcast_to", lambda x: op("broadcast_to", x, dims).value, None))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Tracer, ...]:
    arrays, every = [shared(x) for x in args], array(False)
    for x in arrays:
        every = every & array(x, bool)
    return tuple(_broadcast_to(x, every.shape) for x in arrays)


@validated(np.flip, views=True)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@validated(np.array_split, views=True)
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    along = normalize_axis_index(axis, ary.ndim)
    if isinstance(indices_or_sections, int | np.integer):
        count = operator.index(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(ary.shape[along], count)
        cuts = [i * each + (i if extra >= i else int(extra)) for i in range(1, count)]
    else:
        cuts = list(lengths(indices_or_sections))
    bounds = zip([None, *cuts], [*cuts, None], strict=True)
    return [ary[(slice(None),) * along + (slice(start, stop),)] for start, stop in bounds]


@validated(np.split, views=True)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    if isinstance(indices_or_sections, int | np.integer) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, indices_or_sections, axis)


@validated(np.vsplit, views=True)
def _vsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    # NumPy's verdict is set aside where a length is found.
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return _split(ary, indices_or_sections)


@validated(np.diagonal, views=True)
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    k = operator.index(offset)

    def read(value: Value) -> Value:
        x = _moveaxis(Tracer(value), (axis1, axis2), (-2, -1))[..., max(-k, 0) :, max(k, 0) :]
        count = min(x.shape[-2:])
        positions = op("arange", count).reshape((1,) * (x.ndim - 2) + (count, 1))
        return op("take_along_axis", x[..., :count, :], positions, -1)[..., 0].value

    return array(a).through(ViewOp("diagonal", read, None))


@validated(np.trace)
def _trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return _diagonal(array(a), offset, axis1, axis2).sum(-1, dtype, out)


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> Any:
    is_type = [isinstance(x, type | str | np.dtype) for x in arrays_and_dtypes]
    pairs = zip(arrays_and_dtypes, is_type, strict=True)
    return result_type(*(np.zeros((), x) if flag else x for x, flag in pairs))


validated(np.hsplit, views=True)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(ary.ndim - 1, 1))
)
validated(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: _swapaxes(x, -1, -2))
validated(np.flipud)(lambda m: _flip(m, 0))
validated(np.fliplr)(lambda m: _flip(m, 1))
validated(np.unstack)(lambda x, *, axis=0: tuple(_moveaxis(x, axis, 0)))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
validated(np.size)(
    lambda a, axis=None: a.size if axis is None else math.prod(a.shape[i] for i in lengths(axis))
)
