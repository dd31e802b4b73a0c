"""Runs in batches, against one whole run."""

import numpy as np
import pytest
import torch
from support import assert_same_bits, interpreted, sample

import kfuse

TEXT = """
input x: f32[n, 4]
input w: f32[4]
output y = exp(x) * w
output total = sum(x * w, axis=0)
"""
X, W = sample((2500, 4)), sample(4, seed=1)


def scaled(x, w, k=1.0):
    return {"y": np.exp(x) * w * k, "mean": (x * w).sum(0) / x.shape[0]}


def test_a_mapped_file_streams_into_a_file(tmp_path, capfd):
    np.save(tmp_path / "x.npy", X)
    stream = kfuse.Stream(kfuse.parse(TEXT), "n", rows=1024, progress=True)
    got = stream(np.load(tmp_path / "x.npy", mmap_mode="r"), W, out={"y": tmp_path / "y.npy"})
    want = kfuse.parse(TEXT, interpret=True)(X, W)
    assert_same_bits([got, np.load(tmp_path / "y.npy")], [want, want["y"]])
    assert "100%" in capfd.readouterr().err


def test_a_data_loader_feeds_a_function():
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(X))
    loader = torch.utils.data.DataLoader(dataset, batch_size=700)
    got = kfuse.Stream(kfuse.jit(scaled), "x").run_batches(loader, w=W, k=0.5)
    assert_same_bits(got, interpreted(scaled)(X, W, 0.5))


@pytest.mark.parametrize("rows", [1, 7, 1024, 10**6])
@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X), X[::-2], X[:0]], ids="C F step empty".split()
)
def test_whole_arrays_in_any_layout(x, rows):
    function, out = interpreted(scaled), np.empty(x.shape, "f4")
    got = kfuse.Stream(function, "x", rows=rows)(x, W, out={"y": out})
    assert got["y"] is out
    assert_same_bits(got, function(x, W))


def test_batches_of_any_form_and_length():
    function = interpreted(lambda a, b: (a * b, (a + b).sum(1), a.max(1)))
    a, b, cuts = X.T, X.T[::-1], [1, 1, 900, 2499]
    pieces = list(zip(np.split(a, cuts, 1), np.split(b, cuts, 1), strict=True))
    stream = kfuse.Stream(function, ["a", "b"], axis=-1)
    for batches in (pieces, iter(pieces), ({"b": b, "a": a, "other": 0} for a, b in pieces)):
        assert_same_bits(stream.run_batches(batches), function(a, b))


@pytest.mark.parametrize("compile", [interpreted, kfuse.jit])
def test_group_sums_have_the_bits_of_numpy(compile):
    def group_sums(x, key):
        sums = np.zeros_like(x, shape=(7, 4))
        np.add.at(sums, key, x)
        return sums, np.histogram(x, 10, (-2, 2))[0]

    key = np.arange(len(X)) ** 2 % 7
    stream = kfuse.Stream(compile(group_sums), ["x", "key"], rows=700)
    assert_same_bits(stream(X, key), group_sums(X, key))
    once = zip(np.split(X, 5), np.split(key, 5), strict=True)
    assert_same_bits(stream.run_batches(once), group_sums(X, key))
    with pytest.raises(kfuse.OutOfRangeError, match="index 7 "):
        stream(X, np.append(key[1:], 7))


def test_a_length_that_the_data_gives_takes_a_pass():
    def counts(key):
        return np.bincount(key, minlength=3), np.histogram(key, 4)[0]

    key = np.arange(1000) ** 2 % 37
    stream = kfuse.Stream(interpreted(counts), "key", rows=300)
    assert_same_bits([stream(key), stream.run_batches(np.split(key, 4))], [counts(key)] * 2)
    with pytest.raises(kfuse.UnsupportedError, match="2 passes"):
        stream.run_batches(iter(np.split(key, 4)))
    with pytest.raises(kfuse.UnsupportedError, match="orders the rows"):
        kfuse.Stream(interpreted(lambda key: np.sort(key)), "key")(key)


def test_a_generator_may_refill_one_buffer():
    def batches():
        buffer = np.empty_like(X[:500])
        for part in np.split(X, 5):
            buffer[:] = part
            yield buffer

    function = interpreted(scaled)
    assert_same_bits(kfuse.Stream(function, "x").run_batches(batches(), w=W), function(X, W))


def test_a_sink_gets_the_rows():
    program, parts = kfuse.parse(TEXT, interpret=True), []
    rest = kfuse.Stream(program, "n").run_batches(np.split(X, 5), parts.append, w=W)
    assert list(rest) == ["total"] and len(parts) > 1
    assert_same_bits([np.concatenate([part["y"] for part in parts]), rest], program(X, W))


