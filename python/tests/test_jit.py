"""Calls of `jit` functions: when they trace and build, and how arrays go in and out."""

import collections
import contextlib
import dataclasses
import gc
import math
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, assert_same_bits, check, interpreted, sample

import kfuse


def _axpy(x, y, a):
    return a * x + y


axpy = kfuse.jit(_axpy)
SHAPE = (6, 8)


def test_a_thousand_learning_rates_build_once():
    def step(p, g, rate, beta):
        return p - rate * (1 - beta**2) ** 0.5 * g if rate > 0 else p

    compiled, p, g = kfuse.jit(step), sample(8), sample(8, seed=1)
    for rate in np.linspace(0.001, 1, 1000).tolist():
        assert_same_bits(compiled(p, g, rate, rate / 2), step(p, g, rate, rate / 2))
    assert (compiled.traces, compiled.builds) == (1, 1)
    assert compiled(p, g, -1.0, 0.5) is p


def test_a_size_is_freed_once_it_has_changed():
    compiled = kfuse.jit(lambda x, w: (x * w).sum(-1) / x.shape[0])
    for rows in (20, 20, 30, 40, 255, 16):
        x, w = sample((rows, 8)), sample(8)
        assert_close(compiled(x, w), (x * w).sum(-1) / rows)
        assert ("f32[n, 8]" in compiled.graph(x, w)) == (rows != 20)
    assert (compiled.traces, compiled.builds) == (2, 2)


@pytest.mark.parametrize(
    ("function", "shapes", "traces"),
    [
        (lambda a, b: a[1:] + b, lambda n: [n + 1, n], 2),
        (lambda a, b: a[::2] + b, lambda n: [2 * n, n], 2),
        (lambda a, b: a[:, None] * b, lambda n: [n, n * n], 2),
        (lambda a, b: a if a.shape[0] > 6 else b.sum(), lambda n: [n, n], 3),
        (lambda a, b: a * np.arange(len(a)) + b.max(), lambda n: [4 + n % 2, n], 4),
    ],
)
def test_sizes_that_depend_on_each_other(function, shapes, traces):
    compiled = interpreted(function)
    for n in range(4, 12):
        check(function, *(sample(shape) for shape in shapes(n)), compiled=compiled)
    assert compiled.traces == traces


def test_freed_sizes_still_broadcast_and_may_be_empty():
    compiled = interpreted(np.add)
    for a, b in [(3, 3), (4, 4), (5, 1), (1, 6), (1, 1), (0, 0), (0, 1), (7, 7)]:
        check(np.add, sample(a), sample(b), compiled=compiled)
    with pytest.raises(ValueError, match="broadcast"):
        compiled(sample(3), sample(4))


def test_an_int_is_a_constant_until_it_changes():
    def function(x, t, axis):
        assert isinstance(t, int) and isinstance(axis, int)
        return x.sum(axis) / (1 - 0.9**t) + t

    compiled = interpreted(function)
    for t in [*range(1, 30), 2**70, -3, -4]:
        check(function, sample((3, 4)), t, t % 2, compiled=compiled)
    assert 2 <= compiled.traces <= 7


def test_numbers_keep_pythons_arithmetic():
    compiled = interpreted(lambda x, a: (x * (1 / a), a + 1, a**0.5))
    assert compiled(np.ones(1), 4.0) == (0.25, 5.0, 2.0)
    assert isinstance(compiled(np.ones(1), -4.0)[2], complex)
    with pytest.raises(ZeroDivisionError):
        compiled(np.ones(1), 0.0)

    def careful(x, a):
        try:
            return x * (1 / a)
        except ZeroDivisionError:
            return -x

    compiled = interpreted(careful)
    assert [compiled(np.ones(1), a)[0] for a in (0.0, 2.0, 0.0)] == [-1, 0.5, -1]
    signed = interpreted(lambda x, a: x * math.copysign(1, a))
    assert [signed(np.ones(1), a)[0] for a in (0.0, -0.0)] == [1, -1]


