"""Windows of any shape, as a table of positions for each of a tensor's last axes.

A table has a row for each window, and -1 where one has fewer elements than the longest. The host
makes the tables, which ties a trace to the lengths of those axes.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._trace.tracer import array, op


class Windows(NamedTuple):
    tables: list[Any]
    # Of the axes that the tables point into.
    lengths: list[int]

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of `gather`'s result that run along a window."""
        return tuple(range(1 - 2 * len(self.tables), 0, 2))

    def gather(self, x: Any) -> Any:
        """Each of the last axes becomes two: the window, and the place in it."""
        for i, table in enumerate(self.tables):
            x = np.take(x, array(table), i - len(self.tables))
        return x

    def is_inside(self) -> Any:
        """Which of `gather`'s elements belong to their windows."""
        return functools.reduce(operator.and_, spread([table >= 0 for table in self.tables]))

    def sum(self, x: Any) -> Any:
        return np.where(self.is_inside(), self.gather(x), 0).sum(self.axes)

    def counts(self) -> list[Any]:
        """For each axis, the length of each window."""
        return [(table >= 0).sum(1) for table in self.tables]

    def positions(self) -> Any:
        """Each element's position among those of the last axes, in row-major order."""
        return op("arange", math.prod(self.lengths)).reshape(self.lengths)

    def inverse(self) -> "Windows":
        """For each element, the windows that have it."""
        tables = []
        for table, length in zip(self.tables, self.lengths, strict=True):
            order = np.argsort(table[table >= 0], kind="stable")
            rows, windows = table[table >= 0][order], np.nonzero(table >= 0)[0][order]
            places = np.arange(len(rows)) - np.searchsorted(rows, rows)
            tables.append(np.full((length, places.max(initial=0) + 1), -1))
            tables[-1][rows, places] = windows
        return Windows(tables, [len(table) for table in self.tables])


def regular(
    lengths: Sequence[Any], counts: Sequence[Any], *window_stride_padding_dilation: Sequence[Any]
) -> Windows:
    tables = []
    for numbers in zip(lengths, counts, *window_stride_padding_dilation, strict=True):
        length, count, window, stride, padding, dilation = map(int, numbers)
        table = np.arange(count)[:, None] * stride - padding + np.arange(window) * dilation
        tables.append(np.where((table >= 0) & (table < length), table, -1))
    return Windows(tables, list(map(int, lengths)))


def adaptive(lengths: Sequence[Any], counts: Sequence[Any]) -> Windows:
    """Each axis is cut into equal parts, and a window has every element that its part touches."""
    tables = []
    for length, count in zip(map(int, lengths), map(int, counts), strict=True):
        cuts = np.arange(count + 1)[:, None] * length
        starts, stops = cuts[:-1] // count, -(-cuts[1:] // count)
        table = starts + np.arange((stops - starts).max())
        tables.append(np.where(table < stops, table, -1))
    return Windows(tables, list(map(int, lengths)))


def spread(parts: Sequence[Any]) -> list[Any]:
    """The arrays, each on axes of its own, so that they broadcast to all combinations."""
    return [
        array(part)[(..., *[None] * sum(later.ndim for later in parts[i + 1 :]))]
        for i, part in enumerate(parts)
    ]
