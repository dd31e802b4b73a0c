"""Random calls of `einsum`, traced and in the language, against NumPy's answers and refusals."""

import random

import numpy as np
import pytest
from differential import difference
from support import assert_close, interpreted, sample

import kfuse

LENGTHS = {"i": 2, "j": 3, "k": 4, "B": 3, "z": 0}


def random_call(seed):
    """Subscripts and operands. A good third of the calls are wrong in some way."""
    rng = random.Random(seed)
    dtype = rng.choice(["f8", "f4", "i1", "u4", "i8", "?"])
    terms, operands = [], []
    for number in range(rng.choice([1, 2, 2, 3, 4])):
        parts = rng.choices(list(LENGTHS), [9, 9, 9, 4, 1], k=rng.randrange(4))
        shapes = [(rng.choices([LENGTHS[part], 1, 5], [40, 4, 1])[0],) for part in parts]
        if rng.random() < 0.25:
            place = rng.randint(0, len(parts))
            parts.insert(place, "...")
            shapes.insert(place, rng.choice([(), (2,), (1,), (3, 2), (3, 1)]))
        terms.append("".join(parts))
        operands.append(sample(sum(shapes, ()), dtype, seed + number))
    text = ",".join(terms)
    if rng.random() < 0.7:
        output = [part for part in (*LENGTHS, "...") if part in text and rng.random() < 0.6]
        text += "->" + "".join(rng.sample(output, len(output)))
    if rng.random() < 0.2:
        place = rng.randint(0, len(text))
        text = text[:place] + rng.choice([*"i q,.->1 ", "...", "->"]) + text[place:]
    return text, operands


def in_the_language(text, operands):
    """With a named size for each length of 3."""
    names = [f"x{i}" for i in range(len(operands))]
    shapes = [str(list(x.shape)).replace("3", "n") for x in operands]
    inputs = [f"input {name}: {x.dtype}{dims}" for name, x, dims in zip(names, operands, shapes)]
    source = "\n".join([*inputs, f"output y = einsum('{text}', {', '.join(names)})"])
    return kfuse.parse(source, interpret=True)(*operands)["y"]


def test_the_language_answers_and_refuses_as_numpy_does():
    refused = 0
    for seed in range(2000):
        text, operands = random_call(seed)
        try:
            want = np.einsum(text, *operands)
        except ValueError:
            refused += 1
            with pytest.raises(kfuse.GraphError, match="einsum"):
                in_the_language(text, operands)
        else:
            got = in_the_language(text, operands)
            assert (got.dtype, got.shape) == (want.dtype, want.shape), text
            # The error of a sum grows with its terms, and not with its result.
            terms = np.einsum(text, *(abs(x.astype("f8")) for x in operands))
            bound = 8 * np.finfo(got.dtype).eps * terms if got.dtype.kind == "f" else 0
            assert np.all((got == want) | (abs(got.astype("f8") - want) < bound)), text
    assert 500 < refused < 1000


def test_traced_calls_answer_and_refuse_as_numpy_does():
    for seed in range(400):
        text, operands = random_call(seed)
        operands = [x.round() if x.dtype.kind == "f" else x for x in operands]
        found = difference(lambda *arrays, text=text: np.einsum(text, *arrays), operands)
        assert found is None, text


@pytest.mark.parametrize("dtype", ["i1", "u8", "?"])
def test_exact_products_stream_along_their_sum(dtype):
    def products(x):
        return x.T @ x, np.einsum("ij,ik->kj", x, x[:, :2])

    x = sample((50, 3), dtype)
    assert_close(kfuse.Stream(interpreted(products), along="x", rows=16)(x), products(x))
