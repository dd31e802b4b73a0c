"""Finds the runs of trips that one template describes, in each loop and in the loops within it."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._trace.recording import Value
from .forms import is_literal
from .templates import Calls, Comparison, Draft, Item, Run, draft
from .watch import Loop

_FEWEST_TRIPS = 3
# A shorter run is better off unrolled, where its trips fuse with each other and their neighbours.
_FEWEST_CALLS = 600
# But each update of a chain takes long to build, as does each row that another loop has left.
_FEWEST_UPDATES = 16
# A template is made from so many trips, and so may read what was made one fewer trips back.
_WINDOW = 4
# The most trips that may take turns, as in a loop that does more at every tenth.
_LONGEST_PERIOD = 128
# The most calls by which a first trip may begin before its mark.
_EARLIER = 32


class _Range(NamedTuple):
    """Some calls of a loop. `is_eager` says that every run in them is wanted, however short."""

    loop: Loop | None
    start: int
    stop: int
    is_eager: bool


class Search:
    """The `loops` have positions among the `calls`. Those whose line is `barred` stay unrolled."""

    def __init__(
        self, calls: Calls, loops: Sequence[Loop], barred: Collection[str], rows: Collection[Value]
    ) -> None:
        self._calls, self._barred, self._rows = calls, barred, rows
        self._inner: dict[Loop | None, list[Loop]] = defaultdict(list)
        # The loop of each template.
        self.loops: dict[object, Loop] = {}
        self._items = functools.cache(self._find)
        outer: list[Loop] = []
        for loop in loops:
            while outer and outer[-1].marks[-1] <= loop.marks[0]:
                outer.pop()
            self._inner[outer[-1] if outer else None].append(loop)
            outer.append(loop)

    def items(self) -> list[Item]:
        """All the calls, with a run in the place of those that it stands for."""
        return self._items(_Range(None, 0, len(self._calls.values), False))

    def _find(self, part: _Range) -> list[Item]:
        run = self._best_run(part) if part.loop and str(part.loop) not in self._barred else None
        if run is None:
            return self._within(part)
        before, later = part._replace(stop=run.start), part._replace(start=run.stop)
        return [*self._items(before), run, *self._items(later)]

    def _within(self, part: _Range) -> list[Item]:
        """With runs only of the loops inside the part's own."""
        items: list[Item] = []
        at, inner = part.start, self._inner[part.loop]
        for number in range(bisect.bisect_right(inner, at, key=lambda x: x.marks[-1]), len(inner)):
            loop = inner[number]
            if loop.marks[0] >= part.stop:
                break
            start = max(at, loop.earliest)
            # A `while` has no mark after its last trip.
            following = inner[number + 1].marks[0] if number + 1 < len(inner) else part.stop
            stop = min(part.stop, max(loop.marks[-1], following, start))
            own = self._items(_Range(loop, start, stop, part.is_eager))
            # What follows its runs may be the start of the next loop.
            plain = itertools.takewhile(lambda item: isinstance(item, Value), reversed(own))
            spare = min(len(list(plain)), max(stop - loop.marks[-1], 0))
            items += [*self._calls.values[at:start], *own[: len(own) - spare]]
            at = max(stop - spare, start)
        return items + list(self._calls.values[at : part.stop])

    def _best_run(self, part: _Range) -> Run | None:
        assert part.loop is not None, "only a loop has runs"
        every = part.loop.marks
        marks = every[bisect.bisect_left(every, part.start) : bisect.bisect_right(every, part.stop)]
        if not part.is_eager and not self._pays(part.start, part.stop):
            return None
        best = None
        for run in self._runs(part, marks):
            self.loops[run.template] = part.loop
            if best is None or run.stop - run.start > best.stop - best.start:
                best = run
                if 4 * (best.stop - best.start) >= 3 * (marks[-1] - marks[0]):
                    break
        return best if best and (part.is_eager or self._pays(best.start, best.stop)) else None

    def _pays(self, start: int, stop: int) -> bool:
        return stop - start >= _FEWEST_CALLS or pays(self._calls.values[start:stop], self._rows)

    def _runs(self, part: _Range, marks: list[int]) -> Iterator[Run]:
        for period in dict.fromkeys([1, _period(marks), 2]):
            own = marks[::period]
            count = len(own) - 1
            ends = [min(count, count // 2 + 2), count, min(count, _WINDOW + 1)]
            for last in dict.fromkeys(ends) if count >= _FEWEST_TRIPS else ():
                for is_eager in dict.fromkeys([part.is_eager, True]):
                    if run := self._run_through(part._replace(is_eager=is_eager), own, last):
                        yield run

    def _run_through(self, part: _Range, marks: list[int], end: int) -> Run | None:
        """The run of the trips that are like the one which ends at the mark `end`."""
        bounds = itertools.pairwise(marks[max(0, end - _WINDOW) : end + 1])
        trips = [self._items(part._replace(start=a, stop=b)) for a, b in bounds]
        made = draft(self._calls, trips)
        if made is None or (found := self._earliest(part, marks, end, made)) is None:
            return None

        def again(made: Draft, most: int) -> Run:
            comparison = Comparison(self._calls, found.start, part.stop)
            return comparison.run(made.template, found.numbers, made.others, most)

        # A last trip stays outside if it leaves behind what cannot be a part of the state.
        for most in range(len(found.trips), max(len(found.trips) - 2, _FEWEST_TRIPS - 1), -1):
            run = found if most == len(found.trips) else again(made, most)
            if (used := self._used_later(run)) is None:
                continue
            results, first = set(run.results), run.template.first_made
            kept = {
                slot - first
                for x, (trip, slot) in used.items()
                if trip == most - 1 and x not in results
            }
            if kept and (whole := draft(self._calls, trips, kept)):
                run = again(whole, most)
                used, results = self._used_later(run) or {}, set(run.results)
            run.rows = {value: place for value, place in used.items() if value not in results}
            return run
        return None

    def _earliest(self, part: _Range, marks: list[int], end: int, made: Draft) -> Run | None:
        """The run from the first trip on which the template holds up to the mark `end`."""
        template, first = made.template, 0
        latest = max(self._calls.positions.get(value, -1) for value in made.others)
        while first < end:
            numbers = tuple(
                n - (end - 1 - first) * slope
                for n, slope in zip(made.numbers, template.slopes, strict=True)
            )
            lowest = max(part.start, marks[0] - _EARLIER) if first == 0 else marks[first]
            reached = 0
            for start in range(marks[first], max(lowest - 1, latest), -1):
                run = Comparison(self._calls, start, part.stop).run(
                    template, numbers, made.others, len(marks)
                )
                if run.stop >= marks[end] and _keeps_shapes(run):
                    return run
                reached = max(reached, 0 if run.stop >= marks[end] else len(run.trips))
            first += max(reached, 1)
        return None

    def _used_later(self, run: Run) -> dict[Value, tuple[int, int]] | None:
        """The trip and slot of each value used after the run. None if one changes its shape."""
        calls, own = self._calls, self._calls.values[run.start : run.stop]
        used = {x for x in own if calls.last_uses.get(x, 0) >= run.stop and not is_literal(x)}
        first, places = run.template.first_made, {}
        for trip, slots in enumerate(run.trips):
            for slot, value in enumerate(slots[first:], first):
                if (
                    value in used
                    and getattr(run.trips[0][slot], "shape", value.shape) == value.shape
                ):
                    places[value] = trip, slot
        return places if len(places) == len(used) else None


def pays(values: Sequence[Value], rows: Collection[Value]) -> bool:
    """Whether these calls are better off in a loop."""
    updates = sum(x in rows or bool(x.call and x.call.function == "[]=") for x in values)
    return len(values) >= _FEWEST_CALLS or updates >= _FEWEST_UPDATES


def _keeps_shapes(run: Run) -> bool:
    """Whether the state begins with the types and the shapes that it ends with."""
    pairs = zip(run.operands, run.results, strict=False)
    return all(
        a is None or (type(b) is Value and (a.dtype, a.shape) == (b.dtype, b.shape))
        for a, b in pairs
    )


def _period(marks: list[int]) -> int:
    """After how many trips their lengths repeat, from the second on."""
    lengths = [b - a for a, b in zip(marks[1:], marks[2:], strict=False)]
    periods = range(1, min(_LONGEST_PERIOD, len(lengths) // _FEWEST_TRIPS) + 1)
    return next((period for period in periods if lengths[period:] == lengths[:-period]), 1)
