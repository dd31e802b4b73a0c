"""Puts a loop of the graph in the place of each run of trips."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Dim, Operand
from .._dtypes import FLOATS, NAMES
from .._errors import Error, GraphError
from .._programs import ancestry
from .._trace import control
from .._trace.context import Trace
from .._trace.recording import Call, Value
from .forms import is_literal, joined
from .repeats import Offsets, beside_their_users, repeats
from .search import Search, pays
from .templates import GIVEN, Calls, Entry, Item, Record, Run, Template
from .watch import WAY_OUT, Loop, TooLarge

# A loop that leaves more operations than this unrolled would take minutes to build.
_MOST_UNROLLED = 20_000
# Each assignment that stays unrolled may be a kernel, and so many take seconds.
_MANY_UPDATES = 200
# What only moves elements, and so keeps the pattern of a NaN unless it is in a loop.
_MOVES = frozenset(
    """[] []= at broadcast_to compress concat flip pad put_along_axis repeat reshape roll
    sliding_window_view squeeze stack take take_along_axis tile transpose tril triu where""".split()
)
# Each loop may leave rows, or a shorter trip, for the next turn.
_MOST_TURNS = 4


class _Unfit(Exception):
    """The language does not take a template's calls with sizes for its numbers."""

    def __init__(self, template: Template) -> None:
        self.template = template


def roll(trace: Trace, results: Sequence[Value], loops: Sequence[Loop]) -> None:
    """Changes the recording in place. Each of the results stays the same object."""
    recording = trace.recording
    if not loops and not pays(recording.values, ()):
        return
    long = [(x, recording.values[x.marks[0] : x.marks[-1]]) for x in loops if _is_long(x)]
    live = set(ancestry(results))
    if not _reads_patterns([value for value in recording.values if value in live]):
        calls = _calls(trace, results, _comparable(trace, live))
        before = [0, *itertools.accumulate(x in calls.positions for x in recording.values)]
        loops = [
            Loop(x.name, before[x.earliest], sorted({before[at] for at in x.marks})) for x in loops
        ]
        rows: set[Value] = set()
        _rewrite(trace, results, calls, loops, rows, 0)
        for turn in range(1, _MOST_TURNS + 1):
            if not _roll_repeats(trace, results, rows, turn):
                break
    live = set(ancestry(results)) if long else live
    _report([(loop, live.intersection(own)) for loop, own in long])


def _is_long(loop: Loop) -> bool:
    return loop.marks[-1] - loop.marks[0] >= _MANY_UPDATES


def _report(unrolled: Sequence[tuple[Loop, set[Value]]]) -> None:
    """Tells of the first loop that would be slow to build, from the values that each has left."""

    def message(loop: Loop, cost: str) -> str:
        return (
            f"the trips of {loop} differ in more than offsets, numbers and lengths that change "
            f"evenly, so they cannot share kernels, and have {cost}; {WAY_OUT}"
        )

    for loop, values in unrolled:
        if len(values) > _MOST_UNROLLED:
            raise TooLarge(message(loop, f"{len(values):,} operations"))
    for loop, values in unrolled:
        count = sum(x.call is not None and x.call.function == "[]=" for x in values)
        if count >= _MANY_UPDATES:
            text = message(loop, f"{count:,} assignments, which will be slow to build")
            return warnings.warn(text, RuntimeWarning, stacklevel=1)


def _calls(trace: Trace, results: Sequence[Value], values: Sequence[Value]) -> Calls:
    calls = Calls(values, {*trace.arrays, *trace.scalars.values()})
    calls.last_uses.update(dict.fromkeys(results, len(values)))
    return calls


