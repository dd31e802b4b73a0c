"""The functions of one region, which differ in the weights that they hold as constants."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._core import Constant
from .._jit import Function
from . import _weights
from ._weights import Snapshot

# Each costs a trace and a plan, so weights that keep changing are better off as inputs.
_MOST_MADE = 4


class Variant(NamedTuple):
    function: Function[Any]
    # The places of the region's inputs that the function still takes.
    inputs: Sequence[int]


class Variants:
    """`make` takes constants by their places among the inputs, and `weights` has such places."""

    def __init__(
        self,
        plain: Variant,
        weights: Sequence[int],
        make: Callable[[Mapping[int, Constant]], Function[Any]],
    ) -> None:
        self._plain, self._weights, self._make = plain, weights, make
        self._known: dict[tuple[Snapshot | None, ...], Variant] = {}
        self._made = 0

    def find(self, arguments: Sequence[Any]) -> Variant:
        """One whose constants equal these arguments now."""
        if not self._weights:
            return self._plain
        tensors = [arguments[i] for i in self._weights]
        with _weights.LOCK:
            key = tuple(map(_weights.current, tensors))
            return self._known.get(key) or self._other(key, tensors)

    def _other(self, found: Sequence[Snapshot | None], tensors: Sequence[Any]) -> Variant:
        self._known = {
            key: variant
            for key, variant in self._known.items()
            if not any(snapshot and snapshot.is_outdated for snapshot in key)
        }
        if self._made == _MOST_MADE:
            return self._plain
        key = tuple(old or _weights.taken(x) for old, x in zip(found, tensors, strict=True))
        constants = {i: each.constant for i, each in zip(self._weights, key, strict=True) if each}
        if not constants:
            return self._plain
        self._made += 1
        inputs = [i for i in self._plain.inputs if i not in constants]
        variant = self._known[key] = Variant(self._make(constants), inputs)
        return variant
