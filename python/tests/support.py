"""Sample arrays, and the two comparisons: with NumPy, and bit for bit."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import kfuse

ROOT = Path(__file__).parents[2]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]
# NumPy has other math functions and another order of sums, so floats agree to a few last places.
TOLERANCE = {np.dtype("f2"): 4e-3, BFLOAT16: 3e-2, np.dtype("f4"): 2e-6, np.dtype("f8"): 1e-14}


def sample(shape, dtype="f4", seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 10)}[dtype.kind]
        return np.asarray(rng.integers(low, high, shape)).astype(dtype)
    return np.asarray(rng.standard_normal(shape) * 2).astype(dtype)


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [x for item in tree for x in leaves(item)] if isinstance(tree, list | tuple) else [tree]


def assert_close(got, want, context=""):
    """The same types and shapes; equal integers; floats that are near."""
    for a, b in zip(leaves(got), leaves(want), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), context
        if b.dtype in TOLERANCE:
            tolerance = TOLERANCE[b.dtype]
            a, b = a.astype(float), b.astype(float)
            np.testing.assert_allclose(a, b, tolerance, 4 * tolerance, err_msg=context)
        else:
            np.testing.assert_array_equal(a, b, context)


def assert_same_bits(got, want):
    for a, b in zip(leaves(got), leaves(want), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        bits = f"u{a.itemsize}"
        assert ((a.view(bits) == b.view(bits)) | ((a != a) & (b != b))).all()


def interpreted(function):
    """With no build, so that many cases cost little. The Rust tests tie kernels to its bits."""
    return kfuse.jit(function, interpret=True)


def check(function, *args, compiled=None, context=""):
    """Compares the results with NumPy's, and also what happens to the arguments."""
    ours, theirs = ([x.copy() if isinstance(x, np.ndarray) else x for x in args] for _ in "ab")
    with np.errstate(all="ignore"):
        want = function(*theirs)
        got = (compiled or interpreted(function))(*ours)
    assert_close([got, ours], [want, theirs], context)


def python(*arguments, executable=sys.executable, cwd=ROOT / "python/tests", **options):
    """The output of another interpreter. The limit only turns a hang into a failure."""
    command = [executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
