"""Masks that fuse as selects: NumPy's results, from a graph that finds no size."""

import numpy as np
import pytest
import scipy.special
from differential import difference, function_of, listed
from support import BFLOAT16, DTYPES, assert_close, assert_same_bits, interpreted, sample

import kfuse

NAMES = "x y m t i k p".split()
# For masks that choose some, none, one and all of the twelve rows.
COUNTS = (7, 0, 1, 12)


def arguments(dtype, count, n=12):
    """`x[n]`, `y[n]`, `m[n, 5]` and `t[3, n, 5]` are harmful outside the mask `k[n]`, as are the
    indices `i[n]`. `p[n, 5]` is a mask within `k`.
    """
    dtype, k = np.dtype(dtype), np.random.default_rng(count).permutation(n) < count
    shapes = [n, n, (n, 5), (3, n, 5)]
    x, y, m, t = (sample(shape, dtype, seed) for seed, shape in enumerate(shapes))
    if dtype.kind == "f":
        x[k] *= np.resize(np.array([1, 0, 1, -0.0], dtype), k.sum())
        harm = np.resize([np.nan, np.inf, -np.inf], (~k).sum())
        x[~k], y[~k], m[~k], t[:, ~k] = harm, harm[::-1], harm[:, None], harm[:, None]
    i = np.where(k, sample(n, "u1") % 5, -99 + np.zeros(n, int))
    return x, y, m, t, i, k, sample((n, 5), bool) & k[:, None]


def check(code, dtypes, counts=COUNTS, is_fused=True):
    function = function_of(code, NAMES)
    function.__globals__["special"] = scipy.special
    for dtype in dtypes:
        compiled = interpreted(function)
        for count in counts:
            assert difference(function, arguments(dtype, count), compiled) is None, (dtype, count)
        if compiled.traces:
            graph = compiled.graph(*arguments(dtype, counts[0]))
            assert ("size " not in graph) == is_fused, graph


