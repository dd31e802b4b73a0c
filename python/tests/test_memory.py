"""The caller's arrays after a failed call, arrays that overlap, and idle memory."""

import numpy as np
import pytest
from support import assert_same_bits, python, sample

import kfuse


@pytest.mark.parametrize("interpret", [False, True])
def test_a_bad_index_leaves_the_callers_arrays_alone(interpret):
    @kfuse.jit(interpret=interpret)
    def bump(u, table, i):
        u += table[i]
        return u * 2

    x = sample(3)
    for place in (np.copy, kfuse.to_device):
        u, out = place(x), place(x)
        with pytest.raises(IndexError):
            bump(u, x, np.array([1, 1, 7]), out=out)
        assert_same_bits([u, out], [x, x])
        bump(u, x, np.array([0, 1, 2]), out=out)
        assert_same_bits([u, out], [x * 2, x * 4])


def test_a_place_that_does_not_fit_leaves_the_others_alone():
    x, out = sample(3), np.zeros(3, "f4")
    with pytest.raises(kfuse.InputError):
        kfuse.jit(lambda x: (x + 1, x + 2))(kfuse.to_device(x), out=(out, np.zeros(4)))
    assert not out.any()


def test_arguments_may_overlap():
    difference, x = kfuse.jit(lambda a, b: a - 2 * b), sample(1000)
    for a, b in [(x, x), (x[1:], x[:-1])]:
        assert_same_bits(difference(a, b), a - 2 * b)


def test_idle_memory_follows_use_and_can_be_released():
    code = """
import numpy as np, kfuse
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
kfuse.empty_cache()
add, x = kfuse.jit(lambda x: x + 1), np.ones(12_000_000, "f4")
kept = add(x[:1_000_000]), add(x[:1_100_000])
before = resident()
for n in np.geomspace(1.2e6, len(x), 80).astype(int):
    add(x[:n])
assert resident() - before < 2 * x.nbytes, resident() - before
kfuse.empty_cache()
assert resident() - before < x.nbytes / 2 and (kept[0] == 2).all(), resident() - before
"""
    python("-c", code)


def test_calls_on_a_device_follow_one_another_without_a_wait():
    step = kfuse.jit(lambda x: np.roll(x, 1) + np.float32(1))
    start = np.arange(1 << 20, dtype=np.float32)
    held = [kfuse.to_device(start)]
    for _ in range(40):
        # Each intermediate goes back to the pool while a GPU may still be reading it.
        held.append(step(step(held[-1])))
    assert np.array_equal(np.asarray(held[20]), np.roll(start, 40) + 40)
    kfuse.synchronize()
    assert np.array_equal(np.asarray(held[-1]), np.roll(start, 80) + 80)
