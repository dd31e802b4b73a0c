"""Pickling, Dask, `fork`, and a machine with no device."""

import os
import pickle
import re
import sys

import numpy as np
import pytest
import workloads
from support import ROOT, assert_same_bits, interpreted, python, sample

import kfuse


def test_functions_programs_and_device_arrays_pickle():
    assert pickle.loads(pickle.dumps(workloads.softmax)) is workloads.softmax
    x, scale = sample(4), 3
    function = interpreted(lambda x: kfuse.erf(x) * scale)
    program = kfuse.parse(function.graph(x), interpret=True)
    for original in (function, program):
        copy = pickle.loads(pickle.dumps(original))
        assert_same_bits(copy(x), function(x))
        assert pickle.loads(pickle.dumps(original)) is copy
    assert_same_bits(pickle.loads(pickle.dumps(kfuse.to_device(x))), x)


def test_a_function_that_calls_itself_pickles():
    @interpreted
    def power(x, n):
        return x * power(x, n - 1) if n > 1 else x

    assert pickle.loads(pickle.dumps(power))(np.array(2), 3) == 8


# As the first release wrote them. Add to these when the format changes, and never alter one.
STORED = [
    b"ckfuse._pickling\nrestore\n(I1\nVgraph\nVinput x: f64[]; output y = -x\nNNI01\ntR.",
    b"ckfuse._pickling\nrestore\n(I1\nVfunction\nC\x11cnumpy\nnegative\n.NNNI01\ntR.",
    b"ckfuse._pickling\nrestore\n(I1\nVinner function\ncnumpy\nnegative\nNNI01\ntR.",
    b"\x80\x04\x95Y\x00\x00\x00\x00\x00\x00\x00\x8c\x0fkfuse._pickling\x94\x8c\x07restore\x94\x93"
    b"\x94(K\x01\x8c\x08function\x94C!\x80\x05\x95\x16\x00\x00\x00\x00\x00\x00\x00\x8c\x05numpy\x94"
    b"\x8c\x08negative\x94\x93\x94.\x94NNN\x88t\x94R\x94.",
    b"\x80\x04\x95h\x00\x00\x00\x00\x00\x00\x00\x8c\x0fkfuse._pickling\x94\x8c\x07restore\x94\x93"
    b'\x94(K\x01\x8c\x05model\x94C4\x08\x0e:*\n\x0b\n\x01x\x12\x01y"\x03Neg\x12\x01gZ\x0b\n\x01x'
    b"\x12\x06\n\x04\x08\x0b\x12\x00b\x0b\n\x01y\x12\x06\n\x04\x08\x0b\x12\x00B\x04\n\x00\x10\r"
    b"\x94NN\x88t\x94R\x94.",
]
STORED_ARRAY = (
    b"\x80\x04\x95\xc1\x00\x00\x00\x00\x00\x00\x00\x8c\x0fkfuse._pickling\x94\x8c\x07restore\x94\x93"
    b"\x94K\x01\x8c\x0cdevice array\x94\x8c\x16numpy._core.multiarray\x94\x8c\x0c_reconstruct\x94"
    b"\x93\x94\x8c\x05numpy\x94\x8c\x07ndarray\x94\x93\x94K\x00\x85\x94C\x01b\x94\x87\x94R\x94(K\x01)"
    b"h\x07\x8c\x05dtype\x94\x93\x94\x8c\x02f8\x94\x89\x88\x87\x94R\x94(K\x03\x8c\x01<\x94NNNJ\xff"
    b"\xff\xff\xffJ\xff\xff\xff\xffK\x00t\x94b\x89C\x08\x00\x00\x00\x00\x00\x00\x00\xc0\x94t\x94b\x87"
    b"\x94R\x94."
)


@pytest.mark.parametrize("stored", STORED)
def test_stored_pickles_open_and_later_ones_are_refused(stored):
    assert_same_bits(pickle.loads(stored)(np.array(2.0)), -2.0)
    with pytest.raises(kfuse.UnsupportedError, match="later release"):
        pickle.loads(stored.replace(b"(I1", b"(I999").replace(b"(K\x01", b"(K\xff"))


def test_a_stored_device_array_opens():
    assert_same_bits(pickle.loads(STORED_ARRAY), -2.0)


