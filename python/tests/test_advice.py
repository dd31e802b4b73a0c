"""Each refusal is kfuse's error, names the user's line, and gives a rewrite that works."""

import dataclasses
import functools
import math
import re
import types

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.sparse
import scipy.stats
from support import assert_close, interpreted, sample

import kfuse

X, Y, K = sample((4, 4), "f8"), sample(4, "f8", seed=1), np.array([2, 0, 1, 1])


def function_of(code):
    """`then` parts statements, each on a line of its own. `plain` makes arrays out of sight."""
    *statements, result = code.split(" then ")
    scope = {"np": np, "math": math, "kfuse": kfuse, "scipy": scipy}
    scope["plain"] = lambda: np.random.default_rng(0).random(4)
    exec("\n ".join(["def f(x, y, k):", *statements, f"return ({result})"]), scope)
    return scope["f"]


def arguments():
    return X.copy(), Y.copy(), K.copy()


# What is refused | a part of the advice | a rewrite, which must give NumPy's result for the first.
REWRITES = """
y if y.sum() > 0 else -y | np.where(test, a, b) | np.where(y.sum() > 0, y, -y)
max(y[0], y[1]) | np.maximum and np.minimum for max | np.maximum(y[0], y[1])
y[0] > 0 and y[1] > 0 | for and, or and not | (y[0] > 0) & (y[1] > 0)
sorted(y) | np.sort for sorted | list(np.sort(y))
x.dtype = 'i8' then x | x = x.view(dtype) | x = x.view('i8') then x
float(k[0]) | x.astype(float) | k[0].astype(float)
math.exp(y[0]) | NumPy's functions for those of math | np.exp(y[0])
int(y[0]) | x.astype(int) | y[0].astype(int)
np.roll(y, k[0]) | x[(np.arange(len(x)) - k) % len(x)] | y[(np.arange(len(y)) - k[0]) % len(y)]
np.quantile(y, 0.4, weights=k + 1, method='inverted_cdf') | np.searchsorted(c / c[-1], q) | \
    i = np.argsort(y) then c = np.cumsum((k + 1)[i]) then y[i][np.searchsorted(c / c[-1], 0.4)]
round(y[0]) | np.round(x).astype(int) | np.round(y[0]).astype(int)
y[0].item() * 2 | leave out `.item()` | y[0] * 2
y.tolist() | list(x) | list(y)
x.flat[5] | x.ravel() | x.ravel()[5]
x.flat[5] = 1 then x | np.put(x, positions, values) | np.put(x, 5, 1) then x
x.shape = 16 then x * 2 | x = x.reshape(shape) | x = x.reshape(16) then x * 2
1 in k | (x == item).any() | (k == 1).any()
{0: 5, 1: 6, 2: 7}[k[0]] | keep the values in an array | np.array([5, 6, 7])[k[0]]
[5, 6, 7][k[0]] | np.asarray(table, like=i)[i] | np.asarray([5, 6, 7], like=k)[k[0]]
plain()[k] | np.asarray(table, like=i)[i] | np.asarray(plain(), like=k)[k]
plain()[k[0]] | np.asarray(table, like=i)[i] | np.asarray(plain(), like=k[0])[k[0]]
a = plain() then a[0] = y[0] then a | a = np.array(a, like=x) | \
    a = np.array(plain(), like=x) then a[0] = y[0] then a
a = plain() then a[:] = y then a | a = np.array(a, like=x) | \
    a = np.array(plain(), like=x) then a[:] = y then a
a = plain() then a[k] = 1 then a | a = np.array(a, like=x) | \
    a = np.array(plain(), like=x) then a[k] = 1 then a
a = plain() then a += y then a | a = a + b | a = plain() then a = a + y then a
a = plain() then np.add.at(a, k, y) then a | a = np.array(a, like=x) | \
    a = np.array(plain(), like=x) then np.add.at(a, k, y) then a
a = np.ones(4) then v = a.view('i8') then a += y then a | a = np.array(a, like=x) | \
    a = np.ones(4) then v = a.view('i8') then a = np.array(a, like=x) then a += y then a
a = np.ones(4) then a += y then np.float32(a) | like=x | \
    a = np.ones(4, like=x) then a += y then a.astype(np.float32)
a = plain() then b = np.asarray(a, like=x) then b += y then a * 1 | a = np.array(a, like=x) | \
    a = np.array(plain(), like=x) then b = np.asarray(a, like=x) then b += y then a * 1
np.float32(y) | x.astype(dtype) | y.astype(np.float32)
np.sqrt([y[0], y[1]]) | np.stack | np.sqrt(abs(np.stack([y[0], y[1]])))
np.r_['0,2', y, y] | np.concatenate with an axis | np.concatenate([y[None], y[None]], 0)
y[k[2] : k[2] + 2] | x[start + np.arange(length)] | y[k[2] + np.arange(2)]
y[k[1] : k[0]] | x[(i >= start) & (i < stop)] | \
    i = np.arange(len(y)) then y[(i >= k[1]) & (i < k[0])]
y[y > 0][1::-1] | [::-1] | y[y > 0][:2][::-1]
len(y[y > 0]) | x.size | y[y > 0].size
np.array(range(y[y > 0].size)) | np.arange(x.size, like=x) | np.arange(y[y > 0].size, like=y)
x.reshape(16)[3] = 1 then x | x[...] = new.reshape(x.shape) | \
    v = x.reshape(16).copy() then v[3] = 1 then x[...] = v.reshape(x.shape) then x
np.einsum('ii->i', x)[:] = y then x | x[i, i] = new | i = np.arange(4) then x[i, i] = y then x
v = x.reshape(16) then x += 1 then v * 2 | take it again | x += 1 then x.reshape(16) * 2
x.ravel('K') | give 'C' or 'F' | x.ravel('C')
abs(y + 1j * y[::-1]) | real and the imaginary parts | np.hypot(y, y[::-1])
a = np.zeros(4, complex) then a += y then a.real | no complex numbers | \
    a = np.zeros(4) then a += y then a
np.angle(y) | np.arctan2(imag, real) | np.arctan2(0, y)
np.apply_along_axis(np.sum, 1, x) | stack its results | np.stack([np.sum(row) for row in x])
np.array_equal(y, k) | (a == b).all() | (y == k).all()
np.block([[x, x], [x, -x]]) | np.vstack | np.vstack([np.hstack([x, x]), np.hstack([x, -x])])
np.choose(k % 2, [y, -y]) | np.select([i == 0, i == 1], choices) | \
    np.select([k % 2 == 0, k % 2 == 1], [y, -y])
np.delete(y, 1) | x[np.delete(np.arange(len(x)), k)] | y[np.delete(np.arange(len(y)), 1)]
np.ediff1d(x) | np.diff(x.ravel()) | np.diff(x.ravel())
np.insert(y, 1, [7]) | np.concatenate([x[:k], values, x[k:]]) | np.concatenate([y[:1], [7], y[1:]])
np.kron(x, x[1:]) | a[:, None, :, None] * b[:, None] | \
    (x[:, None, :, None] * x[1:][:, None]).reshape(12, 16)
np.linalg.matrix_power(x, 3) | a @ a @ a | x @ x @ x
np.linalg.multi_dot([x, x, y]) | a @ b @ c | x @ x @ y
np.nancumsum(y) | np.cumsum(np.where(np.isnan(x), 0, x)) | np.cumsum(np.where(np.isnan(y), 0, y))
np.piecewise(y, [y < 0], [1]) | np.select(conditions, values) | np.select([y < 0], [1.0])
np.place(y, y > 0, 1) then y | x[mask] = values | y[y > 0] = 1 then y
np.rot90(x) | np.flip(x, 1).T | np.flip(x, 1).T
np.unravel_index(x.argmax(), x.shape) | divmod(i, columns) | divmod(x.argmax(), x.shape[1])
np.vectorize(lambda t: t if t > 0 else 0.0)(y) | whole arrays | np.where(y > 0, y, 0.0)
np.divide.at(y, k, x[0]) then y | np.multiply.at(a, i, 1 / b) | \
    np.multiply.at(y, k, 1 / x[0]) then y
np.ldexp(y, k) | x * 2.0 ** n | y * 2.0 ** k
np.subtract.reduce(x) | x[0] - x[1:].sum(0) | x[0] - x[1:].sum(0)
np.logaddexp.reduce(x) | kfuse.logsumexp(x, axis) | kfuse.logsumexp(x, 0)
np.add.at(k, k, y * 0 + 1) then k | .astype | np.add.at(k, k, (y * 0 + 1).astype(int)) then k
np.add(k, k, signature='dd->d') | convert the operands with astype | np.add(k.astype(float), k)
np.matmul(x, x, axes=[(1, 0), (0, 1), (0, 1)]) | np.moveaxis | np.moveaxis(x, 0, 1) @ x
np.var(y, mean=y.mean()) | it takes `a`, `axis` | np.var(y)
np.histogram(y, 'sturges') | give their number | np.histogram(y, 3)
np.einsum(x, [0, 1], x, [1, 2]) | np.einsum("ij,jk->ik", a, b) | np.einsum("ij,jk->ik", x, x)
np.linalg.norm(x, 1) | abs(x).sum(0).max() | abs(x).sum(0).max()
np.linalg.norm(x, np.inf) | abs(x).sum(1).max() | abs(x).sum(1).max()
np.pad(y, 1, 'maximum') | join them with np.concatenate | \
    np.concatenate([y.max(keepdims=True), y, y.max(keepdims=True)])
np.gradient(y[:2], x[0, :2])[:1] | np.diff(y) / np.diff(t) | np.diff(y[:2]) / np.diff(x[0, :2])
np.intersect1d(k, k + 1, return_indices=True)[1] | np.argmax(common[:, None] == x, axis=1) | \
    np.argmax(np.intersect1d(k, k + 1)[:, None] == k, axis=1)
type(y) is np.ndarray and y | use isinstance | isinstance(y, np.ndarray) and y
"""