ASSIGNED = """
    x[k] = 1 / x[k]; x[x > 0] = np.sqrt(x[x > 0]) + y[x > 0]; x[k] *= 2; m[p] -= m[p] * 3
    m[k] += m[0]; m[k] = m[k] * y[k][:, None]; m[k] *= y[k, None]; m[k] = np.arange(5)
    t[:, k] = t[:, k] - m[k]; t[:, p] = m[p]; t[..., m[0] > 0] = 3; t[1, k] = m[k]
    t[1, :, m[0] > 0] = m.T[m[0] > 0]; t[::2, k, 1] = y[k]; m[k, 1:3] = m[k][:, :2]
    m[k, 0] = m[k][..., -1]; m[1:][p[1:]] = m[:-1][p[1:]] > 0; m.T[p.T] = 2; t[:, p] = t[:, :1, 0]
    x[k] = np.where(y[k] > 0, x[k], np.zeros_like(y[k])); x[k] = np.clip(x[k], 0, y[k])
    x[k] = x[k].astype('f8').round(1); x[k] = np.select([x[k] > 1, y[k] > 1], [y[k], 2], x[k])
    x[k] = np.polyval([1, 2], x[k].copy()); x[k] = np.nan_to_num(y[k]); x[k] = divmod(x[k], 3)[1]
    x[k] = x[k] ** i[k]; i[k] = 2 ** i[k]; i[k] = np.power(i[k], 4 - i[k]); i[k] = i[k] ** -1
    i[k] = 2 ** (i[k] - 1); x[k] = np.arange(5)[i[k]]; x[k] = special.softmax(x[k] * 1.0)
    u = np.arange(12.0)[k] then u += x[k] then x[k] = u; x[0] = special.logsumexp(y[k] * 1.0) > 1
    u = np.zeros(12) then u[k] = y[k] then u[k] *= 2 then x = u
    x[k] = m[0][i[k]]; m[k] = m[:5][i[k]] * 2; x[k] = np.take(m[1], i[k]); x[k] = m[0][i[k] + 1]
    u = x[k] then u += y[k] then x[:] = 1 then y[k] = u
    u = x[k] then k[:] = False then x[0] = u.sum()
    u = m[k] then u[:, 0] = y[k] then u[:, 1] += 1 then u[:, 2] = 0 then m[k] = u
    u = m[k] then v = u[:, 1] then u *= 2 then v += 1 then x[k] = v then m[k] = u
    u = x[k] then u[u > 0] *= 2 then u[u < 0] = 0 then x[k] = u; m[k] -= m[k].mean(0)
    x[k] = m[k].sum(1); m[k] /= np.linalg.norm(m[k], axis=1, keepdims=True); i[k] = m[k].argmax(-1)
    x[k] = (x[k] - x[k].mean()) / x[k].std(); x[k] = special.expit(x[k]); x[k] = m[k]
    m[k] = m[k][:, :2]; x[k] = np.add(x[k], 1, out=y[k], where=x[k] > 0)
"""
REDUCED = """
    x[k].sum(); m[k].sum(0); m[p].prod(); m[k].mean(0); m[k].mean(); t[:, k].mean((0, 1))
    t[:, p].sum(1, keepdims=True); t[:, p].mean(keepdims=True); m[p].var(); m[k].std(0, ddof=1)
    x[k].max(); m[k].min(0); t[:, p].max(-1); t[:, k].min((1, 2), keepdims=True); np.ptp(m[k], 0)
    x[k].max(initial=1); x[k].sum(initial=2, dtype='f8'); m[k, :0].max(); x[k].any(); m[k].all(0)
    (x[k] > 0).all(); np.count_nonzero(m[k], axis=0); np.add.reduce(m[k]); np.maximum.reduce(x[k])
    np.nansum(np.sqrt(x[k])); np.nanmean(np.sqrt(m[k]), 0); np.nanmax(np.sqrt(x[k]))
    np.nanmin(m[p]); m[0][i[k]].sum()
    np.nanstd(np.sqrt(x[k])); np.linalg.norm(m[k]); np.average(x[k]); x[k].sum(1); m[k].sum([0])
    np.average(x[k], weights=i[k] + 1); x[k] @ y[k]; np.dot(m[p], m[p]); np.vdot(x[k], i[k])
    x[k] @ i[k]; x[k].size; m[k].shape; x[k].sum() / (x[k].size - 1); (5 - m[k].size) // 2
    np.where(x[k].size > 0, x[k].mean(), 0); x[k][x[k] > 0].mean(); m[k][m[k] > 0].sum()
    np.allclose(x[k], y[k]); m[k].sum(1).max(); (x[k] * y[k]).sum(); m[k, 1].mean()
"""
GATHERED = """
    x[k] * 2 + y[k]; np.sort(x[k] + 1); x[k].argmax(); np.cumsum(m[k], 0); m[k].sum(1)
    x[k][:, None] * y[k]; y[k] * x[k][:, None]; x[k] = np.sort(y[k]) then x; x[k][::-1]
    u = x[k] then v = u[1:] then u += 1 then v *= 2 then u, v, u.sum(); m[0][i[k]]; m[k].T
    u = x[k] then u[:1] = 5 then u[1:2] = 6 then u, u.mean(); u = m[p] then u, u.size, u.sum()
    u = m[k] then v = u[:, 0] then u[:1] = 5 then u, v, v.sum(); x[k][:2].sum(); np.where(x[k])
    y[k] = x[~~k] then y; u = x[k] then u.sort() then u[u > 0]; t[1, :, m[0] > 0]; t[:, p]
    x[k].sum(where=y[k] > 0); np.zeros_like(x[k], shape=3) + x[k][:, None]; m[k][:, [0, 1]]
    u, j = m[k], i[k] then u[j > 1, j[j > 1]]; u = m[k] then v = u[u > 0] then v[v < 2], v.size
    u = x[k] then u[u > 0] = np.sort(u[u > 0]) then u; m[k, i[k]] = 3 then m
    m[k, i[k]] += y[k] then m; np.add.at(m, (k, i[k]), y[k]) then m; t[1, k, i[k]] = y[k] then t
    y[:7] = x[k] * 2 then y; x[k] + y[:7]; np.where(x[k] > 0, y[:7], 0); np.stack([y[:7], x[k]])
"""


@pytest.mark.parametrize("code", listed(ASSIGNED))
def test_assignments(code):
    check(f"{code} then x", ["f4", "i2"])


