"""Scatters, sorts, masks and what is made of them, against NumPy and bit for bit."""

import types

import numpy as np
import pytest
from differential import KINDS, function_of, listed, outcome
from support import BFLOAT16, DTYPES, assert_same_bits, interpreted, leaves, sample

import kfuse

FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]
NUMBERS = [dtype for dtype in DTYPES if dtype.kind != "b"]
SOME = [np.dtype(code) for code in "? i1 u8 f4".split()]
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()
NAMES = "x y z m i j".split()


def arguments(dtype, n=12, seed=0):
    """`x[n]` has ties and every special value, `y[n]` is finite, and `z[n]` has NaN and no -0.

    `m[n, 5]` has NaN in some rows. `i[n]` indexes `x` from both ends, and `j[n]` a row of `m`.
    """
    rng = np.random.default_rng(seed)
    x, y, z = (sample(n, dtype, seed + k) for k in range(3))
    m = sample((n, 5), dtype, seed + 3)
    if dtype.kind == "f" or dtype == BFLOAT16:
        x = rng.permutation(np.resize([0.0, np.nan, -0.0, 1, np.inf, 0, np.nan, 1, -np.inf], n))
        x = np.where(np.arange(n) % 4 == 3, y, x).astype(dtype)
        z[::5], m[1::3, 1], m[2::7] = np.nan, np.nan, np.nan
    return x, y, z, m, rng.integers(-n, max(n, 1), n), rng.integers(0, 5, n).astype(np.int32)


def agree(function, compiled, args, context):
    """The same results and writes, or the same kind of error and no write."""
    want, theirs, _ = outcome(function, args)
    got, ours, _ = outcome(compiled, args)
    args, ours, theirs = (
        [x for x in some if type(x) is np.ndarray] for some in (args, ours, theirs)
    )
    try:
        if isinstance(want, Exception):
            assert any(isinstance(want, kind) and isinstance(got, kind) for kind in KINDS), got
            assert_same_bits(ours, args)
        elif isinstance(got, Exception):
            raise got
        else:
            assert_same_bits(ours, theirs)
            assert_same_bits(*([] if result is None else result for result in (got, want)))
            for a, b in zip(leaves(got), leaves(want), strict=True):
                assert isinstance(a, np.ndarray) == isinstance(b, np.ndarray)
    except Exception as error:
        error.add_note(f"{context}\nkfuse: {got!r}\nNumPy: {want!r}")
        raise


def check(code, dtypes, lengths=(12,)):
    """The second length is a named size, and later ones reuse its graph."""
    function = function_of(code, NAMES)
    for dtype in dtypes:
        compiled = interpreted(function)
        for n in lengths:
            agree(function, compiled, arguments(dtype, n, n), f"{code} on {dtype}[{n}]")


