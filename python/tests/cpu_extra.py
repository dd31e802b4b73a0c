"""The extra `cpu`, in the environment that `make test-cpu-extra` makes for it.

Each test runs as a user who is not root, with almost no variables. Unless it names a driver of the
system's, Bubblewrap hides the ICD loader and all drivers from it.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT, python

INTEL, POCL = "Intel(R) OpenCL", "Portable Computing Language"
PRELUDE = """
import ctypes, os, numpy as np

def platforms():
    import kfuse
    return [device.platform for device in kfuse.devices()]

def is_loaded(name):
    return name in open("/proc/self/maps").read()
"""


def hiding_opencl():
    libraries = subprocess.check_output(["/sbin/ldconfig", "--print-cache"], text=True)
    loaders = {Path(path).resolve() for path in re.findall(r"=> (.*/libOpenCL\..*)", libraries)}
    hidden = [word for path in loaders for word in ("--ro-bind", os.devnull, path)]
    return [*hidden, "--tmpfs", "/etc/OpenCL"]


@pytest.fixture
def run(tmp_path):
    """Gives a function from code to the lines that it prints."""

    def run(code, system_driver=None):
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        folders = ["python/tests", "python/examples", "benches/peers"]
        variables = {"HOME": tmp_path, "PATH": "/usr/bin:/bin"}
        variables["PYTHONPATH"] = os.pathsep.join(str(ROOT / folder) for folder in folders)
        variables |= {"OCL_ICD_VENDORS": system_driver} if system_driver else {}
        sandbox = "--dev-bind / / --unshare-user --uid 1000 --die-with-parent".split()
        sandbox += [] if system_driver else hiding_opencl()
        command = [*sandbox, sys.executable, script]
        return python(*command, executable="bwrap", cwd=tmp_path, env=variables).splitlines()

    return run


def test_there_is_an_exact_device_without_a_loader_or_root(run):
    code = """
        for name in "libOpenCL.so.1", "libOpenCL.so":
            try:
                print(ctypes.CDLL(name))
            except OSError:
                pass
        print(os.geteuid(), os.listdir("/etc/OpenCL"), is_loaded("libstdc++"))
        import kfuse
        print(is_loaded("libintelocl"))
        print([(d.platform, d.kind, d.caveats) for d in kfuse.devices()])
    """
    # NumPy has loaded the system's libstdc++ by then, and importing kfuse opens no driver.
    assert run(code) == ["1000 [] True", "False", str([(INTEL, "cpu", ())])]


@pytest.mark.parametrize("page", ["README.md", "python/PYPI.md"])
def test_the_readme_runs_and_runs_again_from_the_cache(run, page, tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert run(code) == re.findall(r"print\(.*\)  # (.*)", code) != []
    assert list(tmp_path.glob(".cache/kfuse/*.kfbin"))
    assert run(code) == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_workloads_give_the_interpreters_bits(run):
    code = f"""
        import kfuse
        from pathlib import Path
        from support import assert_same_bits
        from workload import Workload

        for path in Path({str(ROOT)!r}).glob("examples/workloads/*.kf"):
            inputs = Workload(path).sample(5)
            assert_same_bits(kfuse.load(path)(**inputs), kfuse.load(path, interpret=True)(**inputs))
            print(path.stem)
    """
    assert len(run(code)) == 20


def test_arrays_stay_on_the_device_and_streams_run(run):
    code = """
        import kfuse
        double, x = kfuse.jit(lambda x: x * 2), np.arange(5000.0)
        print((np.asarray(double(double(kfuse.to_device(x)))) == x * 4).all())
        print((kfuse.Stream(double, "x", rows=1024)(x) == x * 2).all())
    """
    assert run(code) == ["True", "True"]


def test_no_variable_changes(run):
    code = """
        import subprocess
        # A child gets the C library's variables, of which `os.environ` is only an early copy.
        variables = lambda: (dict(os.environ), subprocess.check_output("env"))
        before = variables()
        import kfuse
        print(kfuse.jit(np.negative)(np.ones(1)), variables() == before)
    """
    assert run(code) == ["[-1.] True"]


def test_spawned_workers_find_it_too(run):
    code = """
        import kfuse, multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        @kfuse.jit
        def total(x):
            return x.sum()

        if __name__ == "__main__":
            print(total(np.arange(3)))
            with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
                print(*pool.map(total, [np.arange(4), np.arange(5)]))
                print(pool.submit(platforms).result())
    """
    assert run(code) == ["3", "6 10", str([INTEL])]


def test_no_library_comes_from_the_working_directory(run, tmp_path):
    for name in "libdl.so.2 librt.so.1 libpthread.so.0 libz.so.1 libm.so.6 libgcc_s.so.1".split():
        (tmp_path / name).write_text("This is no library.")
    assert run("print(platforms())") == [str([INTEL])]


def test_it_is_not_opened_where_the_system_has_a_driver_for_the_cpu(run):
    assert run("print(platforms(), is_loaded('libintelocl'))", "pocl.icd") == [f"{[POCL]} False"]


def test_a_loader_without_drivers_is_no_obstacle(run, tmp_path):
    assert run("print(platforms(), is_loaded('libOpenCL'))", tmp_path) == [f"{[INTEL]} True"]


def test_it_comes_after_the_systems_other_devices_and_both_work(run):
    code = """
        import kfuse
        print(platforms())
        for device in None, "cpu", 0, 1:
            print(kfuse.jit(lambda x: x * 2, device=device)(np.arange(2)))
    """
    printed = run(code, os.environ["OCLGRIND_RUNTIME"])
    assert printed == [str(["Oclgrind", INTEL])] + ["[0 2]"] * 4
