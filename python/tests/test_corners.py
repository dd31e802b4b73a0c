"""The corners of NumPy: what it rejects, its scalars, its computing types and its tests of type."""

import collections.abc
import copy
import numbers
import sys

import numpy as np
import pytest
from differential import difference, function_of, listed
from support import BFLOAT16, assert_close, assert_same_bits, check, interpreted, sample

import kfuse

CODE = """
    np.sum(x, (0, 0)); np.max(x, 0); np.mean(x, 2); np.argmax(x, (0, 1)); np.cumsum(x, 0); x.std(())
    np.cumulative_sum(x); x.ptp(); np.ptp(x, -1); x.sum(0, where=y > 0); x[0].sum(where=y > 0)
    x.max(0, where=y > 0); x.max(0, initial=300); x.sum(0, 'i1'); x.mean(0, 'f2'); x.var(0, 'f8')
    np.nanvar(x, 0, ddof=3); np.nanmean(x, 0, where=y > 0); np.nansum(x, 0, 'i8'); np.nanmax(x, 0)
    x.sum(0, out=np.zeros_like(x[0], 'f8')); x.prod(0, out=np.zeros_like(x[0], 'i1'))
    x.max(0, out=np.zeros_like(x[0], 'f2')); x.mean(0, out=np.zeros_like(x[0], 'i8'))
    x.cumsum(0, out=np.zeros_like(x, '?')); x[:, :1].sum(0, out=y[0]); np.add.reduce(x, out=y[0])
    np.linalg.norm(x); np.linalg.norm(x[0], 'fro'); np.linalg.norm(x, np.inf, 0)
    np.average(x, 1, [1, 0, -1]); np.average(x, weights=y); np.var(x, ddof=1, correction=1)
    x ** 2; x ** 0.5; x ** -1; x ** y; 2 ** x; np.power(x, 2); np.power(x, [1, 2, -1]); x ** 300
    x - y; -x; x + 300; x + -1; x * 2**70; x < 2**70; x // 0; x & 1.5; x.__iadd__(1.5); round(x, 1)
    np.add(x, y, dtype='i1'); np.add(x, 1.5, dtype='i4', casting='unsafe'); np.add(x[0], 1, out=y)
    np.add(x, 1, out=y, where=x); np.add(x, 1, out=y[0]); np.less(1, 2, out=y)
    np.matmul(x, y.T, dtype='f8'); np.matmul(x, y.T, dtype='i1'); np.matmul(x[:1], y[0], x[:, 0])
    np.dot(x, y[0], np.zeros_like(x[:, 0], 'f8')); np.vecdot(x, y[:, :1]); np.tensordot(x, y)
    np.einsum('ii->i', y[[0, 0]]); np.einsum('ii', x[[0]])
    np.einsum('ij->ii', x); np.einsum('...->', x); np.add(x, y, x.sum()); np.pad(x[None], -1)
    np.einsum('ij,kl->', x, y); np.einsum('ij->i', x, out=np.zeros_like(x[:, 0], 'f2'))
    np.where(x, y, 300); np.where(x, y, 0.5); np.select([x], [y]); np.select([x > 0], [y], 300)
    np.clip(x, 300, 400); np.clip(x, 0); x.clip(0); np.clip(x, 0, 1.5, y); np.round(x, -1, y)
    np.isclose(x, 1.0001, rtol=1e-3); np.polyval([1, 2], x); np.nan_to_num(x); x.imag; x.copy()
    x.astype('u1'); (x * 100).astype('i1'); (x * 100).astype('u8'); x.astype(None); x.fill(300)
    np.copyto(x, 1.5); np.copyto(x, y[None]); np.copyto(x[0], y); np.full_like(x, -1.5); np.copy(x)
    x.reshape(()); x.reshape(-1, -1); x.T; x.transpose(0, 0); np.broadcast_to(x, ()); np.flip(x)
    np.vsplit(x[0], 1); np.triu(x[0], 1); x.trace(1, dtype='f2'); np.squeeze(x); len(x); list(x)
    np.hstack([x, y], dtype='?'); np.concatenate([x, 1], None); np.stack([x, y[:1]])
    np.concatenate([x[:1], y[:0]], out=y); np.roll(x, (1, 2), 0); np.tile(x, ())
    np.pad(x, 1, constant_values=300); np.pad(x, 1, 'edge', constant_values=0); np.diff(x, -1)
    np.convolve(x[0], y[:, 0]); np.convolve(y[0, :2], x[:, 0], 'same'); np.convolve(x[0], [])
    np.correlate(x[0], y[:, 0], 'full'); np.correlate(y[0, :2], x[:, 0], 'same'); np.gradient(x, 2)
    np.gradient(x, 1, 2, 3); np.cross(x, y[0]); np.zeros_like(x); np.ones_like(x, shape=-1)
    x[()]; x[...]; x[0, 0, ...]; x[1.0]; np.take(x, 0); np.take_along_axis(x, np.array([0]), 0)
    x[0] = np.int64(300) then x; x[0] = np.nan then x; x[y > 0] = [[1]] then x; x[()] = 1 then x
    a = np.broadcast_to(x + y, (2, *x.shape)) then a[0] = 1 then a
    a = np.imag(x) then a += a then a
    s = x.max() then t = s then s += s then s, t; s = x.max() then s[...] = 1 then s
    s = x.max() then a = s[None] then a += a then s, a; a = x + y then b = a then a += a then b
    a = np.where(x.max(), x.max(), x.min()) then b = a then a += a then b
    a = x.copy() then b = a then a += a then b; a = x.astype('f8') then b = a then a += 1 then b
    a = np.copy(x.max()) then b = a then a *= a then b; a = np.pad(x, 0) then a += a then x
"""
# One function gets each list of shapes in turn, so that the later lengths are freed.
OPERANDS = [
    ("f4", [(4, 3), (5, 3), (6, 3), (1, 3), (0, 3), ()]),
    ("f8", [(4, 3)]),
    ("f2", [(4, 3)]),
    ("?", [(4, 3)]),
    ("i1", [(4, 3), ()]),
    ("u8", [(4, 3)]),
]