def test_tracing_again_and_again_warns():
    compiled = interpreted(lambda x, rate: x * math.sqrt(rate))
    with pytest.warns(RuntimeWarning, match="16 times.*`rate`"):
        for rate in range(20):
            assert compiled(np.ones(1), float(rate)) == math.sqrt(rate)


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    scale: float
    activation: str

    @interpreted
    def apply(self, x):
        return getattr(np, self.activation)(x * self.weight * self.scale)


def test_containers_go_in_and_out():
    def function(tree, *rest, flag=False):
        total = tree["a"] + tree["b"][0] * tree["b"][1] + sum(rest)
        return {"pair": Pair(total.min(), total.max()), "same": [total, total], "flag": flag}

    tree = {"a": sample(3), "b": (sample(3, seed=1), 2.0)}
    got = interpreted(function)(tree, sample(3), 1, flag=True)
    assert_close(got, function(tree, sample(3), 1, flag=True))
    assert type(got["pair"].low) is np.float32 and got["same"][0] is got["same"][1]
    for activation in ("tanh", "exp"):
        layer = Layer(sample(3), 0.5, activation)
        assert_close(layer.apply(sample(3)), Layer.apply.__wrapped__(layer, sample(3)))
    with pytest.raises(kfuse.UnsupportedError, match="changes a list, dict"):
        interpreted(lambda tree: tree.update(a=tree["a"] + 1))(tree)
    for kind in (types.SimpleNamespace, collections.UserDict):
        with pytest.raises(kfuse.UnsupportedError, match=f"inside a {kind.__name__}"):
            interpreted(lambda x, kind=kind: kind(y=x + 1))(sample(3))


def test_any_names_will_do():
    scope = {"np": np}
    exec(
        "def f(n, f32, inf, é, size):\n output = n + f32; nan = output * inf\n"
        " return nan + é + size",
        scope,
    )
    compiled = interpreted(scope["f"])
    for rows in (2, 3):
        check(scope["f"], *(sample(rows, seed=i) for i in range(5)), compiled=compiled)
    check(lambda d: d["a\nb"] + d["a_b"] + d[3], {"a\nb": sample(2), "a_b": sample(2), 3: 1.0})


def test_a_traced_value_cannot_outlive_its_call():
    class Carrier(Exception):
        pass

    def throw(x):
        raise Carrier(x)

    with pytest.raises(Carrier) as caught:
        interpreted(throw)(sample(2))
    (kept,) = caught.value.args
    for use in (lambda: kept + 1, lambda: interpreted(lambda y: y + kept)(sample(2))):
        with pytest.raises(kfuse.UnsupportedError, match="outside the call"):
            use()


def test_deep_graphs_need_no_recursion():
    def function(x):
        view = x
        for _ in range(5 * sys.getrecursionlimit()):
            x, view = x + 1, view[::-1]
        view[0] = 0
        return x

    check(function, np.arange(3))


def test_source_and_explanation_use_the_functions_names():
    def softmax(scores):
        shifted = np.exp(scores - scores.max(-1, keepdims=True))
        return shifted / shifted.sum(-1, keepdims=True)

    compiled, x = kfuse.jit(softmax), sample((64, 32))
    assert compiled.source(x).count("kernel void") == 1
    assert "shifted" in compiled.explain(x) and "scores" in compiled.explain(x)
    assert_same_bits(kfuse.parse(compiled.graph(x), interpret=True)(x), interpreted(softmax)(x))
    assert compiled.builds == 0
    assert kfuse.jit(softmax, target="gpu").source(x) != compiled.source(x)


def test_any_layout_is_read(tmp_path):
    big, y = sample((12, 16)), sample(SHAPE, seed=1)
    x = big[:6, :8].copy()
    np.save(tmp_path / "x.npy", x)
    odd = np.frombuffer(b"\0" + x.tobytes(), "f4", offset=1).reshape(SHAPE)
    layouts = [big[::2, ::-2], big[3:9, 1:9], big.T[:6, :8], np.asfortranarray(x), odd]
    layouts += [np.broadcast_to(x[0], SHAPE), x.astype(">f4"), np.load(tmp_path / "x.npy", "r")]
    for layout in layouts:
        assert_same_bits(axpy(layout, y, 2.0), np.asarray(2.0 * layout + y))
    with pytest.raises(kfuse.UnsupportedError, match="MaskedArray"):
        axpy(np.ma.masked_less(x, 0), y, 2.0)