def refusal(function, *args):
    with pytest.raises(kfuse.UnsupportedError) as raised:
        interpreted(function)(*args)
    return str(raised.value)


@pytest.mark.parametrize("row", REWRITES.strip().splitlines(), ids=lambda row: row.split(" | ")[0])
def test_the_rewrite_works(row):
    refused, advice, rewrite = (part.strip() for part in row.split(" | "))
    message = refusal(function_of(refused), *arguments())
    assert advice in message and re.search(r"line \d+(, in| of) f", message), message
    assert_close(
        interpreted(function_of(rewrite))(*arguments()), function_of(refused)(*arguments())
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("np.fft.rfft(v)", "no FFTs.*numpy.fft.rfft"),
        ("scipy.fft.dct(v)", "no FFTs.*scipy.fft.dct"),
        ("np.linalg.solve(v, v)", "no linear solvers.*numpy.linalg.solve"),
        ("np.linalg.eigvalsh(v)", "no linear solvers.*numpy.linalg.eigvalsh"),
        ("scipy.linalg.solve(v, v)", "no linear solvers.*scipy.linalg.solve"),
        ("scipy.stats.rankdata(v)", "scipy.stats"),
        ("np.unwrap(v)", "numpy.unwrap"),
        ("np.spacing(v)", "ufunc spacing"),
        ("np.array(memoryview(v))", "compiled code"),
        ("np.array(v.strides)", r"\.strides"),
        ("len(f'{v[0, 0]:.2f}')", "format"),
        ("v.view(np.recarray)", "recarray"),
    ],
)
def test_what_has_no_rewrite_works_outside(call, cause):
    whole = function_of(f"v = x + 1 then {call}")
    assert re.search(f"{cause}.*outside the jit function\n.*line 3", refusal(whole, *arguments()))
    operand = interpreted(function_of("x + 1"))(*arguments())
    assert np.array_equal(function_of(f"v = x then {call}")(operand, Y, K), whole(*arguments()))


