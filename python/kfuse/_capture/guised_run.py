"""Calls a function with guises for NumPy and for arrays, and takes them out of what it leaves."""

import contextlib
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from .._errors import UnsupportedError
from .._guises import ArrayGuise, Guise, content
from .._trace.context import Trace
from .._trace.made import Adoption
from .._trace.refusals import NO_ELEMENTS, UNFOLLOWED
from .._trace.tracer import Tracer
from . import swaps
from .nodes import Node
from .substitutes import Substitutes
from .survey import Survey
from .writes import Replacer, Snapshot, Write, stand_ins

_GUISES = (ArrayGuise, Guise)


class Guising:
    """For one run, in which `seen` gives each node's value. Without `adoption` it does nothing.

    `known` has the ids of the objects that were there before the run.
    """

    def __init__(
        self,
        survey: Survey,
        seen: Callable[[Node], Any],
        adoption: Adoption | None,
        known: Collection[int],
    ) -> None:
        self._survey, self._seen, self._adoption, self._known = survey, seen, adoption, known

    @contextlib.contextmanager
    def active(self, trace: Trace, snapshot: Snapshot) -> Iterator[None]:
        """Inside it `substitute` gives guises. None is left in what `snapshot` watches."""
        if self._adoption is None:
            yield
            return
        try:
            with Substitutes(self._survey, self._seen).active(trace, self._adoption):
                with swaps.swapped(self._survey, self._seen):
                    yield
        finally:
            self.clear(snapshot)

    def clear(self, snapshot: Snapshot) -> None:
        """Takes the guises out of what was written."""
        if self._adoption is None:
            return
        with swaps.in_use() as others:
            for write in snapshot.writes(operator.is_):
                found = stand_ins(write.added, self._known, _GUISES)
                if contents := {id(x): content(x) for x in found if id(x) not in others}:
                    write.settle(Replacer(contents, self._known, _GUISES))

    def check(self, writes: list[Write]) -> None:
        """Refuses what `clear` could not take out."""
        for write in writes if self._adoption else ():
            self._check(write.added, f"leaves it in `{write.path}`")

    def cleared(self, result: Any) -> Any:
        """The result without guises."""
        if self._adoption is None:
            return result
        contents = {id(x): content(x) for x in stand_ins([result], self._known, _GUISES)}
        result = Replacer(contents, self._known, _GUISES).replaced(result)
        self._check([result], "returns it")
        return result

    def _check(self, items: list[Any], action: str) -> None:
        for array in stand_ins(items, self._known, (np.ndarray,)):
            if type(array) is np.ndarray and array.dtype == NO_ELEMENTS:
                raise UnsupportedError(UNFOLLOWED)
            if type(content(array)) is Tracer:
                raise UnsupportedError(
                    f"the function writes traced values to an array and {action}, inside an object "
                    "where kfuse cannot put the result; keep it in a list, a dict or an attribute"
                )
