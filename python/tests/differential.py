"""Runs code on NumPy and under `jit`, and says how the two outcomes differ."""

import math
import warnings

import numpy as np
from support import TOLERANCE, interpreted, leaves

import kfuse

KINDS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError, AttributeError)


def listed(text):
    """The pieces of code in a text, which has a semicolon or a line break between them."""
    return [code.strip() for line in text.strip().splitlines() for code in line.split(";")]


def function_of(code, names):
    """`then` parts statements, the last of which is the result."""
    *statements, result = code.split(" then ")
    scope = {"np": np, "math": math}
    exec(f"def f({', '.join(names)}):\n {'; '.join([*statements, f'return ({result})'])}", scope)
    return scope["f"]


def outcome(function, arguments):
    """The result or the error, the arguments afterwards, and the text of the warnings."""
    arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
    return result, arguments, " ".join(str(warning.message) for warning in caught)


def difference(function, arguments, compiled=None):
    """None if both agree, `refused: ...` if kfuse alone raises its error, or what is wrong."""
    want, theirs, warned = outcome(function, arguments)
    got, ours, _ = outcome(compiled or interpreted(function), arguments)
    if isinstance(want, Exception):
        if not isinstance(got, Exception):
            return f"accepted, where NumPy raises {want!r}"
        is_alike = any(isinstance(want, kind) and isinstance(got, kind) for kind in KINDS)
        return None if is_alike or isinstance(got, kfuse.Error) else f"{got!r} for {want!r}"
    if isinstance(got, Exception):
        return f"{'refused' if isinstance(got, kfuse.Error) else 'crashed'}: {got!r}"
    got, want = leaves([got, ours]), leaves([want, theirs])
    if len(got) != len(want):
        return f"{len(got)} results for {len(want)}"
    # Integers have no defined value where NumPy has cast an invalid float.
    found = (_compare(a, b, "invalid value" in warned) for a, b in zip(got, want))
    return next(filter(None, found), None)


def _compare(got, want, only_types):
    if isinstance(got, np.ndarray) != isinstance(want, np.ndarray):
        return f"a {type(got).__name__} for a {type(want).__name__}"
    a, b = np.asarray(got), np.asarray(want)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return f"{a.dtype}{list(a.shape)} for {b.dtype}{list(b.shape)}"
    if b.dtype in TOLERANCE:
        tolerance = TOLERANCE[b.dtype]
        is_same = np.allclose(a.astype(float), b.astype(float), tolerance, 4 * tolerance, True)
    else:
        is_same = only_types or np.array_equal(a, b)
    return None if is_same else f"{a.ravel()[:8]} for {b.ravel()[:8]}"
