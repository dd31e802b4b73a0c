"""Streams over Dask arrays, against one whole run."""

import collections
import itertools
import pickle

import dask
import dask.array as da
import numpy as np
import onnx
import onnx.parser
import pytest
from dask.distributed import Client, LocalCluster
from processes import in_process
from support import BFLOAT16, assert_same_bits, interpreted, leaves, sample

import kfuse

N = 5300
X, W = sample((N, 3)), sample(3, seed=1)
KEY = np.arange(N) ** 2 % 7
CHUNKS = {
    "whole": (-1, -1),
    "blocks": (1024, -1),
    "even": (700, -1),
    "columns": (1500, (2, 0, 1)),
    "uneven": ((0, 1, 1022, 1, 0, 0, 1, 3000, 511, 763, 1, 0), -1),
}


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def computed(results):
    return dask.compute(results)[0]


def sent(results):
    """Computes them from the pickle that would take them to a cluster."""
    return computed(pickle.loads(pickle.dumps(results)))


def check(function, along, args, chunks, **options):
    """Those of `args` that have `chunks` are Dask arrays. Gives the lazy results."""
    compiled = interpreted(function)
    lazy = [x if c is None else da.from_array(x, c) for x, c in zip(args, chunks, strict=True)]
    got, want = kfuse.Stream(compiled, along, **options).run_dask(*lazy), compiled(*args)
    for a, b in zip(leaves(got), leaves(want), strict=True):
        assert isinstance(a, da.Array) and a.dtype == b.dtype
        assert all(n == m or np.isnan(n) for n, m in zip(a.shape, b.shape, strict=True))
    assert_same_bits(sent(got), want)
    return got


def sums(x, w):
    return x * w, (x * w).sum(0), x.sum(), (1 + x / 99).prod(0), x.astype("f8").mean()


def unordered(x, w):
    ties = np.round(x)
    counts = (x > 0).astype("i4")
    return ties.argmax(0), ties.T.argmin(), x.max(), (x > 9).any(0), counts.T @ counts


def passes(x, w):
    return {"y": (x - x.mean(0)) * w, "var": x.var(0), "p": kfuse.softmax(x[:, 0])}


def positions(x, w):
    return x.reshape(-1) * np.arange(x.size, like=x) / x.shape[0], x.T


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
@pytest.mark.parametrize("function", [sums, unordered, passes, positions])
def test_any_chunks_give_the_bits_of_a_whole_run(function, chunks):
    check(function, "x", [X, W], [chunks, None], rows=2048)


def scatters(x, key):
    sums, last, most = (np.ones_like(x, shape=(8, 3)) for _ in range(3))
    np.add.at(sums, key, x)
    last[key] = x
    np.maximum.at(most, key, x)
    counts, odd = (np.full_like(key, 5, shape=8) for _ in range(2))
    np.add.at(counts, key, 1)
    np.multiply.at(odd, key, 2 * key + 1)
    some, every = np.zeros_like(key, bool, shape=8), np.ones_like(key, bool, shape=8)
    np.add.at(some, key, x[:, 0] > 6)
    np.multiply.at(every, key, x[:, 0] < 6)
    return sums, last, most, counts, odd, some, every, x - sums[key]


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
def test_scatters_have_numpys_bits(chunks):
    got = check(scatters, ["x", "key"], [X, KEY], [chunks, 1900], rows=1000)
    assert_same_bits(computed(got[:3]), scatters(X, KEY)[:3])


@pytest.mark.parametrize("seed", range(8))
def test_random_chunks_of_many_blocks(seed):
    # Rows of 1024 elements or of 512 times 3 need few of them for a deep tree of sums.
    rng = np.random.default_rng(seed)
    x = sample((rng.integers(30, 70), [1024, 1536][seed % 2]), seed=seed)
    ends = np.sort(rng.integers(0, len(x), 40))
    chunks = tuple(np.diff([0, *ends, len(x)]).tolist())
    check(lambda x: (x.sum(), x.argmax()), "x", [x], [(chunks, -1)], rows=seed + 1)


@pytest.mark.parametrize("rows", [0, 1, 40])
def test_few_rows_in_chunks_of_one(rows):
    check(sums, "x", [X[:rows], W], [1, 1])
    check(scatters, ["x", "key"], [X[:rows], KEY[:rows]], [1, None])


def test_special_values_and_types():
    x = np.full((3000, 4), -np.inf, "f4")
    x[[1100, 2900], 1], x[:, 2], x[2500:, 3] = np.nan, -0.0, 7
    check(lambda x: (x.argmax(0), x.argmin(0), x.sum(0), x.min(0)), "x", [x], [500])
    for dtype in ("?", "u1", "f2", BFLOAT16, ">f8"):
        check(lambda x: (x.sum(), x.max(0), x + x), "x", [X.astype(dtype)], [(1300, 2)])
    check(lambda x: (x.sum(), x.sum(0), x + x), "x", [X[:, :0]], [700])


def test_a_loop_runs_on_each_row():
    def halved(x):
        y = kfuse.fori_loop(0, 3, lambda i, y: y / 2 + i, x)
        return y, y.sum(0)

    check(halved, "x", [X[:2100]], [900])


