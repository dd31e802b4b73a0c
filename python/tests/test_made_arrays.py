"""Arrays that a `jit` function makes take traced values, and traced values index any array."""

import copy
import functools
import itertools
import logging
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from differential import difference, function_of, listed
from numpy import zeros
from support import assert_close, assert_same_bits, check, interpreted, sample

import kfuse

X, I = sample((3, 4), "f8"), np.array([2, 0, 2, 1])  # noqa: E741
TABLE, LARGE = sample(3, "f8", seed=1), sample((3, 100), "f8", seed=2)
STEPS = 0


@pytest.fixture(params=["dry", "live"])
def run(request):
    """Wraps a function so that it has that kind of run."""
    if request.param == "dry":
        return lambda function: function
    ticks = itertools.count()
    return lambda function: lambda *args: (next(ticks), function(*args))[1]


MAKERS = """
    np.zeros((3, 4)); np.ones((3, 4), 'f4'); np.full((3, 4), 2.5); np.empty([3, 4]) * 0
    np.eye(3, 4); np.identity(4)[1:]; np.arange(12.0).reshape(3, 4); np.linspace(0, [1] * 4, 3)
    np.array([[1.0] * 4] * 3); np.zeros_like([[1.0] * 4] * 3); np.ones_like(np.eye(3, 4))
    np.zeros(x.shape, x.dtype); np.zeros((4, 3)).T; np.zeros((3, 4), order='F'); np.eye(3, 4).copy()
    np.sin(np.eye(3, 4)) + 1; np.outer([1.0, 2, 3], range(4)); np.mgrid[:3, :4][0] * 1.0
    np.meshgrid(np.ones(4), np.ones(3))[0]; np.eye(3, 4, dtype=int).astype(float)
"""
WRITES = """
    a[0] = x[1]; a[1, 2] = x.max(); a += x; a[:, 1:] *= x[:, :3]; np.add(x, 1, out=a)
    np.multiply(a, x, a); np.add.at(a, i, x[0]); a[x > 0] = 7; a[i, i] = 1; np.copyto(a, x)
    a.fill(x[0, 0]); x.cumsum(0, out=a); np.clip(x, 0, 1, a); np.put(a, i, 3); a.put(i, 3)
    a[0] = [x[0, 0], 1, 2, x[1, 1]]; a[i[0]][1] = 5; np.fill_diagonal(a, x[0]); a *= s
    np.putmask(a, x > 0, 2); np.exp(x, out=a, where=x > 0); np.matmul(x, np.eye(4), out=a)
"""


def agrees(code, run):
    return difference(run(function_of(code, "xis")), [X, I, 0.5])


@pytest.mark.parametrize("maker", listed(MAKERS))
def test_each_kind_of_array_takes_traced_values(maker, run):
    assert agrees(f"a = {maker} then a[0, 1] = 3 then a[1:] += x[:2] then a, a * x", run) is None


@pytest.mark.parametrize("write", listed(WRITES))
def test_each_kind_of_write(write, run):
    assert agrees(f"a = np.eye(3, 4) then b = a[::-1] then {write} then a, b", run) is None


