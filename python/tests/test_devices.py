"""Devices that are tried before they are trusted, and what a driver takes from its environment.

PoCL's variables make devices with flaws, so these tests run on PoCL.
"""

import pytest
from processes import in_process

FAST = "-cl-fast-relaxed-math"
ONE = "x = np.ones(4, 'f4')\n"
CANCEL = "kfuse.jit(lambda x: (x + 1e8) - 1e8)(x)"


def test_an_exact_device_has_no_caveats_and_is_tried_once(tmp_path):
    code = "print([device.caveats for device in kfuse.devices() if 'Portable' in device.platform])"
    ours, drivers = tmp_path / "ours", tmp_path / "driver's"
    assert in_process(code, KFUSE_CACHE_DIR=ours) == ["[()]"]
    assert in_process(code, KFUSE_CACHE_DIR=ours, POCL_CACHE_DIR=drivers) == ["[()]"]
    assert not list(drivers.rglob("*.so"))


@pytest.mark.parametrize(
    ("flag", "caveats"),
    [
        ("-cl-finite-math-only", ("IEEE 754 arithmetic", "f64 arithmetic")),
        ("-cl-no-signed-zeros", ("IEEE 754 arithmetic", "f64 arithmetic")),
        ("-cl-single-precision-constant", ("f64 arithmetic",)),
        ("-no-such-flag", ("building and running a kernel",)),
    ],
)
def test_each_flag_that_changes_results_is_noticed(flag, caveats):
    code = "print(*{d.caveats for d in kfuse.devices() if 'Portable' in d.platform})"
    assert in_process(code, POCL_EXTRA_BUILD_FLAGS=flag) == [str(caveats)]


def test_an_inexact_device_runs_only_what_it_gets_right():
    code = """
        with warnings.catch_warnings(record=True) as heard:
            print(kfuse.jit(lambda i: i * 3)(np.arange(3)))
        print(heard[0].category.__name__, heard[0].message)
        square, x = kfuse.jit(lambda x: x * x), np.full(2, 1e-20, "f4")
        print(refusal(square, x))
        print(refusal(kfuse.Stream(square, along="x"), x))
        os.environ["KFUSE_ALLOW_INEXACT"] = "1"
        print(kfuse.jit(lambda x: x * x)(x))
    """
    flag = "-cl-denorms-are-zero"
    integers, warning, *refusals, allowed = in_process(code, POCL_EXTRA_BUILD_FLAGS=flag)
    assert (integers, allowed) == ("[0 3 6]", "[0. 0.]")
    assert warning.startswith("RuntimeWarning") and "test of denormal numbers" in warning
    assert len(refusals) == 2
    for refusal in refusals:
        assert refusal.startswith("UnsupportedError") and "test of denormal numbers" in refusal
        assert f"POCL_EXTRA_BUILD_FLAGS={flag}" in refusal and "KFUSE_ALLOW_INEXACT" in refusal


def test_a_drivers_flags_reach_no_later_run(tmp_path):
    # PoCL goes on using a variable that has been unset.
    code = f"""{ONE}
print({CANCEL})
os.environ["POCL_EXTRA_BUILD_FLAGS"] = "{FAST}"
print(refusal(kfuse.jit(lambda x: (x + 2e8) - 2e8), x).split()[0])
del os.environ["POCL_EXTRA_BUILD_FLAGS"]
os.environ["KFUSE_ALLOW_INEXACT"] = "1"
print(kfuse.jit(lambda x: (x + 2e8) - 2e8)(x))
"""
    right, wrong = "[0. 0. 0. 0.]", "[1. 1. 1. 1.]"
    first, second, third = in_process(code, KFUSE_CACHE_DIR=tmp_path)
    assert (first, second) == (right, "UnsupportedError") and third in (right, wrong)
    code = f"{ONE}print(kfuse.jit(lambda x: (x + 2e8) - 2e8)(x))"
    relaxed = {"POCL_EXTRA_BUILD_FLAGS": FAST, "KFUSE_ALLOW_INEXACT": "1"}
    assert in_process(code, KFUSE_CACHE_DIR=tmp_path, **relaxed) == [wrong]
    assert in_process(code, KFUSE_CACHE_DIR=tmp_path) == [right]


NO_ROOM = """
    x, limit = np.ones(3), resource.getrlimit(resource.RLIMIT_FSIZE)
    kfuse.jit(lambda x: x + 1)(x)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limit[1]))
    print(kfuse.jit(lambda x: x + 1)(x))
    print(refusal(double := kfuse.jit(lambda x: x * 2), x))
    resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    print(double(x))
"""


def test_no_room_under_the_drivers_cache_is_named(tmp_path):
    folders = {"KFUSE_CACHE_DIR": tmp_path / "ours", "POCL_CACHE_DIR": tmp_path / "driver's"}
    built_before, refusal, later = in_process(NO_ROOM, **folders)
    assert (built_before, later) == ("[2. 2. 2.]", "[2. 2. 2.]")
    assert refusal.startswith("FileError") and str(folders["POCL_CACHE_DIR"]) in refusal


def test_a_drivers_cache_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    code = "print(refusal(kfuse.jit(np.negative), np.ones(3)))"
    [refusal] = in_process(code, POCL_CACHE_DIR=tmp_path / "file/cache", OCL_ICD_VENDORS="pocl.icd")
    assert refusal.startswith("FileError") and "POCL_CACHE_DIR" in refusal
