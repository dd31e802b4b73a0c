"""The workloads as NumPy functions against their files."""

import pytest
import workloads
from support import ROOT, assert_same_bits
from workload import Workload

import kfuse

NAMES = [name for name, value in vars(workloads).items() if isinstance(value, kfuse.Function)]
# Between them they pass each kind of array to a device. The Rust tests run the kernels of all.
ON_THE_DEVICE = "adam filtered_revenue nearest_centroid quantize rms_norm_half softmax".split()


def test_there_are_twenty():
    assert len(NAMES) == 20 and set(ON_THE_DEVICE) < set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_the_function_gives_the_bits_of_the_file(name):
    path = ROOT / "examples" / "workloads" / f"{name}.kf"
    function, file = getattr(workloads, name), kfuse.load(path, interpret=True)
    unfused = kfuse.jit(function, interpret=True)
    # The first trace has fixed sizes, and the second a free one.
    for n, run in [(4, unfused), (5, unfused)] + [(5, function)] * (name in ON_THE_DEVICE):
        inputs = Workload(path).sample(n)
        assert_same_bits(run(**inputs), file(**inputs))
    unfused(**Workload(path).sample(6))
    assert unfused.traces == 2
