"""Reductions and dot products of selections, as those of whole arrays.

Over the masked axis, the elements outside the mask are given a value that has no effect. Over the
other axes, the result is again a selection.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._dtypes import BOOL, FLOATS
from .._faults import Fault
from .context import Implementation, shortcut
from .number import hint
from .selection import (
    Selection,
    elements,
    filling,
    part_of,
    selection_of,
    source_of,
    spread,
    vectors_to_multiply,
    whole_of,
)
from .tracer import Tracer, array, checked, op


class _Reduction:
    """A call that reduces the masked axis, in terms of the whole array."""

    def __init__(
        self, usual: Implementation, x: Tracer, selection: Selection, options: dict[str, Any]
    ) -> None:
        self._usual, self._selection, self.options = usual, selection, options
        self.whole = source_of(x, selection)
        self.mask = spread(selection.mask, x.ndim - selection.axis - 1)

    def __call__(self, whole: Tracer, **more: Any) -> Tracer:
        return self._usual(whole, **(self.options | more))

    def filled(self, fill: Any) -> Tracer:
        return filling(self.whole, self._selection.mask, self._selection.axis, fill)

    def is_under(self, other: Selection) -> bool:
        return other.axis == self._selection.axis and other.has_mask(self._selection.mask)

    def unless_empty(self, result: Tracer) -> Tracer:
        others = [axis for axis in self.options["axis"] if axis not in self._selection.axes]
        is_empty: Any = ~op("any", self._selection.mask)
        if others:
            is_empty = is_empty | (array(elements(self.whole.value.shape, others)) == 0)
        return checked(result, is_empty, Fault.NO_ELEMENTS)


# Gives None for a call that must gather.
_Rule = Callable[[_Reduction], Tracer | None]


def _reduces(rule: _Rule | None, *functions: Any) -> None:
    """With no rule, only the other axes are reduced without gathering."""
    for function in functions:
        shortcut(function)(_shortcut(rule, inspect.signature(function)))


def _shortcut(rule: _Rule | None, signature: inspect.Signature) -> Implementation:
    def reduce(usual: Implementation, /, *args: Any, **kwargs: Any) -> Any:
        result = None
        if args and (selection := selection_of(args[0])):
            _, *options = signature.bind(*args, **kwargs).arguments.items()
            result = _reduced(usual, rule, args[0], selection, dict(options))
        return usual(*args, **kwargs) if result is None else result

    return reduce


def _reduced(
    usual: Implementation,
    rule: _Rule | None,
    x: Tracer,
    selection: Selection,
    options: dict[str, Any],
) -> Tracer | None:
    axis, keepdims = options.get("axis"), options.get("keepdims", False)
    named = axis if type(axis) is tuple else () if axis is None else (axis,)
    if any(type(hint(each)) is not int and not isinstance(each, np.integer) for each in named):
        return None
    if "where" in options or options.get("out") is not None:
        return None
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    masked, extra = selection.axis, len(selection.axes) - 1
    others = tuple(each + extra * (each > masked) for each in axes if each != masked)
    if masked not in axes:
        if options.get("weights") is not None:
            return None
        options["axis"] = others if type(axis) is tuple else others[0]
        place = masked if keepdims else masked - sum(each < masked for each in axes)
        return part_of(usual(whole_of(x, selection), **options), selection.mask, place)
    options["axis"] = (*others, *selection.axes)
    result = rule(_Reduction(usual, x, selection, options)) if rule else None
    if result is None or not (keepdims and extra):
        return result
    return op("squeeze", result, tuple(selection.axes[1:]))


def _under_mask(call: _Reduction) -> Tracer:
    return call(call.whole, where=call.mask)


def _with_zeros(call: _Reduction) -> Tracer:
    return call(call.filled(0))


def _bounds(x: Tracer) -> tuple[Any, Any]:
    """The least and the greatest value of its type."""
    if x.dtype in FLOATS:
        return -math.inf, math.inf
    return (False, True) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _extreme(side: int) -> _Rule:
    def rule(call: _Reduction) -> Tracer:
        if call.options.get("initial") is not None:
            return _under_mask(call)
        worst = _bounds(call.whole)[side]
        return call.unless_empty(call(call.filled(worst), initial=worst))

    return rule


def _extreme_ignoring_nan(side: int) -> _Rule:
    def rule(call: _Reduction) -> Tracer | None:
        if 0 in call.whole.value.shape:
            return None
        worst = math.nan if call.whole.dtype in FLOATS else _bounds(call.whole)[side]
        return call.unless_empty(call(call.filled(worst)))

    return rule


def _range(call: _Reduction) -> Tracer:
    low, high = _bounds(call.whole)
    top = np.max(call.filled(low), **call.options, initial=low)
    return call.unless_empty(top - np.min(call.filled(high), **call.options, initial=high))


def _norm(call: _Reduction) -> Any:
    if call.options.pop("ord", None) is not None:
        return None
    return np.linalg.vector_norm(call.filled(0), **call.options)


def _average(call: _Reduction) -> Any:
    if "returned" in call.options:
        return None
    if (weights := call.options.pop("weights", None)) is None:
        return np.mean(call.whole, **call.options, where=call.mask)
    own = selection_of(weights)
    if not (own and call.is_under(own)):
        return None
    filled = filling(source_of(weights, own), own.mask, own.axis, 0)
    if filled.value.shape != call.whole.value.shape:
        return None
    return call(call.filled(0), weights=filled)


_reduces(_under_mask, np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all)
_reduces(_under_mask, np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)
_reduces(_with_zeros, np.count_nonzero)
_reduces(_extreme(0), np.max, np.amax)
_reduces(_extreme(1), np.min, np.amin)
_reduces(_extreme_ignoring_nan(0), np.nanmax)
_reduces(_extreme_ignoring_nan(1), np.nanmin)
_reduces(None, np.argmax, np.argmin)
_reduces(_range, np.ptp)
_reduces(_norm, np.linalg.norm)
_reduces(_average, np.average)


@shortcut(np.allclose)
def _allclose(usual: Implementation, /, *args: Any, **options: Any) -> Any:
    if not any(map(selection_of, args)):
        return usual(*args, **options)
    return np.isclose(*args, **options).all()


@shortcut(np.dot, np.vdot, np.inner)
def _dot(usual: Implementation, /, *args: Any, **options: Any) -> Any:
    return usual(*vectors_to_multiply(args), **options)