def test_several_passes_need_batches_that_come_again():
    function = interpreted(lambda x: x - x.mean(0))
    stream = kfuse.Stream(function, "x", rows=1024)
    assert_same_bits([stream(X), stream.run_batches(np.split(X, 5))], [function(X)] * 2)
    with pytest.raises(kfuse.Error, match="pass"):
        stream.run_batches(iter(np.split(X, 5)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumsum(0), "cumulative_sum"),
        (lambda x: x / len(x), "very number of rows"),
        (lambda x: x * (1 / x.shape[0]), "fraction of the number of rows"),
        (lambda x: x * 2 if x.shape[0] < 1000 else x * 3, "goes another way"),
        (lambda x: np.exp(x, out=x), "must return"),
        (lambda x: (x, x + 1), "batched argument itself"),
    ],
)
def test_what_cannot_be_streamed_is_refused(function, message):
    with pytest.raises(kfuse.UnsupportedError, match=message):
        kfuse.Stream(interpreted(function), "x").run_batches(np.split(X, 5))


def test_bad_batches_are_named(tmp_path):
    stream = kfuse.Stream(interpreted(scaled), "x")
    for batches in ([], [(X, X)], [X, X.astype("f8")], [X, X[:, :3]]):
        with pytest.raises(kfuse.InputError):
            stream.run_batches(batches, w=W)
    with pytest.raises(kfuse.InputError, match="no array for `xs`; did you mean `x`"):
        kfuse.Stream(interpreted(scaled), "xs")(X, W)
    with pytest.raises(kfuse.InputError, match="differs from the first in a number"):
        batches = [{"x": X, "k": k} for k in (1.0, 2.0)]
        kfuse.Stream(interpreted(lambda b: b["x"] * b["k"]), "b").run_batches(batches)
    with pytest.raises(kfuse.InputError, match="only .npy"):
        stream(X, W, out={"y": tmp_path / "y.npz"})
    with pytest.raises(kfuse.InputError, match="apart from the inputs"):
        stream(X, W, out={"y": X})


def test_an_exception_ends_the_run_and_leaves_no_file(tmp_path):
    def batches():
        yield X
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kfuse.Stream(interpreted(scaled), "x").run_batches(batches(), w=W)
    indices = np.arange(9)
    stream = kfuse.Stream(interpreted(lambda i, table: table[i]), "i", rows=2)
    (tmp_path / "y.npy").write_text("earlier")
    with pytest.raises(IndexError, match="index 4"):
        stream(indices, W, out=tmp_path / "y.npy")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("mapped", [False, True])
def test_a_bad_index_leaves_the_callers_array_alone(tmp_path, mapped):
    out = np.memmap(tmp_path / "y", "f4", "w+", shape=4) if mapped else np.zeros(4, "f4")
    stream = kfuse.Stream(interpreted(lambda i, table: table[i]), "i", rows=1)
    with pytest.raises(IndexError):
        stream(np.arange(1, 5), W, out=out)
    assert not out.any()
    assert stream(np.arange(4), W, out=out) is out and (out == W).all()


def test_data_may_be_cut_anew_but_may_not_change_between_passes():
    class Loader:
        def __init__(self, *passes):
            self.passes = iter(passes)

        def __iter__(self):
            return iter(next(self.passes))

    function = interpreted(lambda x: x - x.mean(0))
    stream = kfuse.Stream(function, "x")
    assert_same_bits(stream.run_batches(Loader(np.split(X, 5), np.split(X, 2))), function(X))
    for second in (X[::-1], X * 2, X[1:]):
        with pytest.raises(kfuse.InputError, match="changed between passes"):
            stream.run_batches(Loader([X], [second]))


@pytest.mark.parametrize("order", "CF")
def test_an_array_that_is_rewritten_during_a_run_spoils_no_file(tmp_path, monkeypatch, order):
    x = X.copy(order)

    def rewrite(_bar, _rows):
        x[0] += 1

    monkeypatch.setattr("tqdm.tqdm.update", rewrite)
    stream = kfuse.Stream(interpreted(lambda x: x - x.mean(0)), "x", rows=1024, progress=True)
    (tmp_path / "y.npy").write_text("earlier")
    with pytest.raises(kfuse.InputError, match="changed between passes"):
        stream(x, out=tmp_path / "y.npy")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("x", [X, X[:0]], ids=["rows", "empty"])
def test_a_file_keeps_its_permissions_and_links(tmp_path, x):
    real, soft, hard = (tmp_path / f"{name}.npy" for name in ("real", "soft", "hard"))
    stream = kfuse.Stream(interpreted(lambda x: x + 1), "x")
    soft.symlink_to(real.name)
    stream(W, out=soft)
    real.chmod(0o640)
    stream(W, out=soft)
    hard.hardlink_to(real)
    stream(x, out=soft)[...] *= 2
    assert soft.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert_same_bits(np.load(hard), (x + 1) * 2)
    with pytest.raises(FileNotFoundError, match="absent"):
        stream(x, out=tmp_path / "absent/y.npy")
    with pytest.raises(kfuse.InputError, match="two results"):
        kfuse.Stream(interpreted(lambda x: (x + 1, x + 2)), "x")(x, out=(real, soft))
