"""Runs of steps, against plain loops."""

import dataclasses
import math
import signal
import threading
import types

import numpy as np
import pytest
from support import assert_same_bits, interpreted, sample

import kfuse

DECAY = """
input u: f32[n]; input rate: f32[]; input t: i32[]
output u_next = u * rate + f32(t)
output top = max(u_next)
"""
both = pytest.mark.parametrize("interpret", [True, False])


def decayed(u, numbers):
    history = []
    for t in numbers:
        u = u * np.float32(0.5) + np.float32(t)
        history.append(u)
    return np.array(history)


def decay(count, interpret=True, **options):
    program = kfuse.parse(DECAY, interpret=interpret)
    return kfuse.Steps(program, count, carry={"u": "u_next"}, number="t", **options)


@both
def test_a_program_carries_counts_and_records(interpret):
    u, want = sample(7), decayed(sample(7), range(3, 1103))
    steps = decay(1100, interpret, first=3, record={"u_next": 250, "top": 1})
    run = steps(u, 0.5)
    assert run.done == 1100 and list(run.outputs) == ["u_next", "top"]
    assert_same_bits(run.outputs, [want[-1], want[-1].max()])
    assert_same_bits([run.records, u], [want[249::250], want.max(1), sample(7)])

    held = steps(kfuse.to_device(u), rate=0.5).outputs["u_next"]
    assert isinstance(held, kfuse.DeviceArray) != interpret
    strided = np.zeros(14, "f4")[::2]
    for place in (strided, np.zeros(7, "f4"), u):
        assert steps(u, 0.5, out={"u_next": place}).outputs["u_next"] is place
        assert_same_bits([place, held], [want[-1], want[-1]])


@both
def test_an_output_in_the_place_of_an_input_is_not_carried(interpret):
    program, x = kfuse.parse("input x: f32[3]; output y = x + 1", interpret=interpret), sample(3)
    run = kfuse.Steps(program, 5, record=2)(x, out={"y": x})
    assert_same_bits([x, run.records["y"]], [sample(3) + 1, np.stack([sample(3) + 1] * 2)])


@both
def test_progress_can_stop_the_run(interpret):
    heard = []

    def progress(done):
        heard.append((done, threading.current_thread()))
        return done >= 10

    run = decay(10**6, interpret, record={"top": 3}, progress=progress)(sample(7), 0.5)
    want = decayed(sample(7), range(run.done))
    assert 10 <= run.done == heard[-1][0] < 1000
    assert {thread for _, thread in heard} == {threading.current_thread()}
    assert_same_bits([run.outputs["u_next"], run.records["top"]], [want[-1], want[2::3].max(1)])
    with pytest.raises(ZeroDivisionError):
        decay(10**12, interpret, progress=lambda done: 1 / 0)(sample(7), 0.5)


def test_the_bar(capsys):
    decay(50, progress=True)(sample(7), 0.5)
    assert "100%" in capsys.readouterr().err


