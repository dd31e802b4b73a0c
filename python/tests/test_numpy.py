"""Traced functions against NumPy itself: types, shapes, values, and what is refused."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
from support import BFLOAT16, DTYPES, assert_close, assert_same_bits, check, interpreted, sample

import kfuse

UNSUPPORTED = {"bitwise_count", "frexp", "gcd", "isnat", "lcm", "ldexp", "spacing"}
UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}
UFUNCS = sorted((f for f in UFUNCS if f.__name__ not in UNSUPPORTED), key=str)
SCALARS = [True, 3, -2, 300, 0.5, np.float32(1.5), np.int16(2), np.float64(2.0)]


def edges(dtype, seed):
    x = sample(24, dtype, seed)
    if dtype.kind == "f":
        x[seed : seed + 6] = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0]
    return x


def agree(function, *args):
    """Both give one answer, or both refuse with one kind of error."""
    context = f"{[getattr(x, 'dtype', x) for x in args]}"
    try:
        with np.errstate(all="ignore"):
            function(*args)
    except (TypeError, OverflowError, ValueError) as error:
        with pytest.raises(next(c for c in type(error).__mro__ if c.__module__ == "builtins")):
            interpreted(function)(*args)
    else:
        check(function, *args, context=context)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufuncs_promote_and_compute_as_in_numpy(ufunc):
    for dtypes in itertools.product(DTYPES, repeat=ufunc.nin):
        args = [edges(dtype, 2 * i) for i, dtype in enumerate(dtypes)]
        if ufunc is np.power and dtypes[1].kind == "i":
            args[1] = abs(args[1])  # NumPy refuses a negative one by its value.
        if ufunc is np.reciprocal and dtypes[0].kind != "f":
            args[0] = np.where(args[0] == 0, dtypes[0].type(1), args[0])  # 1 / 0 is undefined.
        agree(ufunc, *args)


@pytest.mark.parametrize(
    "name", "add subtract multiply divide remainder less equal maximum".split()
)
def test_scalars_promote_as_constants_and_as_arguments(name):
    ufunc = getattr(np, name)
    for dtype, scalar in itertools.product(DTYPES, SCALARS):
        x = edges(dtype, 0)
        agree(lambda x, scalar=scalar: (ufunc(x, scalar), ufunc(scalar, x)), x)
        agree(lambda x, s: (ufunc(x, s), ufunc(s, x)), x, scalar)


def test_integers_compare_by_value():
    big, small = np.array([0, 2**63, 2**64 - 1], "u8"), np.array([-1, 2**63 - 1, -1], "i8")
    check(lambda a, b: [a > b, b >= a, a == b, a != b, a > -1, b < 2**70, 2**63 == a], big, small)


REDUCTIONS = """
    sum prod max min amax argmax argmin any all mean var std ptp count_nonzero cumsum cumprod
    nansum nanprod nanmax nanmin nanmean nanvar nanstd average diff
