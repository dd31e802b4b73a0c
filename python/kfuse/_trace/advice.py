"""What a refusal tells the user to write instead. `tests/test_advice.py` follows each piece."""

OUTSIDE = "return its operands, and call it outside the jit function"
RETURN = "return it, and do so outside the jit function"
BRANCH = (
    "choose between values with `np.where(test, a, b)`, between computations with "
    "`kfuse.cond(test, f, g, x)`, and loop with `kfuse.while_loop(test, body, state)`; write "
    "np.maximum and np.minimum for max and min, np.sort for sorted, and &, | and ~ "
    "for and, or and not"
)
WRITE = "make that array with `a = np.array(a, like=x)`, where `x` is any traced array"
LOOKUP = "write `np.asarray(table, like=i)[i]`"
SLICE = (
    "write `x[start + np.arange(length)]` for a fixed length, or else the mask "
    "`x[(i >= start) & (i < stop)]` with `i = np.arange(len(x))`"
)
NUMBER = "write `x.astype(float)` for `float(x)`, and NumPy's functions for those of math"
ROLL = "`x[(np.arange(len(x)) - k) % len(x)]` for `np.roll(x, k)`"
WHOLE_NUMBER = (
    "write `x.astype(int)` for `int(x)` in arithmetic, `kfuse.fori_loop` for a loop over "
    f"`range(x)`, and {ROLL}; a length or an axis must be a Python int, so compute it outside the "
    "jit function and pass it in"
)
WEIGHTED_QUANTILE = (
    "write `i = np.argsort(x)`, `c = np.cumsum(weights[i])` and "
    "`x[i][np.searchsorted(c / c[-1], q)]`"
)
CONVERSION = (
    "write `x.astype(dtype)` for a conversion and `np.stack` for an array of traced values, and "
    "call other libraries outside the jit function"
)

# By the start of a function's dotted name: what kfuse has none of.
_OUT_OF_SCOPE = {
    "FFTs": ("numpy.fft.", "scipy.fft.", "scipy.fftpack."),
    "linear solvers or factorisations": (
        *(
            f"numpy.linalg.{name}"
            for name in "cholesky cond det eig inv lstsq matrix_rank pinv qr slogdet solve svd "
            "tensorinv tensorsolve".split()
        ),
        "numpy.polyfit",
        "scipy.linalg.",
        "scipy.sparse.linalg.",
    ),
}
_REWRITES = {
    "numpy.angle": "write `np.arctan2(imag, real)`",
    "numpy.apply_along_axis": "give the function an `axis`, or stack its results for each row",
    "numpy.array_equal": "write `(a == b).all()`",
    "numpy.block": "write `np.vstack` of `np.hstack`s",
    "numpy.choose": "write `np.select([i == 0, i == 1], choices)`",
    "numpy.delete": "index with the positions to keep, `x[np.delete(np.arange(len(x)), k)]`",
    "numpy.ediff1d": "write `np.diff(x.ravel())`",
    "numpy.insert": "write `np.concatenate([x[:k], values, x[k:]])`",
    "numpy.kron": "write `(a[:, None, :, None] * b[:, None]).reshape(rows, columns)`",
    "numpy.linalg.matrix_power": "write the products, as in `a @ a @ a`",
    "numpy.linalg.multi_dot": "write the products, as in `a @ b @ c`",
    "numpy.nancumsum": "write `np.cumsum(np.where(np.isnan(x), 0, x))`",
    "numpy.piecewise": "write `np.select(conditions, values)`",
    "numpy.place": "write `x[mask] = values`",
    "numpy.rot90": "write `np.flip(x, 1).T` for each turn",
    "numpy.unravel_index": "write `divmod(i, columns)`",
    "numpy.vectorize": "call the function on whole arrays, with np.where for its branches",
    "divide.at": "write `np.multiply.at(a, i, 1 / b)`",
    "ldexp": "write `x * 2.0 ** n`",
    "subtract.reduce": "write `x[0] - x[1:].sum(0)`",
    "logaddexp.reduce": "write `kfuse.logsumexp(x, axis)`",
}


def cannot_trace(name: str) -> str:
    """The message for a function by its dotted name, or for a ufunc or its method."""
    shown = name if name.startswith(("numpy.", "scipy.")) else f"the ufunc {name}"
    for topic, starts in _OUT_OF_SCOPE.items():
        if name.startswith(starts):
            return f"kfuse has no {topic}, so it cannot trace {shown}; {OUTSIDE}"
    return f"kfuse cannot trace {shown}; {_REWRITES.get(name, OUTSIDE)}"
