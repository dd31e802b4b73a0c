"""How the driver of the extra `cpu` is found, with packages that only have its layout.

`cpu_extra.py` tests the real one.
"""

import os
import sys

import pytest
from support import python

from kfuse import _cpu_driver

DRIVER = "libintelocl.so"
LISTING = """
import kfuse, numpy as np
try:
    print([device.platform for device in kfuse.devices()])
    kfuse.jit(np.negative)(np.ones(1))
except kfuse.DeviceError as error:
    print(error)
"""


def install(prefix, package, *libraries):
    """As pip does for Intel's wheels, but with text for libraries. Gives the folder of packages."""
    packages = prefix / "lib/python3/site-packages"
    record = packages / f"{package.replace('-', '_')}-2026.2.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {package}\nVersion: 2026.2\n")
    (record / "RECORD").write_text("".join(f"../../{name},,\n" for name in libraries))
    for name in libraries:
        (prefix / "lib" / name).write_text("This is no library.")
    return packages


def listing(packages, **variables):
    code = f"import sys; sys.path.insert(0, {str(packages)!r}){LISTING}"
    return python("-c", code, env=os.environ | variables)


def test_each_package_is_found_under_its_own_prefix(tmp_path, monkeypatch):
    user, system = tmp_path / "user", tmp_path / "system"
    install(user, "intel-opencl-rt", f"{DRIVER}-gdb.py", DRIVER)
    install(system, "tbb", "libtbb.so", "libtbb.so.12")
    install(system, "intel-cmplr-lib-rt", "libimf.so", "libintlc.so.5")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "path", [f"{p.name}/lib/python3/site-packages" for p in (user, system)]
    )
    driver, dependencies = _cpu_driver.find()
    assert driver == str(user / "lib" / DRIVER)
    in_order = ["libtbb.so.12", "libintlc.so.5", "libimf.so"]
    assert dependencies[-3:] == [str(system / "lib" / name) for name in in_order]


@pytest.mark.parametrize("record", [None, b"", b"../../cl.cfg,,\n", b"\xff\xfe", b"a,b,c,d,e\n"])
def test_a_package_without_a_usable_record_has_no_driver(record, tmp_path, monkeypatch):
    packages = install(tmp_path, "intel-opencl-rt", DRIVER)
    (file,) = packages.glob("*/RECORD")
    file.unlink() if record is None else file.write_bytes(record)
    monkeypatch.setattr(sys, "path", [str(packages)])
    assert _cpu_driver.find() is None


def test_a_broken_driver_does_not_disturb_the_systems(tmp_path):
    with_it = listing(install(tmp_path, "intel-opencl-rt", DRIVER))
    assert with_it == listing(tmp_path) and "Portable" in with_it


def test_a_broken_driver_is_named_where_there_is_no_other(tmp_path):
    printed = listing(install(tmp_path, "intel-opencl-rt", DRIVER), OCL_ICD_VENDORS=str(tmp_path))
    assert f"the driver {tmp_path / 'lib' / DRIVER} cannot be used" in printed
    assert "file too short" in printed


def test_the_error_for_no_device_names_the_extra(tmp_path):
    devices, error = listing(tmp_path, OCL_ICD_VENDORS=str(tmp_path)).splitlines()
    assert devices == "[]" and 'pip install "kfuse[cpu]"' in error