def operand(shape, dtype, seed):
    """Quarters, whose sums are exact in any order. The doubles have special values too."""
    x = sample(shape, dtype, seed)
    if x.dtype.kind == "f":
        x[...] = np.round(x * 4) / 4
    if dtype == "f8":
        x.flat[[seed, 2 + seed, 4, 7 + seed]] = [np.nan, np.inf, -0.0, -np.inf]
    return x


@pytest.mark.parametrize("code", listed(CODE))
def test_the_outcome_is_numpys(code):
    function = function_of(code, "xy")
    for dtype, shapes in OPERANDS:
        compiled = interpreted(function)
        for shape in shapes:
            arguments = [operand(shape, dtype, seed) for seed in (0, 1)]
            assert difference(function, arguments, compiled) is None, (dtype, shape)


@pytest.mark.parametrize("code", listed("np.linalg.norm(x); np.gradient(x); x.clip(0, 1); x @ y.T"))
def test_bfloat16_widens_where_it_does_in_numpy(code):
    arguments = [sample((4, 3), BFLOAT16, seed) for seed in (0, 1)]
    assert difference(function_of(code, "xy"), arguments) is None


@pytest.mark.parametrize(
    "code",
    listed("""
        np.cumsum(x, out=w)[-1]; np.sum(x, out=w[0, ...]); np.nansum(x, out=w[0, ...])
        np.mean(x, out=w[0, ...]) * 3; np.add.accumulate(x, out=w)[-1]
        np.einsum('i->', x, out=w[0, ...]); np.trace(np.diag(x), out=w[0, ...])
    """),
)
def test_a_wider_out_widens_the_sum(code):
    function, x = function_of(code, "xw"), np.float32([1e8, 1, -1e8])
    assert interpreted(function)(x, np.zeros(3)) == function(x, np.zeros(3)) == 1


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_padding_has_no_terms(mode):
    for weights in ([np.nan, 1, 1], [1, 2, np.inf, 3]):
        for function in (np.convolve, np.correlate):
            check(
                lambda x, w, f=function: [f(x, w, mode), f(w, x, mode)],
                np.arange(1.0, 7),
                np.array(weights),
            )


def test_a_kernel_reports_a_negative_power():
    power, x = kfuse.jit(lambda x, n: x**n), np.arange(1, 5)
    assert_close(power(x, x), x**x)
    for run in (power, kfuse.Stream(interpreted(lambda x, n: x**n), along=["x", "n"])):
        with pytest.raises(kfuse.InputError, match="negative powers"):
            run(x, x - 2)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_power_of_a_half_has_numpys_special_values(dtype):
    def function(x, p):
        return [
            1 / y for y in (x**p, np.power(x, p), x**0.5, x[0] ** p, x[1] ** 0.5, x[0, ...] ** p)
        ]

    x, compiled = np.array([-0.0, -np.inf, 4], dtype), interpreted(function)
    for p in (1.5, 0.5, x.dtype.type(0.5), np.array(0.5, dtype), np.full(3, 0.5, dtype)):
        check(function, x, p, compiled=compiled, context=repr(p))