EXPRESSIONS = """
    np.array([x[0, 0], 1, x.sum()]); np.array([x[0], x[1]], 'f4'); np.asarray([[x[0, 0]], [s]])
    np.array(x, ndmin=3); np.asarray(x); np.ascontiguousarray(x.T); np.full((2, 4), x[0])
    a = np.asarray(x) then a[0] = 1 then x; a = np.array(x) then a[0] = 1 then a, x
    np.arange(5)[i]; np.eye(3)[i, ::2]; np.eye(3)[i[0]]; np.array([5, 6, 7])[i[1]]
    np.take([5, 6, 7], i); np.arange(3).take(i); np.eye(3, 4)[x > 0]; np.repeat([1, 2, 3, 4], i)
    np.arange(np.unique(i).size); np.zeros(x[x > 0].shape); np.eye(3).dot(x); np.ones(4).clip(x[0])
    np.ones(2) + np.ravel([x[0, 0], 1]), np.diag([x[0, 0], 2])
    a = np.zeros(12) then b = a[:] then a.shape = 3, 4 then a += x then a, b
    np.r_[0, x[0], 1:3, np.ones(2)]; np.r_[x, x]; np.r_[i.astype('i1'), 1]; np.c_[x, np.ones(3)]
    np.c_[i, x[0]]; x[np.ix_(i[:2], [0, 3])]; x[np.ix_(x[:, 0] > 0, i)]
    np.arange(20)[: x[x > 0].size]
    np.sum([x[0], x[1]], axis=0); np.mean([x[0, 0], x[1, 1]])
    a = np.zeros(20) then a[: x[x > 0].size] = 1 then a
    import collections then np.concatenate(collections.deque([np.ones(2), np.eye(2)[0]])) * x[0]
    a = np.zeros(4) then a += x[0] then np.stack(np.linalg.eigh(np.eye(1))._make([a, np.ones(4)]))
    np.linspace(0, x.max(), 5); np.linspace(x[0], x[1], 3, False, True, axis=1)
    np.linspace(x[0, 0], x[0, 0], 1); np.linspace(0, i[0] * 5, 4, dtype=int)
    a = np.ndarray(4, 'f4') then a[:] = x[0] then a, isinstance(a, np.ndarray)
    a = np.zeros(4, bool) then a[0] = x[0, 0] then a; a = np.zeros(4, int) then a[0] = i[0] then a
    a = np.zeros(()) then a += x.sum() then a; a = np.zeros(4) then a += x[0] then a ** 2, 2 - a
    a = np.zeros(4) then a += x[0] then np.ones(4) == a, x[a > 0, 0] if 0 else a.sum(), list(a)
    a = np.zeros(4) then a += x[0] then np.sort(a), np.stack([a, a]), len(a), a.T, x @ a
    a = np.zeros(4, int) then a += i then x[a], np.arange(3)[a], np.where(a, x, 0)
    a = np.zeros(4) then b = a.copy() then a += x[0] then a, b, float(b[0])
    a = np.zeros(4) then b = a + x[0] then a[:] = 1 then a[0] = x[1, 1] then a, b
    a = np.ones(4) then t = float(a.sum()) then a += x[0] then a * t
    a = np.eye(3) * 2 then b = np.zeros(x.shape) then b[:] = np.linalg.inv(a) @ x then b, a.tolist()
"""


@pytest.mark.parametrize("code", listed(EXPRESSIONS))
def test_arrays_of_traced_values_and_lookups(code, run):
    assert agrees(code, run) is None


VIEWS = """
    a[1]; a[:, 2]; a.T; a[::-1, ::-2]; a[None, 1:, None]; a.reshape(-1); a.reshape(2, 12)[1, 2:9]
    a.ravel()[::7]; a.reshape(2, 3, 4).transpose(2, 0, 1); a[2, 3, ...]; a[:0]; a.view()
    np.einsum('ii->i', a[:, :4]); np.split(a, 2)[1]; np.asarray(a); np.flip(a); a[1:][1:].T[1:]
"""


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", listed(VIEWS))
def test_views_alias_as_in_numpy(view, order, run):
    start = f"a = np.arange(24.0).reshape(4, 6).copy('{order}') then v = {view}"
    for writes in ("v += x[0, 0] then a[1:] *= x[0, 1]", "a[1:] *= x[0, 1] then v += 1"):
        assert agrees(f"{start} then {writes} then a, v", run) is None


def random_program(rng):
    """Makes views of one array, and writes to them on the host and with traced values."""
    steps = ["v0 = np.arange(24.0).reshape(2, 3, 4)" + rng.choice(["", ".copy()", ".T.copy('K')"])]
    keys = ["[1:]", "[::-1]", "[..., ::2]", ".T", "[None]", "[-1, ...]", ".ravel()", ".copy()"]
    values = ["x[0, 0]", "x[1, 1]", "2", "v0.sum()"]
    count = 1
    for _ in range(8):
        source = f"v{rng.integers(count)}"
        if rng.random() < 0.6:
            steps.append(f"v{count} = {source}{rng.choice(keys)}")
            count += 1
        else:
            steps.append(f"{source}[...] {rng.choice(['=', '+='])} {rng.choice(values)}")
    return " then ".join([*steps, ", ".join(f"v{n}" for n in range(count))])


