"""Matrix products and their relatives, all by way of the language's `matmul` and `einsum`."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import einsum_destinations
from .._errors import UnsupportedError
from .assignment import deliver
from .context import dispatch, implements
from .shaping import lengths
from .storage import ViewOp
from .tracer import Tracer, array, fitted, op, result_type
from .validation import validated


@implements(np.matmul)
def matmul(x1: Any, x2: Any) -> Tracer:
    wanted = result_type(array(x1), array(x2))
    x, y = array(x1, wanted), array(x2, wanted)
    if x.ndim and y.ndim:
        x = fitted(x, y.value.shape[-2:][:1])
    return op("matmul", x, y)


@validated(np.einsum)
def _einsum(
    subscripts: Any,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    if not isinstance(subscripts, str):
        raise UnsupportedError(
            "kfuse traces numpy.einsum only with its subscripts as a string; "
            'write `np.einsum("ij,jk->ik", a, b)`'
        )
    text, arrays = str(subscripts), [array(operand) for operand in operands]
    places = einsum_destinations(text, [x.ndim for x in arrays])
    # One operand that is only rearranged gives a view, whatever `dtype` is.
    if places is not None and out is None:
        if len(set(places)) == len(places):
            return arrays[0].transpose([places.index(axis) for axis in range(len(places))])
        return arrays[0].through(ViewOp("diagonal", lambda x: op("einsum", text, x).value, None))
    if dtype is None:
        dtype = result_type(*arrays, *([] if out is None else [array(out)]))
    return deliver(op("einsum", text, *(array(x, dtype) for x in arrays)), out, "unsafe")


@validated(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = array(a), array(b)
    if isinstance(axes, int | np.integer):
        axes = range(-axes, 0), range(axes)
    left, right = (
        normalize_axis_tuple(lengths(n), z.ndim) for n, z in zip(axes, (x, y), strict=True)
    )
    if [x.value.shape[i] for i in left] != [y.value.shape[i] for i in right]:
        raise ValueError(f"the summed axes of {x!r} and {y!r} differ")
    rows, columns = ([i for i in range(z.ndim) if i not in s] for z, s in ((x, left), (y, right)))
    high, wide = [x.shape[i] for i in rows], [y.shape[i] for i in columns]
    depth = math.prod(x.shape[i] for i in left)
    x = x.transpose([*rows, *left]).reshape(math.prod(high), depth)
    y = y.transpose([*right, *columns]).reshape(depth, math.prod(wide))
    return op("reshape", matmul(x, y), high + wide)


@validated(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Tracer:
    x, y = array(a), array(b)
    if x.ndim == 0 or y.ndim == 0:
        return deliver(x * y, out)
    return deliver(matmul(x, y) if y.ndim <= 2 else _tensordot(x, y, (-1, -2)), out)


@validated(np.inner)
def _inner(a: Any, b: Any) -> Any:
    x, y = array(a), array(b)
    return _tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@validated(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Tracer:
    return np.multiply(array(a).ravel()[:, None], array(b).ravel(), out=out)


@implements(np.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    x, y = (dispatch(np.moveaxis, array(z), axis, -1) for z in (x1, x2))
    return op("squeeze", matmul(x[..., None, :], y[..., None]), (-2, -1))


implements(np.linalg.matmul)(lambda x1, x2: np.matmul(x1, x2))
implements(np.linalg.vecdot)(lambda x1, x2, **options: np.vecdot(x1, x2, **options))
validated(np.vdot)(lambda a, b: matmul(array(a).ravel(), array(b).ravel()))
implements(np.matvec)(lambda x1, x2: op("squeeze", matmul(x1, array(x2)[..., None]), -1))
implements(np.vecmat)(lambda x1, x2: op("squeeze", matmul(array(x1)[..., None, :], x2), -2))
