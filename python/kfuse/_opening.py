"""Makes programs from text and from files."""

import os
from pathlib import Path

from ._errors import Error, FileError, GraphError
from ._executable import Settings, Target
from ._model import Model
from ._program import Program


def parse(
    text: str,
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Program:
    """Reads a graph in the `.kf` language. The options are those of `jit`."""
    return Program(text, Settings(device, target, interpret))


def load(
    path: str | os.PathLike[str],
    *,
    device: str | int | None = None,
    target: Target | None = None,
    interpret: bool = False,
) -> Program:
    """Opens an `.onnx` model, or else a `.kf` file. The options are those of `jit`."""
    file, settings = Path(path), Settings(device, target, interpret)
    contents = file.read_bytes()
    if file.suffix.lower() == ".onnx":
        try:
            return Model(contents, settings)
        except Error:
            # Its weights may be in files beside it. If not, this error names the file.
            return Model(str(file.resolve()), settings)
    try:
        return Program(contents.decode(), settings)
    except UnicodeDecodeError:
        raise FileError(f"{file} is not text, and its name does not end in .onnx") from None
    except GraphError as error:
        raise GraphError(f"{file}: {error}") from None
