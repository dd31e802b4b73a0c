"""`fori_loop`, `while_loop`, `scan` and `cond`, against the Python that defines them."""

import dataclasses
import itertools
import types

import numpy as np
import pytest
from processes import in_process
from support import assert_close, assert_same_bits, interpreted, leaves, sample

import kfuse


def plain_fori_loop(lower, upper, body, state):
    for i in range(lower, upper):
        state = body(i, state)
    return state


def plain_while_loop(test, body, state):
    while test(state):
        state = body(state)
    return state


def plain_scan(f, state, xs, length=None, reverse=False):
    rows = (
        [None] * length if xs is None else list(zip(*xs, strict=True) if type(xs) is tuple else xs)
    )
    ys = []
    for x in reversed(rows) if reverse else rows:
        state, y = f(state, x)
        ys.insert(0 if reverse else len(ys), y)
    if type(ys[0]) is tuple:
        return state, tuple(map(np.stack, zip(*ys, strict=True)))
    return state, None if ys[0] is None else np.stack(ys)


PLAIN = types.SimpleNamespace(
    fori_loop=plain_fori_loop,
    while_loop=plain_while_loop,
    scan=plain_scan,
    cond=lambda test, yes, no, *operands: (yes if test else no)(*operands),
)
X, K = sample((6, 5)), np.array([2, 5, 0, -3])
TABLE = np.arange(10, dtype="f4") ** 2


def newton(k, x, _):
    return k.fori_loop(0, 20, lambda i, r: (r + abs(x) / r) / 2, abs(x) + 1)


def index_as_a_number(k, x, _):
    return k.fori_loop(2, 5, lambda i, s: s * 0.5 + i * x[i] + i / 2, x[0])


def number_becomes_an_array(k, x, _):
    return k.fori_loop(0, 6, lambda i, s: s + x[i], 0)


def numbers_stay_numbers(k, x, _):
    a, b = k.fori_loop(0, 10, lambda i, s: (s[1], s[0] + s[1]), (0, 1))
    return x * a + b


def no_trips(k, x, _):
    return k.fori_loop(3, 1, lambda i, s: s + 1, x)


def one_trip(k, x, _):
    return k.scan(lambda s, row: (s + row, s * row), x[1], x[:1], reverse=True)


def traced_bounds(k, x, n):
    return [
        k.fori_loop(n[a], n[b], lambda i, s: s + x[i], x[0]) for a, b in [(0, 1), (1, 0), (3, 0)]
    ]


def found_bound(k, x, _):
    return k.fori_loop(0, x[x > 0].size, lambda i, s: s + 1, x)


def writes_its_state(k, x, _):
    def body(i, y):
        y[i] = 0.9 * y[i - 1] + x[i]
        return y

    return k.fori_loop(1, len(x), body, x.copy())


def makes_arrays(k, x, _):
    def body(i, s):
        part = np.zeros(5, "f4")
        part[1:] = s[:-1]
        part[0] = TABLE[i]
        return part + np.eye(6, 5, dtype="f4")[i]

    return k.fori_loop(0, 4, body, x[0])


def starts_from_a_made_array(k, x, _):
    def body(i, out):
        out[:, i] = x[:, i].cumsum()
        return out

    return k.fori_loop(0, 5, body, np.zeros((6, 5), "f4"))


def nested(k, x, _):
    def outer(i, s):
        return k.fori_loop(0, i, lambda j, t: t + x[i] * x[j], s) / 2

    return k.fori_loop(0, 6, outer, x[0])


def one_after_another(k, x, _):
    first = k.scan(lambda s, row: (s + row, s), x[0], x)[1]
    return k.scan(lambda s, row: (s - row, s), x[0], first)[1]


def halves(k, x, _):
    return k.while_loop(lambda s: abs(s[0]).max() > 0.01, lambda s: (s[0] / 2, s[1] + 1), (x, 0))


def never_begins(k, x, _):
    return k.while_loop(lambda s: s.sum() > 1e9, lambda s: s + 1, x)


@dataclasses.dataclass
class Point:
    at: np.ndarray
    extra: dict


def containers(k, x, _):
    def body(i, p):
        return Point(p.at + p.extra["speed"], {"speed": p.extra["speed"] - p.at, "name": "a"})

    last = k.fori_loop(0, 3, body, Point(x, {"name": "a", "speed": x * 2}))
    return last.at, last.extra["speed"]


def scans_backwards(k, x, _):
    return k.scan(
        lambda s, p: (s * p[0] + p[1], (s, p[1] > 0)), x[0, 0], (x[:, 0], x[:, 1]), None, True
    )


