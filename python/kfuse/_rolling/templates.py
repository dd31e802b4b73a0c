"""A template of a loop's trips, and its comparison with the calls that were recorded.

Each whole number in a template's calls moves by a fixed slope from trip to trip. A trip has a slot
for each part of the state, then for each value from outside, and then for each that it makes.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple

from .._trace.recording import Value
from .forms import Numbers, is_literal, split

# In the place of a slot: an input that may be another in each trip, which a table then holds.
GIVEN = -1
# The trips of the loops around a step, and what it had there.
Record = tuple[tuple[int, ...], Value]


class Calls:
    """The recorded values that have calls, in order."""

    def __init__(self, values: Sequence[Value], given: Collection[Value]) -> None:
        self.values, self.given = values, given
        self.positions: dict[Value | None, int] = {value: i for i, value in enumerate(values)}
        known: dict[Hashable, int] = {}
        parts = list(map(split, values))
        self.forms = [known.setdefault(form, len(known)) for form, _ in parts]
        self.numbers = [numbers for _, numbers in parts]
        self.last_uses = {x: i for i, value in enumerate(values) for x in value.operands}


@dataclass(eq=False, slots=True)
class Entry:
    """A call of a template, or a loop in it. `span` has its place among the template's numbers."""

    form: Hashable
    slots: tuple[int, ...]
    span: slice
    # A value that was recorded with that call.
    model: Value | None = None
    # The numbers of a loop are its trips, and then those of its template in its first trip.
    inner: "Template | None" = None


@dataclass(eq=False)
class Template:
    entries: list[Entry]
    slopes: Numbers
    # For each part of the state, the slot that it is in the next trip.
    following: list[int]
    # The first slot of a value that a trip makes.
    first_made: int
    # What the last of those is called.
    label: str

    @property
    def form(self) -> Hashable:
        steps = tuple((entry.form, entry.slots) for entry in self.entries)
        return steps, self.slopes, tuple(self.following)