""".split()


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_have_numpys_types(name):
    function = getattr(np, name)
    for dtype, axis in itertools.product(DTYPES, [None, 0, -1, (0, 2)]):
        if isinstance(axis, int) or name not in ("diff", "cumsum", "cumprod", "argmax", "argmin"):
            x = sample((2, 3, 2), dtype)
            agree(lambda x, axis=axis: function(x, axis=axis), x / 2 if dtype.kind == "f" else x)


EXPRESSIONS = """
    x + y * 2 - v / 3; -x ** 2; abs(x) ** 0.5; x ** -1; 2 ** x; x // y; x % 1.5; divmod(i, 4)
    ~i & 5 | i ^ 3; abs(i) << 2 >> 1; (x > 0) & (y < 0) | ~(x == y); +x; round(x.sum(), 1)
    x * [1, 2, 3, 4]; x + np.arange(4); x * np.float64(2); np.ones((7, 1, 1), 'f2') * x
    np.where(x > 0, x, 0); np.where(i, 1, 2.5); np.where(x > 0, i, y); np.where(True, x, v)
    np.select([x < 0, x > 1], [x, y], 7); np.clip(x, -1, 1); x.clip(max=0.5); np.clip(i, 0.5, None)
    np.clip(i.astype('u1'), -5, 300); np.clip(x, v, y); np.round(x, 2); x.round()
    np.round(i * 7, -1); np.unstack(x, axis=1); np.nanmax(np.log(x[:, 0] * v[:, None]), 0)
    np.nan_to_num(np.log(x)); np.nan_to_num(x / (i > 0), posinf=9); np.isclose(x, y, atol=1)
    np.allclose(x, x); np.sinc(x * (i > 0)); np.polyval([1, 2, 3], v); np.isposinf(x / (i > 0))
    x.astype(int); i.astype(np.float16); x.astype('?'); x.view('i4'); x.real; np.imag(x); x.conj()
    np.add(x, y, dtype='f8'); np.add.reduce(x); np.maximum.reduce(x, -1); np.add.accumulate(x, 1)
    np.multiply.outer(v, x); np.logical_or.reduce(x > 3, axis=None); scipy.special.erf(x)
    scipy.special.expit(x); x.sum(1, keepdims=True); x.sum(dtype='f8'); i.sum(dtype='i1'); x.sum(())
    x.sum(where=y > 0); x.max(initial=3); x.min(1, where=y > 0, initial=9); i.prod(0, initial=2)
    x.mean(0, where=i != 9); x.var(1, ddof=1); x.std(ddof=1)
    x.argmax(keepdims=True); (x > 0).all(1, where=y > 0); np.average(x, 1, v * v); x.cumsum()
    np.nanmax(np.log(x), 1); np.nanmean(np.log(x)); np.nanvar(np.log(abs(x) - 0.1), 1)
    np.cumulative_sum(x, axis=1, include_initial=True); np.diff(x, 2); np.diff(v, prepend=0)
    np.linalg.norm(x); np.linalg.norm(x, 1, 0); np.linalg.norm(v, np.inf); np.linalg.norm(i, 3, -1)
    x.T; x.mT; x.reshape(-1); x.reshape(4, -1); x.reshape((2, 2, -1)); x.reshape(4, -1, order='F')
    x.ravel(); x.flatten(); x[None].transpose(2, 0, 1); x.swapaxes(0, 1); x.reshape(x.shape[::-1])
    np.moveaxis(x[None], (0, 1), (2, 0)); np.expand_dims(x, (0, -1)); x[:1, None].squeeze()
    x[:, :1].squeeze(1); np.broadcast_to(v, (2, 4)); np.broadcast_arrays(v, x[:, :1]); np.flip(x)
    np.fliplr(x); np.flipud(x); np.atleast_2d(v); np.roll(x, 5); np.roll(x, (1, -1), (0, 1))
    np.tile(v, (2, 2)); np.repeat(x, 2, 0); x.repeat(2); np.repeat(x, [1, 0, 2, 1], 1); np.tril(x)
    np.triu(x, 1); np.pad(x, 1); np.pad(x, ((1, 0), (0, 2)), constant_values=(7, 8)); np.trace(x)
    np.pad(x, (1, 2), 'reflect'); np.pad(v, 2, 'wrap'); np.pad(i, 1, mode='edge'); x.diagonal(1)
    np.concatenate([x, i]); np.concatenate((x, v), None); np.stack([x, y], -1); np.vstack([x, v])
    np.hstack([x, y]); np.hstack([v, 1]); np.column_stack([v, v]); np.append(v, [1, 2])
    np.split(x, 2, 1); np.split(x, [1, 2]); np.array_split(x, 3, -1); np.concatenate(x); list(v)
    np.zeros_like(x) + x; np.ones_like(i, 'f2', shape=(2, 3)); np.full_like(x, v); x.copy()
    np.zeros(x.shape) + x; np.arange(len(x))[:, None] * x; np.arange(1, x.shape[0], 2, like=x)
    np.array([x.max(), 1], like=x); np.full((2, 2), 3, like=x); np.result_type(x, 'i8', 1.0).type(1)
    x / x.shape[0]; x * (1 / x.size); x / math.sqrt(x.shape[0]); x * np.sqrt(x.shape[0]); x.shape
    x[0]; x[-1, 2]; x[1:]; x[:-1, ::2]; x[::-1]; x[-2::-2]; x[:100]; x[100:]; x[2:1]; x[-100:2]
    x[..., None, 1]; x[None, :, None]; x[()]; x[...]; x[: x.shape[0] // 2]; x[x.shape[0] - 1]
    x[[0, -1]]; x[:, [3, 0]]; x[j]; x[j, j]; x[j[:, None], [0, 3]]; x[np.arange(len(x)), 1]
    x[j, None, j]; x[None][0, :, j]; x[None][:, j, 1]; x[:, np.array([True, False, True, False])]
    x[j[0], j[1]]; x[..., j[0]]; x[np.array(1)]; x[1, j[0], ...]
    x[j[0]]; np.take(x, j); x.take(j, 1); np.take(v, i, mode='wrap'); np.take(v, i, mode='clip')
    np.take_along_axis(x, abs(i) % 4, 1); x[np.argmax(x[:, 0])]; x[[]]
    x @ v; x @ y.T; v @ x.T; v @ v; i @ i.T; i @ v; i[0] @ i[1]; (x > 0) @ (y > 0).T; x[None] @ y.T
    np.dot(x, v); x.dot(2); np.dot(x, np.stack([y.T, y.T])); np.inner(x, y); np.outer(v, x)
    np.vdot(x, y); np.vecdot(x, y); np.matvec(x, v); np.tensordot(x, y); np.tensordot(x, y, (0, 0))
    np.einsum('ij,kj->ik', x, y); np.einsum('ij,ij->i', x, y); np.einsum('ij->', i)
    np.einsum('ji', x); np.dstack([x, y]); np.hsplit(x, 2); np.vsplit(x, [1]); x.nbytes; np.diag(x)
    np.diag(v, -1); np.diag(i[0], 2); np.meshgrid(v, j); np.meshgrid(v, j, v, indexing='ij')
    np.gradient(x); np.gradient(i, 0.5, axis=1); np.trapezoid(x, axis=0); np.trapezoid(x, v)
    np.convolve(x[:, 0], v); np.convolve(x[:, 0], v, 'same'); np.convolve(j, i[:, 0], 'valid')
    np.lib.stride_tricks.sliding_window_view(x, (2, 3)); np.cross(x[:, 1:], v[:3])
    np.diff(x, 0, prepend=1); np.average(x, (1, 0), (y * y).T)
    np.einsum('ii->i', x[:3, :3]); np.einsum('ij', x); np.ascontiguousarray(x.T, like=x)
    np.einsum('...j,j', x, v); np.einsum('ii', x[:3, :3]); np.einsum('ij,j,ik->k', x, v, y)
    np.einsum('ij,ij->i', x[:, :1], y); np.einsum('ij,ij->', x, y[:1]); np.einsum(',->', v[0], v[1])
"""
EXPRESSIONS = [e.strip() for line in EXPRESSIONS.strip().splitlines() for e in line.split(";")]


def operands(rows):
    shape = (rows, 4)
    indices = np.array([2, -1, 0], "i4")
    return sample(shape), sample(shape, seed=1), sample(4, seed=2), sample(shape, "i4"), indices


def function_of(expression):
    return eval(f"lambda x, y, v, i, j: ({expression})", {"np": np, "math": math, "scipy": scipy})


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_with_fixed_and_with_freed_sizes(expression):
    function = function_of(expression)
    compiled = interpreted(function)
    for rows in (3, 5, 8, 4):
        check(function, *operands(rows), compiled=compiled, context=f"{rows} rows")


def test_a_later_write_shows_in_a_result_only_where_it_does_in_numpy():
    refused = []
    for expression in EXPRESSIONS:

        def then_write(*arrays, first=function_of(expression)):
            result = first(*arrays)
            for x in arrays:
                x += 1
            return result

        try:
            check(then_write, *operands(3), context=expression)
        except kfuse.UnsupportedError as error:
            assert "may share memory" in str(error)
            refused.append(expression)
    assert all("reshape" in e or "ravel" in e or "contiguous" in e for e in refused), refused


STATEMENTS = """
    x += y | x *= 2; x -= v | x[0] = 1 | x[1:-1, ::2] = y[1:-1, 1::2] | x[::-1] = x | x[:, -1] += 3
    x[1:] += x[:-1] | x[...] = v | x[None, 1] = v | x[0, 1] = y.sum() | x[2:1] = 5 | x.T[1] = 0
    x[x < 0] = 0 | x[y[:, 0] > 0] = v | i[0] = x[0] | x.fill(2) | x[1:][1:][0, 1:3] = 9
    np.exp(x, out=y) | np.add(x, 1, out=x, where=y > 0) | x.sum(0, out=v) | np.copyto(x, v)
    np.clip(x, 0, 1, out=x) | np.copyto(x, 0, where=i > 0) | np.modf(x, out=(x, y)) | x[0] = y[:1]
    r = x[0]; x += 1 | r = x[0].copy(); x += 1 | r = x[0, 0]; x += 1 | r = x[[0]]; x += 1
    r = x + 0; w = r[:, 1]; w *= 2 | r = x.sum(); s = r; s += 1 | r = (x * 2).reshape(-1); r += 1
    r = np.zeros_like(x); r[1:-1] = x[2:] - x[:-2] | r = x.astype('f4', copy=False); r += 1
    x[0], x[1] = x[1], x[0] | r = x; x = x + 1; x += 1 | x[:, None][:, 0, 1] = 4 | r = x.T; x[0] = 0
    r = x[j[0]]; r += 1 | r = x[None, 1:, j[1]]; r[0, 1] = 5 | x[j[0]], x[j[1]] = x[j[1]], x[j[0]]
    x[j[0]] = v | x[j[1], 1:] += 1 | x[0, x[0].argmax()] = 0 | np.einsum('ij->ji', x)[0] = 7
"""
STATEMENTS = [s.strip() for line in STATEMENTS.strip().splitlines() for s in line.split("|")]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_writes_reach_what_they_reach_in_numpy(statement):
    scope = {"np": np}
    exec(f"def f(x, y, v, i, j):\n r = 0; {statement}; return r, x + 0", scope)
    compiled = interpreted(scope["f"])
    for rows in (3, 5, 8):
        check(scope["f"], *operands(rows), compiled=compiled, context=f"{rows} rows")


def test_slices_of_a_freed_size_clip_as_in_numpy():
    bounds = [None, -7, -3, -1, 0, 1, 3, 7]
    slices = [slice(*s) for s in itertools.product(bounds, bounds, [None, 2, -1, -3])]
    for part in slices:
        compiled = interpreted(lambda x, part=part: x[part])
        for n in (9, 10, 0, 1, 2, 3, 4, 7, 8, 20):
            assert_close(compiled(np.arange(n)), np.arange(n)[part], f"{part} of {n}")


def test_bfloat16_is_that_of_ml_dtypes():
    x = sample((3, 4), BFLOAT16)
    check(lambda x: [x * x + x, x * 2, np.exp(x), x.max(0), x.astype("f4"), x[0] > x], x)


def test_the_functions_that_numpy_lacks():
    x, w, special = sample((3, 4)), sample(4, seed=1), scipy.special

    def both(x, w):
        return [
            (kfuse.rsqrt(abs(x)), 1 / np.sqrt(abs(x))),
            (kfuse.erf(x), special.erf(x)),
            (kfuse.erfc(x), special.erfc(x)),
            (kfuse.sigmoid(x), 1 / (1 + np.exp(-x))),
            (kfuse.relu(x), x * (x > 0)),
            (kfuse.silu(x), x / (1 + np.exp(-x))),
            (kfuse.gelu(x), x * (1 + special.erf(x / 2**0.5)) / 2),
            (kfuse.softplus(x), np.log1p(np.exp(x))),
            (kfuse.fma(x, w, 1), x * w + 1),
            (kfuse.logsumexp(x), np.log(np.exp(x).sum())),
            (kfuse.softmax(x, 0), np.exp(x) / np.exp(x).sum(0)),
            (kfuse.log_softmax(x), x - np.log(np.exp(x).sum(1, keepdims=True))),
            (kfuse.layer_norm(x, w, 1, 0, 0.1), (x - x.mean(0)) / np.sqrt(x.var(0) + 0.1) * w + 1),
            (kfuse.rms_norm(x, axis=0), x / np.sqrt((x * x).mean(0) + 1e-5)),
        ]

    for got, want in kfuse.jit(both)(x, w):
        assert_close(got, want)
    assert_close(kfuse.erf(np.arange(3)), special.erf(np.arange(3)))


def test_random_numbers_are_the_languages():
    names = ["random_bits", "random_uniform", "random_normal"]
    lines = [f"output {name} = {name}(7, step, [5, 2])" for name in names]
    program = kfuse.parse("\n".join(["input step: i64[]", *lines]), interpret=True)
    draw = interpreted(lambda step: [getattr(kfuse, name)(7, step, (5, 2)) for name in names])
    for step in range(4):
        assert_same_bits(draw(step), program(step))
    assert draw.traces == 2


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("x if x.sum() > 0 else -x", kfuse.UnsupportedError, "branch on .*`x`.*np.where"),
        ("max(x[0, 0], 0)", kfuse.UnsupportedError, "branch on"),
        ("math.exp(x.sum())", kfuse.UnsupportedError, "Python number"),
        ("x.sum().item()", kfuse.UnsupportedError, r"\.item\(\)"),
        ("np.float32(x)", kfuse.UnsupportedError, "ordinary array of .*`x`"),
        ("np.fft.fft(x)", kfuse.UnsupportedError, "numpy.fft.fft"),
        ("np.gcd(i, 2)", kfuse.UnsupportedError, "ufunc gcd"),
        ("np.subtract.reduce(x)", kfuse.UnsupportedError, "subtract.reduce"),
        ("np.var(x, mean=y)", kfuse.UnsupportedError, "numpy.var.*mean"),
        ("x.ravel().fill(0)", kfuse.UnsupportedError, "reshape.*copy"),
        ("x * 1j", kfuse.UnsupportedError, "complex"),
        ("x + j", ValueError, r"`x` \(f32\[3, 4\]\)|f64\[3, 4\]"),
        ("np.average(x, weights=y[:1])", ValueError, "weights"),
        ("x.sum(2)", np.exceptions.AxisError, "axis 2"),
        ("np.einsum('ii->i', x[:, :3]).fill(0)", kfuse.UnsupportedError, "write to .* diagonal"),
        ("x[:, [True, False]]", IndexError, "mask of 2 .* axis 1"),
        ("x[3]", IndexError, "index 3"),
        ("x[0, 0, 0]", IndexError, "too many"),
        ("x[j + 1, j]", IndexError, "index 3"),
        ("x[:0].max()", ValueError, "empty"),
        ("i.__iadd__(x)", TypeError, "cast"),
    ],
)
def test_errors_name_their_cause(code, error, message):
    with pytest.raises(error, match=message):
        interpreted(function_of(code))(*operands(3))