def _roll_repeats(trace: Trace, results: Sequence[Value], rows: set[Value], turn: int) -> bool:
    """Returns whether it has made the recording shorter."""
    recording = trace.recording
    if not pays(recording.values, rows):
        return False
    live = set(ancestry(results))
    recording.values[:] = beside_their_users([x for x in recording.values if x in live], rows)
    live = set(ancestry(results))
    values = [value for value in recording.values if value.call and value in live]
    calls, offsets = _calls(trace, results, values), Offsets(recording)
    if not (loops := repeats(calls, rows)):
        return False
    if len(longer := offsets.apart(values, loops)) > len(values):
        calls = _calls(trace, results, longer)
        # A trip begins after the last call of the one before.
        ends = [0, *(calls.positions[value] + 1 for value in values)]
        loops = [Loop(x.name, ends[x.earliest], [ends[at] for at in x.marks]) for x in loops]
    _rewrite(trace, results, calls, loops, rows, turn)
    offsets.restore()
    return not set(recording.values).issuperset(values)


def _rewrite(
    trace: Trace,
    results: Sequence[Value],
    calls: Calls,
    loops: Sequence[Loop],
    rows: set[Value],
    turn: int,
) -> None:
    """The values that become rows of a stack join `rows`. Python's own loops have turn 0."""
    barred: set[str] = set()
    while True:
        search, writer = Search(calls, loops, barred, rows), _Writer(trace, turn)
        try:
            return rows.update(writer.write(search.items(), results))
        except _Unfit as unfit:
            barred.add(str(search.loops[unfit.template]))


def _comparable(trace: Trace, live: set[Value]) -> list[Value]:
    """The values that have calls. One that only measured a selection is named anew in each trip."""
    dropped = {value for value in trace.recording.found.values() if value not in live}
    values = []
    for value in trace.recording.values:
        if dropped and not dropped.isdisjoint(value.operands):
            dropped.add(value)
        elif value.call is not None and value not in dropped:
            values.append(value)
    return values


def _reads_patterns(values: Sequence[Value]) -> bool:
    """Whether a bitcast reads floats that may only have been moved since they were given."""
    kept: set[Value] = set()
    for value in values:
        function = value.call.function if value.call else None
        if function == "bitcast" and (x := value.operands[0]) in kept and x.operands:
            return True
        is_moved = function in _MOVES and not kept.isdisjoint(value.operands)
        is_given = function in (None, "bitcast", "constant") or (is_literal(value) and value.shape)
        if value.dtype in FLOATS and (is_moved or is_given):
            kept.add(value)
    return False