SORTS = """
    np.sort(x, stable=True); np.argsort(x, kind="stable"); np.sort(m, 0, "stable"); np.sort(y)[-3:]
    m.argsort(stable=True); np.argsort(m, None, stable=True); m[::2].sort(0) then m; np.sort(m, 2)
    np.lexsort((y, x)); np.lexsort(m.T); np.lexsort((m, m > 0), 0); np.lexsort((x, m))
    np.searchsorted(np.sort(x), x); np.sort(x).searchsorted(m, "right"); np.searchsorted(m, 1)
    np.searchsorted(x, y, sorter=np.argsort(x)); np.searchsorted(np.sort(y), 0.1)
    np.searchsorted([-1, 0, 0.5], x, side="right"); np.searchsorted(y, y, "middle")
    np.partition(m, 2)[:, 2]; np.sort(np.partition(m, [1, -1])[:, :2]); np.partition(m, 5)
    np.take_along_axis(m, m.argpartition(-2)[:, -2:-1], 1); m.partition(0) then m.sort() then m
    np.maximum.accumulate(z); np.minimum.accumulate(m, 1); np.logical_or.accumulate(m > 1)
    np.maximum.accumulate(y, out=y); np.minimum.accumulate(m, dtype="f8"); np.isin(x, y)
    np.isin(m, x[:3], invert=True); np.isin(x, np.arange(-9, 30)); np.isin(i, m); np.isin(x, [])
    np.isin(1, x); np.digitize(x, [-1, 0, 0, 2.5]); np.digitize(m, [3, 1, 0], True)
    np.digitize(x, np.sort(y)); np.digitize(x, np.sort(y)[::-1]); np.digitize(x, [0, 2, 1])
"""
WRITES = """
    x[i] = y then x; x[i] = 1 then x; m[i, j] = y then m; m[i] = m[::-1] then m; m[:, j] = 1 then m
    m[i, 1:3] = y[:, None] then m; m[None, ..., [4, 0]] = m[:, :2] then m; x[i] = y[None] then x
    x[i] += y then x; m[i, j] *= y then m; m.T[j, i] = x then m; x[i + 99] = y then x
    m[i, j + 5] = 0 then m; m[i[:, None], [0, -1]] = y[:, None] then m; m[i, 2] = y then m
    t = m[:, :, None] + m[:, None] then t[j % 2, :, j] = m then t
    t = m[:, :, None] + m[:, None] then t[:, j, ..., j] = y[:, None] then t, t[:, j, ..., j]
    np.add.at(x, i, y); np.add.at(m, (i, j), y); np.multiply.at(m, i, m); np.subtract.at(y, i, z)
    np.maximum.at(y, i, z); np.minimum.at(m, (slice(None), j), y); np.add.at(m[:, 1], i, y)
    np.fmax.at(z, i, z[::-1]); np.fmin.at(m, i, z[:, None]); np.add.at(y, y > 0, y[:1])
    np.add.at(m, (i, j - 9), y); np.add.at(y, slice(1, 3), y[:1]); np.add.at(m, 0, m[1])
    np.bitwise_or.at(x, i, y); np.bitwise_xor.at(m, (i, j), y); np.bitwise_and.at(m, (..., j), y)
    b = y > 0 then np.logical_or.at(b, i, z) then b; np.add.at(i, j, 1); np.maximum.at(j, j, i)
    np.put(m, i, y); m.put(i * 9, y[:2], "wrap"); np.put(m.T, i * 9, 1, "clip")
    np.put(x, i + 99, 1); np.putmask(m, m > 0, y[:2])
    np.put_along_axis(m, j[:, None], y[:, None], 1); np.put_along_axis(m, i[:, None], 1, 0)
    np.put_along_axis(m, i, y, None); np.put_along_axis(m[:1], j[:, None], y[:, None], 1)
"""
MASKS = """
    x[x > 0]; m[m > 0]; m[y > 0]; m[:, m[0] > 0]; m[y > 0, 1]; m[y > 0, None, ::2]; x[x != x]
    m[y > 0, j[y > 0]]; x[m > 0]; x[y > 0] * y[y > 0]; y[y[0] > 0]; m[y > 0, :][:, m[0] > 0]
    x[x > 0] = 1 then x; m[y > 0] = m[0] then m; m[:, m[0] > 0] = y[:, None] then m
    x[y > 0] = y[y > 0] then x; m[m > 0] *= m[m > 0] then m; m[y > 0] += m[0] then m
    m[y > 0, 1] = y[y > 0] then m; x[y > 0] = np.sort(y[y > 0]) then x; x[y == y] = y then x
    x[y > 0] = y then x; m[m > 0] = m then m
    m[:, [True, False, True, False, False]] = m[:, :2] then m; np.nonzero(m); x.nonzero()
    np.flatnonzero(m); np.argwhere(m); np.where(m > 0); np.argwhere(y[0]); np.compress(y > 0, m, 0)
    m.compress([0, 1, 1], 1); np.compress(y, m); np.extract(m > 0, m); np.repeat(x, j)
    m.repeat(j, 0); np.repeat(m, j[0], 1); np.repeat(x, i - 99); np.repeat(x, j) * np.repeat(y, j)
    np.unique(z); np.unique(x, True, True, True); np.unique(z, return_counts=True, equal_nan=False)
    np.unique(m, return_inverse=True); np.unique(m > 0, True, True, True, 0)
    np.unique(m[:, :2], True, True, True, 0); np.unique(m[:2] > 0, return_counts=True, axis=1)
    np.unique(y, axis=0); np.unique_all(y); np.unique_counts(z).counts; np.unique_inverse(y)
    np.sort(np.unique_values(z)); np.union1d(y, j); np.setdiff1d(y, z); np.intersect1d(y, z)
"""
# What is done with a length that the data gives.
LENGTHS = """
    u[1:]; u[:-1]; u[:3]; u[-3:]; u[2:5]; u[-5:4]; u[::2]; u[::-1]; u[1:-1:2]; u[1:] * u[:-1]
    np.diff(u); u[: u.size // 2]; x[: u.size]; u[u > 1]; np.append(u, y); np.sort(u); np.median(u)
    np.zeros_like(u); np.ones(u.shape, like=u); np.arange(u.size, like=u); u[:, None] * u; u.max()
    np.cumsum(u > 2); np.roll(u, 1); np.tile(u, 2); np.stack([u, u]); m[y > 0].T.ravel()
    np.unique(u); np.full_like(y, u.size); j + u.size / 4; np.where(u.size > 3, x, y); j < u.size
    j * np.sqrt(u.size); u[1:] = u[:-1] then u; x[: u.size] = u then x
    np.searchsorted(np.sort(u), y); np.isin(y, u); np.append(u, y[0])[-1]
    np.append(u, y[0])[u.size // 2]; np.nanmedian(u); np.pad(u, 1)
    np.bincount(j, minlength=5) * m[0]; m[:, np.bincount(j, minlength=5) > 2]
    np.where(np.bincount(j, minlength=5) > 2, m, m[0]); m[0] = np.bincount(j, minlength=5) then m
    np.bincount(j, minlength=6) * m[0]; np.bincount(j * 2 + (y > 0), minlength=10).reshape(5, 2)
    u.reshape(3, 4); u.reshape(-1, 2); np.clip(j, 1, u.size - 1); np.swapaxes(u, 0, 1)
    np.stack([np.bincount(j, minlength=5), m[0]]); np.bincount(j, minlength=5) @ (m.T > 0)
    (m > 0) @ np.bincount(j, minlength=5); y[:7].reshape(u.shape)
    np.bincount(j, y) / np.bincount(j); y[y > 0] * y[~(y <= 0)]
"""
STATISTICS = """
    np.median(y); np.median(z); np.median(m, 1); np.median(m, 0, keepdims=True)
    np.median(m[:, 1:], 1); np.median(m, (1, 0)); np.nanmedian(z); np.nanmedian(m, 1)
    np.nanmedian(m, 0); np.median(y * 0); np.quantile(y, 0.3); np.quantile(m, [0, 0.25, 0.9, 1], 1)
    np.percentile(m, 62.5, 0); np.percentile(y, np.arange(0, 101, 5))
    np.quantile(m, [[0.1], [0.7]], (0, 1), keepdims=True); np.quantile(y, j / 4)
    np.quantile(y, j.astype("f4") / 5); np.quantile(y, 1); np.quantile(y, 1.5)
    np.quantile(y, j + 2.0); np.percentile(y, j * 9); np.nanquantile(z, 0.4)
    np.nanpercentile(m, 30, 1); np.nanquantile(m, [0.2, 0.5], 0); np.quantile(y, np.float32(0.3))
    np.quantile(y, 0.5, method="?"); np.bincount(j); np.bincount(j, y, 9); np.bincount(y)
    np.bincount(i - 99); np.bincount(j, m); np.bincount(j.astype("u1"), minlength=256)
    np.bincount(y > 0, z, 2); np.bincount(j[j > 9]); np.histogram(y); np.histogram(x, 7, (-2, 3))
    np.histogram(m, 4, (0.1, 1), weights=m * 1.5); np.histogram(y, 3, density=True)
    np.histogram(x, [-3, 0, 0, 1, 1]); np.histogram(y * 0, 3); np.histogram(x, np.sort(y))
    np.histogram(y, [-9.5, 0, 9], weights=j, density=True); np.histogram(z, 4); np.histogram(y, 0)
    np.histogram(y, 3, (2, 1)); np.histogram(y, [2, 1]); np.histogram(x, 5, (y.min(), y.max()))
    np.histogram(y, 2, np.array([-1.0, 4])); np.histogram(y, 2, (1, 1))
    np.histogram_bin_edges(y, 6); np.histogram2d(y, j, 3)
    np.histogram2d(x, z, (2, 3), [(0, 2), (-1, 1)])
    np.histogram2d(x, y, [-1, 0, 1], weights=j, density=True)
    np.histogramdd(m[:, :3], 2, [(-3, 3)] * 3); np.interp(x, np.sort(y), z)
    np.interp(m, [-1, 0, 2], y[:3], -7, y[0]); np.interp(0.3, np.sort(y), y)
    np.interp(x, y[:1], j[:1]); np.interp(y, np.arange(x.size, like=x) / 3 - 2, x)
    np.interp(x, y, m); np.interp(y, [5, -0.5, 1.2], y[:3], period=-2.5)
    np.interp(y, [0, 1], [0, 1], period=0); np.interp(y, [-np.inf, 0, np.inf], [1, 1, 2])
    np.maximum.reduceat(y, j); np.minimum.reduceat(m, [0, 2, 2, 1, 4], 1)
    np.add.reduceat(j, np.sort(j)); np.add.reduceat(m > 0, [0, 3]); np.multiply.reduceat(j, j)
    np.logical_or.reduceat(y, [1, 4]); np.add.reduceat(np.round(y), j); np.add.reduceat(y, j - 9)
    np.add.reduceat(y, j + 99)
"""


