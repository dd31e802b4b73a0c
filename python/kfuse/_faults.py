"""The errors that only an array's elements can cause, such as a division of integers by zero.

A bad index is the one error that a kernel can report. So a graph signals each of these by a gather
at an index that stands for it, and that error is then translated.
"""

import enum
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ._errors import Error, InputError, OutOfRangeError

P = ParamSpec("P")
R = TypeVar("R")


class DivisionError(Error, ZeroDivisionError, RuntimeError):
    """A division by zero, for which NumPy and PyTorch raise one of those each."""


class DomainError(InputError, RuntimeError):
    """An element for which an operation is not defined, likewise."""


class FractionError(InputError, TypeError):
    """An element that should be a whole number, for which NumPy raises a `TypeError`."""


class BadIndexError(OutOfRangeError, RuntimeError):
    """An index outside its axis, for which PyTorch's operations raise one of those or the other."""


class Fault(enum.Enum):
    """Each has an index that no axis is long enough for, or that is used on one of length 1."""

    NEGATIVE_POWER = -2_071_690_107, DomainError, "integers to negative powers are not allowed"
    ZERO_WEIGHTS = -2_071_690_108, DivisionError, "the weights of an average sum to zero"
    ZERO_DIVISOR = -2_071_690_109, DivisionError, "ZeroDivisionError: an integer is divided by zero"
    NO_ELEMENTS = -2_071_690_110, DomainError, "a mask chose no element to take the max or min of"
    BAD_FREQUENCY = -2_071_690_111, FractionError, "the fweights of cov must be whole numbers"
    NEGATIVE_WEIGHT = -2_071_690_112, DomainError, "the weights of cov cannot be negative"
    NEGATIVE_INDEX = -(2**62) - 107, BadIndexError, "a negative index is out of range here"

    def __init__(self, index: int, kind: type[Error], message: str) -> None:
        self.index, self._kind, self._message = index, kind, message

    def error(self) -> Error:
        return self._kind(self._message)


def translating(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function that runs a graph raise the error that a bad index stands for."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except OutOfRangeError as error:
            for fault in Fault:
                if f"index {fault.index} " in str(error):
                    raise fault.error() from None
            raise

    return run