def test_any_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 255], "u1").view(bool)
    count, unfused = kfuse.jit(lambda b: b.sum()), interpreted(lambda b: b.sum())
    assert count(flags) == np.asarray(count(kfuse.to_device(flags))) == 3
    assert unfused(flags) == kfuse.Stream(unfused, "b")(flags) == 3


def test_large_arrays_are_not_copied():
    x, out = np.ones((2048, 1024), "f4"), np.empty((1024, 1024), "f4")
    compiled = kfuse.jit(lambda x: x + 1)
    tracemalloc.start()
    result = compiled(x[::2])
    compiled(x[::2], out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 4 and not result.flags.owndata and (result == 2).all()


def test_a_result_owns_its_memory():
    x, y = sample(SHAPE), sample(SHAPE, seed=1)
    row = axpy(x, y, 2.0)[1]
    gc.collect()
    others = [axpy(x, y, float(i)) for i in range(5)]
    row += 1
    assert_same_bits([row, others[3]], [(2 * x + y)[1] + 1, 3 * x + y])


def test_out_behaves_as_in_numpy():
    x, y = sample(SHAPE), sample(SHAPE, seed=1)
    want, wide = 2 * x + y, np.zeros((6, 16), "f4")
    for out in (np.empty_like(x), wide[:, ::2], np.empty(SHAPE, "f8"), np.empty(SHAPE, ">f4")):
        assert axpy(x, y, 2.0, out=out) is out and (out == want).all()
    assert not wide[:, 1::2].any()
    own = x.copy()
    assert_same_bits(axpy(own, y, 2.0, out=own), want)
    shifted = np.concatenate([x, x[:1]])
    assert_same_bits(axpy(shifted[:-1], y, 2.0, out=shifted[1:]), want)
    frozen = np.broadcast_to(x, SHAPE)
    for out in (np.empty((6, 9), "f4"), np.empty(SHAPE, "i4"), frozen, 3, (x, y)):
        with pytest.raises(kfuse.InputError):
            axpy(x, y, 2.0, out=out)


def test_out_follows_the_results_structure():
    compiled = interpreted(lambda x: {"a": x + 1, "b": (x.sum(), x * 2)})
    x, a, total = sample(3), np.empty(3, "f4"), np.empty((), "f4")
    got = compiled(x, out={"b": (total, None), "a": a})
    assert got["a"] is a and got["b"][0] is total
    assert_close(got, compiled.__wrapped__(x))
    with pytest.raises(kfuse.InputError, match="'aa'.*did you mean `a`"):
        compiled(x, out={"aa": a})
    assert compiled(x, out={"a": a, "b": None})["a"] is a
    check(lambda x, a: compiled(x, out={"b": None, "a": a}) and 0, x, a * 0)
    check(lambda x, out: np.add(x, 1, out=out), x, a)


def _update(p, m, g):
    m *= 0.5
    m += g
    p -= m[::-1]
    return p


def test_arguments_are_updated_in_place_on_the_host_and_on_the_device():
    update, arrays = kfuse.jit(_update), [sample(40, seed=i) for i in range(3)]
    ours, held = [x.copy() for x in arrays], [kfuse.to_device(x) for x in arrays]
    for _ in range(3):
        _update(*arrays)
        assert update(*ours) is ours[0] and update(*held) is held[0]
    assert_same_bits([ours, held], [arrays, arrays])
    p, m, g = ours
    for args in ((p, m, m), (p, m, p[::-1]), (held[0], held[1], held[1])):
        with pytest.raises(kfuse.InputError, match="shares memory with `g`"):
            update(*args)
    with pytest.raises(kfuse.InputError, match="`m` is read-only"):
        update(p, np.broadcast_to(m, 40), g)
    assert_same_bits(ours, arrays)


def test_results_stay_on_the_device():
    x, y = sample(SHAPE), sample(SHAPE, seed=1)
    held = axpy(axpy(kfuse.to_device(x), y, 2.0), y, 3.0)
    assert isinstance(held, kfuse.DeviceArray) and (held.shape, held.dtype) == (SHAPE, x.dtype)
    assert_same_bits(held, 3 * (2 * x + y) + y)
    assert axpy(x, y, 1.0, out=held) is held
    assert_same_bits([held, axpy(held, y, 0.0, out=x.copy())], [x + y, y])


def test_devices_are_listed_and_chosen():
    first = kfuse.devices()[0]
    assert first.index == 0 and first.kind in ("cpu", "gpu", "other")
    assert kfuse.jit(np.negative, device=first.name)(np.ones(1)) == -1
    with pytest.raises(kfuse.DeviceError, match="no such thing"):
        kfuse.jit(np.negative, device="no such thing")(np.ones(1))


def test_threads_share_a_function():
    compiled, x = kfuse.jit(_axpy), sample(SHAPE)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: compiled(x, x, float(i)), range(100)))
    assert_same_bits(results, [i * x + x for i in range(100)])


