"""What a `jit` function reads besides its arrays is current at each call."""

import argparse
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import logging
import math
import pickle
import sys
import threading
import tracemalloc
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, assert_same_bits, interpreted, sample

import kfuse

X = sample(3)
RATE = 2.0
TABLE = sample(3, seed=1)


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("__hidden", "unset", "value")

    def __init__(self, value):
        self.value = self.__hidden = value

    def hidden(self):
        return self.__hidden


class Computed(Box):
    @property
    def twice(self):
        return 2 * self.value

    def __getattr__(self, name):
        return self.__dict__["store"][name]

    def __call__(self, x):
        return x * self.value

    def __getitem__(self, i):
        return self.value + i


class Child(Computed):
    def __init__(self, **attributes):
        super().__init__(noise=np.random.default_rng().random(), **attributes)

    def __call__(self, x):
        return super().__call__(x) + 1


def matched(x, box):
    match box:
        case Box(value=value):
            return x * value


Point = collections.namedtuple("Point", "a b")

# How to wrap a value, and a function that reads it from there.
HOLDERS = {
    "attribute": (lambda v: Box(value=v), lambda x, o: x * o.value),
    "deep": (lambda v: Box(cfg=Box(layers=[0, Box(w=v)])), lambda x, o: x * o.cfg.layers[1].w),
    "dict": (lambda v: Box(d={"k": v, 3: None}), lambda x, o: x * o.d["k"]),
    "deque": (lambda v: collections.deque([v], 4), lambda x, o: x * o[0] * o.maxlen),
    "ordered": (lambda v: Box(d=collections.OrderedDict(k=v)), lambda x, o: x * o.d.get("k")),
    "default": (lambda v: collections.defaultdict(float, k=v), lambda x, o: x * o["k"]),
    "user dict": (lambda v: collections.UserDict(k=v), lambda x, o: x * o["k"]),
    "named tuple": (lambda v: Box(p=Point(v, 1)), lambda x, o: x * o.p.a),
    "namespace": (lambda v: types.SimpleNamespace(value=v), lambda x, o: x * o.value),
    "argparse": (lambda v: argparse.Namespace(value=v), lambda x, o: x * o.value),
    "slots": (Slotted, lambda x, o: x * o.value + o.hidden()),
    "property": (lambda v: Computed(value=v), lambda x, o: x * o.twice),
    "fallback": (lambda v: Computed(store={"other": v}), lambda x, o: x * o.other),
    "computed name": (lambda v: Box(w1=v), lambda x, o: x * getattr(o, f"w{x.ndim}")),
    "vars": (lambda v: Box(w=v), lambda x, o: x * next(iter(vars(o).values()))),
    "match": (lambda v: Box(value=v), matched),
    "subscript": (lambda v: Computed(value=v), lambda x, o: x * o[1]),
    "callable": (lambda v: Child(value=v), lambda x, o: o(x)),
    "method": (lambda v: Computed(value=v).__call__, lambda x, o: o(x)),
    "key": (lambda v: {Box(value=v): 1.0}, lambda x, o: x * sum(k.value * o[k] for k in o)),
    "partial": (lambda v: functools.partial(np.multiply, v), lambda x, o: o(x)),
    "keyword": (lambda v: functools.partial(lambda x, k: x * k, k=v), lambda x, o: o(x)),
    "lambda": (lambda v: lambda x: x * v, lambda x, o: o(x)),
    "defaults": (lambda v: lambda x, a=v, *, b=v: x * a + b, lambda x, o: o(x)),
    "inner jit": (lambda v: interpreted(lambda x: x * v), lambda x, o: o(x) + 1),
}