def test_a_length_from_the_data_is_passed_in():
    assert "outside the jit function and pass it in" in refusal(lambda k: np.eye(k.max() + 1)[k], K)
    one_hot = interpreted(lambda k, classes: np.eye(classes)[k])
    assert np.array_equal(one_hot(K, int(K.max()) + 1), np.eye(3)[K])


@pytest.mark.parametrize("use", [np.gradient, lambda u: np.convolve(u, [0.5, 0.5], "valid")])
def test_a_selection_is_passed_to_another_function(use):
    assert "pass it to another jit function" in refusal(lambda x: use(x[x > 0]), X)
    assert_close(interpreted(use)(interpreted(lambda x: x[x > 0])(X)), use(X[X > 0]))


def test_a_loop_rolls_by_its_index():
    def looped(roll):
        return lambda y: kfuse.fori_loop(0, 3, lambda i, a: roll(a, i), y)

    assert "% len(x)]" in refusal(looped(np.roll), Y)
    rewritten = looped(lambda x, k: x[(np.arange(len(x)) - k) % len(x)])
    assert np.array_equal(interpreted(rewritten)(Y), np.roll(Y, 3))


def test_the_message_quotes_the_innermost_line_of_the_users():
    def helper(x):
        return math.exp(x[0])

    line = helper.__code__.co_firstlineno + 1
    place = f"at {__file__}, line {line}, in helper: return math.exp(x[0])"
    assert refusal(lambda x: helper(x) + 1, Y).endswith(place)
    with pytest.raises(kfuse.UnsupportedError, match=re.escape(place)):
        kfuse.Stream(interpreted(lambda x: helper(x)), "x")(Y)


