"""Records the calls of the language's functions that a trace makes, and builds their graph.

The Rust builder gives each call's type and shape, so NumPy's rules for those are not here.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import Dim, Graph, Operand
from .._dtypes import BY_NAME, NAMES, DType

Shape = tuple[int | Dim, ...]


class Call(NamedTuple):
    """A function of the language, with an `Operand` in the place of each tensor that it takes.

    `[]` takes a tensor and subscripts, and `[]=` takes those and what to put there.
    `at` takes those and how to combine them. `constant` takes a `_core.Constant`.
    `positions` takes an integer scalar, and is the `arange` of it as a found size.
    `control` has the functions that make loops.
    """

    function: str
    args: tuple[Any, ...]
    named: tuple[tuple[str, Any], ...]


@dataclass(eq=False, slots=True)
class Value:
    """A tensor of the graph. An input has no call."""

    recording: "Recording"
    label: str
    dtype: DType
    shape: Shape
    call: Call | None = None
    operands: tuple["Value", ...] = ()

    @property
    def type(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


class Recording:
    """The values of a graph so far. Its sizes are called `n`, `n2`, `n3` and so on, and
    the indices of its loops `i1` or `j1` by their depth.
    """

    def __init__(self) -> None:
        self._sizes = 0
        self.values: list[Value] = []
        # For each size that the data gives, the first value that has it.
        self.found: dict[str, Value] = {}
        # What each of those counts, and the numbers that values get if they are computed alike.
        self._counted: dict[Hashable, str] = {}
        self._identities: dict[Value, int] = {}
        self._forms: dict[Hashable, int] = {}

    def size(self) -> Dim:
        self._sizes += 1
        return Dim(f"n{self._sizes}" if self._sizes > 1 else "n")

    def input(self, label: str, dtype: DType, shape: Shape) -> Value:
        return self.add(Value(self, label, dtype, shape))

    def add(self, value: Value) -> Value:
        self.values.append(value)
        return value

    def call(self, label: str, function: str, args: Sequence[Any], named: dict[str, Any]) -> Value:
        """Records a call whose arguments have `Value`s for tensors."""
        operands: list[Value] = []
        pairs = _plain(named.items(), operands) if named else ()
        call = Call(function, _plain(args, operands), pairs)
        if self.found:
            # A call that names a found size needs what finds it.
            operands += [self.found[name] for name in self.found_in([call.args, pairs])]
        return self.add(self.infer(label, call, operands))

    def infer(self, label: str, call: Call, operands: Sequence[Value]) -> Value:
        """The result of a call, which is not recorded."""
        found = self.found and self.found_in([call.args, call.named, [x.shape for x in operands]])
        given = [(x.label, NAMES[x.dtype], x.shape) for x in operands]
        dtype, shape = _core.infer(call, given, found or [])
        return Value(self, label, BY_NAME[dtype], tuple(shape), call, tuple(operands))

    def finding(
        self,
        counted: Sequence[Any],
        label: str,
        function: str,
        args: Sequence[Any],
        named: dict[str, Any],
    ) -> Value:
        """Records a call that may find a size. Those for which `counted` is alike find the same."""
        key = tuple(self._identity(item) if type(item) is Value else item for item in counted)
        if key not in self._counted:
            self._counted[key] = str(self.size())
        name = self._counted[key]
        value = self.call(label, function, args, {**named, "finds": name})
        if Dim(name) in value.shape:
            self.found.setdefault(name, value)
        return value

    @contextlib.contextmanager
    def finding_apart(self) -> Iterator[None]:
        """The sizes that are first found in here get new names when they are found later."""
        counted = self._counted.copy()
        try:
            yield
        finally:
            self._counted = counted

    def is_found(self, dim: int | Dim) -> bool:
        return bool(self.found and self.found_in([dim]))

    def are_alike(self, a: Value, b: Value) -> bool:
        """Whether the same calls make both of the same inputs."""
        return a is b or self._identity(a) == self._identity(b)

    def found_in(self, items: Any) -> list[str]:
        """The found sizes among some items, at any depth."""
        names: list[str] = []
        for item in items:
            if type(item) is Dim:
                names += [name for name in item.sizes if name in self.found]
            elif type(item) is slice:
                names += self.found_in([item.start, item.stop])
            elif type(item) in (list, tuple):
                names += self.found_in(item)
        return list(dict.fromkeys(names))

    def _identity(self, value: Value) -> int:
        """A number that it shares with the values that the same calls make of the same inputs."""
        known, stack = self._identities, [value]
        while stack:
            top = stack[-1]
            if missing := [operand for operand in top.operands if operand not in known]:
                stack += missing
                continue
            is_unique = top.call is None or top.call.function in ("carry", "for")
            form = top if is_unique else (repr(top.call), *map(known.get, top.operands))
            known[stack.pop()] = self._forms.setdefault(form, len(self._forms))
        return known[value]

    def finish(
        self, results: Sequence[Value], calls: Mapping[Value, Call], shapes: Mapping[Value, Shape]
    ) -> tuple[Graph, dict[Value, str], list[str]]:
        """The graph, the names of the inputs that it uses, and the name of each result.

        `calls` and `shapes` take the place of those that some values and inputs were recorded with.
        """
        users: dict[Value, list[Value]] = {value: [] for value in results}
        for value in reversed(self.values):
            for operand in value.operands if value in users else ():
                users.setdefault(operand, []).append(value)
        live = [value for value in self.values if value in users]
        wanted, fresh = set(results), _Names()
        inputs = {value: fresh(value.label) for value in live if value.call is None}
        computed = {value: calls.get(value, value.call) for value in live if value.call}
        own = {x: fresh(x.label) for x in computed if x in wanted or not _is_step(x, users[x])}
        names = inputs | own
        for value in reversed(computed):
            names[value] = names.get(value) or names[users[value][-1]]
        outputs, declared = [], set(inputs)
        for value in results:
            outputs.append(fresh(value.label) if value in declared else names[value])
            declared.add(value)
        places = {value: i for i, value in enumerate([*inputs, *computed])}
        graph = _core.build(
            [(name, NAMES[x.dtype], shapes.get(x, x.shape)) for x, name in inputs.items()],
            [
                (call, [places[operand] for operand in x.operands], names[x], x in own)
                for x, call in computed.items()
            ],
            [(name, places[value]) for name, value in zip(outputs, results, strict=True)],
        )
        return graph, inputs, outputs


def _is_step(value: Value, users: list[Value]) -> bool:
    """Whether it is only a part of an expression, and needs no name of its own."""
    return not value.operands or (len(users) == 1 and users[0].label == value.label)


class _Names:
    """Makes distinct names that are plain words, and no size's."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._stems: dict[str, str] = {}
        self._copies: Counter[str] = Counter()

    def __call__(self, label: str) -> str:
        if label not in self._stems:
            word = re.sub(r"[^A-Za-z0-9_]|^(?=\d)|^$", "_", label)
            self._stems[label] = f"{word}_" if re.fullmatch(r"n\d*|[ij]\d+", word) else word
        name = stem = self._stems[label]
        while name in self._taken:
            self._copies[stem] += 1
            name = f"{stem}_{self._copies[stem]}"
        self._taken.add(name)
        return name


def _plain(items: Any, operands: list[Value]) -> tuple[Any, ...]:
    """The items as the builder takes them. Their tensors join `operands`."""
    plain: list[Any] = []
    for item in items:
        if type(item) is Value:
            plain.append(Operand(len(operands)))
            operands.append(item)
        elif isinstance(item, list | tuple):
            plain.append(_plain(item, operands))
        else:
            plain.append(NAMES.get(item, item) if isinstance(item, np.dtype) else item)
    return tuple(plain)
