"""The arrays and `.npy` files that a stream fills with its results."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import _core
from ._dtypes import BFLOAT16, DType
from ._errors import InputError
from ._out import check_out
from ._plain import check_plain


class Places:
    """What a run writes to, by name. Nothing is committed unless `finish` is called.

    With `spare`, the caller's arrays too keep their elements until then.
    """

    def __init__(self, stack: contextlib.ExitStack, inputs: Iterable[Any], spare: bool) -> None:
        self.arrays: dict[str, Any] = {}
        self._stack, self._taken, self._spare = stack, list(inputs), spare
        self._files: dict[str, tuple[str, _core.Replacement]] = {}
        self._spared: dict[str, Any] = {}

    def add(self, name: str, out: Any, dtype: DType, shape: tuple[int, ...]) -> None:
        """Makes the array for what the user gave in `out=`."""
        if out is None:
            self.arrays[name] = np.empty(shape, dtype)
        elif isinstance(out, str | os.PathLike):
            self.arrays[name] = self._file(name, Path(out), dtype, shape)
        else:
            check_plain(out)
            check_out(name, out, dtype, shape)
            self.arrays[name] = self._array(name, out)

    def finish(self) -> dict[str, Any]:
        """Puts the results where the user wants them, and gives them."""
        # A disk that fails does so before any file is replaced.
        for name in self._files:
            self.arrays[name].flush()
        for name, (path, replacement) in self._files.items():
            with _opened(replacement) as file:
                draft = os.fstat(file.fileno())
            replacement.commit()
            # The draft may have been copied, and the result should be the file itself.
            is_copy = os.path.isfile(path) and not os.path.samestat(draft, os.stat(path))
            if is_copy and os.access(path, os.R_OK):
                self.arrays[name] = np.load(path, mmap_mode="r+")
        for name, out in self._spared.items():
            out[...] = self.arrays[name]
        return self.arrays | self._spared

    def _array(self, name: str, out: Any) -> Any:
        if not isinstance(out, np.ndarray) or any(np.shares_memory(out, x) for x in self._taken):
            raise InputError(
                f"the array for `{name}` must be on the host, and apart from the inputs and the "
                "other results"
            )
        self._taken.append(out)
        if not self._spare:
            return out
        self._spared[name] = out
        if not isinstance(out, np.memmap) or out.size == 0:
            return np.empty_like(out)
        # It may be larger than memory.
        with tempfile.TemporaryFile() as file:
            return _mapped(file, out.dtype, out.shape)

    def _file(self, name: str, path: Path, dtype: DType, shape: tuple[int, ...]) -> Any:
        if path.suffix.lower() != ".npy":
            raise InputError(f"a stream writes only .npy files, not {path}")
        if dtype == BFLOAT16:
            raise InputError(f"{path} cannot hold bfloat16, which .npy files lack")
        real = os.path.realpath(path)
        if any(real == other for other, _ in self._files.values()):
            raise InputError(f"{path} is the place of two results")
        replacement = self._stack.enter_context(contextlib.closing(_core.Replacement(path)))
        self._files[name] = real, replacement
        with _opened(replacement) as file:
            descr = np.lib.format.dtype_to_descr(dtype)
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            return _mapped(file, dtype, shape)


def _opened(replacement: _core.Replacement) -> IO[bytes]:
    descriptor = replacement.duplicate()
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, os.O_RDWR | os.O_NOINHERIT)
    return open(descriptor, "r+b")


def _mapped(file: IO[bytes], dtype: DType, shape: tuple[int, ...]) -> Any:
    """An array that follows what the file holds."""
    array = np.memmap(file, dtype, "r+", file.tell(), shape)
    if hasattr(os, "posix_fallocate") and array.nbytes:
        # A full disk is then an error here, and not a signal in the middle of a write.
        os.posix_fallocate(file.fileno(), array.offset, array.nbytes)
    return array
