"""Writes a graph in the `.kf` language, one call at a time. Knows nothing of NumPy's rules.

The Rust parser infers each call's type and shape, so the language is defined in one place.
"""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Dim, Graph
from .._dtypes import BY_NAME, DType
from .._errors import GraphError

Shape = tuple[int | Dim, ...]

_RESERVED = re.compile(
    r"true|false|True|False|None|inf|nan|and|or|not|if|else|input|output|size"
    r"|bool|(u?int|b?float|[iuf]|bf)(8|16|32|64)|n\d*"
)
# A value with one use is written in place while it is this short, which also bounds the nesting.
_INLINE_WIDTH = 160


@dataclass(eq=False, slots=True)
class Value:
    """A tensor of the graph.

    An input has no expression. In the others, `{0}` stands for the first operand, and `{self}` for
    the value's own name, which an assignment to a subscript needs.
    """

    draft: "Draft"
    label: str
    dtype: DType
    shape: Shape
    expression: str | None = None
    operands: tuple["Value", ...] = ()

    @property
    def type(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


class Draft:
    """A graph that is being written. Its sizes are called `n`, `n2`, `n3` and so on."""

    def __init__(self) -> None:
        self._sizes: tuple[str, ...] = ()
        self._values: list[Value] = []

    def size(self) -> Dim:
        self._sizes += (f"n{len(self._sizes) + 1}" if self._sizes else "n",)
        return Dim(self._sizes[-1])

    def input(self, label: str, dtype: DType, shape: Shape) -> Value:
        self._values.append(Value(self, label, dtype, shape))
        return self._values[-1]

    def call(self, label: str, function: str, args: Sequence[Any], named: dict[str, Any]) -> Value:
        """Calls a function of the language.

        `[]` takes a value and subscripts, and `[]=` takes those and what to put there.
        """
        operands: list[Value] = []
        texts = [_spell(arg, operands) for arg in args]
        texts += [f"{key}={_spell(arg, operands)}" for key, arg in named.items()]
        if function == "[]":
            expression = f"{texts[0]}[{', '.join(texts[1:])}]"
        elif function == "[]=":
            expression = f"{texts[0]}; {{self}}[{', '.join(texts[1:-1])}] = {texts[-1]}"
        else:
            expression = f"{function}({', '.join(texts)})"
        try:
            dtype, shape = _infer(expression, tuple(v.type for v in operands), self._sizes)
        except GraphError as error:
            message = re.sub(r"^line \d+, column \d+: ", "", str(error))
            message = re.sub(r"\b_(\d+)\b", lambda m: operands[int(m[1])].label, message)
            raise GraphError(message) from None
        self._values.append(Value(self, label, dtype, shape, expression, tuple(operands)))
        return self._values[-1]

    def finish(self, results: Sequence[Value]) -> tuple[Graph, dict[Value, str], list[str]]:
        """The graph, the names of the inputs that it uses, and the name of each result."""
        uses = Counter(results)
        for value in reversed(self._values):
            if value in uses:
                uses.update(value.operands)
        live = [value for value in self._values if value in uses]
        wanted, fresh = set(results), _Names()
        inputs = {value: fresh(value.label) for value in live if value.expression is None}
        lines = [f"input {name}: {value.type}" for value, name in inputs.items()]
        users = {operand: value for value in live for operand in value.operands}
        texts = dict(inputs)
        for value in live:
            if value.expression is None:
                continue
            operands = [texts[operand] for operand in value.operands]
            is_step = value not in wanted and (
                not operands or (uses[value] == 1 and users[value].label == value.label)
            )
            if is_step and "{self}" not in value.expression:
                texts[value] = value.expression.format(*operands)
                if len(texts[value]) < _INLINE_WIDTH:
                    continue
            name = texts[value] = fresh(value.label)
            lines.append(f"{name} = {value.expression.format(*operands, self=name)}")
        outputs, declared = [], set(inputs)
        for value in results:
            outputs.append(fresh(value.label) if value in declared else texts[value])
            lines.append(f"output {outputs[-1]} = {texts[value]}")
            declared.add(value)
        body = "\n".join(lines)
        sizes = sorted(set(re.findall(r"\w+", body)).intersection(self._sizes))
        return Graph.parse(_declare(sizes) + body), inputs, outputs


class _Names:
    """Makes distinct names that the language accepts."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._copies: Counter[str] = Counter()

    def __call__(self, label: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]|^(?=\d)|^$", "_", label)
        name = stem = f"{stem}_" if _RESERVED.fullmatch(stem) else stem
        while name in self._taken:
            self._copies[stem] += 1
            name = f"{stem}_{self._copies[stem]}"
        self._taken.add(name)
        return name


def _declare(sizes: Sequence[str]) -> str:
    return "".join(f"size {size}\n" for size in sizes)


def _spell(item: Any, operands: list[Value]) -> str:
    if isinstance(item, Value):
        operands.append(item)
        return f"{{{len(operands) - 1}}}"
    if isinstance(item, list | tuple):
        return f"[{', '.join(_spell(part, operands) for part in item)}]"
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(item, np.dtype):
        return item.name
    if isinstance(item, str) and item.isalpha():
        return f'"{item}"'
    if item is Ellipsis:
        return "..."
    if item is None or type(item) in (bool, int, float, Dim):
        return str(item)
    raise GraphError(f"expected a number, an array or a dtype, not {item!r}")


@functools.lru_cache(maxsize=4096)
def _infer(expression: str, types: tuple[str, ...], sizes: tuple[str, ...]) -> tuple[DType, Shape]:
    inputs = "".join(f"input _{i}: {text}\n" for i, text in enumerate(types))
    call = expression.format(*(f"_{i}" for i in range(len(types))), self="y")
    _, dtype, shape = Graph.parse(f"{_declare(sizes)}{inputs}y = {call}; output y").outputs[0]
    return BY_NAME[dtype], tuple(shape)