def test_an_error_of_the_functions_own_stays_its_own():
    with pytest.raises(ValueError, match="sequence") as raised:
        interpreted(function_of("a = np.zeros(4) then a[0] = [1, 2] then a + y"))(*arguments())
    assert not isinstance(raised.value, kfuse.Error)


@dataclasses.dataclass
class Result:
    y: np.ndarray


def test_refusals_of_a_whole_function():
    def appends(items):
        items.append(items[0] + 1)

    def guarded(x):
        try:
            return 1 / x
        except FloatingPointError:
            return x * 0

    for function, given, advice in [
        (appends, [Y], "return a new one"),
        (guarded, Y, "np.isfinite"),
        (lambda x: types.SimpleNamespace(y=x + 1), Y, "tuple, list, dict or dataclass"),
    ]:
        message = refusal(function, given)
        assert advice in message and f"line {function.__code__.co_firstlineno}," in message
    assert_close(interpreted(lambda items: [*items, items[0] + 1])([Y]), [Y, Y + 1])
    chosen = interpreted(lambda x: np.where(np.isfinite(1 / x), 1 / x, 0))
    assert chosen(K).tolist() == [0.5, 0, 1, 1]
    assert_close(interpreted(lambda x: Result(x + 1))(Y).y, Y + 1)


def test_a_stored_result_goes_in_an_attribute():
    def hidden(state, x):
        state.y = functools.partial(np.add, x * 2)

    def plain(state, x):
        state.y = x * 2

    state = types.SimpleNamespace()
    assert "keep it in a list, a dict or an attribute" in refusal(hidden, state, Y)
    interpreted(plain)(state, Y)
    assert_close(state.y, Y * 2)


def test_a_test_of_identity_is_passed_in():
    state, rng = types.SimpleNamespace(fitted=Y), np.random.default_rng()
    assert "pass the answer" in refusal(lambda x: x * (x is state.fitted) + rng.integers(1), Y)
    rewritten = interpreted(lambda x, is_fitted: x * is_fitted + rng.integers(1))
    assert_close(rewritten(Y, Y is state.fitted), Y)


@pytest.mark.parametrize(
    ("given", "advice", "convert"),
    [
        (np.matrix(X), "np.asarray(x)", np.asarray),
        (np.ma.array(X), "x.filled(value)", lambda x: x.filled(0)),
        (scipy.sparse.csr_array(X), "x.toarray()", lambda x: x.toarray()),
        (X.astype(object), "astype", lambda x: x.astype(float)),
    ],
)
def test_an_argument_is_converted(given, advice, convert):
    assert advice in refusal(np.negative, given)
    assert_close(interpreted(np.negative)(convert(given)), -X)


def test_an_update_in_place_in_a_function_that_runs_at_each_call():
    def in_place(model, x):
        model.steps += 1
        model.w -= x

    def rewritten(model, x):
        model.steps += 1
        model.w = model.w - x

    model = types.SimpleNamespace(steps=0, w=np.ones(4))
    assert "`a = a + b`" in refusal(in_place, model, Y)
    interpreted(rewritten)(model, Y)
    assert_close([model.steps, model.w], [1, 1 - Y])


@pytest.mark.parametrize(
    ("refused", "advice", "rewrite"),
    [
        (lambda x: x / len(x), "use x.shape", lambda x: x / x.shape[0]),
        (lambda x: x.sum() * (1 / x.shape[0]), "divide the array", lambda x: x.sum() / x.shape[0]),
        (lambda x: np.negative(x, out=x), "must return its results", lambda x: -x),
        (
            lambda x: x * (1 if x.shape[0] > 2 else 2),
            "np.where",
            lambda x: x * np.where(x.shape[0] > np.array(2, like=x), 1, 2),
        ),
        (lambda x: (x, x + 1), "`.copy()`", lambda x: (x.copy(), x + 1)),
    ],
)
def test_refusals_of_a_stream(refused, advice, rewrite):
    with pytest.raises(kfuse.UnsupportedError, match=re.escape(advice)):
        kfuse.Stream(interpreted(refused), "x").run_batches([X[:2], X[2:]])
    assert_close(kfuse.Stream(interpreted(rewrite), "x", rows=2)(X), refused(X.copy()))