@pytest.mark.parametrize("code", listed(SORTS) + listed(WRITES) + listed(MASKS))
def test_sorts_writes_and_masks(code):
    check(code, SOME)
    check(code, [np.dtype("f8")], (12, 21, 6))


@pytest.mark.parametrize("code", listed(LENGTHS))
def test_a_length_that_the_data_gives(code):
    function = function_of(f"u = y[y > 0] then {code}", NAMES)
    compiled = interpreted(function)
    for count in (7, 0, 1, 2, 12):
        x, y, *others = arguments(np.dtype("f4"))
        y = np.where(np.random.default_rng(count).permutation(12) < count, abs(y), -abs(y))
        agree(function, compiled, [x, y, *others], f"{code} with {count}")
    assert compiled.traces <= 1


@pytest.mark.parametrize("code", listed(STATISTICS))
def test_statistics(code):
    check(code, [np.dtype(name) for name in "i1 u4 f2 f8".split()])
    check(code, [np.dtype("f4")], (12, 21, 6))


def test_every_type():
    code = """np.add.at(x, i, y) then np.maximum.at(z, i, y) then np.sort(m, stable=True), m[m > 0],
        np.argsort(x, stable=True), np.unique(y, True, True, True), np.median(y), np.isin(x, y),
        np.searchsorted(np.sort(y), z), np.quantile(y, 0.4, method="nearest")"""
    check(" ".join(code.split()), DTYPES)
    check("np.percentile(m, [10, 55], 1), np.histogram(y, 5), np.nanmedian(z)", NUMBERS)


