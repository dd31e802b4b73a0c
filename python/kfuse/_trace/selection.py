"""What a traced mask chooses from an array, kept as the whole array and the mask.

Its elements are gathered, and their number found, only when something reads its `value` or its
`shape`. The modules `masked_*` have the functions that do without.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._core import Dim
from . import storage
from .context import current
from .found import note_count, under_mask
from .number import length
from .recording import Shape, Value
from .storage import ViewOp
from .tracer import Tracer, array, op

# Stands for the masked axis in messages.
_UNKNOWN = Dim("selected")


class Selection(ViewOp):
    """Leads from a whole array to its part under `mask`, which covers its axes from `axis` on.

    Those axes become one. `sources` has, for a whole array, another with the same part that costs
    less to read.
    """

    __slots__ = ("axis", "mask", "sources")

    def __init__(
        self, mask: Value, axis: int, parent: ViewOp | None, sources: Mapping[Value, Value]
    ) -> None:
        key = (*[slice(None)] * axis, mask)

        def read(whole: Value) -> Value:
            part = _gathered(sources.get(whole, whole), mask, axis)
            note_count(part.shape[axis], mask)
            return part

        super().__init__("a mask", read, lambda old, new: op("[]=", old, *key, new).value)
        self.mask, self.axis, self.parent, self.sources = mask, axis, parent, sources

    @property
    def axes(self) -> range:
        """Those of the whole array that the mask covers."""
        return range(self.axis, self.axis + len(self.mask.shape))

    def has_mask(self, mask: Value) -> bool:
        return current().recording.are_alike(self.mask, mask)


def _gathered(whole: Value, mask: Value, axis: int) -> Value:
    if pair := current().memo.get(("narrowed", mask)):
        # In two steps, it has the length that other uses of the inner mask find.
        outer, inner = pair
        whole, mask = _gathered(whole, outer, axis), _gathered(inner, outer, 0)
    return under_mask(Tracer(mask), "[]", whole, *[slice(None)] * axis, mask).value


def narrowed(outer: Value, inner: Value) -> Value:
    """The mask that chooses as `x[outer][inner[outer]]` does."""
    mask = op("logical_and", spread(outer, len(inner.shape) - len(outer.shape)), inner).value
    current().memo["narrowed", mask] = outer, inner
    return mask


def selection_of(x: Any) -> Selection | None:
    view_op = x.view_op if type(x) is Tracer else None
    return view_op if type(view_op) is Selection else None


def chosen(whole: Tracer, mask: Value, axis: int) -> Tracer:
    """`whole[:, ..., mask]`, which is a copy.

    Ones take the place of the other elements, which so cannot lead a function to its slow path.
    What is computed from them then also depends on the mask, and is never taken for the host's job.
    """
    filled = filling(whole, mask, axis, 1)
    return part_of(filled, mask, axis, {filled.value: whole.value})


def part_of(
    whole: Tracer, mask: Value, axis: int, sources: Mapping[Value, Value] | None = None
) -> Tracer:
    """The part of `whole` under the mask, as a view of it."""
    selection, value = Selection(mask, axis, whole.view_op, sources or {}), whole.value
    current().has_selections = True
    shape = (*value.shape[:axis], _UNKNOWN, *value.shape[selection.axes.stop :])
    return Tracer(dataclasses.replace(value, shape=shape), whole.cell, selection, is_read=False)


def whole_of(part: Tracer, selection: Selection) -> Tracer:
    """The array that `part` is a view of."""
    return Tracer(storage.read(part.cell, selection.parent), part.cell, selection.parent)


def source_of(part: Tracer, selection: Selection) -> Tracer:
    """As `whole_of`, for a reader that applies the mask itself."""
    whole = whole_of(part, selection).value
    return Tracer(selection.sources.get(whole, whole))


def spread(mask: Value, trailing: int) -> Tracer:
    """The mask, to broadcast against an array that has so many axes after the masked ones."""
    return op("reshape", mask, [*mask.shape, *[1] * trailing]) if trailing else Tracer(mask)


def filling(whole: Tracer, mask: Value, axis: int, fill: Any) -> Tracer:
    """A copy with `fill` outside the mask."""
    trailing = whole.ndim - axis - len(mask.shape)
    return op("where", spread(mask, trailing), whole, array(fill, whole.dtype))


def beside(operand: Tracer, mask: Value, trailing: int) -> Tracer | None:
    """What broadcasts against a whole array as `operand` does against its part under the mask.

    The part has `trailing` axes after the masked one. None if only gathering it can tell.
    """
    if operand.ndim <= trailing:
        return operand
    axis = operand.ndim - trailing - 1
    if selection := selection_of(operand):
        is_alike = selection.axis == axis and selection.has_mask(mask)
        return whole_of(operand, selection) if is_alike else None
    shape = operand.value.shape
    if shape[axis] != 1:
        return None
    return op("reshape", operand, [*shape[:axis], *[1] * len(mask.shape), *shape[axis + 1 :]])


def vectors_to_multiply(operands: Sequence[Any]) -> Sequence[Any]:
    """For two vectors under one mask, whole ones with the same dot product. Else the operands."""
    pairs = [(x, selection) for x in operands if (selection := selection_of(x)) and x.ndim == 1]
    if len(operands) == len(pairs) == 2 and pairs[0][1].has_mask(pairs[1][1].mask):
        return tuple(filling(source_of(x, own), own.mask, 0, 0).ravel() for x, own in pairs)
    return operands


def elements(shape: Shape, axes: Sequence[int]) -> Any:
    """How many lie along these axes."""
    return math.prod(length(shape[axis]) for axis in axes)
