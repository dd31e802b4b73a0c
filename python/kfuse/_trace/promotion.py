"""Moves the memory of an ordinary array into the graph, when a traced value is written to it.

Every array that looks at that memory must follow, so it is refused while one exists that is no
guise. Compiled code reads a guise's memory without asking, so each is left with elements of a type
that nothing computes with.
"""

import gc
import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._dtypes import supported
from .._errors import UnsupportedError
from . import advice
from .aliases import alias
from .context import current
from .refusals import NO_ELEMENTS, refusal
from .sharing import references
from .storage import birth
from .tracer import Tracer, array

# An array that the host has worked with more often than this is better left to it until now.
_MOST_USES = 64


class TraceFromStart(BaseException):
    """The arrays that are made at `site` had better be traced as soon as they are made."""

    def __init__(self, site: Hashable) -> None:
        self.site = site


class Memory:
    """That of `owner`, an array that the traced function has made, and the guises that view it."""

    __slots__ = (
        "__weakref__",
        "born",
        "escaped",
        "fill",
        "guises",
        "label",
        "owner",
        "site",
        "uses",
    )

    def __init__(self, owner: Any, label: str) -> None:
        self.owner, self.label, self.born = owner, label, birth()
        self.guises = weakref.WeakValueDictionary[int, Any]()
        # How often the host has read or written it.
        self.uses = 0
        self.escaped = False
        # If it began as one number throughout: that, and the traced array of it.
        self.fill: tuple[Any, Tracer] | None = None
        # Where it was made, if the run can begin again.
        self.site: Hashable = None

    def is_private(self) -> bool:
        """Whether only its guises can reach it."""
        return not (self.escaped or self._has_other_holders())

    def _has_other_holders(self) -> bool:
        arrays, expected = self._plain_arrays()
        return any(n > expected[id(x)] for n, x in zip(references(arrays), arrays, strict=True))

    def _plain_arrays(self) -> tuple[list[Any], Counter[int]]:
        """Those behind the guises, and by id how many references to each are accounted for."""
        arrays, expected = {id(self.owner): self.owner}, Counter([id(self.owner)])
        for guise in self.guises.values():
            view = guise._content
            expected[id(view)] += 2  # It is the guise's base too.
            while id(view) not in arrays:
                arrays[id(view)], view = view, view.base
                expected[id(view)] += 1
        return list(arrays.values()), expected

    def promote(self) -> None:
        """Makes each guise stand for a traced array."""
        current().check_write(self.born)
        dtype, guises = supported(self.owner.dtype), list(self.guises.values())
        if not self.is_private():
            gc.collect()
        if not self.is_private():
            raise _refusal("an array that kfuse cannot follow shares its memory")
        views = [guise._content for guise in guises]
        is_alone = len(views) == 1 and views[0].flags.forc and views[0].flags.writeable
        owner = views[0] if is_alone else self.owner
        if any(view.dtype != owner.dtype or not view.flags.aligned for view in views):
            raise _refusal(f"it has a view of another type than {dtype}")
        trace = current()
        label, trace.label = trace.label, trace.label or self.label
        try:
            whole = self._as_filled() if owner is self.owner else None
            whole = Tracer(array(owner).value) if whole is None else whole
            traced = [alias(whole, owner, view) for view in views]
        finally:
            trace.label = label
        for guise, view, tracer in zip(guises, views, traced, strict=True):
            state: Any = 1, view.shape, NO_ELEMENTS, False, b""
            np.ndarray.__setstate__(guise, state)
            np.ndarray.setflags(guise, write=False)
            guise._content = tracer
        self.fill, trace.has_promoted = None, True

    def _as_filled(self) -> Tracer | None:
        if self.fill is None:
            return None
        number, filled = self.fill
        is_unchanged = filled.shape == self.owner.shape and is_filled_with(self.owner, number)
        if self.site and (self.uses or not is_unchanged) and self.uses <= _MOST_USES:
            raise TraceFromStart(self.site)
        return filled if is_unchanged else None


def is_filled_with(known: Any, number: Any) -> bool:
    bits = f"u{known.itemsize}"
    return known.dtype == number.dtype and bool((known.view(bits) == number.view(bits)).all())


def _refusal(cause: str) -> UnsupportedError:
    return refusal(f"cannot write a traced value into this array, as {cause}; {advice.WRITE}")