def scans_a_length(k, x, _):
    return k.scan(lambda s, _: (s * s % 7, s.sum()), abs(x).astype(int), None, length=4)


def scans_a_table(k, x, _):
    return k.scan(lambda s, t: (s + t, None), x, TABLE)[0]


def branches(k, x, n):
    return [
        k.cond(n[i], lambda a, b: (a + b, 1), lambda a, b: (a * b, 2.5), x, 2)[0] for i in (0, 2)
    ]


def guards_an_index(k, x, n):
    return [k.cond(n[i] < 5, lambda j: x[0][j], lambda j: x[0, 0], n[i]) for i in (0, 1)]


def branches_in_a_loop(k, x, _):
    def body(i, s):
        return k.cond((i % 2 == 0) & (x[i, 0] > -1), lambda: s + x[i], lambda: np.sort(s))

    return k.fori_loop(0, 6, body, x[0])


def loops_in_a_branch(k, x, n):
    return k.cond(n[0] > 0, lambda: k.fori_loop(0, 3, lambda i, s: s * x, x), lambda: -x)


def masks_and_scatters(k, x, n):
    def body(i, s):
        s[s > 1] -= 1
        np.add.at(s, n % 5, x[i][x[i] > -9].mean())
        return s

    return k.fori_loop(0, 6, body, x[0].copy())


def plain_loop_in_the_body(k, x, _):
    def body(i, s):
        for j in range(400):
            s = s * 0.5 + x[j % 1 + i]
        return s

    return k.fori_loop(0, 2, body, x[0])


def noise_from_a_table(k, x, _):
    noise = np.random.default_rng(0).random((30, 5), "f4")
    walked = k.fori_loop(0, 30, lambda i, s: s * 0.5 + np.asarray(noise, like=x)[i], x)
    return walked, k.scan(lambda s, row: (s * 0.5 + row, None), x, noise)[0]


def window(k, x, _):
    return k.fori_loop(0, 4, lambda i, s: s + x[i + np.arange(3)] * 0.5**i, x[:3])


def state_of_a_found_size(k, x, n):
    chosen = x[x > 0]
    grown = k.fori_loop(0, 3, lambda i, s: s * 0.5 + chosen, chosen)
    return k.scan(lambda s, v: (s + v, s), x[0, 0], k.cond(n[0] > 0, np.sqrt, np.negative, grown))


def finds_a_size(k, x, _):
    def body(i, s):
        return s + np.median(np.unique(s.round()))

    return k.fori_loop(0, 3, body, x)


def table_that_the_host_changes(k, x, _):
    host = np.ones(5, "f4")
    table = np.asarray(host, like=x)
    host[0] = 3
    return k.fori_loop(0, 3, lambda i, s: s + table, x[0]), table * 2


def bounds_of_small_types(k, x, _):
    far = k.fori_loop(np.int8(-100), np.int8(100), lambda i, s: s + i, x.round())
    return far, k.fori_loop(np.uint8(5), np.uint8(2), lambda i, s: s + 1, x)


def keys_that_spell_alike(k, x, _):
    def body(i, s):
        return {"a_b": s["a"]["b"] + 1, "a": {"b": s["a_b"]}, 0: s["0"], "0": s[0] * 2}

    last = k.fori_loop(0, 3, body, {"a": {"b": x}, "a_b": -x, 0: x * 2, "0": x * 3})
    return last["a"]["b"], last["a_b"], last[0], last["0"]


def bool_becomes_an_array(k, x, _):
    return k.fori_loop(0, 6, lambda i, s: s | (x[i] > 2), False)


def adds_bools(k, x, _):
    return k.fori_loop(0, 5, lambda i, s: s + ((i > 1) + (i > 2)), x)


def index_in_another_type(k, x, _):
    return k.fori_loop(0, 5, lambda i, s: s + np.asarray(i, "f4", like=x), x)


def selects_in_a_branch_and_after_it(k, x, n):
    chosen = x[x > 0]
    least = k.cond(n[0], lambda: np.sort(chosen)[0], lambda: np.sort(x[x < 0])[0])
    return least, chosen, x[x < 0]


def reads_a_changed_view_in_a_body_and_after_it(k, x, n):
    y = x.copy()
    row = y[n[0]]
    y *= 2
    return k.fori_loop(0, n[2], lambda i, s: s + row, x[0]), row + 1


def scans_a_found_length(k, x, _):
    return k.scan(lambda s, _: (s + 1, None), x, None, x[x > 0].size)[0]