@pytest.mark.parametrize(
    "code",
    listed("""
        x ** n; x ** -n; x ** (1 / n); np.power(x, n); (x > 1) ** n; x / n; x * (2**60 + 2**36 + n)
        x.var(ddof=n); np.linalg.norm(x, n); np.round(x, n); x[n:].mean(where=x[n:] > 1)
        x.astype('f2') / x.size; x * (x.size * x.size * x.size * x.size * x.size * x.size * x.size)
    """),
)
def test_bits_do_not_depend_on_earlier_calls(code):
    function = function_of(code, "xn")
    used = interpreted(function)
    for length, n in [(400, 5), (501, 4), (303, 3), (1001, 2), (77, 1)]:
        x = abs(sample(length)) + np.float32(0.5)
        assert_same_bits(used(x, n), interpreted(function)(x, n))


@pytest.mark.parametrize("count", [1, 3, 100])
def test_captured_nans_keep_their_bits(count):
    packed = np.resize(np.uint32([0xFFFF8040, 0x7FC01020, 0xFFC00000]), count)
    floats = packed.view("f4")
    check(lambda x: np.where(x > 0, floats, x).view("u4"), np.ones(count, "f4"))


def test_float32_code_needs_no_doubles():
    code = """
        x * 0.1 + s; x ** s; x.mean(0, where=x > s); x.var(ddof=1); np.nanstd(x); np.sinc(x)
        np.isclose(x, s); np.clip(x, s, 2.5); np.where(x > 0, x, s); np.gradient(x, s); np.cbrt(x)
        np.linalg.norm(x, 3, 0); np.round(x, 2); np.average(x, weights=x); np.trapezoid(x, dx=s)
        np.pad(x, 1, constant_values=s); np.full_like(x, s); x / x.size; x * (1 / x.size)
        np.nan_to_num(x, nan=s); x.astype('u1'); np.logaddexp2(x, s); np.select([x > 0], [x], s)
    """
    compiled = interpreted(function_of(", ".join(listed(code)), "xs"))
    for rows in (3, 4):
        assert "f64" not in compiled.graph(sample((rows, 3)), 0.25)


def facts(x):
    kinds = [np.ndarray, np.generic, np.floating, np.integer, np.float32, np.bool_, float, int]
    kinds += [numbers.Number, numbers.Integral, collections.abc.Iterable, collections.abc.Sized]
    names = "shape dtype __len__ __iter__ __setitem__ __round__ dot sort is_integer mask value"
    match x:
        case np.ndarray(ndim=0):
            case = "no axes"
        case np.ndarray():
            case = "array"
        case np.floating():
            case = "float"
        case _:
            case = "other"
    return [
        *(isinstance(x, kind) for kind in kinds),
        *(hasattr(x, name) for name in names.split()),
        *(np.isscalar(x), np.iterable(x), x.__class__.__name__, case),
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "?"])
def test_tests_of_type_go_as_they_do_in_numpy(dtype):
    def function(x):
        return list(map(facts, [x, x[0], x[0, ...], x.max(), np.zeros_like(x[0]), x[0] * x[1]]))

    assert interpreted(function)(sample(3, dtype)) == function(sample(3, dtype))


@pytest.mark.parametrize(
    "code",
    listed("""
        type(x) is np.ndarray; type(x) != np.ndarray; type(x.max()) in (np.float32, np.float64)
        issubclass(type(x), np.ndarray); t = type(x) then t is np.ndarray; type(s) is float
        type(x).__name__ == 'ndarray'; {np.ndarray: 1}.get(type(x))
        (lambda y: type(y) is np.ndarray)(x)
        all(type(y) is np.ndarray for y in [x, x]); a = [x] then type(a[0]) is np.ndarray
    """),
)
def test_a_test_of_the_exact_type_is_refused(code):
    with pytest.raises(kfuse.UnsupportedError, match="use isinstance"):
        interpreted(function_of(code, "xs"))(sample(3), 0.5)


def test_other_uses_of_type_pass():
    def function(x, n):
        table = np.ones(3)
        facts = [
            type(x) is list,
            type(table) is np.ndarray,
            type(x) in (dict, tuple),
            type(n) is int,
        ]
        return [*facts, copy.copy(x).astype(np.float32), isinstance(x, np.ndarray), bool(type(x))]

    compiled, hook = interpreted(function), sys.gettrace()
    for n in (1, 2, 3):
        check(function, sample(3), n, compiled=compiled)
    assert sys.gettrace() is hook


def test_what_cannot_be_traced_is_not_taken_to_be_missing():
    with pytest.raises(kfuse.UnsupportedError, match="strides"):
        interpreted(lambda x: x if hasattr(x, "strides") else -x)(sample(3))
