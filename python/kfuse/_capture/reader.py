"""Compiles a survey's walk into a function, as a call cannot afford to walk.

That function takes the traced function and a call's leaves, and gives the value of each node. It
gives None where they differ from those surveyed by more than numbers, arrays and atoms.
"""

import functools
import operator
import sys
import types
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .. import _guises, _objects
from .nodes import Node, Role

Read = Callable[[Any, list[Any]], list[Any] | None]


class Reader:
    """Its lines may use `function`, `leaves`, and the names that `compiled` gives them."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: list[Any] = []

    def add(self, line: str) -> None:
        self._lines.append(line)

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): return None")

    def constant(self, value: Any) -> str:
        """An expression for the value."""
        self._constants.append(value)
        return f"c{len(self._constants) - 1}"

    def weak(self, value: Any) -> str:
        """The same, which does not keep the value alive."""
        is_builtin = type(value) is type and value.__module__ == "builtins"
        if is_builtin or type(value).__weakrefoffset__ == 0:
            return self.constant(value)
        return f"{self.constant(weakref.ref(value))}()"

    def source(self, nodes: list[Node]) -> str:
        # Objects that were distinct must stay so, as `is` can tell.
        alike = defaultdict(list)
        for node in nodes:
            if node.role in (Role.COPYABLE, Role.ARRAY) and type(node.value) is not tuple:
                alike[type(node.value)].append(f"id({node.variable})")
        lines = self._lines + [
            f"if len({{{', '.join(ids)}}}) != {len(ids)}: return None"
            for ids in alike.values()
            if len(ids) > 1
        ]
        body = "\n  ".join([*lines, f"return [{', '.join(node.variable for node in nodes)}]"])
        return (
            f"def read(function, leaves):\n try:\n  {body}\n"
            " except (AttributeError, LookupError):\n  return None"
        )

    def compiled(self, source: str) -> Read:
        scope = {f"c{i}": constant for i, constant in enumerate(self._constants)}
        scope |= {"objects": _objects, "modules": sys.modules, "same": _same}
        scope |= {"content": _guises.content, "globals_of": _guises.globals_of}
        exec(_code(source), scope)
        # Taken out, so that the function and its globals make no cycle.
        return scope.pop("read")


@functools.lru_cache(maxsize=256)
def _code(source: str) -> types.CodeType:
    return compile(source, "<kfuse reader>", "exec")


def _same(content: Any, known: list[Any]) -> bool:
    return len(content) == len(known) and all(map(operator.is_, content, known))