def runs_of(capsys):
    return capsys.readouterr().out.count("ran")


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("value", [float, int, np.float32, lambda n: TABLE + n])
def test_values_are_current_and_soon_need_no_trace(holder, value, capsys):
    wrap, read = HOLDERS[holder]
    held = None
    given = interpreted(lambda x, o: print("ran") or read(x, o))
    closed = interpreted(lambda x: print("ran") or read(x, held))
    for n in range(1, 8):
        held = wrap(value(n))
        assert_same_bits([given(X, held), closed(X)], [read(X, held)] * 2)
    # No copy can stand for a key, so each of its values is traced.
    assert runs_of(capsys) <= (14 if holder == "key" else 4)


def helper(x):
    return x * RATE + TABLE


class Reader:
    scale = 1.0

    def plain(self, x):
        return x * RATE + TABLE * self.scale

    @classmethod
    def of_class(cls, x):
        return x * cls.scale * RATE

    @staticmethod
    def static(x):
        return helper(x)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


def imports(x):
    from settings_under_test import RATE

    return x * RATE


settings = types.ModuleType("settings_under_test")


@pytest.mark.parametrize(
    "function",
    [
        helper,
        lambda x: helper(x) + 1,
        lambda x: sum([helper(x) for _ in range(2)]),
        decorated(helper),
        contextlib.contextmanager(lambda: (yield))()(helper),
        functools.singledispatch(helper),
        functools.partial(helper),
        Reader().plain,
        lambda x: Reader().plain(x),
        lambda x: Reader.of_class(x) + Reader.static(x),
        lambda x: x * np.vectorize(lambda t: t * RATE)(TABLE),
        lambda x: x * np.frompyfunc(lambda t: t * RATE, 1, 1)(TABLE).astype("f4"),
        lambda x: x * settings.RATE,
        lambda x: x * globals()["RATE"],
        lambda x: x * math.sqrt(RATE),
        imports,
    ],
)
def test_globals_of_callees_and_class_attributes(function, monkeypatch):
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    compiled = interpreted(function)
    for n in (1.0, 2.0, 3.0, 4):
        for change in (
            lambda: monkeypatch.setattr(settings, "RATE", n, raising=False),
            lambda: monkeypatch.setitem(globals(), "RATE", n),
            lambda: monkeypatch.setattr(Reader, "scale", n + 1),
            lambda: np.add(TABLE, 1, out=TABLE),
        ):
            change()
            assert_same_bits(compiled(X), function(X))


def test_code_that_is_replaced(monkeypatch):
    reader = Reader()

    def function(x):
        return abs(helper(x)) + reader.plain(x) + np.negative(x)

    compiled = interpreted(function)
    for change in (
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "helper", lambda x: x * 7),
        lambda: setattr(helper, "__code__", (lambda x: x * 9).__code__),
        lambda: monkeypatch.setattr(Reader, "plain", lambda self, x: x * 3),
        lambda: setattr(reader, "plain", np.square),
        lambda: delattr(reader, "plain"),
        lambda: monkeypatch.setitem(globals(), "abs", np.positive),
        lambda: monkeypatch.setattr(np, "negative", np.square),
    ):
        change()
        assert_same_bits(compiled(X), function(X))


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


def test_what_steers_the_function():
    box = Box(mode=Mode.UP, name="a", on=True, tags=set(), terms=[], zero=0.0, dtype=np.float32)
    box.long, box.first, box.second = list(range(100)), Box(), Box()

    def function(x):
        x = x * (box.mode.value if box.on else -1) + (box.name == "a") + ("b" in box.tags)
        x = x + sum(box.terms) + box.long[70] + (box.first is box.second)
        return (x * getattr(box, "late", 1)).astype(box.dtype) * math.copysign(1, box.zero)

    compiled = interpreted(function)
    for change in (
        lambda: None,
        lambda: vars(box).update(mode=Mode.DOWN),
        lambda: vars(box).update(on=False),
        lambda: vars(box).update(name="b"),
        lambda: box.tags.add("b"),
        lambda: box.terms.append(3.0),
        lambda: box.terms.append(TABLE),
        lambda: box.long.reverse(),
        lambda: vars(box).update(second=box.first),
        lambda: vars(box).update(late=5),
        lambda: vars(box).update(dtype=np.float64),
        lambda: vars(box).update(zero=-0.0),
    ):
        change()
        assert_same_bits(compiled(X), function(X))