def test_arguments_in_structures_and_with_chunks_of_their_own():
    def weigh(pair, w, k):
        return (pair["a"] * pair["b"] * w[:, None] * k).sum(1), pair["a"] + 1, w

    a, b, w = da.from_array(X.T, (2, 2000)), da.from_array(X.T[::-1], 3000), da.from_array(W, 1)
    stream = kfuse.Stream(interpreted(weigh), "pair", axis=-1)
    got = stream.run_dask({"a": a, "b": b}, w, k=0.5)
    assert got[1].chunks == ((3,), (2000, 1000, 1000, 1300)) and got[2] is w
    assert_same_bits(computed(got), interpreted(weigh)({"a": X.T, "b": X.T[::-1]}, W, 0.5))


def test_a_length_that_the_data_gives_is_unknown_to_dask():
    got = check(lambda key: (np.bincount(key), np.histogram(key, 4)[0]), "key", [KEY], [900])
    assert np.isnan(got[0].shape[0]) and got[1].shape == (4,)
    # It also decides how many elements a row adds to a sum.
    for w in (W, abs(W), np.array([1, -1, 1], "f4")):
        check(lambda x, w: (x[:, :1] * w[w > 0]).sum(), "x", [X, w], [700, 2])


def test_a_program_whose_rows_are_several_steps_or_in_no_input():
    text = "input x: f32[3 * n]; input k: f32[n]; y = reshape(x, [n, 3]) * k[:, None]\n"
    program = kfuse.parse(text + "output z = reshape(y, [-1]); output s = sum(y)", interpret=True)
    got = kfuse.Stream(program, "n").run_dask(da.from_array(X.ravel(), 4000), k=X[:, 0])
    assert got["z"].chunks == ((3999, 3999, 4002, 3900),)
    assert_same_bits(computed(got), program(X.ravel(), X[:, 0]))

    text = "size n; output y = sin(f32(arange(n))); output s = sum(y)"
    program = kfuse.parse(text, interpret=True)
    got = kfuse.Stream(program, "n", rows=2000).run_dask(sizes={"n": N})
    assert got["y"].chunks == ((2000, 2000, 1300),)
    assert_same_bits(computed(got), program(sizes={"n": N}))