def test_bfloat16_has_the_order_of_float32():
    x = arguments(BFLOAT16, 30)[0]
    got = interpreted(lambda x: (np.sort(x), np.argsort(x), np.unique(x)))(x)
    order, first = np.argsort(x.astype("f4"), stable=True), np.unique(x.astype("f4"), True)[1]
    assert_same_bits(got, (x[order], order, x[first]))


@pytest.mark.parametrize(
    "code",
    listed("""
        np.sort(y); np.argsort(m, 0, stable=True); np.median(x); np.median(m, 0); np.nanmedian(m, 0)
        x[x > 0]; np.unique(x, True, True, True); np.unique(m, axis=0); np.bincount(j, minlength=2)
        np.histogram(y, 4); np.histogram(y, [0, 1]); np.isin(m[:, 0], y); np.isin([1, 2], y)
        np.digitize([1.0], np.sort(y)); np.searchsorted(np.sort(y), 1); np.add.at(x, i, y)
        x[i] = y then x; np.repeat(x, j); np.maximum.accumulate(x); np.nanquantile(y, 0.5)
        np.add.reduceat(i, j); np.interp(x, [0, 1], [2, 3]); np.interp(1, np.sort(y), y)
        np.lexsort((x, y)); np.nonzero(m)
    """),
)
def test_empty_axes(code):
    check(code, FLOATS[1:2], [0])
    check(code, FLOATS[1:2], (12, 21, 0))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_quantiles(method):
    shares = np.r_[np.arange(21) / 20, 1 / 3, 0.125]

    def function(x, q):
        few = [np.quantile(x, share, method=method) for share in (0.0, 0.25, 0.5, 0.62, 1.0)]
        holed = np.where(x > 1, np.nan, x)
        return few, np.quantile(x, q, method=method), np.nanquantile(holed, q, method=method)

    for n in (1, 2, 4, 5, 10):
        x = np.r_[-0.7, sample(n - 1, seed=n)].astype("f4")
        agree(function, interpreted(function), [x, shares], n)