def test_a_pickle_names_nothing_private_but_its_reader():
    inner = interpreted(lambda x: kfuse.erf(x))
    function = interpreted(lambda x: inner(x))
    program = kfuse.parse("input x: f32[]; output y = x")
    items = [function, program, program.inputs, kfuse.InputError(), kfuse.to_device(1)]
    pickled = pickle.dumps([*items, kfuse.devices()])
    assert set(re.findall(rb"kfuse\._[a-z_]+", pickled)) == {b"kfuse._pickling"}

    tag = sys.implementation.cache_tag.encode()
    with pytest.raises(kfuse.UnsupportedError, match="bytecode for x+, and this is"):
        pickle.loads(re.sub(rb"(?<=\x8c.)" + tag, b"x" * len(tag), pickle.dumps(function)))


def test_the_dask_example_shares_one_cache(tmp_path):
    environment = os.environ | {"KFUSE_CACHE_DIR": str(tmp_path)}
    output = python(ROOT / "python/examples/dask_blocks.py", env=environment)
    assert output.splitlines() == [
        "same bits as one call: True; traces on each worker: [1, 1]",
        "same means for any chunks: True",
    ]
    # One program for the blocks, whichever worker built it, and one for the whole array. The means
    # have one for their sums and one that divides.
    assert len(list(tmp_path.rglob("*.kfbin"))) == 4


FORK = """
import os, threading, numpy as np, kfuse

double, x = kfuse.jit(lambda x: x * 2), np.ones(3)

def in_child(work):
    if (pid := os.fork()) == 0:
        try:
            print(work(), flush=True)
        except kfuse.DeviceError as error:
            print("refused" if "fork" in str(error) else error, flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

in_child(lambda: double(x))
results, held = [double(x)], kfuse.to_device(x)
stop = threading.Event()

def busy():
    # It builds now and then, so that a fork may find any lock held.
    for n in range(10**9):
        if stop.is_set():
            return
        double(np.ones(16 ** (n % 4) + 1))

(thread := threading.Thread(target=busy)).start()
for _ in range(20):
    in_child(lambda: double(np.ones(300)))
    in_child(lambda: kfuse.jit(np.exp)(x))
    in_child(lambda: np.asarray(held))
    in_child(lambda: results.pop().sum())
    in_child(lambda: kfuse.jit(np.negative, interpret=True)(x))
stop.set()
thread.join()
print(double(x))
"""


def test_a_forked_child_works_or_is_refused():
    rounds = ["refused", "refused", "refused", "6.0", "[-1. -1. -1.]"] * 20
    assert python("-c", FORK).splitlines() == ["[2. 2. 2.]", *rounds, "[2. 2. 2.]"]


NO_DEVICE = """
import sys, numpy as np, kfuse
f, x = kfuse.jit(np.negative), np.ones(1)
assert "torch" not in sys.modules
print(kfuse.devices(), "kernel" in f.source(x), kfuse.jit(f, interpret=True)(x))
try:
    f(x)
except kfuse.DeviceError as error:
    print(error)
"""


def test_without_a_device_only_running_kernels_fails(tmp_path):
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "KFUSE_DEVICE": ""}
    first, second = python("-c", NO_DEVICE, env=environment).split("\n", 1)
    assert first == "[] True [-1.]" and "OpenCL" in second


@pytest.mark.parametrize("chosen", [None, "0"])
def test_pocls_threads_are_pinned_unless_the_user_has_chosen(chosen):
    code = """
import os, kfuse
kfuse.devices()
threads = [int(t) for t in os.listdir("/proc/self/task")]
drivers = [t for t in threads if open(f"/proc/self/task/{t}/comm").read() == "opencl\\n"]
print(sorted(sorted(os.sched_getaffinity(t)) for t in drivers), sorted(os.sched_getaffinity(0)))
"""
    cores = sorted(os.sched_getaffinity(0))
    env = os.environ | {"POCL_MAX_PTHREAD_COUNT": str(len(cores))}
    env.pop("POCL_AFFINITY", None)
    env |= {"POCL_AFFINITY": chosen} if chosen else {}
    printed = python("-c", code, env=env)
    assert printed.strip() == f"{[cores if chosen else [core] for core in cores]} {cores}"