@pytest.fixture
def _takes_ctrl_c():
    """A shell starts a job in the background with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@both
@pytest.mark.usefixtures("_takes_ctrl_c")
def test_ctrl_c_ends_a_run_that_would_not_end(interpret):
    program = kfuse.parse(DECAY, interpret=interpret)
    kfuse.Steps(program, 1, carry={"u": "u_next"})(sample(7), 0.5, 0)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        kfuse.Steps(program, 2**62, carry={"u": "u_next"})(sample(7), 0.5, 0)
    kfuse.synchronize()
    assert_same_bits(program(sample(7), 0.5, 0)["u_next"], decayed(sample(7), [0])[0])


def wave(u, before, t, speed=0.25):
    after = 2 * u - before + speed * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
    after[t % 8] += 0.5 * t
    return after, u


@both
def test_a_function_has_the_bits_of_a_plain_loop(interpret):
    start, function = sample(8), kfuse.jit(wave, interpret=interpret)
    state, history = (start, start), []
    for t in range(30):
        state = wave(*state, t)
        history.append(state[0])
    options = {"carry": ("u", "before"), "number": "t", "record": {0: 5}}
    half = kfuse.Steps(function, 15, **options)(start, start)
    builds = function.builds
    run = kfuse.Steps(function, 15, first=15, **options)(*half.outputs)
    assert_same_bits(
        [run.outputs, run.records[0], start], [state, np.array(history[19::5]), sample(8)]
    )
    assert function.builds == builds == (not interpret)


@both
def test_arguments_that_are_written_to_are_carried_in_place(interpret):
    def relax(u, total, rate):
        u[1:-1] += rate * (u[:-2] - 2 * u[1:-1] + u[2:])
        total += u[u > 0].max()

    want, total, history = sample(9), np.zeros((), "f4"), []
    for _ in range(20):
        relax(want, total, 0.25)
        history.append(want.copy())
    steps = kfuse.Steps(kfuse.jit(relax, interpret=interpret), 20, record={"u": 10})
    for u in (sample(9), np.repeat(sample(9), 2)[::2], kfuse.to_device(sample(9))):
        own = np.zeros((), "f4")
        run = steps(u, own, 0.25)
        assert run.outputs is None
        assert_same_bits([u, own, run.records["u"]], [want, total, np.array(history[9::10])])


@dataclasses.dataclass
class State:
    weights: dict
    time: float
    count: int
    scale: np.float32
    name: str


def test_a_structure_with_numbers_is_carried():
    gain = sample(100)

    def advance(state, dt):
        w = state.weights
        w["b"] += state.time
        weights = {"b": w["b"], "a": w["a"] * state.scale + gain * state.count}
        return State(weights, state.time + dt, state.count + 1, state.scale / 2, state.name)

    def start():
        return State({"a": sample(100), "b": sample(2)}, 0.0, 0, np.float32(3), "run")

    steps = kfuse.Steps(interpreted(advance), 4, carry="state", record=2)
    for dt in (0.1, 0.3):
        gain *= 2
        want, given = start(), start()
        for _ in range(4):
            want = advance(want, dt)
        run = steps(given, dt)
        got = run.outputs
        assert_same_bits([got.weights, got.scale], [want.weights, want.scale])
        assert (got.time, got.count, got.name) == (want.time, 4, "run")
        assert (type(got.time), type(got.count)) == (float, int)
        assert run.records.count.tolist() == [2, 4] and run.records.weights["a"].shape == (2, 100)
        assert_same_bits(given.weights, start().weights)


def test_a_method_reads_its_object_at_each_run():
    class Growth:
        @interpreted
        def step(self, x):
            return x * self.rate

    growth = Growth()
    steps = kfuse.Steps(growth.step, 3, carry="x")
    for growth.rate in (2.0, 3.0):
        assert steps(np.ones(2)).outputs.tolist() == [growth.rate**3] * 2


def test_a_shape_cannot_change_even_if_no_element_is_read():
    steps = kfuse.Steps(interpreted(lambda v, w: w[1:] * v.shape[0]), 2, carry="v")
    with pytest.raises(kfuse.InputError, match=r"`v` has shape \(4,\), and its next value has"):
        steps(np.ones(4), np.ones(4))


def test_a_step_can_make_arrays():
    def shift(u, t):
        after = np.zeros(8)
        after[1:] = u[:-1] + np.arange(9.0)[t]
        return after

    want = start = sample(8, "f8")
    for t in range(5):
        want = shift(want, t)
    run = kfuse.Steps(interpreted(shift), 5, carry="u", number="t", record=5)(start)
    assert_same_bits([run.outputs, run.records], [want, want[None]])


def test_parts_of_a_result_by_key():
    def descend(w, unused, t, rate=0.5):
        w = w - rate * w + kfuse.random_normal(7, t, w.shape)
        return {"w": w, "loss": (w * w).sum(), "rate": rate * 0.5}

    function, out = interpreted(descend), np.zeros(3, "f4")
    want = {"w": sample(3), "rate": 0.5}
    for t in range(6):
        want = function(want["w"], None, t, want["rate"])
    carry = {"w": "w", "unused": "w", "rate": "rate"}
    steps = kfuse.Steps(function, 6, carry=carry, number="t", record={"loss": 1})
    run = steps(sample(3), sample(3), out={"w": out})
    assert_same_bits([run.outputs, run.records["loss"][-1], out], [want, want["loss"], want["w"]])


@both
def test_a_bad_index_names_its_steps_and_changes_nothing(interpret):
    def visit(x, t):
        x[t] += 1

    x = np.zeros(4)
    with pytest.raises(kfuse.OutOfRangeError, match="step.*index [4-6] is out of range"):
        kfuse.Steps(kfuse.jit(visit, interpret=interpret), 7, number="t")(x)
    assert not x.any()


def test_a_function_that_must_run_at_each_call_is_refused():
    rng, holder = np.random.default_rng(0), types.SimpleNamespace(last=None)

    def stores(x):
        holder.last = x + 1
        return holder.last

    for function in (stores, lambda x: x + rng.random(3)):
        with pytest.raises(kfuse.UnsupportedError, match="arguments to carry.*random_normal"):
            kfuse.Steps(interpreted(function), 2, carry="x")(np.zeros(3))
    assert holder.last is None


@pytest.mark.parametrize(
    ("wrong", "message", "advised"),
    [
        (lambda x, t: x + 1 if t > 1 else x, "np.where", lambda x, t: np.where(t > 1, x + 1, x)),
        (lambda x, t: x + math.sqrt(t), "NumPy's functions", lambda x, t: x + np.sqrt(t)),
        (
            lambda x, t: x + x[t : t + 3][0],
            r"x\[t \+ np.arange\(3\)\]",
            lambda x, t: x + x[t + np.arange(3)][0],
        ),
        (lambda x, t: x > 0, "astype", lambda x, t: (x > 0).astype(x.dtype)),
        (
            lambda x, t: x + np.sort(x[x > 0]).sum(),
            "np.where",
            lambda x, t: x + np.sort(np.where(x > 0, x, 0)).sum(),
        ),
    ],
)
def test_the_advice_of_a_refusal_works(wrong, message, advised):
    start = want = np.arange(-3.0, 5)
    with pytest.raises(kfuse.Error, match=message):
        kfuse.Steps(interpreted(wrong), 4, carry="x", number="t")(start)
    for t in range(4):
        want = advised(want, t)
    run = kfuse.Steps(interpreted(advised), 4, carry="x", number="t")(start)
    assert_same_bits(run.outputs, want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "`count` must be a whole number from 1"),
        ({"count": 2.5}, "`count` must be"),
        ({"first": -1}, "`first` must be"),
        ({"record": {0: 0}}, r"`record\[0\]` must be"),
        ({"record": {2: 1}}, "no part 2"),
        ({"carry": "uu"}, "no parameter `uu`; did you mean `u`"),
        ({"carry": "u"}, r"cannot carry `u_0`, `u_1` into `u`.*carry=\('u', 'v'\)"),
        ({"carry": ("u", "u")}, "twice"),
        ({"carry": 3}, "`carry` is"),
        ({"carry": {"t": 0}}, "nothing can be carried"),
        ({"number": "before"}, "the call cannot give it"),
    ],
)
def test_mistakes_with_a_function_are_named(options, message):
    with pytest.raises(kfuse.InputError, match=message):
        kfuse.Steps(interpreted(wave), **{"count": 2, "number": "t"} | options)(
            sample(8), sample(8)
        )


@pytest.mark.parametrize(
    ("options", "more", "message"),
    [
        ({"carry": "u"}, {}, "a dict of names"),
        ({"carry": {"u": "top"}}, {}, "cannot carry `top` into `u`"),
        ({"carry": {"u": "u_nxt"}}, {}, "u_nxt"),
        ({"record": {"tip": 1}}, {}, "tip"),
        ({}, {"t": 3}, "the call cannot give it"),
        ({}, {"out": {"top": np.zeros(2, "f4")}}, "its array is"),
    ],
)
def test_mistakes_with_a_program_are_named(options, more, message):
    program = kfuse.parse(DECAY, interpret=True)
    with pytest.raises(kfuse.InputError, match=message):
        kfuse.Steps(program, 2**40, number="t", **options)(sample(7), 0.5, **more)