def test_random_views_and_writes_are_right_or_refused(run):
    rng = np.random.default_rng(0)
    outcomes = {code: agrees(code, run) for code in (random_program(rng) for _ in range(150))}
    # A traced array cannot tell whether `ravel` copies.
    others = {code: outcome for code, outcome in outcomes.items() if outcome}
    assert all("result of reshape" in outcome for outcome in others.values()), others
    assert len(others) < 30


def test_read_only_views_follow_their_array(run):
    start = "a = np.eye(4) then v = np.broadcast_to(a[0], (2, 4)), a.diagonal() then a += x[0]"
    assert agrees(f"{start} then v", run) is None
    assert agrees(f"{start} then v[1].fill(0)", run) is None


@pytest.mark.parametrize(
    "code",
    listed("""
        a = np.zeros(4) then v = a.view('i8') then a += x[0] then v
        a = np.zeros(4) then v, _ = np.broadcast_arrays(a, x[0]) then a += x[0] then v * 1
        a = np.zeros(4) then a += x[0] then v = a[::-1].ravel() then a += 1 then v
        a = np.zeros((3, 4), order='F') then a += x then a[0].ravel()[0] = 5 then a
        a = np.zeros(4) then v = a.flat then a += x[0] then v[0]
        a = np.zeros(4) then v = np.lib.stride_tricks.as_strided(a) then a += x[0] then v
        a = np.zeros(4) then v = a.data then a += x[0] then v[0]
        a = np.zeros(4) then v = np.ma.array(a) then a += x[0] then v.sum()
        a = np.zeros(4) then a += x[0] then np.random.default_rng(0).normal(a)
        a = np.zeros(4) then a += x[0] then np.float32(a)
        a = np.zeros(4) then a += x[0] then np.ma.array(a).sum()
        a = np.zeros(4) then a += x[0] then np.random.default_rng(0).random(out=a)
        a = np.zeros(4) then a += x[0] then a.tobytes()
    """),
)
def test_an_alias_or_a_reader_that_cannot_be_followed_is_never_wrong(code, run):
    assert (agrees(code, run) or "refused").startswith("refused")


SHARING = """
    a = np.zeros(4) then b = np.asarray(a, like=x) then b += x[0] then a, b
    a = np.zeros(4) then b = np.asarray(a, like=x) then a += x[0] then a, b
    a = np.zeros(4) then b = np.asarray(a, like=x) then c = b + 1 then a[0] = 5 then b, c, b[:2]
    a = np.zeros(5) then b = np.ascontiguousarray(a[1:], like=x) then b += 1 then a, b
    a = np.zeros(8)[::2] then b = np.ascontiguousarray(a, like=x) then b += x[0] then a, b
    a = np.zeros(4) then b = np.asarray(a, 'f4', like=x) then b += x[0] then a, b
    a = np.zeros(4) then b = np.array(a, copy=False, ndmin=2, like=x) then a += 1 then b
    a = np.zeros(4) then v, _ = np.broadcast_arrays(a, x) then a += 1 then v * 1
    a = np.eye(3) then f = a.flat then row = a[i[0]] then f[:] = 5 then row * 1
    a = DRAW then a = np.asarray(a, like=x) then a += x[0] then a
    a = DRAW then b = np.asarray(a, like=x) then b += x[0] then b
    a = DRAW then b = np.asarray(a, like=x) then a[0] = 9 then b[i]
    a = DRAW then b = np.asarray(a, like=x) then a[0] = 9 then b += x[0] then b
    a = np.ones(4) then v = bytes(memoryview(a)) then a += x[0] then a, isinstance(v, memoryview)
""".replace("DRAW", "np.random.default_rng(0).random(4)")


@pytest.mark.parametrize("code", listed(SHARING))
def test_a_traced_array_shares_memory_with_an_ordinary_one(code, run):
    assert agrees(code, run) is None


def test_a_write_is_refused_only_if_the_ordinary_array_can_be_read_again():
    def function(x):
        rng, total = np.random.default_rng(0), 0
        for _ in range(2):
            noise = rng.random(4)
            y = np.asarray(noise, like=x)
            y += x[0]
            total = total + y
        return total

    def reads_in_the_next_trip(x):
        noise, total = np.random.default_rng(0).random(4), 0
        y = np.asarray(noise, like=x)
        for _ in range(2):
            total = total + noise
            y += x[0]
        return total

    check(function, X)
    assert difference(reads_in_the_next_trip, [X]).startswith("refused")