@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_elements_on_and_beside_the_edges_of_bins(dtype):
    def function(x, low, high):
        return np.histogram(x, 97, (low, high)), np.histogram(x, 97), np.histogram(x, 97, (-1, 0.3))

    compiled = interpreted(function)
    for low, high in [(-1.0, 0.3), (1e3, 1e3 + 0.02), (-1e-30, 1e30)]:
        edges = np.linspace(low, high, 98).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        agree(function, compiled, [x, low, high], (low, high))
    assert compiled.traces == 1


def test_a_long_segment_is_summed_as_closely_as_numpy_does():
    x = np.full(100_000, 0.1, "f4")
    got = interpreted(lambda x: np.add.reduceat(x, [0, 10]))(x)
    assert_same_bits(got, np.add.reduceat(x.astype("f8"), [0, 10]).astype("f4"))


def test_a_quantile_of_integers_does_not_wrap():
    assert interpreted(lambda x: np.quantile(x, 0.25))(np.array([-128, 127], "i1")) == -64.25


def test_top_k():
    m = arguments(np.dtype("f4"))[3].round()
    top = interpreted(lambda m, k: (kfuse.top_k(m, k), kfuse.top_k(m, k, 0, largest=False)))
    for k in (2, 3, 0):
        down = np.argsort(np.nan_to_num(-m, nan=-np.inf), stable=True)[:, :k]
        up = np.argsort(m, 0, stable=True)[:k]
        want = np.take_along_axis(m, down, 1), down, np.take_along_axis(m, up, 0), up
        assert_same_bits(top(m, k), want)


def test_a_found_length_can_be_returned_and_stored():
    state = types.SimpleNamespace(count=None)

    def function(x):
        state.count = x[x > 0].size
        return x[x > 0].shape, x[x > 0].size / x.size

    compiled = interpreted(function)
    for x, count in [([1.0, -1, 2, 3], 3), ([0.0, 0, 0, 1], 1)]:
        assert compiled(np.array(x)) == ((count,), count / 4) and state.count == count


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("len(x[x > 0])", r"depends on the data.*x\.size"),
        ("x if x[x > 0].size else y", "depends on the data"),
        ("range(np.unique(x).size)", "like=x"),
        ("list(np.flatnonzero(x))", "depends on the data"),
        ("np.add.at(i, j, y)", r"add\.at of float32.*astype"),
        ("np.divide.at(x, i, y)", r"divide\.at"),
        ("np.histogram(y, 'auto')", "give their number"),
    ],
)
def test_refusals_give_the_way_out(code, message):
    with pytest.raises(kfuse.UnsupportedError, match=message):
        interpreted(function_of(code, NAMES))(*arguments(np.dtype("f4")))


