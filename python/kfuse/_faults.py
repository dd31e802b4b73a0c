"""The errors that only an array's elements can cause, such as a division of integers by zero.

A bad index is the one error that a kernel can report. So a graph signals each of these by a gather
at an index that stands for it, and that error is then translated.
"""

import enum
import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ._errors import Error, InputError, OutOfRangeError

P = ParamSpec("P")
R = TypeVar("R")


class DivisionError(Error, ZeroDivisionError, RuntimeError):
    """A division by zero, for which NumPy and PyTorch raise one of those each."""


class DomainError(InputError, RuntimeError):
    """An element for which an operation is not defined, likewise."""


class Fault(enum.Enum):
    NEGATIVE_POWER = DomainError, "Integers to negative integer powers are not allowed."
    ZERO_WEIGHTS = DivisionError, "the weights of an average sum to zero"
    ZERO_DIVISOR = DivisionError, "ZeroDivisionError: an integer is divided by zero"
    NO_PROBABILITY = DomainError, "all elements of input and target should be between 0 and 1"

    @property
    def index(self) -> int:
        """It fits in 32 bits, and nobody would use it on an axis of length 1."""
        return -2_071_690_107 + list(Fault).index(self)

    def error(self) -> Error:
        kind, message = self.value
        return kind(message)


def translating(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function that runs a graph raise the error that a bad index stands for."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except OutOfRangeError as error:
            for fault in Fault:
                if re.search(rf"index {fault.index} .* length 1\b", str(error)):
                    raise fault.error() from None
            raise

    return run