@pytest.mark.parametrize(
    "code",
    listed("""
        v = memoryview(a) then a += x[0] then v[0]
        v = np.nditer(a) then a += x[0] then next(v) * 1
        v = np.broadcast(a, 1) then a += x[0] then next(v)[0]
        v = np.frombuffer(a.data, 'f4') then a += x[0] then v * 1
        import ctypes then v = ctypes.c_float.from_buffer(a) then a += x[0] then v.value
        import torch then v = torch.from_numpy(a) then a += x[0] then v.numpy()
        import torch then v = torch.Tensor(a) then a += x[0] then v.numpy()
        v = a.flat then b = np.asarray(a, like=x) then b += x[0] then v[0]
    """),
)
def test_a_write_is_refused_while_compiled_code_holds_the_array(code, run):
    assert agrees(f"a = np.zeros(4, 'f4') then {code}", run).startswith("refused")


def test_a_number_to_fill_with_ties_no_trace():
    def function(x, number):
        x.fill(number)

    compiled = interpreted(function)
    for number in (0.5, 1.5):
        compiled(x := X.copy(), number)
        assert (x == number).all()
    assert compiled.traces == 1


def test_vsplit_takes_no_vector_of_a_found_length():
    with pytest.raises(ValueError, match="2 or more dimensions"):
        interpreted(lambda x: np.vsplit(x[x > 0], [1]))(X)


def test_an_array_that_only_the_host_uses_stays_there(run):
    def function(x):
        a, order, rng = np.eye(3) + np.arange(3), np.arange(3), np.random.default_rng(0)
        noise, smooth = np.empty(3), np.zeros((3, 3))
        rng.shuffle(order), rng.random(out=noise), scipy.ndimage.uniform_filter(a, 2, smooth)
        facts = [a.sum() > 0 and 1, float(a[0, 0]), repr(a), isinstance(a, np.ndarray), len(a)]
        facts += [pickle.loads(pickle.dumps(a)), copy.deepcopy(a), bytes(memoryview(order))]
        out = np.zeros(x.shape)
        out[order] = x
        return out, np.exp(a), scipy.linalg.expm(a), np.linalg.inv(a), noise, smooth, *facts

    for got, want in zip(interpreted(run(function))(X), function(X), strict=True):
        assert type(got) is type(want) and np.array_equal(got, want)


def recurrence(make):
    def function(x):
        y = make(x)
        y[0] = 1.0
        for t in range(1, len(x)):
            y[t] = 0.5 * y[t - 1] + x[t]
        return y

    return function


def copying(make):
    def function(x):
        y = make(x)
        for t in range(3):
            y[t] = x[t] * 2
        return y

    return function


@pytest.mark.parametrize("loop", [recurrence, copying])
def test_the_graph_is_that_of_zeros_like(loop):
    x = sample((4, 100))
    makers = [lambda x: np.zeros(x.shape, "f4"), lambda x: np.empty(x.shape, "f4")]
    makers += [lambda x: np.ndarray(x.shape, dtype="f4")]
    want = interpreted(loop(lambda x: np.zeros_like(x))).graph(x)
    assert [interpreted(loop(make)).graph(x) for make in makers] == [want] * 3


def fills(x):
    out = np.zeros(4)
    out[1:] = x[0, :3]
    return out


def by_other_names(x):
    a, b = numpy.zeros(4), zeros(4)
    a[0], b[1] = x[0, :2]
    return a + b


def imports(x):
    import numpy as xp
    import numpy.linalg
    from numpy import ones

    a, b = xp.zeros(4), ones(4) + numpy.ones(4)
    a[0], b[1] = x[0, :2]
    return a + b


def closes(xp=np, table=TABLE):
    def function(x):
        out = xp.zeros(4)
        out += table[(x[0] > 0) * 1]
        return out

    return function


def counts(x):
    global STEPS
    STEPS += 1
    out = np.zeros(4)
    out += x[0]
    return out


class Base:
    SHARED = TABLE

    def method(self, x):
        out = np.zeros(4)
        out += x[0] * self.table[(x[0] > 0) * 1] + self.SHARED[(x[1] > 0) * 2]
        return out


