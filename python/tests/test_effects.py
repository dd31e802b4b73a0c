"""A `jit` function draws and writes as the plain function does, or refuses and changes nothing."""

import collections
import copy
import dataclasses
import functools
import itertools
import os
import pickle
import queue
import random
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
import torch
from support import assert_same_bits, interpreted, leaves, sample

import kfuse

X = sample(3)
TOTAL = 0


class Counter:
    def __init__(self):
        self.n = 0

    def __next__(self):
        self.n += 1
        return self.n


def seed_all():
    np.random.seed(0), random.seed(0), torch.manual_seed(0)


def imports_random(_):
    import random

    return random.random()


@pytest.mark.parametrize(
    ("source", "draw"),
    [
        (lambda: np.random.default_rng(0), lambda s: s.normal(size=3)),
        (lambda: np.random.default_rng(0).random, lambda s: s()),
        (lambda: np.random.RandomState(0), lambda s: s.rand(3)),
        (lambda: types.SimpleNamespace(rng=random.Random(0)), lambda s: s.rng.random()),
        (seed_all, lambda _: np.random.normal(size=3)),
        (seed_all, lambda _, normal=np.random.normal: normal()),
        (seed_all, lambda _: random.gauss(0, 1)),
        (seed_all, imports_random),
        (seed_all, lambda _: scipy.stats.norm.rvs(size=3)),
        (seed_all, lambda _: torch.randn(3).numpy()),
        (seed_all, lambda _: np.random.default_rng(7).random(3)),
        (itertools.count, next),
        (lambda: (n * n for n in range(99)), next),
        (lambda: iter(range(99)).__next__, lambda s: s()),
        (Counter, next),
        (lambda: types.SimpleNamespace(left=[1.0, 2, 3, 4, 5]), lambda s: s.left.pop()),
    ],
)
def test_each_call_draws_afresh(source, draw):
    def given(x, s):
        return x[:, None] * np.arange(len(x))[:, None] + draw(s)

    def closed(x):
        return given(x, state)

    inputs = [sample(n) for n in (3, 3, 4, 5, 3)]
    state = source()
    want = [closed(x) for x in inputs]
    state, compiled = source(), interpreted(given)
    assert_same_bits([compiled(x, state) for x in inputs], want)
    state, compiled = source(), interpreted(closed)
    assert_same_bits([compiled(x) for x in inputs], want)


def test_clocks_the_environment_and_files(monkeypatch, tmp_path):
    for read in (time.perf_counter_ns, lambda: np.random.default_rng().integers(2**62)):
        compiled = interpreted(lambda x: x + read())
        assert len({int(compiled(np.array(0))) for _ in range(3)}) == 3
    path = tmp_path / "n.txt"
    reads = (lambda: os.environ["N"], lambda: os.getenv("N"), lambda: path.read_text())
    for read in (*reads, lambda: np.loadtxt(path)):
        compiled = interpreted(lambda x: x * int(read()))
        for n in (2, 3):
            monkeypatch.setenv("N", str(n)), path.write_text(str(n))
            assert_same_bits(compiled(X), X * n)


def test_draws_do_not_build_again():
    ours, theirs, x = np.random.default_rng(0), np.random.default_rng(0), sample(100)

    def function(x, rng):
        return x * rng.random() + rng.normal(size=100)

    compiled = kfuse.jit(function)
    for _ in range(10):
        assert_same_bits(compiled(x, ours), function(x, theirs))
    assert compiled.builds == 2


class Model:
    calls = 0

    def __init__(self, size=3):
        self.w, self.state, self.count = sample(size, seed=1), np.zeros(size, "f4"), 0
        self.history, self.recent, self.cache = [], collections.deque(maxlen=2), {}

    def descend(self, x, rate):
        self.w *= 0.5
        self.w -= rate * x
        return self.w + 1

    def fill(self, x, rate):
        self.state[1:] = x[1:] * rate
        return x + self.state

    def decay(self, x, rate):
        before = x * self.w
        self.w *= 0.5
        return before + self.w

    def recur(self, x, rate):
        self.state = self.state * rate + x
        return self.state

    def tally(self, x, rate):
        self.count += 1
        return x * self.count

    def reset(self, x, rate):
        self.count = 0
        return x + 1

    def remember(self, x, rate):
        self.rate, self.shape, self.last, self.top = rate, x.shape, x, x.max()
        return x + 1

    def record(self, x, rate):
        self.history.append({"y": (x * rate, [x.min()])})
        self.recent.append(x + len(self.history))
        return x * len(self.recent)

    def memoise(self, x, rate):
        if (x.shape, rate) not in self.cache:
            self.cache[x.shape, rate] = np.arange(len(x), dtype="f4") * rate + len(self.cache)
        return x + self.cache[x.shape, rate]

    def by_name(self, x, rate):
        setattr(self, f"seen{self.count}", x * 2)
        return x

    def lazily(self, x, rate):
        return x * self.doubled

    @functools.cached_property
    def doubled(self):
        return self.w * 2


