"""Sorts the arguments of a call into arrays, numbers, and other objects."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from . import _tree
from ._arrays import DeviceArray, host
from ._plain import check_plain


class Arguments:
    """One call's arguments.

    `numbers` has the lengths of each array and the value of each number, in order, and `places`
    says where each such leaf begins there. Calls with equal `kind` differ only in `numbers`, in
    the arrays' elements and in the leaves listed in `objects`.

    The first `given` leaves are the caller's, and the others are what the function captures.
    `reached` has all that it can reach, and `fixed` those arrays among that which are no inputs.
    """

    __slots__ = (
        "_given_numbers",
        "arrays",
        "fixed",
        "given",
        "kind",
        "leaves",
        "numbers",
        "objects",
        "on_device",
        "places",
        "reached",
        "structure",
        "tree",
    )

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tree = args, kwargs
        self.leaves: list[Any] = []
        self.structure = _tree.flatten(self.tree, self.leaves, is_argument=True)
        self.arrays: dict[int, Any] = {}
        self.numbers: list[Any] = []
        self.places: dict[int, int] = {}
        self.objects: list[int] = []
        self.reached: list[Any] = []
        self.fixed: dict[int, str] = {}
        self.on_device = False
        self.kind = (self.structure, *self._sort(self.leaves, 0))
        self.given, self._given_numbers = len(self.leaves), len(self.numbers)

    def capture(self, values: list[Any]) -> list[Hashable]:
        """Makes these numbers and arrays the captured leaves, and gives the kind of each."""
        if len(self.leaves) > self.given:
            for i in range(self.given, len(self.leaves)):
                self.arrays.pop(i, None)
                self.places.pop(i, None)
            del self.leaves[self.given :], self.numbers[self._given_numbers :]
        self.leaves += values
        on_device, kinds = self.on_device, self._sort(values, self.given)
        self.on_device = on_device
        return kinds

    def _sort(self, leaves: list[Any], first: int) -> list[Hashable]:
        kinds: list[Any] = []
        for i, leaf in enumerate(leaves, first):
            kind = type(leaf)
            if kind is float or kind is int or issubclass(kind, np.number):
                self.places[i] = len(self.numbers)
                self.numbers.append(leaf)
                kinds.append(kind)
            elif kind is np.ndarray or (
                hasattr(kind, "__array__") and np.generic not in kind.__mro__
            ):
                self.on_device |= kind is DeviceArray
                array = self.arrays[i] = leaf if kind is DeviceArray else host(leaf)
                self.places[i] = len(self.numbers)
                self.numbers += array.shape
                kinds.append((array.dtype, array.ndim))
            elif leaf is None or kind is bool or kind is str:
                kinds.append(leaf)
            else:
                check_plain(leaf)  # A sparse matrix has no `__array__`.
                self.objects.append(i)
                kinds.append(object)
        return kinds

    def names(self, function: Callable[..., Any]) -> list[tuple[str, str]]:
        """For each given leaf, the parameter that it is a part of, and a name of its own."""
        assert self.structure is not None
        (_, _, positional), (_, keywords, named) = self.structure[2]
        parameters = parameter_names(function, len(positional))
        pairs = zip([*parameters, *keywords], [*positional, *named], strict=True)
        return [(key, name) for key, structure in pairs for name in _tree.names(structure, key)]


def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in function may have no signature.
        return []


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """What the function calls its first `count` arguments."""
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [parameter.name for parameter in parameters(function) if parameter.kind in kinds]
    return names[:count] + [f"arg{i}" for i in range(len(names), count)]