def test_on_the_device():
    def function(x, y, z, m, i, j):
        np.add.at(m, (i, j), y)
        z[z > 0] *= 2
        chosen = np.sort(y[x > 0])
        counts = np.bincount(j, y), np.histogram(y * y, 5, (0, 4))
        return counts, chosen[1:], np.median(m, 1), np.unique(j, return_counts=True)

    compiled, builds = kfuse.jit(function), set()
    for seed in range(3):
        agree(function, compiled, arguments(np.dtype("f4"), 300, seed), seed)
        builds.add(compiled.builds)
    assert compiled.traces == len(builds) == 1


@pytest.mark.parametrize("interpret", [True, False])
def test_a_bad_index_is_named_and_changes_nothing(interpret):
    @kfuse.jit(interpret=interpret)
    def deposit(total, other, i, v):
        other += 1
        np.add.at(total, i, v)

    total, other, v = np.zeros(8), np.zeros(3), np.ones(1000)
    for bad in (8, -9):
        with pytest.raises(IndexError, match=f"index {bad} is out of range .* length 8"):
            deposit(total, other, np.r_[np.arange(999) % 8, bad], v)
        assert not total.any() and not other.any()
    deposit(total, other, np.arange(1000) % 8, v)
    assert (total == 125).all() and (other == 1).all()


def test_what_needs_no_found_size_has_none():
    x = sample(9, "u1")
    for code in ["np.bincount(x, minlength=256)", "x[x > 1] += x[x > 1] // 2 then x"]:
        assert "size " not in interpreted(function_of(code, ["x"])).graph(x), code


def test_random_subscripts_read_assign_and_add():
    rng, x = np.random.default_rng(0), sample((4, 3, 4, 2))
    basic = [slice(None), slice(1, None), slice(None, None, -2), None, Ellipsis, 1, -1]

    def function(x, key, values):
        chosen, added = x[key].copy(), x.copy()
        x[key] = values
        np.add.at(added, key, values)
        return chosen, added

    compared = 0
    while compared < 200:
        arrays = [rng.integers(-2, 2, shape) for shape in [(3,), (2, 1), (1,)]]
        masks = [rng.random(shape) < 0.5 for shape in [(4,), (3,), (4, 3), (3, 4), (4, 2)]]
        entries = basic + (arrays if compared % 2 else masks)
        key = tuple(entries[i] for i in rng.integers(0, len(entries), rng.integers(1, 5)))
        if sum(np.ndim(entry) > 0 for entry in key) not in ((1, 2, 3) if compared % 2 else (1,)):
            continue
        if not isinstance(chosen := outcome(x.__getitem__, [key])[0], Exception):
            values = sample(chosen.shape[rng.integers(0, 3) :], seed=compared)
            agree(function, interpreted(function), [x, key, values], key)
            compared += 1


def test_a_found_length_beside_a_write_and_on_the_device():
    def function(x, y):
        x += 1
        y += 1
        return x[y > 0]

    compiled, base, y = kfuse.jit(function), sample(40), sample(20, seed=1)
    want = function(base[::2].copy(), y.copy())
    held = compiled(kfuse.to_device(base[::2]), kfuse.to_device(y))
    assert_same_bits([np.asarray(held), compiled(base[::2], y)], [want, want])
    assert_same_bits(base[::2], sample(40)[::2] + 1)


@pytest.mark.parametrize("ufunc", ["add", "subtract", "multiply"])
@pytest.mark.parametrize(
    "values", ["y.astype(np.float64) / 3", "0.1", "0.5", "2049", "i * 12345679"]
)
def test_at_rounds_each_step_from_the_wider_type(ufunc, values):
    check(f"np.{ufunc}.at(y, j, {values}) then y", FLOATS, (12, 200))