class Layer(Base):
    def __init__(self, x=None):
        self.table, self.steps = TABLE * 2, [fills]
        if x is not None:
            self.buffer = np.zeros(4)
            self.buffer += x[0]

    def __call__(self, x):
        return np.array([super().method(x), self.static(x), self.of_class(x)])

    @property
    def blank(self):
        return np.zeros(4)

    @staticmethod
    def static(x):
        return fills(x)

    @classmethod
    def of_class(cls, x):
        return np.array([x[0, 0]] * 4)


LAYER, CONFIG = Layer(), types.SimpleNamespace(table=TABLE, tables={"a": LARGE}, step=fills)
helpers = types.ModuleType("helpers_under_test")
exec("import numpy as np\ndef pair(x): return np.array([x[0], x[1]])", vars(helpers))


@functools.cache
def cached(n):
    return np.arange(n) ** 2


def imports_a_helper(x):
    from helpers_under_test import pair

    return pair(x)


@pytest.mark.parametrize(
    "function",
    [
        by_other_names,
        imports,
        closes(),
        counts,
        imports_a_helper,
        lambda x: helpers.pair(x),
        lambda x: [fills(x * n) for n in (1, 2)],
        lambda x: list(map(fills, [x, -x])),
        lambda x, step=fills, table=TABLE: step(x) + table[(x[0] > 0) * 1],
        functools.partial(fills),
        lambda x, inner=interpreted(fills): kfuse.relu(inner(x)),
        LAYER,
        LAYER.method,
        lambda x: LAYER(x) + LAYER.steps[0](x) + CONFIG.step(x),
        lambda x: Layer(x).buffer,
        lambda x: np.add(x[0], 1, out=LAYER.blank),
        lambda x: TABLE[(x > 0) * 1] / np.exp(TABLE).sum(),
        lambda x: np.exp(LARGE)[(x > 0) * 1],
        lambda x: cached(3)[(x > 0) * 1],
        lambda x, pair=(TABLE, fills): pair[0][(x > 0) * 1] + pair[1](x),
        lambda x: CONFIG.table[(x > 0) * 2] + CONFIG.tables["a"][x.argmax() % 3, 5],
    ],
)
def test_wherever_the_code_and_the_table_are(function, run, monkeypatch):
    monkeypatch.setitem(sys.modules, helpers.__name__, helpers)
    members, compiled = dict(vars(Layer)), interpreted(run(function))
    for x in (X, -X, sample((5, 4), "f8")):
        check(function, x, compiled=compiled)
        monkeypatch.setitem(globals(), "TABLE", TABLE + 1)
    assert all(vars(Layer)[name] is member for name, member in members.items())
    assert type(LAYER.table) is type(Base.SHARED) is type(CONFIG.tables["a"]) is np.ndarray
    assert LAYER.steps[0] is CONFIG.step is fills


def test_a_global_is_assigned_once_a_call(monkeypatch):
    monkeypatch.setitem(globals(), "STEPS", 0)
    compiled = interpreted(counts)
    for n in (1, 2, 3):
        compiled(X)
        assert STEPS == n


def test_draws_happen_once_and_stored_arrays_are_plain():
    def step(state, x):
        out, state.host = np.zeros(4), np.ones(2)
        out[1:] = state.rng.normal(size=3) * x[0, 1:]
        state.last, state.maker = out, np.ones
        state.log.append((out, state.host))
        return out

    ours, theirs = (types.SimpleNamespace(rng=np.random.default_rng(0), log=[]) for _ in "ab")
    compiled = interpreted(step)
    for _ in range(2):
        got = compiled(ours, X)
        assert_same_bits([got, ours.log], [step(theirs, X), theirs.log])
        assert got is ours.last is ours.log[-1][0] and ours.host is ours.log[-1][1]
        assert type(ours.host) is np.ndarray and ours.maker is np.ones


def test_a_function_that_is_left_behind_follows_its_globals(monkeypatch):
    def step(state, x):
        if state.scale is None:
            state.scale = lambda y: y * np.sum(TABLE)
        out = np.zeros(4)
        out += state.scale(x[0])
        return out

    state, compiled = types.SimpleNamespace(scale=None), interpreted(step)
    for _ in range(3):
        assert_close(compiled(state, X), X[0] * TABLE.sum())
        check(state.scale, X)
        monkeypatch.setitem(globals(), "TABLE", TABLE + 1)
    later = interpreted(state.scale)
    for _ in range(2):
        assert_close(later(X), X * TABLE.sum())
        monkeypatch.setitem(globals(), "TABLE", TABLE + 1)