WRITERS = "descend fill decay recur tally reset remember record memoise by_name lazily".split()


def state_of(model):
    return {**vars(model), "recent": list(model.recent)}


@pytest.mark.parametrize("size", [3, 20_000])
@pytest.mark.parametrize("name", WRITERS)
def test_writes_take_effect_at_every_call(name, size):
    method, plain, ours, bound = getattr(Model, name), Model(size), Model(size), Model(size)
    given, closed = interpreted(method), interpreted(getattr(bound, name))
    for step, rate in enumerate((0.5, 0.5, 0.25, 0.5)):
        x = sample(size, seed=step)
        want = method(plain, x, rate)
        assert_same_bits([given(ours, x, rate), closed(x, rate)], [want, want])
        for model in (ours, bound):
            assert vars(model).keys() == vars(plain).keys()
            assert_same_bits(state_of(model), state_of(plain))
            assert [*map(type, leaves(state_of(model)))] == [*map(type, leaves(state_of(plain)))]
        for model in (plain, ours, bound):
            model.count += 2


def test_state_on_the_device_builds_twice():
    ours, theirs, compiled = Model(), Model(), kfuse.jit(Model.recur)
    for _ in range(6):
        assert compiled(ours, X, 0.5) is ours.state
        assert_same_bits(ours.state, theirs.recur(X, 0.5))
    assert compiled.builds == 2


def test_variables_classes_and_other_objects_are_assigned(monkeypatch):
    monkeypatch.setitem(globals(), "TOTAL", 0), monkeypatch.setattr(Model, "calls", 0)
    last, box, results = None, types.SimpleNamespace(), queue.Queue()
    local, model = threading.local(), Model()
    weak = weakref.ref(model)

    @interpreted
    def function(x):
        global TOTAL
        nonlocal last
        TOTAL, last = TOTAL + x, x * 2
        Model.calls += 1
        box.inner = types.SimpleNamespace(y=x + 1, get=lambda: x)
        results.put(x - 1)
        local.y = weak().state = -x

    for n in (1, 2):
        function(x := X * n)
        assert Model.calls == n and box.inner.get() is x
        assert_same_bits([last, box.inner.y, results.get()], [x * 2, x + 1, x - 1])
        assert_same_bits([local.y, model.state], [-x, -x])
    assert_same_bits(TOTAL, X + X * 2)


def test_a_dataclass_argument_is_assigned():
    @dataclasses.dataclass
    class State:
        h: np.ndarray
        steps: int = 0

    def step(state, x):
        state.h, state.steps = state.h + x, state.steps + 1

    ours, theirs, compiled = State(X), State(X), interpreted(step)
    for _ in range(3):
        compiled(ours, X), step(theirs, X)
        assert_same_bits(vars(ours), vars(theirs))


def test_a_cached_helper_keeps_no_stand_in():
    @functools.lru_cache
    def table(n, scale):
        return np.arange(n) * scale

    compiled = interpreted(lambda x, scale: x * table(x.shape[0], scale))
    for n in (3, 4, 5, 4):
        assert_same_bits(compiled(sample(n), 2.0), sample(n) * table(n, 2.0))
    assert table.cache_info().currsize == 3


def refused(model, x):
    return x if x[0] > 0 else -x


def in_place(model, x):
    model.w -= x


def unreachable(model, x):
    model.later = functools.partial(np.add, x * 2)


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (refused, "np.where"),
        (in_place, "a = a . b"),
        (unreachable, "`model.later`.*keep it in a list"),
        (lambda model, x: x[x.argmax() + 9], "index"),
    ],
)
def test_a_refusal_leaves_the_object_as_it_was(end, message):
    def function(model, x):
        model.count += 1
        model.state, model.new = x * 2, x
        model.history.append(x + 1)
        model.w[0] = 9
        return end(model, x)

    model, compiled = Model(), interpreted(function)
    before = copy.deepcopy(state_of(model))
    for _ in range(2):
        with pytest.raises(kfuse.Error, match=message):
            compiled(model, X)
        assert vars(model).keys() == before.keys()
        assert_same_bits(state_of(model), before)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_error_midway_leaves_no_stand_in(error):
    def function(model, x, rate):
        model.state, Model.calls = x * rate, x
        model.history.append((x, rate))
        raise error

    model = Model()
    state = model.state
    with pytest.raises(error):
        interpreted(function)(model, X, 0.5)
    assert model.state is state and model.history == [] and type(Model.calls) is int


