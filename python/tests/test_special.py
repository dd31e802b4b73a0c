"""Covariances, symmetric padding and SciPy's special functions, against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.special
from differential import difference, function_of, listed
from scipy.special import logsumexp
from support import DTYPES, assert_close, assert_same_bits, interpreted, sample

import kfuse

SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf, 1, -1, 0.5, 0.25, 2, 1e-40, 800, -800]

COVARIANCES = """
    np.cov(m); np.cov(x); np.cov(x, y); np.cov(m.T, rowvar=False); np.cov(m, x, bias=True)
    np.cov(m.T, x, False, ddof=3); np.cov(x, y[None], False); np.cov(m[:1], rowvar=False)
    np.cov(m, ddof=99); np.cov(m, ddof=0.5); np.cov(m[:0]); np.cov(m[:, :0]); np.cov(m[:, :1])
    np.cov(m, dtype='f4'); np.cov(m[None]); np.cov(m, x[1:]); np.cov(x[0]); np.cov(m, fweights=w)
    np.cov(m, aweights=w / 3); np.cov(m, fweights=w, aweights=w[::-1], ddof=2)
    np.cov(x, fweights=w / 3); np.cov(x, fweights=-w); np.cov(x, aweights=-w)
    np.cov(x, fweights=w * 0); np.cov(x, fweights=w[1:]); np.cov(m, aweights=w, dtype='f4')
    np.cov(x[w > 3], y[w > 3]); np.cov(m[:, w > 3]); np.cov(np.where(m > 1, np.nan, m)[:, :3])
    np.corrcoef(m); np.corrcoef(x); np.corrcoef(x, y); np.corrcoef(m.T, rowvar=False, dtype='f4')
    np.corrcoef(x, y * 0); np.corrcoef(m[:0]); np.corrcoef(x[w > 3], y[w > 3])[0, 1]
