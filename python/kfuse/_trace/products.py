"""Matrix products and their relatives, all by way of the language's `matmul`."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._dtypes import BOOL, FLOATS
from .._errors import UnsupportedError
from .context import dispatch, implements
from .shaping import lengths
from .tracer import Tracer, array, deliver, op, result_type


@implements(np.matmul, np.linalg.matmul)
def _matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Tracer:
    wanted = result_type(array(x1), array(x2)) if dtype is None else dtype
    x, y = array(x1, wanted), array(x2, wanted)
    if x.dtype in FLOATS:
        return op("matmul", x, y)
    # Sums of integers have no order to keep, so a plain reduction serves.
    rows, columns = x if x.ndim > 1 else x[None], y if y.ndim > 1 else y[:, None]
    op("matmul", array(x, np.float32), array(y, np.float32))  # Checks the shapes.
    terms = rows[..., None] * columns[..., None, :, :]
    total = terms.any(-2) if x.dtype == BOOL else terms.sum(-2, x.dtype)
    return array(np.squeeze(total, (-2,) * (x.ndim == 1) + (-1,) * (y.ndim == 1))).copy()


@implements(np.tensordot)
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
    return op("reshape", _matmul(x, y), high + wide)


@implements(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Tracer:
    x, y = array(a), array(b)
    if x.ndim == 0 or y.ndim == 0:
        return deliver(x * y, out)
    return deliver(_matmul(x, y) if y.ndim <= 2 else _tensordot(x, y, (-1, -2)), out)


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    x, y = array(a), array(b)
    return _tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Tracer:
    return deliver(array(a).ravel()[:, None] * array(b).ravel(), out)


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    x, y = (dispatch(np.moveaxis, array(z), axis, -1) for z in (x1, x2))
    return op("squeeze", _matmul(x[..., None, :], y[..., None]), (-2, -1))


implements(np.vdot)(lambda a, b: _matmul(array(a).ravel(), array(b).ravel()))
implements(np.matvec)(lambda x1, x2: op("squeeze", _matmul(x1, array(x2)[..., None]), -1))
implements(np.vecmat)(lambda x1, x2: op("squeeze", _matmul(array(x1)[..., None, :], x2), -2))


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Tracer:
    """Contracts the operands from left to right."""
    if not isinstance(subscripts, str):
        raise UnsupportedError("kfuse traces numpy.einsum only with its subscripts as a string")
    dtype = result_type(*map(array, operands))
    arrays = [array(operand, dtype) for operand in operands]
    terms, wanted = _parse(subscripts, [x.ndim for x in arrays])
    x, have = _distinct(arrays[0], terms[0])
    for i in range(1, len(arrays)):
        y, more = _distinct(arrays[i], terms[i])
        later = wanted + "".join(terms[i + 1 :])
        x, have = _contract(*_keep(x, have, more + later), *_keep(y, more, have + later), later)
    x, have = _keep(x, have, wanted)
    x = x.transpose([have.index(letter) for letter in wanted])
    # One operand that is only rearranged gives a view.
    return deliver(x if len(arrays) == 1 and x.ndim else x.copy(), out)


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with digits for the axes of `...`."""
    left, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum has {len(ranks)} operands for the subscripts {subscripts!r}")
    spare = [rank - len(t) + 3 if "..." in t else 0 for t, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789:;<=>?"[: max(spare)]
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        wanted = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    terms = [t.replace("...", digits[len(digits) - n :]) for t, n in zip(terms, spare, strict=True)]
    wanted = wanted.replace("...", digits)
    if [len(term) for term in terms] != ranks or not set(wanted) <= set("".join(terms)):
        raise ValueError(f"the subscripts {subscripts!r} do not fit the operands of einsum")
    return terms, wanted


def _distinct(x: Any, letters: str) -> tuple[Any, str]:
    """Takes the diagonal for each letter that is repeated."""
    while repeated := next((c for c in letters if letters.count(c) > 1), None):
        first, last = letters.index(repeated), letters.rindex(repeated)
        x = x.diagonal(0, first, last)
        letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + repeated
    return x, letters


def _keep(x: Any, letters: str, needed: str) -> tuple[Any, str]:
    """Sums over the axes that nothing else needs."""
    axes = tuple(i for i, letter in enumerate(letters) if letter not in needed)
    kept = "".join(letter for letter in letters if letter in needed)
    return x.sum(axes, x.dtype) if axes else x, kept


def _contract(x: Any, left: str, y: Any, right: str, later: str) -> tuple[Any, str]:
    shared = [c for c in left if c in right]
    batch, summed = [c for c in shared if c in later], [c for c in shared if c not in later]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def arranged(z: Any, letters: str, *groups: list[str]) -> Any:
        order = [[letters.index(c) for c in group] for group in (batch, *groups)]
        merged = [math.prod(z.shape[i] for i in group) for group in order[1:]]
        return z.transpose(sum(order, [])).reshape([z.shape[i] for i in order[0]] + merged)

    x, y = _stretched(x, left, y, right), _stretched(y, right, x, left)
    a, b = arranged(x, left, rows, summed), arranged(y, right, summed, columns)
    product = _matmul(a, b) if summed else a * b
    shape = [x.shape[left.index(c)] for c in rows] + [y.shape[right.index(c)] for c in columns]
    return product.reshape([*product.shape[:-2], *shape]), "".join(batch + rows + columns)


def _stretched(x: Any, letters: str, other: Any, others: str) -> Any:
    """Broadcasts each axis of length 1 to the other operand's axis of the same letter."""
    shape = [
        other.shape[others.index(c)] if c in others and x.value.shape[i] == 1 else x.shape[i]
        for i, c in enumerate(letters)
    ]
    return np.broadcast_to(x, shape)