CASES = [
    value
    for value in list(globals().values())
    if isinstance(value, types.FunctionType) and value.__code__.co_varnames[:2] == ("k", "x")
]


@pytest.mark.parametrize("case", CASES)
def test_a_loop_gives_what_python_gives(case):
    x = X.copy()
    got = interpreted(lambda x, n: case(kfuse, x, n))(x, K)
    assert_close(got, case(PLAIN, X.copy(), K))
    assert_same_bits(x, X)


def test_the_device_has_the_interpreters_bits():
    def every(x, n):
        return [case(kfuse, x, n) for case in CASES if case is not plain_loop_in_the_body]

    assert_same_bits(kfuse.jit(every)(X, K), interpreted(every)(X, K))


def test_a_float_argument_is_no_constant_of_the_body():
    @interpreted
    def decay(x, rate):
        return kfuse.fori_loop(0, 4, lambda i, s: s * (1 - rate / 2), x)

    for rate in (1.0, 3.0, 6.0):
        assert_same_bits(decay(X, rate), X * (1 - rate / 2) ** 4)


def test_outside_jit():
    assert_same_bits(scans_backwards(kfuse, X, K), scans_backwards(PLAIN, X, K))
    assert_same_bits(halves(kfuse, X, K), halves(PLAIN, X, K))


def test_a_condition_with_axes_ends_each_element_on_its_own():
    def step(state):
        n, count = state
        return np.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1

    function = kfuse.jit(lambda n: kfuse.while_loop(lambda s: s[0] != 1, step, (n, 0))[1])
    starts = np.arange(1, 1001)
    want = [plain_while_loop(lambda s: s[0] != 1, step, (n, 0))[1] for n in starts]
    assert function(starts).tolist() == want and want[26] == 111
    assert "take each through all the trips" in function.explain(starts)


def test_a_condition_on_rows_ends_each_row_on_its_own():
    def shrunk(loop, x):
        return loop(lambda s: abs(s).sum(-1) > 1, lambda s: s / 2, x)

    got = interpreted(lambda x: shrunk(kfuse.while_loop, x))(X)
    assert_same_bits(got, np.stack([shrunk(plain_while_loop, row) for row in X]))


def test_a_new_length_of_a_scan_is_traced_and_built_once():
    @kfuse.jit
    def average(x):
        return kfuse.scan(lambda s, v: (0.5 * s + v,) * 2, 0.0, x)[1]

    for length in (300, 301, 500, 0, 1):
        x, want = sample(length), np.zeros(length, "f4")
        for t in range(length):
            want[t] = 0.5 * want[t - 1] + x[t]
        assert_same_bits(average(x), want)
        assert length < 300 or average.traces <= 2


def writes_outside(x):
    out = x.copy()

    def body(i, _):
        out[i] = 0

    kfuse.fori_loop(0, 2, body, None)
    return out


def writes_a_made_array_outside(x):
    out = np.zeros(5)

    def body(i, s):
        out[i] = s[i]
        return s

    kfuse.fori_loop(0, 2, body, x[0])
    return out


def leaks(x):
    seen = []
    kfuse.fori_loop(0, 2, lambda i, s: seen.append(s + 1) or s * 2, x)
    return seen[-1]


def counts_in_python(x):
    count = 0

    def body(i, s):
        nonlocal count
        count += 1
        return s + count

    return kfuse.fori_loop(0, 3, body, x)


def changes_an_object(x):
    def body(i, state):
        state[0].value = state[0].value + 1
        return state

    return kfuse.fori_loop(0, 3, body, (types.SimpleNamespace(value=x), 0))[0].value


def has_only_side_effects(x):
    host = np.zeros(5)
    kfuse.fori_loop(0, 3, lambda i, _: host.fill(host[0] + 1), None)
    return x + host


def keeps_its_index(x):
    seen = []
    kfuse.fori_loop(0, 2, lambda i, s: seen.append(i) or s, x)
    return kfuse.fori_loop(0, 2, lambda i, s: s + seen[-1], x)


def takes_parts_in_turn(x):
    turns = itertools.cycle([0, 1])
    return kfuse.fori_loop(0, 3, lambda i, s: (s[next(turns)] + 1, s[1] * 2), (x, x))


def counts_in_its_test(x):
    limits = itertools.count()
    return kfuse.while_loop(lambda s: s.sum() < next(limits), lambda s: s + 1, x)


