"""ONNX models, some of which import only once their inputs' shapes, or even values, are known."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from . import _core
from ._arrays import dense
from ._dtypes import BY_NAME, DType
from ._errors import InputError
from ._executable import Executable, Settings
from ._program import Program, read_pickles_of

_MOST_VARIANTS = 16


class Model(Program):
    """`origin` is the model's bytes, or its path if it has weights in other files."""

    _KIND = "model"

    def __init__(self, origin: bytes | str, settings: Settings) -> None:
        self._model = _core.Model(origin)
        super().__init__(origin, settings)
        self._deciding = [name for name, _, decides in self._model.inputs if decides]
        self._variants: dict[Hashable, Executable] = {}

    def _read(self) -> _core.Graph:
        return self._model.graph()

    def _input_types(self) -> dict[str, DType]:
        return {name: BY_NAME[dtype] for name, dtype, _ in self._model.inputs}

    def _run(self, inputs: dict[str, Any], sizes: Any, out: Any, on_device: bool) -> dict[str, Any]:
        values = [np.asarray(inputs[name]).tobytes() for name in self._deciding if name in inputs]
        key = *((name, x.shape) for name, x in inputs.items()), *values, *sizes.items()
        if key not in self._variants:
            if not self._deciding:
                try:
                    return self._general.run(inputs, sizes, out, on_device)
                except InputError:
                    pass  # If the fault is the caller's, it is found again below.
            given = [(name, dense(np.asarray(array))) for name, array in inputs.items()]
            made = Executable(self._model.graph_for(given, list(sizes.items())), self._settings)
            self._variants = dict([*self._variants.items(), (key, made)][-_MOST_VARIANTS:])
        executable = self._variants[key]
        # What the variant has fixed is no longer an input or a size of its graph.
        inputs = {name: array for name, array in inputs.items() if name not in self._deciding}
        sizes = {name: value for name, value in sizes.items() if name in executable.graph.sizes}
        return executable.run(inputs, sizes, out, on_device)


read_pickles_of(Model)