def careful(x, w):
    try:
        return x * float(w[0, 0])
    except TypeError:
        return x


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: x * np.exp(w),
        lambda x, w: x * w.sum(),
        lambda x, w: x * (w @ w),
        lambda x, w: x * (1 + w.T)[1:],
        lambda x, w: x if w[0, 0] > 0 else -x,
        lambda x, w: x * np.linalg.inv(w),
        lambda x, w: x[w[0] > 0],
        lambda x, w: x[np.argsort(w[0])],
        lambda x, w: x * np.asarray(w),
        lambda x, w: x * (2 if type(w) is np.ndarray else 3),
        lambda x, w: x * sum(v for row in w for v in row),
        careful,
    ],
)
def test_the_host_computes_with_captured_arrays_as_numpy_does(use, n):
    box, x = Box(w=sample((n, n))), sample(n, seed=9)
    given, closed = interpreted(lambda x, o: use(x, o.w)), interpreted(lambda x: use(x, box.w))
    for seed in range(1, 6):
        assert_same_bits([given(x, box), closed(x)], [use(x, box.w)] * 2)
        if seed % 2:
            box.w *= -1.5
        else:
            box.w = sample((n, n), seed=seed)


def test_a_captured_array_may_change_its_type_and_shape():
    box = Box()
    compiled = interpreted(lambda x: x[:, None] * abs(box.w))
    for w in (sample(70), sample(80), sample(90, "f8"), sample((3, 2)), 1j * sample(70), 2.0):
        box.w = w
        assert_same_bits(compiled(X), X[:, None] * abs(w))


def test_a_captured_object_may_change_its_class():
    held = None
    compiled = interpreted(lambda x: x * np.sum(held) if held else x)
    for held in (Point(1.0, 2.0), 4, [5.0], None, Point(2.0, 2.0)):
        assert_same_bits(compiled(X), compiled.__wrapped__(X))


def test_a_traced_index_into_a_captured_table():
    table, i = np.arange(5.0), np.array([4, 0])
    compiled = interpreted(lambda i: table[i])
    for _ in range(2):
        table *= 2
        assert_same_bits(compiled(i), table[i])


class Scaler:
    def __init__(self, rate):
        self.rate, self.weights, self.unread = rate, TABLE * rate, np.random.default_rng()

    def apply(self, x):
        return x * self.rate * self.weights


def test_instances_and_values_share_builds():
    method = kfuse.jit(Scaler.apply)
    for scaler in map(Scaler, (1.0, 2.0, 3.0)):
        scaler.weights *= 3
        assert_same_bits(method(scaler, X), scaler.apply(X))
    assert (method.traces, method.builds) == (1, 1)

    closed = kfuse.jit(lambda x: x * math.sqrt(scaler.rate) + np.exp(scaler.weights))
    for n in range(2, 40):
        scaler.rate, scaler.weights = float(n), TABLE / n
        assert_same_bits(closed(X), closed.__wrapped__(X))
    assert closed.builds == 2