def draws_noise(shape):
    def walk(x):
        rng = np.random.default_rng(0)
        return kfuse.fori_loop(0, 3, lambda i, s: s + (x * rng.random(shape, "f4")).max(0), x)

    return walk


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (writes_outside, "writes to an array from outside it; pass that array in the state"),
        (writes_a_made_array_outside, "pass that array in the state"),
        (leaks, "used outside it; make it a part of the state"),
        (changes_an_object, "used outside it; make it a part of the state"),
        (has_only_side_effects, "pass the arrays that change as the state"),
        (keeps_its_index, "used outside it; make it a part of the state"),
        (takes_parts_in_turn, "keep counters in the state"),
        (counts_in_its_test, "keep counters in the state"),
        (lambda x: kfuse.while_loop(lambda i: i < 3 and i < 4, lambda i: i + 1, 0), "& and"),
        (lambda x: kfuse.scan(lambda s, v: (s + v, s), x, range(3), 3), "with np.array"),
        (lambda x: kfuse.scan(lambda s, v: (s + v, s), x, [1, 2]), "with np.array"),
        (lambda x: kfuse.scan(lambda s, v: (s, s), x, None, x.argmax()), "kfuse.fori_loop for"),
        (lambda x: kfuse.scan(lambda s, v: (s, v[v > 0]), 0, x), "give it a fixed shape"),
        (counts_in_python, "keep counters in the state"),
        (draws_noise(5), "draw random numbers before the loop"),
        (draws_noise((100, 1, 5)), "draw random numbers before the loop"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: s[1:], x), r"f.*\[6, 5\] at first.*\[5, 5\]"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: s > 0, x), "bool.* after a trip"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: (s, s), x), "must give `state`"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: None, x), "must give `state`"),
        (lambda x: kfuse.fori_loop(0, 2.0, lambda i, s: s, x), "integer scalars"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: s if i else -s, x), "from trip to trip"),
        (lambda x: kfuse.fori_loop(0, 2, lambda i, s: s + x[:i].sum(), x), "from trip to trip"),
        (lambda x: kfuse.fori_loop(0, 7, lambda i, s: s + x[i], x[0]), "index 6"),
        (lambda x: kfuse.scan(lambda s, v: s + v, x[0], x), "return a pair"),
        (lambda x: kfuse.scan(lambda s, v: (s, None), 0, (x, x[0])), r"lengths \[6, 5\]"),
        (lambda x: kfuse.scan(lambda s, v: (s, None), 0), "or a length"),
        (lambda x: kfuse.cond(x > 0, lambda: x, lambda: -x), r"np.where\(test, a, b\)"),
        (lambda x: kfuse.cond(x[0, 0], lambda: x, lambda: x[0]), "on the false side"),
        (lambda x: kfuse.while_loop(lambda s: s[0] > 0, lambda s: s - 1, x), r"\[6, 5\]"),
    ],
)
def test_a_mistake_is_named(function, message):
    with pytest.raises(kfuse.Error, match=message):
        print(leaves(interpreted(function)(X)))


def test_a_body_that_takes_arguments_in_turn_is_refused():
    def alternates(x, *terms):
        turns = itertools.cycle(terms)
        return kfuse.fori_loop(0, 2, lambda i, s: s + next(turns), x)

    for terms in [(X + 1, X + 2), (1.5, 2.5)]:
        with pytest.raises(kfuse.UnsupportedError, match="something else each time"):
            interpreted(alternates)(X, *terms)


# The signal comes when the kernel has been built, by a call that ends, and has had time to begin.
ENDLESS = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    @kfuse.jit
    def count(x):
        x[...] = kfuse.while_loop(lambda s: {test}, lambda s: {body}, x)
    @kfuse.jit
    def counted(x):
        return kfuse.while_loop(lambda s: {test}, lambda s: {body}, x)
    def run(x):
        {run}
    run(np.full(64, -3.0))
    x = np.full(64, 0.5)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with warnings.catch_warnings(record=True):
        try:
            run(x)
        except KeyboardInterrupt:
            kfuse.synchronize()
            print((x == 0.5).all(), counted(np.full(64, -3.0)).any())
"""


@pytest.mark.parametrize(
    ("test", "body", "run"),
    [
        ("s != 0", "s + 1", "count(x)"),
        ("s.any()", "np.sort(s) + 1", "count(x)"),
        ("s != 0", "s + 1", "kfuse.Steps(counted, 3, carry='x')(x)"),
        ("s != 0", "s + 1", "kfuse.Stream(counted, 'x', rows=32)(x)"),
    ],
)
def test_ctrl_c_stops_a_loop_that_does_not_end(test, body, run):
    assert in_process(ENDLESS.format(test=test, body=body, run=run)) == ["True False"]
