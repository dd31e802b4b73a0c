"""Decoding token by token gives exactly the logits of one whole pass."""

import numpy as np
import onnx
import onnx.parser
import onnx.reference
from support import assert_same_bits, sample

import kfuse

# One layer of a GPT with two heads, which takes and gives its keys and values.
STEP = """
<ir_version: 8, opset_import: ["" : 17]>
step (int64[new] tokens, int64[new] positions, float[2, past, 16] keys, float[2, past, 16] values)
    => (float[new, 50] logits, float[2, total, 16] all_keys, float[2, total, 16] all_values)
    <int64[3] heads = {0, 6, 16}, int64[2] rows = {0, 32}, int64[1] last = {1}, int64 zero = {0},
     int64 one = {1}, float scale = {0.25}, float masked = {-1e30}>
{
    word = Gather(words, tokens)
    place = Gather(places, positions)
    x = Add(word, place)
    normed = LayerNormalization(x, gain)
    qkv = MatMul(normed, to_qkv)
    split = Reshape(qkv, heads)
    by_head = Transpose<perm = [1, 0, 2]>(split)
    q, k, v = Split(by_head)
    all_keys = Concat<axis = 1>(keys, k)
    all_values = Concat<axis = 1>(values, v)
    columns = Transpose<perm = [0, 2, 1]>(all_keys)
    products = MatMul(q, columns)
    scores = Mul(products, scale)
    shape = Shape(all_keys)
    total = Gather(shape, one)
    every = Range(zero, total, one)
    own = Unsqueeze(positions, last)
    is_past = LessOrEqual(every, own)
    causal = Where(is_past, scores, masked)
    weights = Softmax(causal)
    mixed = MatMul(weights, all_values)
    by_token = Transpose<perm = [1, 0, 2]>(mixed)
    joined = Reshape(by_token, rows)
    y = Add(x, joined)
    wide = MatMul(y, up)
    active = Tanh(wide)
    logits = MatMul(active, down)
}
"""
SHAPES = {
    "words": (50, 32),
    "places": (270, 32),
    "gain": (32,),
    "to_qkv": (32, 96),
    "up": (32, 1100),
    "down": (1100, 50),
}


def test_steps_give_the_bits_of_one_pass_across_classes_of_sizes(tmp_path):
    model = onnx.parser.parse_model(STEP)
    for seed, (name, shape) in enumerate(SHAPES.items()):
        weights = sample(shape, seed=seed) / (8 if len(shape) > 1 else 2)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "step.onnx")
    program = kfuse.load(tmp_path / "step.onnx")
    tokens, empty = np.random.default_rng(0).integers(0, 50, 270), np.zeros((2, 0, 16), "f4")

    def feed(start, stop, keys=empty, values=empty):
        given = {"tokens": tokens[start:stop], "positions": np.arange(start, stop)}
        return given | {"keys": keys, "values": values}

    whole = program(**feed(0, 270))
    want = onnx.reference.ReferenceEvaluator(model).run(None, feed(0, 270))
    for got, expected in zip(whole.values(), want, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)

    # The classes end at 15 and at 255.
    for prompt in (3, 250):
        logits, *past = program(**feed(0, prompt)).values()
        rows = [logits]
        for position in range(prompt, 270):
            logits, *past = program(**feed(position, position + 1, *past)).values()
            rows.append(logits)
        assert_same_bits([np.concatenate(rows), *past], whole)