@pytest.mark.parametrize("code", listed(REDUCED))
def test_reductions(code):
    check(code, ["f8", "i2"])


@pytest.mark.parametrize("code", listed(GATHERED))
def test_other_uses_gather(code):
    # A length that the data gives never broadcasts.
    check(code, ["f4"], (7, 0, 12) if ":7]" in code else COUNTS, is_fused=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(dtype):
    reductions = "u.sum(0), u.prod(), u.mean(0), u.var(), u.any(), u.all(), x[k] @ y[k]"
    check(f"u = m[k] then x[k] *= y[k] then {reductions}", [dtype], (3, 0))
    check("m[k].max(0), m[p].min()", [dtype], (3, 0))


def test_bfloat16():
    x, k = sample(40, BFLOAT16), sample(40, bool)
    x[~k] = np.nan
    wide = x[k].astype("f4")
    got = interpreted(lambda x, k: (x[k].mean(), x[k].max(), x[k].sum()))(x, k)
    assert_close(got, [each.astype(BFLOAT16) for each in (wide.mean(), wide.max(), wide.sum())])


def test_zeros_keep_their_signs_and_other_elements_their_bits():
    x = np.array([0x80000000, 0, 0x7FC01234, 0xFFC00001], "u4").view("f4")

    def function(x, k):
        x[k] = -x[k]
        return x[k].max(), x[k].min(), x[k].prod()

    got = interpreted(function)(x, np.array([False, True, False, False]))
    assert_same_bits(got, [np.float32(-0.0)] * 3)
    assert x.view("u4").tolist() == [0x80000000, 0x80000000, 0x7FC01234, 0xFFC00001]


def test_named_and_empty_axes():
    function = function_of("m[k] *= 2 then m[k].mean(0), m[p].var(), m[k].size, x[k] @ y[k]", NAMES)
    compiled = interpreted(function)
    for n in (12, 20, 9, 0):
        assert difference(function, arguments("f8", 5, n), compiled) is None, n
    assert compiled.traces == 2
    for code in ["x[k].max()", "np.nanmax(x[k])", "x[i[k]].sum()", "x[k] = x[i[k]] then x"]:
        assert difference(function_of(code, NAMES), arguments("f8", 0, 0)) is None, code


def test_the_maximum_of_nothing_is_named_and_changes_nothing():
    def function(x):
        x[:] = x[x > 9].max()

    x = sample(8)
    with pytest.raises(kfuse.InputError, match="a mask chose no element"):
        kfuse.jit(function)(x)
    assert_same_bits(x, sample(8))


def test_a_sum_is_that_of_the_whole_array_with_zeros():
    x = sample(5000)
    got, want = interpreted(lambda x: (x[x > 0].sum(), np.where(x > 0, x, 0).sum()))(x)
    assert_same_bits(got, want)


def test_captured_arrays_stay_inputs():
    weights, mask = sample(100), sample(100, bool)

    def function(x):
        return np.exp(weights[x > 0]).sum(), x[mask].mean(), x[mask].max()

    compiled = interpreted(function)
    for seed in range(3):
        weights[:], mask[:] = sample(100, seed=seed), sample(100, bool, seed)
        assert difference(function, [sample(100)], compiled) is None
    assert compiled.traces == 1


def test_kfuses_own_functions_gather_nothing():
    def function(x):
        x[x < 1] = kfuse.gelu(x[x < 1])

    x, compiled = sample(9), interpreted(function)
    want = np.where(x < 1, interpreted(kfuse.gelu)(x), x)
    compiled(x)
    assert_same_bits(x, want)
    assert "size " not in compiled.graph(x)


def test_on_the_device_an_update_is_one_kernel():
    def update(m, y):
        m[m > 0] = 1 / m[m > 0]
        m[y > 0] *= 2

    def means(m, y):
        return [m[(low <= y) & (y < low + 1)].mean(0) for low in (0, 99)]

    m, y = sample((300, 5)), sample(300, seed=1)
    assert kfuse.jit(update).source(m, y).count("kernel void") == 1
    for function in (update, means):
        assert difference(function, [m, y], kfuse.jit(function)) is None
    assert_same_bits(kfuse.jit(means)(m, y), interpreted(means)(m, y))
