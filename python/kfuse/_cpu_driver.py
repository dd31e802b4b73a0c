"""Finds Intel's runtime for CPUs, which the extra `cpu` installs.

The `.icd` file in its wheel has a wrong path, and the system may have no loader to read one. So the
library is given to the runtime, which opens it only where the system's drivers offer no CPU.
"""

import os
import sys
from importlib import metadata

from . import _core

_RUNTIME = "intel-opencl-rt"

# Each package may be under a prefix of its own, and Windows looks in none of them. So what the
# driver needs is opened first, in this order. The names without a package are the system's, which
# the driver would otherwise look for in the working directory too.
if sys.platform == "win32":
    _DRIVER = "intelocl64.dll"
    _SYSTEM: list[str] = []
    _PACKAGED = {"tbb": ["tbb12.dll"], _RUNTIME: ["common_clang64.dll"]}
else:
    _DRIVER = "libintelocl.so"
    _SYSTEM = ["libdl.so.2", "librt.so.1", "libpthread.so.0", "libz.so.1"]
    _PACKAGED = {
        "tbb": ["libtbb.so.12"],
        "intel-cmplr-lib-rt": ["libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so"],
    }


def offer() -> None:
    """Tells the runtime of the driver, if it is installed. Nothing is opened yet."""
    if found := find():
        _core.set_fallback_driver(*found)


def find() -> tuple[str, list[str]] | None:
    """The driver's path, and the libraries to open before it."""
    drivers = _installed(_RUNTIME, [_DRIVER])
    if not drivers:
        return None
    packaged = [path for package, names in _PACKAGED.items() for path in _installed(package, names)]
    return drivers[0], _SYSTEM + packaged


def _installed(package: str, names: list[str]) -> list[str]:
    """The paths of those files, by the package's record."""
    try:
        files = {file.name: file for file in metadata.files(package) or []}
    except (metadata.PackageNotFoundError, OSError, TypeError, ValueError):
        # Another package's damaged record must not keep kfuse from being imported.
        return []
    return [os.path.abspath(files[name].locate()) for name in names if name in files]
