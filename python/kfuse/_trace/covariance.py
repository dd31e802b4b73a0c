"""Covariances and correlation coefficients, each by one matrix product."""

from typing import Any

import numpy as np

from .._dtypes import FLOATS, supported
from .._errors import GraphError, UnsupportedError
from .._faults import Fault
from .context import implements
from .number import is_found
from .shaping import at_least_2d
from .tracer import Tracer, array, checked, dtype_of, fitted, op


def _variables(m: Any, y: Any, rowvar: Any, dtype: Any) -> Any:
    """A row for each variable, and a column for each observation."""
    given = [array(m)] if y is None else [array(m), array(y)]
    for x in given:
        if x.ndim > 2:
            raise GraphError(f"cov takes arrays of at most two axes, not {x!r}")
    wanted = supported(np.float64 if dtype is None else dtype)
    if wanted not in FLOATS:
        raise UnsupportedError(f"cov cannot compute in {wanted}; give a `dtype` of floats")
    first, *others = (at_least_2d(array(x, wanted)) for x in given)
    first = first if rowvar or given[0].ndim == 1 else first.T
    if not others:
        return first
    count = others[0].shape[0]
    second = others[0].T if not rowvar and (is_found(count) or count != 1) else others[0]
    return op("concat", [first, fitted(second, first.value.shape[1:])], 0)


def _weights(given: Any, x: Tracer, are_whole: bool = False) -> Any:
    weights: Any = fitted(array(given, np.float64), x.value.shape[1:])
    if weights.value.shape != x.value.shape[1:]:
        raise GraphError(f"cov takes one weight for each column of {x!r}, not {weights!r}")
    if are_whole and dtype_of(given) in FLOATS:
        weights = checked(weights, weights != np.rint(weights), Fault.BAD_FREQUENCY)
    return checked(weights, weights < 0, Fault.NEGATIVE_WEIGHT)


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    lost = int(not bias) if ddof is None else int(ddof)
    x = _variables(m, y, rowvar, dtype)
    weights = None if fweights is None else _weights(fweights, x, are_whole=True)
    if aweights is not None:
        importance = _weights(aweights, x)
        weights = importance if weights is None else weights * importance
    if weights is None:
        centred = weighted = x - x.mean(1, keepdims=True)
        freedom: Any = array(x.shape[1], np.float64) - np.float64(lost)
    else:
        centred = array(x - np.average(x, 1, weights, keepdims=True), x.dtype)
        weighted, total = centred * weights, weights.sum()
        freedom = total - lost * (1 if aweights is None else (weights * importance).sum() / total)
    products = centred @ weighted.T
    scale = array(1 / np.maximum(freedom, 0), np.promote_types(products.dtype, np.float32))
    result = array(products * scale, products.dtype)
    count = result.shape[0]
    return Tracer(op("reshape", result, []).value) if not is_found(count) and count == 1 else result


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(covariance.diagonal())
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
