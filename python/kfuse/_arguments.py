"""Sorts the arguments of a call into arrays, numbers, and what the trace depends on exactly."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from . import _tree
from ._arrays import DeviceArray, host
from ._errors import UnsupportedError


class Arguments:
    """One call's arguments.

    `numbers` has the lengths of each array and the value of each number, in order, and `places`
    says where each such leaf begins there. Calls with equal `kind` differ only in `numbers` and
    in the arrays' elements.
    """

    __slots__ = ("arrays", "kind", "leaves", "numbers", "on_device", "places", "structure")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves: list[Any] = []
        self.structure = _tree.flatten((args, kwargs), self.leaves)
        self.arrays: dict[int, Any] = {}
        self.numbers: list[Any] = []
        self.places: dict[int, int] = {}
        self.on_device = False
        kinds: list[Any] = [self.structure]
        for i, leaf in enumerate(self.leaves):
            kind = type(leaf)
            if kind is float or kind is int or isinstance(leaf, np.number):
                self.places[i] = len(self.numbers)
                self.numbers.append(leaf)
                kinds.append(kind)
            elif hasattr(kind, "__array__") and not isinstance(leaf, np.generic):
                self.on_device |= kind is DeviceArray
                array = self.arrays[i] = leaf if kind is DeviceArray else host(leaf)
                self.places[i] = len(self.numbers)
                self.numbers += array.shape
                kinds.append((array.dtype, array.ndim))
            elif isinstance(leaf, Hashable):
                kinds.append((kind, leaf))
            else:
                raise UnsupportedError(
                    f"an argument of type {kind.__name__} is not an array, a number or a container "
                    "that kfuse knows, and cannot be hashed"
                )
        self.kind = tuple(kinds)

    def names(self, function: Callable[..., Any]) -> list[tuple[str, str]]:
        """For each leaf, the parameter that it is a part of, and a name of its own."""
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