def test_the_gil_is_released_during_a_run():
    compiled, x = kfuse.jit(lambda x: np.exp(np.sin(x))), sample(1 << 22)
    compiled(x)
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    # The other thread can now get the GIL only if this one gives it up.
    sys.setswitchinterval(1e3)
    try:
        go.set()
        assert any(compiled(x) is not None and ran for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (np.add, "add: the shapes of `wide` (f32[2, 3]) and `flat` (f32[4]) do not broadcast"),
        (np.matmul, "matmul: the rows of `wide` (f32[2, 3]) have length 3, and the columns of"),
        (lambda a, b: np.stack([a, b]), "stack: `wide` (f32[2, 3]) and `flat` (f32[4]) must"),
        (lambda a, b: np.einsum("ij,j", a, b), "einsum: `j` has length 4 in `flat` (f32[4])"),
    ],
)
def test_a_clash_of_shapes_names_the_variables_and_no_line(operation, message):
    def function(x, y):
        wide = x * 2
        flat = y + 1
        return operation(wide, flat)

    with pytest.raises(kfuse.GraphError) as raised:
        interpreted(function)(sample((2, 3)), sample(4))
    assert str(raised.value).startswith(message)


def test_trace_and_profile_functions_keep_working():
    def function(x):
        return np.tanh(x + 1)

    for install in (sys.settrace, sys.setprofile):
        entered = set()
        install(lambda frame, *_, entered=entered: entered.add(frame.f_code.co_name))
        try:
            interpreted(function)(sample(3))
        finally:
            install(None)
        assert {"function", "op"} <= entered

    def recovering(x):
        with contextlib.suppress(ValueError):
            x.reshape(7)
        return (lambda y: y if type(y) is np.ndarray else -y)(x + 1)

    with pytest.raises(kfuse.UnsupportedError, match="isinstance"):
        interpreted(recovering)(sample(3))


def _bump(a, i, row):
    a[0, 0] += 1


def _set_row(a, i, row):
    a[i] = row


def _add_to_column(a, i, row):
    a[:, i] += row[:400]


def _copy_edges(a, i, row):
    a[0], a[:, -1] = a[i], a[:, -2]
    return a[:2].sum(1)


@pytest.mark.parametrize("function", [_bump, _set_row, _add_to_column, _copy_edges])
@pytest.mark.parametrize("index", [int, np.int64, np.uint8, np.array])
def test_a_small_write_to_a_large_argument_is_numpys(function, index):
    got, row = sample((400, 403), "i4"), sample(403, "i4", seed=1)
    want, jitted = got.copy(), kfuse.jit(function)
    for i in (7, 0, 200):
        np.testing.assert_array_equal(jitted(got, index(i), row), function(want, index(i), row))
        assert_same_bits(got, want)