"""
PADS = """
    np.pad(x, 2, 'symmetric'); np.pad(m, ((1, 0), (2, 3)), mode='symmetric')
    np.pad(m, (4, 9), 'symmetric'); np.pad(x, (40, 1), 'symmetric'); np.pad(x[:1], 3, 'symmetric')
    np.pad(x, 0, 'symmetric'); np.pad(x[:0], 0, 'symmetric'); np.pad(x[:0], 1, 'symmetric')
    np.pad(m[:0], ((0, 0), (1, 2)), 'symmetric'); np.pad(x[w > 3], (2, 30), 'symmetric')
    np.pad(x, x.shape[0] // 2, 'symmetric'); np.pad(x[0], 1, 'symmetric')
"""
SUMS = """
    logsumexp(m); logsumexp(m, 1); logsumexp(m, (0, -1), keepdims=True); logsumexp(x[0])
    logsumexp(x[0], keepdims=True); logsumexp(m, 0, w); logsumexp(x, b=2); logsumexp(m, 2)
    logsumexp(m, -1, y, True, True); logsumexp(x, b=y, return_sign=True); logsumexp(m, 1, y)
    logsumexp(m[:, :0], 1); logsumexp([x[0], 1.5]); logsumexp(x[:, None], 0, m.T > 0)
    logsumexp(np.arange(4.0), b=m[:, 0] ** 2); logsumexp(m * 300, 1); logsumexp(m[:, w > 3], 1)
    logsumexp(x[w > 99]); softmax(m); softmax(m, 1); softmax(m * 300, axis=0); softmax(x[0])
    softmax(x[:0]); softmax(m, (0, 1)); softmax(x[w > 3]); log_softmax(m); log_softmax(m * 300, -1)
    log_softmax(x[0]); log_softmax(m, 3)
"""


def check(code, dtypes, lengths=(9,)):
    function = function_of(code, "x y m w".split())
    function.__globals__["special"] = scipy.special
    for dtype in dtypes:
        compiled = interpreted(function)
        for n in lengths:
            arrays = (
                sample(n, dtype),
                sample(n, dtype, 1),
                sample((4, n), dtype, 2),
                sample(n, "u1"),
            )
            given = [*arrays[:3], arrays[3].astype(int)]
            assert difference(function, given, compiled) is None, (dtype, n)


@pytest.mark.parametrize("code", listed(COVARIANCES) + listed(PADS))
def test_covariances_and_pads(code):
    check(code, ["i2"])
    check(code, ["f4"], (9, 14, 5))


@pytest.mark.parametrize("code", listed(SUMS))
def test_sums_of_exponentials(code):
    check(f"special.{code}", ["i4"])
    check(f"special.{code}", ["f4"], (9, 14, 5))


@pytest.mark.parametrize("name", "logsumexp softmax log_softmax".split())
def test_sums_of_special_values(name):
    function, rows = (
        getattr(scipy.special, name),
        np.array(list(itertools.product(SPECIAL, repeat=3))),
    )
    assert difference(lambda m: function(m, 1), [rows]) is None
    check(
        f"special.{name}(m // 3, 1)",
        [dtype for dtype in DTYPES if dtype.kind != "u"][name != "logsumexp" :],
    )


def test_logsumexp_with_special_weights_and_near_zero():
    values, weights = [0.0, 1, np.inf, -np.inf, np.nan], [1.0, -1, 0, 0.3]
    cases = np.array(list(itertools.product(values, values, [1.0, -1, 2], weights)))
    # With an infinite term, SciPy no longer leaves out those that have no weight.
    cases = cases[(cases[:, 3] != 0) | np.isfinite(cases[:, 0])]
    for has_sign in (True, False):

        def function(a, b):
            return logsumexp(a, 1, b, return_sign=has_sign)

        assert difference(function, [cases[:, :2], cases[:, 2:]]) is None
    a = np.array([0, -40.0])
    np.testing.assert_allclose(kfuse.jit(lambda a: logsumexp(a))(a), np.exp(-40), 1e-15)


def test_scipy_in_a_function_that_runs_at_each_call():
    results = []
    interpreted(lambda x: results.append(logsumexp(x)))(sample(5))
    assert_close(results, [logsumexp(sample(5))])


def test_every_type():
    check("np.cov(m, x), np.corrcoef(m), np.pad(m, (2, 11), 'symmetric')", DTYPES)
    calls = "logit(x)", "ndtr(x)", "log_expit(m)", "xlogy(x, m)", "xlog1py(2, y)", "xlogy(w, y)"
    check(", ".join(f"special.{call}" for call in calls), DTYPES)


def test_a_covariance_far_from_zero_is_accurate():
    m = sample((3, 3000), "f8") + 1e9
    np.testing.assert_allclose(interpreted(lambda m: np.cov(m))(m), np.cov(m - 1e9), 0, 1e-9)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", "logit ndtr log_expit xlogy xlog1py".split())
def test_special_values(name, dtype):
    ufunc = getattr(scipy.special, name)
    operands = np.array(list(itertools.product(SPECIAL, repeat=ufunc.nin)), dtype).T
    got, want = interpreted(lambda x: ufunc(*x))(operands), ufunc(*operands)
    np.testing.assert_allclose(got, want, 4 * np.finfo(dtype).eps)
    assert_same_bits(got[want == 0], want[want == 0])


def test_the_tails_of_ndtr_and_the_middle_of_logit():
    function = kfuse.jit(lambda x, p: (scipy.special.ndtr(x), scipy.special.logit(p)))
    x = np.linspace(-12.9, 6, 4001, dtype="f4")
    p = np.r_[0.5 + np.geomspace(1e-7, 0.499, 2000), np.geomspace(1e-44, 0.4999, 2001)].astype("f4")
    for got, want in zip(function(x, p), function.__wrapped__(x.astype(float), p.astype(float))):
        assert (abs(got - want) <= 4 * abs(np.spacing(want.astype("f4")))).all()

    # SciPy's own error grows with the square there, so these are from mpmath with 50 digits.
    exact = {
        -37.3: 8.205494844930773e-305,
        -29.9: 9.838968332390558e-197,
        -17.1: 7.420215071640297e-66,
        -8.3: 5.205569744890254e-17,
        -1.7: 0.04456546275854304,
    }
    got = interpreted(lambda x: scipy.special.ndtr(x))(np.array(list(exact)))
    np.testing.assert_allclose(got, list(exact.values()), 1e-15)
