"""The workloads as NumPy functions, on the device, against their files in the interpreter."""

import pytest
import workloads
from support import ROOT, assert_same_bits
from workload import Workload

import kfuse

NAMES = [name for name, value in vars(workloads).items() if isinstance(value, kfuse.Function)]


def test_there_are_twenty():
    assert len(NAMES) == 20


@pytest.mark.parametrize("name", NAMES)
def test_the_function_gives_the_bits_of_the_file(name):
    path = ROOT / "examples" / "workloads" / f"{name}.kf"
    function, file = getattr(workloads, name), kfuse.load(path, interpret=True)
    unfused = kfuse.jit(function, interpret=True)
    # The first trace has fixed sizes, and the second a free one.
    for n, run in ((4, unfused), (5, unfused), (5, function)):
        inputs = Workload(path).sample(n)
        assert_same_bits(run(**inputs), file(**inputs))
    unfused(**Workload(path).sample(6))
    assert unfused.traces == 2