def test_a_generator_that_is_left_behind_keeps_its_array():
    def counting():
        total = np.zeros(4)
        while True:
            total += 1
            yield total

    def step(state, x):
        state.counts = state.counts or counting()
        return x * next(state.counts)

    state, compiled = types.SimpleNamespace(counts=None), interpreted(step)
    assert_close([compiled(state, X) for _ in range(3)], [X, X * 2, X * 3])


def test_a_cached_property_is_a_table():
    class Squares:
        @functools.cached_property
        def table(self):
            return np.arange(3.0) ** 2

    squares, compiled = Squares(), interpreted(lambda squares, i: squares.table[i])
    assert_close([compiled(squares, I) for _ in range(2)], [I**2.0] * 2)
    assert type(squares.table) is np.ndarray


def test_functions_keep_their_identity(run):
    def function(x, step=fills, reduce=np.sum):
        tests = [step is fills, reduce == np.sum, {np.sum: 1}.get(reduce), step.__name__ == "fills"]
        tests.append(pickle.loads(pickle.dumps(np.sum)) == copy.deepcopy(reduce))
        return np.array([x[0, 0]]) * all(tests)

    check(function, X, compiled=interpreted(run(function)))


def test_a_large_captured_array_beside_a_made_one_keeps_its_trace():
    weights = np.ones((4, 600_000))

    def function(x):
        out = np.zeros(3)
        out[:] = x @ weights[:, 0]
        return out

    compiled = interpreted(function)
    check(function, X, compiled=compiled)
    assert compiled.traces == 1


def test_other_threads_see_plain_numpy(run):
    inside, real = threading.Barrier(2), np.zeros

    class Pause(logging.Handler):
        def emit(self, record):
            inside.wait(60), inside.wait(60)

    logger = logging.Logger("paused")
    logger.addHandler(Pause())

    def function(x):
        y = LAYER(x)
        logger.error("")
        return y

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(interpreted(run(function)), X)
        inside.wait(60)
        seen = [np is sys.modules["numpy"], np.zeros is zeros is real, type(LAYER.blank)]
        plain, traced = LAYER(X), interpreted(LAYER)(X)
        inside.wait(60)
        assert_close([result.result(), traced], [plain, plain])
    assert seen == [True, True, np.ndarray] and type(plain) is type(LAYER.table) is np.ndarray


def test_threads_share_an_object(run):
    compiled, members, interval = (
        interpreted(run(LAYER)),
        dict(vars(Layer)),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda call: call(X), [compiled, compiled, LAYER] * 25))
    finally:
        sys.setswitchinterval(interval)
    assert_close(results, [LAYER(X)] * 75)
    assert all(vars(Layer)[name] is member for name, member in members.items())
    assert type(LAYER.table) is type(Base.SHARED) is np.ndarray


def test_on_the_device():
    def function(image, keys):
        curve, sums = np.linspace(0, 1, 256) ** 2, np.zeros((4, 5))
        np.add.at(sums, keys, curve[image])
        out = np.empty((2, 5))
        out[0], out[1] = sums.max(0), np.array([sums[0, 0], 1, 2, 3, sums[1, 1]])
        return out

    arguments = sample((9, 5), "u1") * 25, np.arange(9) % 4
    assert_same_bits(kfuse.jit(function)(*arguments), function(*arguments))


@pytest.mark.parametrize("write", ["a[:] = x", "a[x > 0] = 1"])
def test_a_stream_says_how_to_make_an_array_of_its_rows(write):
    def stream(maker):
        function = function_of(f"a = {maker} then {write} then a", "x")
        assert_close(kfuse.Stream(interpreted(function), along="x", rows=2)(X), function(X))

    with pytest.raises(kfuse.UnsupportedError, match="very number of rows") as raised:
        stream("np.zeros(x.shape)")
    for maker in ("np.zeros_like(x)", "np.zeros_like(x, shape=x.shape)"):
        assert maker in str(raised.value)
        stream(maker)