def test_a_large_captured_array_is_read_in_place(capsys):
    box, rng = Box(w=np.ones((2048, 1024), "f4"), order=np.arange(3)), np.random.default_rng()

    def rows(x):
        print("ran")
        return x[np.argsort(box.order)] * box.w[5, :3]

    noisy = kfuse.jit(lambda x: box.w[::2].max() * 0 + (x[0] + box.w).max() + rng.integers(1))
    steady = kfuse.jit(rows)
    steady(X), capsys.readouterr()
    tracemalloc.start()
    for n in (2, 3):
        box.w[5] = n
        assert_same_bits([steady(X), noisy(X)], [X * n, np.float64(X[0] + n)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < box.w.nbytes / 4 and runs_of(capsys) == 0


def test_a_captured_device_array():
    held = kfuse.to_device(TABLE)
    compiled = interpreted(lambda x: x + held)
    assert_same_bits(compiled(X), X + TABLE)
    interpreted(np.positive)(X, out=held)
    assert_same_bits(compiled(X), X + X)


def test_captured_objects_are_returned_themselves():
    compiled = interpreted(lambda x, o: (x * o.rate, o, o.weights, o.apply, Box(n=1)))
    plain = interpreted(lambda x, o: (x * o.rate, o, o.weights))
    for scaler in map(Scaler, (1.0, 2.0)):
        first, second = compiled(X, scaler), compiled(X, scaler)
        assert first[3].__self__ is scaler and first[4] is not second[4]
        for got in (first, plain(X, scaler)):
            assert got[1] is scaler and got[2] is scaler.weights


@pytest.mark.parametrize("holder", HOLDERS)
def test_nothing_is_kept_alive(holder):
    wrap, read = HOLDERS[holder]
    compiled, rng = interpreted(read), np.random.default_rng()
    noisy = interpreted(lambda x, o: read(x, o) + rng.random())
    for size in (3, 100):
        array = sample(size)
        watch, held = weakref.ref(array), wrap(array)
        compiled(sample(size), held), noisy(sample(size), held)
        del array, held
        gc.collect()
        assert watch() is None


def test_an_instance_goes_with_its_last_reference_and_a_class_with_its_instances():
    class Local(Scaler):
        def __del__(self):
            print(self.rate)

    compiled = interpreted(Scaler.apply)
    gc.disable()
    try:
        for kind in (Scaler, Local):
            scaler = kind(2.0)
            compiled(scaler, X)
            watches = [weakref.ref(scaler), weakref.ref(scaler.weights)]
            del scaler
            assert [watch() for watch in watches] == [None, None]
    finally:
        gc.enable()
    watch = weakref.ref(Local)
    del kind, Local
    gc.collect()
    assert watch() is None


def test_no_copy_of_an_object_is_finalised(capsys):
    class Noisy(Scaler):
        def __del__(self):
            print("ran")

    scaler = Noisy(2.0)
    assert_same_bits(interpreted(Scaler.apply)(scaler, X), scaler.apply(X))
    gc.collect()
    assert runs_of(capsys) == 0


def test_other_threads_see_no_stand_in():
    scaler, inside, seen = Scaler(2.0), threading.Barrier(2), []

    class Pause(logging.Handler):
        def emit(self, record):
            inside.wait(), inside.wait()

    logger = logging.Logger("paused")
    logger.addHandler(Pause())
    compiled = interpreted(lambda x, o: logger.error("") or o.apply(x))
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(compiled, X, scaler)
        inside.wait()
        seen = [type(scaler.rate), type(scaler.weights)]
        scaler.unread = None
        inside.wait()
        assert_same_bits(result.result(), scaler.apply(X))
    assert seen == [float, np.ndarray] and scaler.unread is None


def test_logging_happens_only_while_tracing(caplog):
    logger = logging.getLogger(__name__)
    compiled = interpreted(lambda x, k: logger.warning("k is %.1f", k) or x * k)
    for _ in range(3):
        compiled(X, 2.0)
    assert [record.getMessage() for record in caplog.records] == ["k is 2.0"]


def test_streams_and_pickles_read_current_values():
    scaler, rows = Scaler(2.0), sample((10, 3))
    compiled = interpreted(lambda x: scaler.apply(x))
    stream = kfuse.Stream(compiled, "x", rows=4)
    for rate in (3.0, 4.0, 5.0):
        scaler.rate, scaler.weights = rate, scaler.weights + 1
        got = [stream(rows), stream.run_batches(np.split(rows, 2))]
        got += [compiled(rows), pickle.loads(pickle.dumps(compiled))(rows)]
        assert_same_bits(got, [scaler.apply(rows)] * 4)


# Dataclasses


@dataclasses.dataclass
class Grid:
    cells: int
    length: dataclasses.InitVar[float] = 1.0
    unset: float = dataclasses.field(init=False)
    spacing = 1.0
    factor = 1.0

    def __post_init__(self, length):
        self.spacing, self.owner = length / self.cells, Box(grid=self)
        self.labels, self.itself = np.array(["a"]), self


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: np.ndarray
    double: np.ndarray = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "double", self.w * 2)


@dataclasses.dataclass(frozen=True)
class Cached:
    w: np.ndarray

    @functools.cached_property
    def square(self):
        return self.w * self.w


@dataclasses.dataclass
class Report:
    values: np.ndarray

    def __post_init__(self):
        self.top = self.values.max()


def test_attributes_of_a_dataclass_that_are_not_fields(monkeypatch):
    def function(x, grid):
        return x * grid.spacing * grid.factor + grid.itself.owner.grid.cells

    compiled = interpreted(function)
    for n in (2, 4, 8):
        monkeypatch.setattr(Grid, "factor", float(n))
        assert_same_bits(compiled(X, Grid(n, 3.0)), function(X, Grid(n, 3.0)))


def test_frozen_dataclasses_with_slots_or_a_cache():
    assert_same_bits(interpreted(lambda x, f: x + f.double)(X, Frozen(TABLE)), X + TABLE * 2)
    compiled, cached = interpreted(lambda x, c: x + c.square), Cached(TABLE.copy())
    for _ in range(3):
        assert_same_bits(compiled(X, cached), X + TABLE * TABLE)
        assert type(vars(cached)["square"]) is np.ndarray
        cached.w[:] = 0


def test_a_returned_dataclass_has_current_attributes_that_no_code_names():
    @dataclasses.dataclass
    class Options:
        unread: float

    options, grid = Options(1.0), Grid(2)
    del grid.itself, grid.owner
    same = interpreted(lambda x: (x + 1, options))
    copied = interpreted(lambda x, grid: (x + 1, copy.copy(options), grid))
    for n in (2.0, 3.0):
        options.unread = grid.spacing = n
        assert same(X)[1] is options
        assert (copied(X, grid)[1].unread, copied(X, grid)[2].spacing) == (n, n)


def test_returned_dataclasses():
    compiled = interpreted(lambda x: (Report(x + 1), Frozen(x), dataclasses.replace(Cached(x))))
    for x in (X, X * 2):
        report, frozen, cached = compiled(x)
        assert_close([vars(report), frozen.double], [vars(Report(x + 1)), x * 2])
        assert cached.w is x


def test_an_array_that_is_given_twice_or_also_captured_is_itself():
    box, other, rng = Box(fitted=X), X.copy(), np.random.default_rng(0)
    for function in (
        lambda x, y: x * 2 if x is y else y * 3,
        lambda x, y: x * 2 if id(x) == id(y) else y * 3,
        lambda x, y: x * 2 if x is not y and rng.random() < 1 else y * 3,
        lambda x, y: x * 2 if y is box.fitted else box.fitted * 3,
        lambda x, y: x * 2 if TABLE is y else y * 3,
    ):
        compiled = interpreted(function)
        for y in (other, X, TABLE, other, X, TABLE):
            assert_close(compiled(X, y), function(X, y))
    with pytest.raises(kfuse.UnsupportedError, match="whether an array is `box.fitted`"):
        interpreted(lambda x: x * rng.random() if x is box.fitted else x)(X)


def test_catching_a_floating_point_error_is_refused():
    def guarded(x):
        try:
            with np.errstate(divide="raise"):
                return 1 / x
        except FloatingPointError:
            return x * 0

    with pytest.raises(kfuse.UnsupportedError, match="np.isfinite"):
        interpreted(guarded)(np.zeros(3))