def test_workers_get_captured_arrays_and_a_models_overrides(tmp_path):
    x, table = da.from_array(X, (2000, -1)), sample((7, 3))
    function = interpreted(lambda x, key: ((x * table[key]).var(0), x + np.float32(0.1) * W))
    got = kfuse.Stream(function, ["x", "key"]).run_dask(x, KEY)
    want = function(X, KEY)
    table += 1
    assert_same_bits(sent(got), want)

    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[n] x, float[m] k, int64[1] axes) => (float[a, b] y)
        <float[1] k = {2}, int64[1] axes = {0}> { h = Mul(x, k) y = Unsqueeze(h, axes) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    stream = kfuse.Stream(kfuse.load(tmp_path / "m.onnx", interpret=True), "n")
    assert_same_bits(sent(stream.run_dask(x[:, 0])), (X[:, 0] * 2)[None])
    got = stream.run_dask(x[:, 0], k=x[:, 1], axes=da.ones(1, dtype="i8"))
    assert_same_bits(sent(got), (X[:, 0] * X[:, 1])[:, None])


def test_only_what_is_asked_for_is_computed():
    read = []

    def block(block_id):
        read.append(block_id[0])
        return X[:1000]

    x = da.map_blocks(block, chunks=((1000,) * 50, (3,)), meta=X[:0])
    y, total = kfuse.Stream(interpreted(lambda x: (x * 2, x.sum())), "x").run_dask(x)
    assert read == [] and y.chunks == x.chunks
    assert_same_bits(y[7000:8000].compute(), X[:1000] * 2)
    assert read == [7]

    huge = da.zeros((2**36, 4), chunks=(2**32, 4), dtype="f4")
    assert kfuse.Stream(interpreted(passes), "x").run_dask(huge, 2.0)["y"].chunks == huge.chunks


def test_blocks_wait_for_each_other_only_where_order_matters():
    def reads(function):
        """How many chunks the last block's task needs, and the most bytes in a partial result."""
        x = da.from_array(np.tile(X[:2048], (8, 1)), (2048, -1))
        graph = dict(kfuse.Stream(interpreted(function), "x").run_dask(x).dask)
        tasks = [key for key in graph if key[0].startswith(("kfuse-fold", "kfuse-chain"))]
        needed, _ = dask.optimization.cull(graph, [max(tasks, key=lambda key: key[1])])
        assert len(tasks) == 8
        assert max(len(pickle.dumps(partial)) for partial in dask.get(graph, tasks)) < 500
        return sum(key[0] == x.name for key in needed)

    def scatter(x, dtype):
        target = np.zeros_like(x, dtype, shape=2)
        np.add.at(target, (x > 0).astype("i4"), x.astype(dtype))
        return target

    assert reads(lambda x: x.sum(0)) == reads(lambda x: scatter(x, "i4")) == 1
    assert reads(lambda x: scatter(x, "f4")) == 8


@pytest.mark.parametrize("function", [lambda x: x.cumsum(0), lambda x: x.T @ x, lambda x: x[1:]])
def test_what_a_stream_refuses_is_refused_alike(function):
    stream, errors = kfuse.Stream(interpreted(function), "x"), []
    for run, x in [(stream, X), (stream.run_dask, da.from_array(X))]:
        with pytest.raises(kfuse.UnsupportedError, match="cannot run in batches") as caught:
            run(x)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_bad_arguments_are_refused_before_any_work():
    run, x = kfuse.Stream(interpreted(lambda a, b: a + b), ["a", "b"]).run_dask, da.from_array(X)
    with pytest.raises(kfuse.InputError, match="unknown size.*compute_chunk_sizes"):
        run(x[x[:, 0] > 0], x)
    with pytest.raises(kfuse.InputError, match="one number of rows"):
        run(x, x[1:])
    with pytest.raises(kfuse.InputError, match="no `out`"):
        run(x, x, out=np.empty_like(X))
    with pytest.raises(kfuse.UnsupportedError, match="MaskedArray"):
        run(x, da.ma.masked_less(x, 0))
    with pytest.raises(kfuse.UnsupportedError, match="complex"):
        run(x, x * 1j)
    with pytest.raises(kfuse.InputError, match="no elements|empty"):
        kfuse.Stream(interpreted(lambda x: x.max()), "x").run_dask(x[:0])


def test_bad_blocks_are_errors_of_the_computation():
    run, x = kfuse.Stream(interpreted(lambda x: x.sum()), "x").run_dask, da.from_array(X, 2048)
    with pytest.raises(kfuse.InputError, match="`x` holds f64"):
        run(x.map_blocks(np.float64, meta=X[:0])).compute()
    with pytest.raises(kfuse.InputError, match="`x` has shape"):
        run(x.map_blocks(lambda block: block[1:], meta=X[:0])).compute()
    key = da.from_array(np.append(KEY[1:], 8), 2048)
    with pytest.raises(kfuse.OutOfRangeError, match="index 8 "):
        computed(kfuse.Stream(interpreted(scatters), ["x", "key"]).run_dask(x, key))
    with pytest.raises(kfuse.InputError, match="negative powers"):
        kfuse.Stream(interpreted(lambda k: (k ** (k - 1)).sum()), "k").run_dask(key).compute()


def test_an_ordinary_call_computes_a_dask_array_whole():
    function, x = interpreted(sums), da.from_array(X, 1000)
    for run in (function, kfuse.Stream(function, "x")):
        got = run(x, W)
        assert type(got[0]) is np.ndarray
        assert_same_bits(got, function(X, W))
        with pytest.raises(kfuse.UnsupportedError, match="MaskedArray"):
            run(da.ma.masked_less(x, 0), W)


def test_kfuse_needs_no_dask_and_laying_out_a_run_no_device():
    code = """
        import sys
        stream = kfuse.Stream(kfuse.parse("input x: f32[n]; output s = sum(x)"), "n")
        print("dask" in sys.modules)
        total = stream.run_dask(np.ones(5, "f4"))["s"]
        print(total.shape, refusal(total.compute).split()[0])
    """
    assert in_process(code, KFUSE_DEVICE="no such device") == ["False", "() DeviceError"]


def statistics(x, key):
    sums = np.zeros_like(x, shape=(7, 3))
    np.add.at(sums, key, x)
    return x - x.mean(0), x.argmax(0), sums


@pytest.mark.parametrize(("workers", "rows"), [(1, 4096), (2, 2000)])
def test_a_cluster_of_any_size_gives_the_bits_of_a_whole_run(workers, rows):
    x, key = sample((16384, 3)), np.arange(16384) ** 2 % 7
    chunks = np.split(x, range(rows, len(x), rows))
    stream = kfuse.Stream(kfuse.jit(statistics), ["x", "key"], rows=2048)
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        # Neighbours on different workers, so that partial results and rows beside cuts must travel.
        names = list(client.nthreads())
        places = zip(chunks, itertools.cycle(names))
        held = [(client.scatter(chunk, workers=name), chunk.shape) for chunk, name in places]
        lazy = da.concatenate([da.from_delayed(*pair, "f4") for pair in held])
        # Left to itself, the scheduler may give every block to one worker.
        turns = collections.defaultdict(lambda: itertools.cycle(names))
        with dask.annotate(workers=lambda task: [next(turns[dask.utils.key_split(task)])]):
            results = stream.run_dask(lazy, key)
        (got,) = dask.compute(results, scheduler=client, optimize_graph=False)
        logs = client.run(lambda dask_worker: list(dask_worker.state.log))
    assert_same_bits(got, interpreted(statistics)(x, key))
    ran = [[str(entry[0]) for entry in log if "executing" in entry] for log in logs.values()]
    assert len(ran) == workers and all(any("kfuse-fold" in key for key in keys) for keys in ran)