class _Writer:
    """Makes the recording's new values, and changes none of its old ones before it has them all."""

    def __init__(self, trace: Trace, turn: int) -> None:
        self._trace, self._recording = trace, trace.recording
        # The loops of one turn may lie in or around those of another.
        self._stem = f"j{turn}0" if turn else "j"
        self._slots = {value: slot for slot, value in trace.scalars.items()}
        # The order of the new recording.
        self._values = dict.fromkeys(
            value for value in self._recording.values if value.call is None
        )
        # Values that keep their users, each with the one whose call it takes.
        self._replaced: dict[Value, Value] = {}
        # Those of them that are rows of a stack.
        self._rows: dict[Value, tuple[Value, int]] = {}
        # Those of the run that is being written, and the index of each open loop.
        self._records: dict[tuple[Entry, int | None], list[Record]] = {}
        self._indices: list[Dim] = []

    def write(self, items: Sequence[Item], results: Sequence[Value]) -> set[Value]:
        for item in items:
            if isinstance(item, Value):
                self._keep(item)
            else:
                self._write_run(item)
        self._keep_literals(results)
        for old, new in self._replaced.items():
            old.call, old.operands = new.call, new.operands
            self._trace.literals.pop(old, None)
        self._recording.values[:] = self._values
        return set(self._rows)

    def _keep_literals(self, values: Sequence[Value | None]) -> None:
        """Those that were made in a run serve outside it as they are."""
        for value in values:
            if value is not None and is_literal(value):
                self._values.setdefault(value)

    def _add(self, value: Value) -> Value:
        self._values[value] = None
        return value

    def _call(self, label: str, function: str, *args: Any) -> Value:
        operands = [arg for arg in args if type(arg) is Value]
        places = (Operand(operands.index(arg)) if type(arg) is Value else arg for arg in args)
        return self._add(self._recording.infer(label, Call(function, tuple(places), ()), operands))

    def _replace(self, old: Value, new: Value) -> None:
        self._values.pop(new, None)
        self._replaced[self._add(old)] = new

    def _keep(self, value: Value) -> None:
        self._keep_literals(value.operands)
        if (
            value.call
            and value.call.function in ("stack", "concat")
            and not self._rows.keys().isdisjoint(value.operands)
        ):
            self._replace(value, self._restacked(value, value.call))
        else:
            self._add(value)

    def _restacked(self, value: Value, call: Call) -> Value:
        """The join of a list that a loop has filled, from slices of the loop's own stacks."""
        label, axis, parts = value.label, call.args[1] if len(call.args) > 1 else 0, []
        for x, trips in self._in_ranges(value.operands[: len(call.args[0])]):
            if trips is None and call.function == "concat":
                parts.append(x)
                continue
            if trips is None:
                x = self._call(label, "[]", x, None)
            else:
                stop = None if trips.stop < 0 else trips.stop
                x = self._call(label, "[]", x, slice(trips.start, stop, trips.step))
            (count, *shape), axes = x.shape, list(range(1, len(x.shape)))
            x = self._call(label, "transpose", x, (*axes[:axis], 0, *axes[axis:]))
            if call.function == "concat":
                shape[axis] = Dim.combine("*", count, shape[axis]) or 0
                x = self._call(label, "reshape", x, tuple(shape))
            parts.append(x)
        whole = Call("concat", (tuple(map(Operand, range(len(parts)))), axis), ())
        return self._add(self._recording.infer(label, whole, parts))

    def _in_ranges(self, values: Sequence[Value]) -> list[tuple[Value, range | None]]:
        """With a stack and some of its trips in the place of rows that follow in even steps."""
        parts: list[tuple[Value, range | None]] = []
        for value in values:
            stack, trip = self._rows.get(value, (value, None))
            if trip is None:
                parts.append((value, None))
                continue
            last = parts[-1][1] if parts and parts[-1][0] is stack else None
            step = trip - last[-1] if last else 0
            if last and step and (len(last) == 1 or step == last.step):
                parts[-1] = stack, range(last.start, trip + (1 if step > 0 else -1), step)
            else:
                parts.append((stack, range(trip, trip + 1)))
        return parts

    def _write_run(self, run: Run) -> None:
        self._records, stacked = run.records, sorted({slot for _, slot in run.rows.values()})
        self._keep_literals(run.operands)
        last = self._loop(run.template, [len(run.trips), *run.numbers], run.operands, stacked)
        for old, new in zip(run.results, last, strict=False):
            if type(old) is Value and old not in self._values and not is_literal(old):
                self._replace(old, new)
        stacks = dict(zip(stacked, last[len(run.results) :], strict=True))
        for old, (trip, slot) in run.rows.items():
            self._rows[old] = stacks[slot], trip
            self._replace(old, self._call(old.label, "[]", stacks[slot], trip))

    def _loop(
        self,
        template: Template,
        numbers: Sequence[Any],
        operands: Sequence[Value | None],
        stacked: Sequence[int] = (),
    ) -> list[Value]:
        """The last state, and then a stack of each trip's value in each of the slots `stacked`."""
        (count, *first), carried = numbers, len(template.following)
        self._indices.append(index := Dim(f"{self._stem}{len(self._indices) + 1}"))
        moves = (slope and Dim.combine("*", index, slope) for slope in template.slopes)
        own = [Dim.combine("+", a, b) if b else a for a, b in zip(first, moves, strict=True)]
        begun = self._add(
            control.beginning(self._recording, template.label, "for", str(index), count)
        )
        try:
            firsts = enumerate(operands[:carried])
            state = {part: self._carry(begun, x) for part, x in firsts if x is not None}
            slots: list[Any] = [*map(state.get, range(carried)), *operands[carried:]]
            # These come first, as an inner loop's state must not begin as a value of that loop.
            given = {
                entry: self._given(entry) for entry in template.entries if GIVEN in entry.slots
            }
            for entry in template.entries:
                slots += self._entry(entry, own[entry.span], slots, given.get(entry, {}))
            # A part that no trip reads joins the state now that its shape is known.
            for part in sorted(set(range(carried)) - state.keys()):
                slot = part
                while slot < carried:
                    slot = template.following[slot]
                state[part] = slots[part] = self._empty(begun, slots[slot], ())
            pairs = {part: (x, slots[template.following[part]]) for part, x in state.items()}
            for part, row in enumerate((slots[slot] for slot in stacked), carried):
                stack = self._empty(begun, row, (count,))
                pairs[part] = stack, self._call(row.label, "[]=", stack, index, row)
            for a, b in pairs.values():
                names = (name for n in a.shape if type(n) is Dim for name in n.sizes)
                if (a.dtype, a.shape) != (b.dtype, b.shape) or str(index) in names:
                    raise GraphError("the state changes its shape")
        except Error as error:
            raise _Unfit(template) from error
        self._indices.pop()
        ended = self._add(control.end(begun, list(pairs.values())))
        return [self._add(control.after(ended, b.label, a)) for _, (a, b) in sorted(pairs.items())]

    def _carry(self, begun: Value, first: Value) -> Value:
        return self._add(control.carried(begun, first.label, first))

    def _empty(self, begun: Value, like: Value, outer: tuple[Any, ...]) -> Value:
        shape = (*outer, *like.shape)
        return self._carry(begun, self._call(like.label, "zeros", shape, NAMES[like.dtype]))

    def _given(self, entry: Entry) -> dict[int, Value]:
        """The inputs among the operands of a call, by their places."""
        assert entry.model is not None, "a loop is given nothing itself"
        return {
            place: self._varying(x, self._records.get((entry, place), []))
            for place, x in enumerate(entry.model.operands)
            if entry.slots[place] == GIVEN
        }

    def _entry(
        self, entry: Entry, numbers: Sequence[Any], slots: Sequence[Any], given: dict[int, Value]
    ) -> list[Value]:
        if entry.inner is not None:
            return self._loop(entry.inner, numbers, [slots[slot] for slot in entry.slots])
        model = entry.model
        assert model is not None and model.call is not None, "an entry is a loop or a call"
        if is_literal(model):
            return [self._varying(model, self._records.get((entry, None), []))]
        operands = [given.get(place) or slots[slot] for place, slot in enumerate(entry.slots)]
        call = joined(model.call, iter(numbers))
        value = control.remade(model, call, operands) or self._recording.infer(
            model.label, call, operands
        )
        if (value.dtype, len(value.shape)) != (model.dtype, len(model.shape)):
            raise GraphError("the call gives another type with sizes")
        return [self._add(value)]

    def _varying(self, model: Value, records: Sequence[Record]) -> Value:
        """A literal or an input, from a table if it differs between the trips."""
        distinct = {repr(x.call) if x.call else x: x for _, x in records}
        if len(distinct) <= 1:
            return self._add(next(iter(distinct.values()), model))
        counts = [max(each) + 1 for each in zip(*(trips for trips, _ in records), strict=True)]
        strides = [math.prod(counts[depth + 1 :]) for depth in range(len(counts))]
        rows = [model] * math.prod(counts)
        for trips, value in records:
            rows[sum(map(int.__mul__, trips, strides))] = value
        table = self._add(Value(self._recording, "table", model.dtype, (len(rows), *model.shape)))
        if self._slots.keys().isdisjoint(rows):
            self._trace.arrays[table] = np.array(list(map(self._elements, rows)), model.dtype)
        else:
            tape = self._trace.tape
            slots = (self._slots.get(x) or tape.constant(self._elements(x)) for x in rows)
            # The tape makes equal steps once, and each table needs a slot of its own.
            self._trace.scalars[tape.compute(lambda *scalars: np.array(scalars), *slots)] = table
        at: Any = 0
        for index, stride in zip(self._indices, strides, strict=True):
            at = Dim.combine("+", at, Dim.combine("*", index, stride) or 0)
        return self._call(model.label, "[]", table, at)

    def _elements(self, value: Value) -> Any:
        return self._trace.arrays[value] if value.call is None else value.call.args[0]
