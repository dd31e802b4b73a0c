"""Plain Python loops become loops of the graph, whose size does not grow with their trips."""

import warnings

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


def in_a_builtin(x, trips):
    return sum(map(np.square, x[:trips]))


def on_chosen_elements(x, trips):
    y = np.sort(x[x > 1])
    for t in range(trips):
        y = y * 0.5 + x[t, 0]
    return y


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


def history(x, trips):
    y, rows = x[0], []
    for t in range(trips):
        y = y * 0.5 + x[t]
        rows.append(y)
    return rows


def joins_rows(x, trips):
    rows = history(x, trips)
    return np.concatenate([x[0], *rows]), np.vstack(rows), np.column_stack(rows[::-2])


def joins_blocks(x, trips):
    blocks = [x[t : t + 2] * 2 + x[t] for t in range(trips)]
    return np.hstack(blocks), np.concatenate(blocks[::-1]), np.stack(blocks[::3], axis=-1)


def stacks_pairs(x, trips):
    return np.array([(row[0], row[1] > 0) for row in history(x, trips)])


def goes_back_over_its_rows(x, trips):
    rows, y = history(x, trips), x[0]
    for t in reversed(range(1, trips)):
        y = y * 0.25 + rows[t] * rows[t - 1]
    return y, sum(rows)


def ring_buffer(x, trips):
    ring, y = np.zeros((7, 5)), x.copy()
    for t in range(trips):
        ring[t % 7] = x[t]
        y[t] = ring.max(0)
    return y


def shuffled(x, trips):
    y = x.copy()
    for t in np.random.default_rng(0).permutation(trips):
        y[t, t % 3] += y[t * t % 11, 4] / 8
    return y


def minibatches(x, trips):
    w = x[0]
    for t in range(trips):
        first = t % 9 * 4
        w = w * 0.5 + x[first : first + 4].max(0)
    return w


CASES = [
    joins_rows,
    joins_blocks,
    stacks_pairs,
    goes_back_over_its_rows,
    ring_buffer,
    shuffled,
    minibatches,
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
    in_a_builtin,
    on_chosen_elements,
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
    assert len(long) < 1.1 * len(short), long


@pytest.mark.parametrize("case", CASES)
def test_rolling_up_changes_no_bit(case, monkeypatch):
    rolled, unrolled, plain = X.copy(), X.copy(), X.copy()
    got = interpreted(fixed(case, 240))(rolled), rolled
    monkeypatch.setattr("kfuse._rolling.search._FEWEST_TRIPS", 10**9)
    monkeypatch.setattr("kfuse._rolling.rewrite._MANY_UPDATES", 10**9)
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


def test_uneven_offsets_stay_views_where_the_trips_do_not_roll_up():
    def reads(*tables):
        total = 0
        for t in range(320):
            total = total + tables[t * t % 7][t * t % 11]
        return total

    tables = [X[i : i + 11] for i in range(7)]
    assert_same_bits(interpreted(reads)(*tables), reads(*tables))
    assert "take" not in interpreted(reads).graph(*tables)


def test_loops_and_branches_of_the_graph_roll_up_whole():
    def nests(x, rate):
        y = x[0, 0]
        for t in range(120):
            y = kfuse.fori_loop(0, 2, lambda i, z, y=y: z * 0.5 + y / 4, rate * t)
            y = kfuse.cond(x[t * t % 11, 0] > 0, np.negative, np.abs, y)
        return y

    want = X[0, 0]
    for t in range(120):
        want = (0.5 * t * 0.5 + want / 4) * 0.5 + want / 4
        want = -want if X[t * t % 11, 0] > 0 else abs(want)
    assert_same_bits(interpreted(nests)(X, 0.5), want)
    assert len(interpreted(nests).graph(X, 0.5).splitlines()) < 150


def test_a_state_with_a_found_size():
    def decays(x):
        y = np.sort(x[x > 0])
        for _ in range(400):
            y = y * 0.5 + 1
        return y

    assert_same_bits(interpreted(decays)(X[0]), decays(X[0]))


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(
    "read",
    [
        lambda y: y,
        lambda y: np.roll(y, 1).view(f"u{y.itemsize}"),
        lambda y: np.concatenate([y, y]).view(f"u{y.itemsize}"),
        lambda y: np.tile(y, 2).view(f"u{y.itemsize}"),
    ],
)
def test_a_nan_that_is_only_moved_keeps_its_pattern(size, read):
    def moves(x):
        y = x.copy()
        for t in range(39):
            y[t] = x[t * t % 13]
        return read(y)

    infinity = np.array(-np.inf, f"f{size}").view(f"u{size}")
    x = (infinity + np.arange(1, 41, dtype=infinity.dtype)).view(f"f{size}")
    assert interpreted(moves)(x).tobytes() == moves(x).tobytes()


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


def test_a_loop_that_leaves_many_assignments_unrolled_warns():
    def strided(x, count):
        y = x.copy()
        for step in range(2, count):
            y[step::step] += 1
        return y

    def even(x):
        y = x.copy()
        for start in range(2, 300):
            y[start::2] += 1
        return y

    def rewritten(x):
        at = np.arange(x.size)
        return kfuse.fori_loop(2, 300, lambda step, y: y + ((at % step == 0) & (at > 0)), x)

    x = np.zeros(600)
    with pytest.warns(RuntimeWarning, match=r"line \d+ of strided.*298 assignments.*fori_loop"):
        assert_same_bits(interpreted(strided)(x, 300), strided(x, 300))
    with warnings.catch_warnings(action="error"):
        assert_same_bits(interpreted(strided)(x, 50), strided(x, 50))
        assert_same_bits(interpreted(even)(x), even(x))
        assert_same_bits(interpreted(rewritten)(x), strided(x, 300))