class Unknown:
    """The first value of a part of the state, until a call shows which that is."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: Value | None = None


@dataclass(eq=False)
class Run:
    """Trips of one template, which take the place of the calls from `start` up to `stop`."""

    template: Template
    start: int
    stop: int
    # Those of its first trip.
    numbers: Numbers
    # The first state, with None for a part that no trip reads, and then the values from outside.
    operands: list[Value | None]
    # The slots of each trip.
    trips: list[list[Any]] = field(default_factory=list)
    # By entry and operand, or with None for a literal.
    records: dict[tuple[Entry, int | None], list[Record]] = field(default_factory=dict)
    # Values from before the last trip that are used after it, each with its trip and its slot.
    rows: dict[Value, tuple[int, int]] = field(default_factory=dict)

    @property
    def results(self) -> list[Value | None]:
        """The last state."""
        return [self.trips[-1][slot] for slot in self.template.following]


Item = Value | Run


class Mismatch(Exception):
    pass


class Comparison:
    """Follows a template through the recorded calls, from `start` and not beyond `limit`."""

    def __init__(self, calls: Calls, start: int, limit: int) -> None:
        self._calls, self._start, self._limit = calls, start, limit
        self._at = start
        self._records: list[tuple[Entry, int | None, Record]] = []

    def run(
        self, template: Template, numbers: Numbers, others: Sequence[Value | None], most: int
    ) -> Run:
        """As many trips as agree, up to `most`."""
        state: list[Any] = [Unknown() for _ in template.following]
        firsts, run = state, Run(template, self._start, self._start, numbers, [])
        records = defaultdict(list)
        while len(run.trips) < most:
            try:
                slots = self._trip(template, numbers, [*state, *others], (len(run.trips),))
                state = [slots[slot] for slot in template.following]
            except Mismatch:
                break
            for entry, operand, record in self._records:
                records[entry, operand].append(record)
            self._records.clear()
            run.trips.append(slots)
            run.stop, numbers = self._at, tuple(map(add, numbers, template.slopes))
        run.operands, run.records = [*(first.value for first in firsts), *others], dict(records)
        return run

    def _trip(
        self, template: Template, numbers: Numbers, slots: list[Any], trips: tuple[int, ...]
    ) -> list[Any]:
        calls = self._calls
        for entry in template.entries:
            if entry.inner is not None:
                slots += self._loop(
                    entry.inner, numbers[entry.span], [slots[i] for i in entry.slots], trips
                )
                continue
            at = self._at
            if (
                at >= self._limit
                or calls.forms[at] != entry.form
                or calls.numbers[at] != numbers[entry.span]
            ):
                raise Mismatch
            value = calls.values[at]
            for place, slot in enumerate(entry.slots):
                operand = value.operands[place]
                if slot == GIVEN:
                    self._note(entry, place, operand, trips)
                elif slots[slot] is not operand:
                    self._identify(slots[slot], operand)
            if not entry.slots and is_literal(value):
                self._records.append((entry, None, (trips, value)))
            slots.append(value)
            self._at += 1
        return slots

    def _loop(
        self, template: Template, numbers: Numbers, operands: list[Any], trips: tuple[int, ...]
    ) -> list[Any]:
        """The last state of an inner loop."""
        count, numbers, carried = numbers[0], numbers[1:], len(template.following)
        state, others = operands[:carried], operands[carried:]
        for trip in range(count):
            slots = self._trip(template, numbers, state + others, (*trips, trip))
            state = [slots[slot] for slot in template.following]
            numbers = tuple(map(add, numbers, template.slopes))
        return state

    def _note(self, entry: Entry, place: int, operand: Value, trips: tuple[int, ...]) -> None:
        assert entry.model is not None, "a loop is given nothing itself"
        model = entry.model.operands[place]
        if operand not in self._calls.given or (operand.dtype, operand.shape) != (
            model.dtype,
            model.shape,
        ):
            raise Mismatch
        self._records.append((entry, place, (trips, operand)))

    def _identify(self, expected: Any, operand: Value) -> None:
        if type(expected) is not Unknown or self._calls.positions.get(operand, -1) >= self._start:
            raise Mismatch
        if expected.value is None:
            expected.value = operand
        elif expected.value is not operand:
            raise Mismatch


class _Described(NamedTuple):
    form: Hashable
    numbers: Numbers
    operands: Sequence[Value | None]
    results: Sequence[Value | None]


def _described(calls: Calls, item: Item) -> _Described:
    if isinstance(item, Value):
        at = calls.positions[item]
        return _Described(calls.forms[at], calls.numbers[at], item.operands, [item])
    # The rows of a stack are as many results as there are trips, which no template can have.
    form = item if item.rows else item.template.form
    return _Described(form, (len(item.trips), *item.numbers), item.operands, item.results)


class Draft(NamedTuple):
    template: Template
    # Those of the last of the trips that it was made from.
    numbers: Numbers
    others: list[Value | None]


def draft(
    calls: Calls, trips: Sequence[Sequence[Item]], kept: Collection[int] = ()
) -> Draft | None:
    """The template of the last of some trips, if those before it show where its operands are from.

    `kept` has the places among a trip's results of those that are wanted after the last trip.
    """
    *earlier, last = ([_described(calls, item) for item in trip] for trip in trips)
    forms = [item.form for item in last]
    # Each value of the latest trips of this form: how many trips back, and which result.
    made: dict[Value | None, tuple[int, int]] = {}
    for back, trip in enumerate([last, *reversed(earlier)]):
        if [item.form for item in trip] != forms:
            if back < 2:
                return None
            break
        results = (value for item in trip for value in item.results)
        for place, value in enumerate(results):
            made[value] = back, place
    made.pop(None, None)

    state: dict[tuple[int, int], int] = {}
    others: dict[Value, int] = {}

    def carry(back: int, place: int) -> tuple[str, int]:
        for each in range(1, back + 1):
            state.setdefault((each, place), len(state))
        return "state", state[back, place]

    def source(item: Item, operand: Value | None, before: Value | None) -> tuple[str, int]:
        if operand is None:
            return "none", 0
        if isinstance(item, Value) and operand in calls.given:
            return "given", 0
        if operand in made:
            return carry(*made[operand]) if made[operand][0] else ("made", made[operand][1])
        if operand is not before:
            raise Mismatch
        return "other", others.setdefault(operand, len(others))

    try:
        sources = [
            [source(item, *pair) for pair in zip(own.operands, before.operands, strict=True)]
            for item, own, before in zip(trips[-1], last, earlier[-1], strict=True)
        ]
    except Mismatch:
        return None
    for place in sorted(kept):
        carry(1, place)
    # One more slot from outside holds None.
    first = {"state": 0, "other": len(state), "none": len(state) + len(others), "given": GIVEN}
    first["made"] = first["none"] + 1

    entries, numbers = [], list[int]()
    for item, own, each in zip(trips[-1], last, sources, strict=True):
        span = slice(len(numbers), len(numbers) + len(own.numbers))
        entry = Entry(own.form, tuple(first[kind] + i for kind, i in each), span)
        entry.model, entry.inner = (
            (item, None) if isinstance(item, Value) else (None, item.template)
        )
        entries.append(entry)
        numbers += own.numbers
    before = (number for item in earlier[-1] for number in item.numbers)
    slopes = tuple(a - b for a, b in zip(numbers, before, strict=True))
    following = [
        state[back - 1, place] if back > 1 else first["made"] + place for back, place in state
    ]
    labels = [value.label for item in last for value in item.results if type(value) is Value]
    template = Template(
        entries, slopes, following, first["made"], labels[-1] if labels else "result"
    )
    return Draft(template, tuple(numbers), [*others, None])
