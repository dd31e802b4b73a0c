"""`load` and `parse`: `.kf` text and ONNX models."""

import pickle

import numpy as np
import onnx
import onnx.parser
import pytest
from support import assert_close, assert_same_bits, sample

import kfuse

TEXT = """
size m
input x: f32[n, 4]
input k: f32[]
output y = x * k
output tail = sum(x[1:], axis=1) + m
"""


def test_a_file_is_called_by_position_or_by_name(tmp_path):
    (tmp_path / "g.kf").write_text(TEXT)
    program, x = kfuse.load(tmp_path / "g.kf"), sample((3, 4))
    want = {"y": x * 2, "tail": x[1:].sum(1) + 5}
    assert_close(program(x, 2, sizes={"m": 5}), want)
    out = np.empty_like(x)
    assert program(k=2.0, x=x, sizes={"m": 5}, out={"y": out, "tail": None})["y"] is out
    held = program(kfuse.to_device(x), 2, sizes={"m": 5})
    assert list(held) == ["y", "tail"] and isinstance(held["y"], kfuse.DeviceArray)
    assert_close([out, held], [want["y"], want])
    assert program.outputs["tail"] == kfuse.Port(np.dtype("f4"), ("n - 1",))
    assert "kernel void" in program.source(n=3) and "tail" in program.explain()
    assert kfuse.parse(program.graph()).inputs == program.inputs


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((3, 4))}, r'`x` holds f64.*x\.astype\("float32"\)'),
        ({"x": [[1.0], [2.0, 3.0]]}, "input `x`"),
        ({"x": sample((3, 5))}, r"shape \[3, 5\]"),
        ({"kk": 1.0}, "no input `kk`; did you mean `k`"),
        ({"sizes": {}}, "size `m`"),
        ({"sizes": {"m": -1}}, "`m`"),
        ({"sizes": 3}, "`sizes` is a dict"),
        ({"out": {"tial": sample(3)}}, "no output `tial`; did you mean `tail`"),
        ({"out": {"y": sample(3)}}, "`y`"),
    ],
)
def test_a_bad_call_says_what_is_wrong(arguments, message, interpret):
    program = kfuse.parse(TEXT, interpret=interpret)
    with pytest.raises(kfuse.InputError, match=message):
        program(**{"x": sample((3, 4)), "k": 1.0, "sizes": {"m": 1}} | arguments)


def test_a_bad_file_is_named(tmp_path):
    (tmp_path / "g.kf").write_text("input x: f32[n]\noutput y = expp(x)")
    with pytest.raises(kfuse.GraphError, match=r"g\.kf: line 2.*`exp`"):
        kfuse.load(tmp_path / "g.kf")
    for name in ("junk.kf", "junk.onnx"):
        (tmp_path / name).write_bytes(b"\xff" * 9)
        with pytest.raises(kfuse.FileError, match=name):
            kfuse.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        kfuse.load(tmp_path / "absent.kf")


def test_an_index_out_of_range_is_an_index_error():
    program = kfuse.parse("input x: f32[3]\ninput i: i64[2]\noutput y = x[i]")
    with pytest.raises(IndexError, match="index 7"):
        program([1, 2, 3], [0, 7])


def test_too_large_a_result_is_a_memory_error():
    program = kfuse.parse("size n\noutput y = arange(n)", interpret=True)
    with pytest.raises(kfuse.OutOfMemoryError):
        program(sizes={"n": 2**47})


def model(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>\n' + text)


@pytest.mark.parametrize("external", [False, True])
def test_an_onnx_model_runs_and_pickles(tmp_path, external):
    proto = model("g (float[n, 4] x) => (float[n, 3] y) { h = MatMul(x, w) y = Relu(h) }")
    w, x = sample((4, 3), seed=1), sample((5, 4))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, size_threshold=0)
    program = kfuse.load(tmp_path / "m.onnx")
    assert_close(program(x), {"y": np.maximum(x @ w, 0)})
    if not external:
        (tmp_path / "m.onnx").unlink()
    assert_same_bits(pickle.loads(pickle.dumps(program))(x=x), program(x))


def test_an_onnx_input_may_decide_shapes(tmp_path):
    text = "g (float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    onnx.save(model(text), tmp_path / "m.onnx")
    program, x = kfuse.load(tmp_path / "m.onnx", interpret=True), sample(6)
    for shape in ([2, 3], [3, 2], [2, 3]):
        assert_same_bits(program(x, shape), x.reshape(shape))


@pytest.mark.parametrize("interpret", [False, True])
def test_an_onnx_input_overrides_its_initializer(tmp_path, interpret):
    text = """g (float[n] x, float[m] k, int64[1] axes) => (float[a, b] y)
        <float[1] k = {2}, int64[1] axes = {0}> { h = Mul(x, k) y = Unsqueeze(h, axes) }"""
    onnx.save(model(text), tmp_path / "m.onnx")
    program, x = kfuse.load(tmp_path / "m.onnx", interpret=interpret), sample(6)
    assert list(program.inputs) == ["x"]
    assert_same_bits([program(x, k=x), program(x)], [(x * x)[None], (x * 2)[None]])
    if not interpret:
        return
    assert_same_bits(program(x, k=[5], axes=[1]), (x * 5)[:, None])
    stream = kfuse.Stream(program, "n", rows=4)
    assert_same_bits([stream(x, k=x), stream(x)], [(x * x)[None], (x * 2)[None]])
    batches = [{"x": part, "k": part} for part in np.split(x, 2)]
    assert_same_bits(stream.run_batches(batches, axes=[1]), (x * x)[:, None])
    with pytest.raises(kfuse.InputError, match="`axes`"):
        stream.run_batches([{"x": x, "axes": [1]}])


@pytest.mark.parametrize("interpret", [False, True])
def test_the_data_gives_the_length_of_an_output(interpret):
    text = "input x: f32[n]; size k = sum(x > 0); output y = x[x > 0]; output z = -x"
    program = pickle.loads(pickle.dumps(kfuse.parse(text, interpret=interpret)))
    assert program.outputs["y"].shape == ("k",) and "finds" in program.explain()
    x = sample((300,))
    program(x)
    builds = program.builds
    for shifted in (x, x - 100, x + 100, np.where(x > 0, np.nan, -x)):
        assert_same_bits(program(shifted)["y"], shifted[shifted > 0])
    assert program.builds == builds
    assert_same_bits(np.asarray(program(kfuse.to_device(x))["y"]), x[x > 0])

    z = np.zeros_like(x)
    for wrong in (np.zeros(1, "f4"), np.zeros(1, "f8")):
        with pytest.raises(kfuse.InputError, match="`y` is "):
            program(x, out={"y": wrong, "z": z})
        assert not z.any() and not wrong.any()
    y = np.zeros((x > 0).sum(), "f8")
    program(x, out={"y": y, "z": z})
    assert_same_bits([y, z], [x[x > 0].astype("f8"), -x])
    with pytest.raises(kfuse.InputError, match="`k` is found from the data"):
        program(x, sizes={"k": 3})
