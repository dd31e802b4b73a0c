"""`einsum`, as diagonals, sums and matrix products."""

import math
from collections import Counter
from typing import Any

import numpy as np

from .._dtypes import widened
from .._errors import GraphError, UnsupportedError
from .products import matmul
from .rehearsal import rehearsed
from .tracer import Tracer, array, deliver, result_type


@rehearsed(np.einsum)
def _einsum(
    subscripts: Any,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    """Contracts the operands from left to right."""
    if not isinstance(subscripts, str):
        raise UnsupportedError("kfuse traces numpy.einsum only with its subscripts as a string")
    arrays = [array(operand) for operand in operands]
    terms, wanted = _parse(subscripts, [x.ndim for x in arrays])
    if len(arrays) == 1 and out is None and set(terms[0]) == set(wanted):
        # One operand that is only rearranged gives a view, whatever `dtype` is.
        x, have = _distinct(arrays[0], terms[0])
        return x.transpose([have.index(letter) for letter in wanted])
    if dtype is None:
        dtype = result_type(*arrays, *([] if out is None else [array(out)]))
    arrays = [array(array(x, dtype), widened(np.dtype(dtype))) for x in arrays]
    x, have = _distinct(arrays[0], terms[0])
    for i in range(1, len(arrays)):
        y, more = _distinct(arrays[i], terms[i])
        later = wanted + "".join(terms[i + 1 :])
        x, have = _contract(*_keep(x, have, more + later), *_keep(y, more, have + later), later)
    x, have = _keep(x, have, wanted)
    x = array(x.transpose([have.index(letter) for letter in wanted]), dtype)
    # An empty sum is 0 even beside an infinite factor.
    is_empty = any(operand.size == 0 for operand in arrays)
    return deliver(np.zeros_like(x) if is_empty else x.copy(), out, "unsafe")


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
        if x.value.shape[first] != x.value.shape[last]:
            raise GraphError(f"einsum: the axes of {x!r} that are named {repeated!r} differ")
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
    product = matmul(a, b) if summed else a * b
    shape = [x.shape[left.index(c)] for c in rows] + [y.shape[right.index(c)] for c in columns]
    return product.reshape([*product.shape[:-2], *shape]), "".join(batch + rows + columns)


def _stretched(x: Any, letters: str, other: Any, others: str) -> Any:
    """Broadcasts each axis of length 1 to the other operand's axis of the same letter."""
    shape = [
        other.shape[others.index(c)] if c in others and x.value.shape[i] == 1 else x.shape[i]
        for i, c in enumerate(letters)
    ]
    return np.broadcast_to(x, shape)
