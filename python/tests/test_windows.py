"""Sliding windows, convolutions and pools in `jit`, against NumPy and PyTorch in `float64`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from support import BFLOAT16, DTYPES, assert_close, assert_same_bits, check, interpreted, sample

import kfuse


def assert_near(got, want):
    assert (got.dtype, got.shape) == (np.float64, tuple(want.shape))
    np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-12)


def tensors(*arrays):
    return [torch.from_numpy(x.astype(float)) for x in arrays]


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_either_operand_may_be_the_longer(function, mode):
    traced = interpreted(lambda a, b: function(a, b, mode))
    for n, m in [(9, 3), (9, 4), (3, 9), (4, 9), (5, 5), (1, 6), (6, 1), (1, 1), (40, 7), (2, 7)]:
        a, b = sample(n, "f8"), sample(m, "f8", seed=1)
        assert_near(traced(a, b), function(a, b, mode))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_correlation_has_numpys_type(dtype):
    for other in (dtype, "i1", "f4"):
        signal, taps = sample(8, "u1").astype(dtype), sample(3, "u1", seed=1).astype(other)
        check(lambda a, b: [np.convolve(a, b), np.correlate(b, a, "same")], signal, taps)


def test_a_long_signal_is_a_window_times_the_taps():
    smooth, taps = kfuse.jit(lambda x, w: np.convolve(x, w, "same")), sample(9, "f8")
    for length in (5000, 3001, 4096, 777):
        x = sample(length, "f8")
        assert_near(smooth(x, taps), np.convolve(x, taps, "same"))
    assert smooth.traces == 2
    assert "sliding_window_view" in smooth.graph(x, taps) and "take" not in smooth.graph(x, taps)


def test_windows_of_changing_shapes():
    def function(x, k):
        twice = sliding_window_view(x, (2, 2), axis=(-1, 1))
        return sliding_window_view(x, (k, 2)), twice, sliding_window_view(x, k, 0)[::2].max(-1)

    traced = interpreted(function)
    for rows, k in [(5, 2), (7, 3), (9, 4), (4, 4), (6, 1), (8, 3)]:
        check(function, sample((rows, 4)), k, compiled=traced)
    with pytest.raises(ValueError, match="window shape cannot be larger"):
        traced(sample((3, 4)), 5)


@pytest.mark.parametrize(
    ("lengths", "window", "options"),
    [
        ((11,), (3,), {}),
        ((11,), (4,), {"stride": 3, "padding": 2, "dilation": 2, "groups": 2}),
        ((7, 8), (3, 2), {"stride": (2, 1), "padding": (1, 0), "dilation": [1, 2]}),
        ((6, 5), (3, 3), {"padding": 1, "groups": 4}),
        ((4, 5, 4), (2, 1, 3), {"stride": 2, "padding": (1, 0, 1)}),
    ],
)
def test_convolutions(lengths, window, options):
    rank, groups = len(lengths), options.get("groups", 1)
    x = sample((2, 4, *lengths), "f8")
    w, back = sample((8, 4 // groups, *window), "f8"), sample((4, 2, *window), "f8")
    got = interpreted(kfuse.conv)(x, w, **options)
    assert_near(got, getattr(F, f"conv{rank}d")(*tensors(x, w), **options))
    assert_same_bits(interpreted(kfuse.conv)(x[1], w, **options), got[1])
    options = options | {"output_padding": int(np.min(options.get("stride", 1))) - 1}
    want = getattr(F, f"conv_transpose{rank}d")(*tensors(x, back), **options)
    assert_near(interpreted(kfuse.conv_transpose)(x, back, **options), want)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("lengths", [(10,), (7, 8), (5, 6, 7)])
def test_pools(lengths, ceil_mode):
    x = sample((2, 3, *lengths), "f8") - 4
    theirs = [getattr(F, f"{kind}_pool{len(lengths)}d") for kind in ("max", "avg")]
    for window, options in [(2, {}), (3, {"stride": 2, "padding": 1})]:
        for ours, peer, own in [
            (kfuse.max_pool, theirs[0], {"dilation": 1}),
            (kfuse.max_pool, theirs[0], {"dilation": 2}),
            (kfuse.avg_pool, theirs[1], {"count_include_pad": True}),
            (kfuse.avg_pool, theirs[1], {"count_include_pad": False}),
        ]:
            every = options | own | {"ceil_mode": ceil_mode}
            assert_near(interpreted(ours)(x, window, **every), peer(*tensors(x), window, **every))


def test_a_layer_follows_changing_sizes():
    def layer(x, w, stride):
        y = kfuse.relu(kfuse.conv(x, w, stride=stride, padding=[(1, 0), (0, 2)]))
        return kfuse.avg_pool(kfuse.max_pool(y, 2), 2, stride=1)

    compiled, w = kfuse.jit(layer), sample((5, 3, 3, 3), "f8")
    for shape in [(2, 3, 12, 11), (4, 3, 14, 13), (3, 3, 13, 15)]:
        x = sample(shape, "f8")
        padded, weights = tensors(np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]), w)
        want = F.avg_pool2d(F.max_pool2d(F.conv2d(padded, weights, stride=2).relu(), 2), 2, 1)
        assert_near(compiled(x, w, 2), want)
    assert compiled.traces == 2
    assert_same_bits(compiled(x, w, 2), interpreted(layer)(x, w, 2))


def test_options_may_change_outside_jit():
    x, pool = sample((1, 2, 12), "f8"), interpreted(kfuse.max_pool)
    for window, stride in [(2, 1), (3, 2), (np.int64(4), 3)]:
        assert_near(pool(x, window, stride=stride), F.max_pool1d(*tensors(x), window, stride))
    assert_near(kfuse.max_pool(x, 3), F.max_pool1d(*tensors(x), 3))


def test_types_promote_as_in_numpy():
    x, w = sample((1, 2, 6), "i2"), sample((3, 2, 2), "u1")
    want = F.conv1d(*tensors(x, w)).numpy()
    assert_close(interpreted(kfuse.conv)(x, w), want.astype("i2"))
    assert_close(interpreted(kfuse.conv)(x, w.astype("f2")), want.astype("f4"))
    assert_close(interpreted(kfuse.max_pool)(x, 2), x.reshape(1, 2, 3, 2).max(-1))
    assert_close(interpreted(kfuse.avg_pool)(x, 2), x.reshape(1, 2, 3, 2).mean(-1))
    assert interpreted(kfuse.avg_pool)(x.astype(BFLOAT16), 2).dtype == BFLOAT16


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: kfuse.conv(x, w[:, :3]), r"f32\[1, 4, 5, 5\].*4 channels.*take 3"),
        (lambda x, w: kfuse.conv(x, w[:5, :2], groups=2), "5 output channels.*2 groups"),
        (lambda x, w: kfuse.conv(x, w, dilation=3), "window of 3 with dilation 3 does not fit"),
        (lambda x, w: kfuse.conv(x, w, stride=0), "stride must be from 1"),
        (lambda x, w: kfuse.conv(x, w, stride=(1, 1, 1)), "`stride` has 3 entries"),
        (lambda x, w: kfuse.conv(x, w, padding="same"), "padding"),
        (lambda x, w: kfuse.conv_transpose(x, w), r"f32\[6, 4, 3, 3\].*channels"),
        (lambda x, w: kfuse.max_pool(x, 6), r"f32\[1, 4, 5, 5\].*window of 6 does not fit"),
        (lambda x, w: kfuse.avg_pool(x, 2, padding=-1), "padding cannot be negative"),
        (lambda x, w: kfuse.avg_pool(x, 2.5), "window"),
    ],
)
def test_what_does_not_fit_is_named(call, message):
    with pytest.raises(kfuse.GraphError, match=message):
        interpreted(call)(sample((1, 4, 5, 5)), sample((6, 4, 3, 3)))