def test_asking_for_the_graph_and_streaming_store_nothing():
    model, compiled = Model(), interpreted(Model.remember)
    assert "max" in compiled.graph(model, X, 0.5)
    with pytest.raises(kfuse.UnsupportedError, match="must return its results"):
        kfuse.Stream(compiled, "x")(model, X, 0.5)
    assert vars(model).keys() == vars(Model()).keys()


def test_a_written_argument_must_not_be_captured_too():
    table, x = sample(3), sample(3)

    def bump(u):
        u += 1
        return u + table

    def halve(u):
        y = u + 1
        table[:] = 0
        return y

    for function in map(interpreted, (bump, halve)):
        function(x)
        table[:] = 5
        with pytest.raises(kfuse.InputError, match="shares memory"):
            function(table)
        assert (table == 5).all()


def test_each_opening_of_a_pickle_has_its_own_state():
    rng = np.random.default_rng(0)
    pickled = pickle.dumps(interpreted(lambda x: x + rng.random()))
    first, second = pickle.loads(pickled), pickle.loads(pickled)
    assert_same_bits([first(X), second(X)], [X + rng.random()] * 2)


def test_a_long_history_and_a_long_list_of_objects():
    history, cells = [], [types.SimpleNamespace() for _ in range(2000)]
    record = interpreted(lambda x: history.append([x * len(history)]) or history[-1].append(x))
    for n in range(100):
        record(X)
    assert_same_bits(history, [[X * n, X] for n in range(100)])

    @interpreted
    def mark(x):
        cells[1500].y = x + 1

    mark(X)
    assert_same_bits(cells[1500].y, X + 1)


def test_threads_append_to_one_list():
    results = []
    compiled = interpreted(lambda x: results.append(x * 2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compiled, [np.array([n]) for n in range(200)]))
    assert sorted(int(y[0]) for y in results) == list(range(0, 400, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x * np.ones(len(x), "f4") + n,
        lambda x, n: (x[1:] - x[:-1]) * n,
        lambda x, n: x[n] + x[: n + 1].max(),
        lambda x, n: np.concatenate([x, x[::2]]).reshape(-1, 1) + np.arange(3),
        lambda x, n: np.zeros_like(x, shape=(2, len(x))) + x[:, None].max(n % 2),
        lambda x, n: np.pad(x, n)[:: n + 1],
    ],
)
def test_sizes_that_change_in_a_function_that_runs_at_each_call(function):
    counter = itertools.count()
    compiled = interpreted(lambda x: function(x, next(counter)))
    for n, size in enumerate([4, 5, 6, 9, 5, 70, 90, 8, 100, 10]):
        x = sample(size, seed=n)
        assert_same_bits(compiled(x), function(x, n))


def test_those_sizes_are_freed():
    rng = np.random.default_rng()
    compiled = interpreted(lambda x: (x[1:] - x[:-1]).sum() * rng.normal(size=len(x)))
    assert len({compiled.graph(sample(n)) for n in range(20, 100, 7)}) == 2


def test_explain_says_why_the_code_runs_at_each_call():
    box = types.SimpleNamespace(last=0)

    def keeps(x):
        box.last = x + 1
        return x * 2

    for function, cause in [
        (lambda x: x + np.random.rand(), "it can reach numpy.random"),
        (keeps, "it changes `box.last`"),
        (lambda x: (x + 1, types.SimpleNamespace()), "it returns an object of its own making"),
    ]:
        assert f"runs at each call, as {cause}" in interpreted(function).explain(X)
    assert "each call" not in interpreted(lambda x: x + 1).explain(X)


def test_an_assert_that_pytest_has_rewritten_is_traced_once():
    def function(x):
        assert x.ndim == 1
        return x + 1

    compiled = interpreted(function)
    assert_same_bits(compiled(X), X + 1)
    assert compiled.traces == 1


def test_of_all_modules_only_those_that_the_code_names_are_followed(monkeypatch):
    stranger = types.ModuleType("stranger")
    exec("def f():\n try: pass\n except FloatingPointError: pass", vars(stranger))
    monkeypatch.setitem(sys.modules, "stranger", stranger)
    monkeypatch.setattr(sys.modules[__name__], "kept", None, raising=False)

    def function(x):
        sys.modules[__name__].kept = x + 1
        return x * ("f" in sys.modules)

    assert_same_bits(interpreted(function)(X), X * False)
    assert_same_bits(sys.modules[__name__].kept, X + 1)
