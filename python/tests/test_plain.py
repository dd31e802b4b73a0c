"""Arrays with a meaning of their own are refused wherever they come in, and plain ones are not."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from support import assert_close, interpreted, sample

import kfuse

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")
X = sample((2, 2), "f8")


class Holder:
    def __init__(self, elements):
        self._elements = elements

    def __array__(self, dtype=None, copy=None):
        return self._elements


class Quantity(Holder):
    """As pint's."""

    magnitude = property(lambda self: self._elements)

    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


class Table(Holder):
    """As polars' DataFrame, which has operators and none of NumPy's protocols."""

    def __add__(self, other):
        return NotImplemented


class Angles(np.ndarray):
    def mean(self):
        return np.arctan2(np.sin(self).sum(), np.cos(self).sum())


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


MEANINGFUL = {
    "DataFrame.*to_numpy": lambda: pd.DataFrame(X),
    "Series.*to_numpy": lambda: pd.Series(X[0]),
    "matrix.*np.asarray": lambda: np.matrix(X),
    "MaskedArray.*filled": lambda: np.ma.masked_less(X.copy(), 0),
    "MaskedArray": lambda: Holder(np.ma.masked_less(X, 0)),
    "csr_array.*toarray": lambda: scipy.sparse.csr_array(X),
    "Quantity.*magnitude": lambda: Quantity(X),
    "Table.*np.asarray": lambda: Table(X),
    "Angles.*np.asarray": lambda: X.copy().view(Angles),
}
PROGRAM = "input x: f64[n, 2]\noutput y = x + 1"


def program():
    return kfuse.parse(PROGRAM, interpret=True)


WAYS_IN = {
    "argument": lambda a: interpreted(lambda x, a: x + a)(X, a),
    "in a list": lambda a: interpreted(lambda x, a: x + a[0])(X, [a]),
    "captured": lambda a: interpreted(lambda x: np.multiply(x, a))(X),
    "captured in a list": lambda a: interpreted(lambda x: x * [a])(X),
    "joined": lambda a: interpreted(lambda x: np.concatenate([x, a], None))(X),
    "program": lambda a: program()(a),
    "program's list": lambda a: program()([a, a]),
    "stream": lambda a: kfuse.Stream(program(), "n")(a),
    "batch": lambda a: kfuse.Stream(interpreted(lambda x: x + 1), "x").run_batches([X, a]),
    "to_device": kfuse.to_device,
}
WAYS_OUT = {
    "function": lambda a: kfuse.jit(lambda x: x + 1)(X, out=a),
    "program": lambda a: program()(X, out={"y": a}),
    "stream": lambda a: kfuse.Stream(program(), "n")(X, out={"y": a}),
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("message", MEANINGFUL)
def test_it_is_refused_with_its_conversion(message, way):
    with pytest.raises(kfuse.UnsupportedError, match=message):
        WAYS_IN[way](MEANINGFUL[message]())


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("message", ["matrix.*np.asarray", "MaskedArray.*filled"])
def test_it_takes_no_result(message, way):
    with pytest.raises(kfuse.UnsupportedError, match=message):
        WAYS_OUT[way](MEANINGFUL[message]())


@pytest.mark.parametrize("message", list(MEANINGFUL)[:4])
def test_it_is_refused_on_the_left_of_an_operator(message):
    captured = MEANINGFUL[message]()
    with pytest.raises(kfuse.UnsupportedError, match=message):
        interpreted(lambda x: captured * x)(X[0] if captured.ndim == 1 else X)


def test_plain_arrays_are_taken(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", "r")
    for plain in (mapped, X.view(Tagged), Holder(X), torch.tensor(X), kfuse.to_device(X)):
        assert_close(interpreted(lambda x: x + 1)(plain), X + 1)
        assert_close(interpreted(lambda x, a=plain: np.add(x, a))(X), X + X)
        assert_close(program()(plain)["y"], X + 1)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X)))
    assert_close(kfuse.Stream(program(), "n").run_batches(loader)["y"], X + 1)
