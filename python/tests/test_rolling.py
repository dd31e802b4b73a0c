"""Plain Python loops become loops of the graph, whose size does not grow with their trips."""

import numpy as np
import pytest
from support import assert_close, assert_same_bits, interpreted, sample

import kfuse


def moving_average(x, trips):
    y = np.zeros_like(x)
    for t in range(1, trips):
        y[t] = 0.9 * y[t - 1] + x[t]
    return y


def appends_rows(x, trips):
    state, rows = x[0], []
    for t in range(trips):
        state = np.maximum(state * 0.5, x[t])
        rows.append(state)
    return np.stack(rows), rows[7], state


def iterates_over_rows(x, trips):
    total = 0
    for k, row in enumerate(x[:trips]):
        total = total * 0.75 + row / (k + 1)
    return total


def heat(x, trips):
    u = x[:12].copy()
    for _ in range(trips):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def leapfrog(x, trips):
    before, now = x[0], x[1]
    for _ in range(trips):
        before, now = now, 2 * now - before + 0.1 * (np.roll(now, 1) - now)
    return before, now


def growing_slices(x, trips):
    y = x[:, 0].copy()
    for i in range(trips):
        y[i] = (y[i] - (x[:i, 1] * y[:i]).sum() / 64) / 3
    return y


def backwards_in_steps(x, trips):
    y = x.copy()
    for t in range(2 * trips - 2, 0, -2):
        y[t] = y[t - 1] - y[t + 1] / 2
    return y


def numbers_of_any_kind(x, trips):
    y, rates = x[0], np.random.default_rng(0).random(trips)
    for t in range(trips):
        y = y * float(rates[t]) + (t * t % 7) + np.float32(np.sin(t))
    return y


def does_more_at_every_fifth(x, trips):
    y, kept = x[0], []
    for t in range(trips):
        y = y * 0.5 + x[t]
        if t % 5 == 4:
            y = y - y.max()
            kept.append(y)
    return np.array(kept)


def counts_in_a_while(x, trips):
    y, t = x.copy(), 0
    while t < trips:
        y[t + 1] += y[t] * 0.5
        t += 1
    return y


def nested(x, trips):
    y = x.copy()
    for i in range(1, trips // 8):
        for j in range(1, 5):
            y[i, j] = (y[i - 1, j] + y[i, j - 1]) / 2
    return y


def triangle(x, trips):
    y = x[:, 0].copy()
    for i in range(trips // 8):
        for j in range(i):
            y[i] -= y[j] * x[j, 1] / 8
    return y


def relaxed(y, row):
    return np.where(row > 0, y * 0.5, y) + row * 0.25


def calls_a_helper(x, trips):
    y = x[0]
    for t in range(trips):
        y = relaxed(y, x[t])
    return y


def in_a_generator(x, trips):
    return sum(x[t] * x[t + 1] for t in range(trips))


def in_a_comprehension(x, trips):
    return np.stack([x[t : t + 3].max(0) * x[t] for t in range(trips)])


def writes_its_argument(x, trips):
    for t in range(trips):
        x[t + 1] -= x[t] / 4


def ends_early(x, trips):
    y = x[0]
    for t in range(10**9):
        y = y * 0.5 + x[t]
        if t == trips:
            break
        y = abs(y) - 1
    return y


CASES = [
    moving_average,
    appends_rows,
    iterates_over_rows,
    heat,
    leapfrog,
    growing_slices,
    backwards_in_steps,
    numbers_of_any_kind,
    does_more_at_every_fifth,
    counts_in_a_while,
    nested,
    triangle,
    calls_a_helper,
    in_a_generator,
    in_a_comprehension,
    writes_its_argument,
    ends_early,
]
X = sample((1000, 5), "f8")


def fixed(case, trips):
    return lambda x: case(x, trips)


@pytest.mark.parametrize("case", CASES)
def test_the_graph_does_not_grow_with_the_trips(case):
    short, long = (interpreted(fixed(case, trips)).graph(X.copy()) for trips in (240, 480))
    assert len(long.splitlines()) <= len(short.splitlines()) + 2 < 150, long


@pytest.mark.parametrize("case", CASES)
def test_rolling_up_changes_no_bit(case, monkeypatch):
    rolled, unrolled, plain = X.copy(), X.copy(), X.copy()
    got = interpreted(fixed(case, 240))(rolled), rolled
    monkeypatch.setattr("kfuse._rolling.search._FEWEST_TRIPS", 10**9)
    want = interpreted(fixed(case, 240))(unrolled), unrolled
    arrays = slice(case is writes_its_argument, None)
    assert_same_bits(got[arrays], want[arrays])
    assert_close(got[arrays], (case(plain, 240), plain)[arrays])


def test_the_device_has_the_interpreters_bits():
    def every(x):
        return [case(x, 240) for case in CASES if case is not writes_its_argument]

    assert_same_bits(kfuse.jit(every)(X), interpreted(every)(X))


def test_a_short_loop_stays_unrolled_and_fuses():
    def horner(x):
        y = x
        for k in range(8):
            y = y * x + k
        return y

    assert "for " not in interpreted(horner).graph(X)


def test_sizes_and_floats_that_change_between_calls():
    def smooth(x, rate):
        y = x.copy()
        for t in range(1, 100):
            y[t] = y[t - 1] * (1 - rate) + x[t] * rate**t
        return y

    function = interpreted(smooth)
    for rows, columns, rate in [(100, 3, 0.5), (120, 4, 0.25), (150, 5, 0.75), (100, 2, 0.1)]:
        assert_close(function(X[:rows, :columns], rate), smooth(X[:rows, :columns], rate))
    assert len(function.graph(X[:150], 0.3).splitlines()) < 150
    with pytest.raises(IndexError):
        function(X[:99], 0.5)


def test_a_loop_that_is_too_long_is_named_and_its_rewrite_works():
    def decays(x):
        for _ in range(10**7):
            x = x * 0.5 + 1
        return x

    line = decays.__code__.co_firstlineno + 1
    with pytest.raises(kfuse.UnsupportedError, match=f"line {line} of decays.*kfuse.fori_loop"):
        interpreted(decays)(X[0])
    assert (kfuse.fori_loop(0, 10**7, lambda _, x: x * 0.5 + 1, X[0]) == 2).all()


def test_a_loop_whose_trips_differ_is_named():
    def wanders(x):
        for step in np.random.default_rng(0).integers(0, 3, 25_000):
            x = (np.sin, np.abs, np.negative)[step](x)
        return x

    line = wanders.__code__.co_firstlineno + 1
    with pytest.raises(kfuse.UnsupportedError, match=f"line {line} of wanders.*kfuse.fori_loop"):
        interpreted(wanders)(X[0])
