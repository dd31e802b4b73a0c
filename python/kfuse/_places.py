"""The arrays and `.npy` files that a stream fills with its results."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._dtypes import BFLOAT16, DType
from ._errors import InputError
from ._out import check_out


def place(
    stack: contextlib.ExitStack, name: str, out: Any, dtype: DType, shape: Any, inputs: Any
) -> Any:
    """The array for what the user gave in `out=`. A file gets its name when `stack` ends well."""
    if out is None:
        return np.empty(shape, dtype)
    if isinstance(out, str | os.PathLike):
        return stack.enter_context(_npy_file(Path(out), dtype, shape))
    check_out(name, out, dtype, shape)
    if not isinstance(out, np.ndarray) or any(np.shares_memory(out, x) for x in inputs):
        raise InputError(f"the array for `{name}` must be on the host, and apart from the inputs")
    return out


@contextlib.contextmanager
def _npy_file(path: Path, dtype: DType, shape: tuple[int, ...]) -> Iterator[Any]:
    if path.suffix.lower() != ".npy":
        raise InputError(f"a stream writes only .npy files, not {path}")
    if dtype == BFLOAT16:
        raise InputError(f"{path} cannot hold bfloat16, which .npy files lack")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        array = np.lib.format.open_memmap(draft, "w+", dtype, shape)
        if hasattr(os, "posix_fallocate"):
            # A full disk is then an error here, and not a signal in the middle of a write.
            with draft.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
        yield array
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
