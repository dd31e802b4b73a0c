"""What a survey finds: the things that a function can reach, and the words that its code uses."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any


class Wrapper:
    """Inside a trace, a call of it is a call of `_function`."""

    _function: Callable[..., Any]


class Role(enum.Enum):
    NUMBER = enum.auto()
    ARRAY = enum.auto()
    # Another value that is compared with `==`.
    ATOM = enum.auto()
    # It holds other nodes, and a copy of it would do as well.
    COPYABLE = enum.auto()
    # It holds other nodes, and is one of a kind, as a class is.
    UNIQUE = enum.auto()
    # Nothing in it is followed.
    OPAQUE = enum.auto()


@dataclass(eq=False, slots=True)
class Node:
    """Something that the function can reach. Each path to a number or an atom has its own."""

    index: int
    value: Any
    # As the user would write it, such as `self.layers[0].w`.
    path: str
    of_argument: bool
    role: Role = Role.OPAQUE
    # The nodes under it, by way and key. The ways: `attribute`, `item`, `global`, `cell`, `part`.
    edges: dict[tuple[str, Any], "Node"] = field(default_factory=dict)
    holders: list["Node"] = field(default_factory=list)
    # The attributes and globals by which it is reached.
    names: set[str] = field(default_factory=set)

    @property
    def variable(self) -> str:
        return f"v{self.index}"


@dataclass
class Vocabulary:
    """What all the code that was found mentions. It only grows."""

    # `**` and `dict` call `keys`.
    names: set[str] = field(default_factory=lambda: {"keys"})
    stores: set[str] = field(default_factory=set)
    updates: set[str] = field(default_factory=set)
    identified: set[str] = field(default_factory=set)
    # The built-in and library functions that it uses.
    functions: set[str] = field(default_factory=set)
    # The `id` of each class that it may call.
    called: set[int] = field(default_factory=set)
    # The names of the flags in `Mentions` that some of the code has.
    traits: set[str] = field(default_factory=set)

    def uses(self, names: Iterable[str]) -> bool:
        return any(name in self.names or name in self.functions for name in names)

    def size(self) -> int:
        return sum(map(len, vars(self).values()))
