"""ONNX models, some of which import only once their inputs' shapes, or even values, are known."""

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._arrays import dense
from ._dtypes import BY_NAME, DType
from ._errors import InputError
from ._executable import Executable, Settings
from ._program import Program, read_pickles_of

_MOST_VARIANTS = 16

T = TypeVar("T")


class Model(Program):
    """`origin` is the model's bytes, or its path if it has weights in other files."""

    _KIND = "model"

    def __init__(
        self, origin: bytes | str, settings: Settings, model: _core.Model | None = None
    ) -> None:
        self._model = model or _core.Model(origin)
        super().__init__(origin, settings)
        self._deciding = [name for name, _, decides in self._model.inputs if decides]
        self._optional = frozenset(name for name, _, _ in self._model.optional_inputs)
        self._variants: dict[Hashable, Executable] = {}
        self._relatives: dict[Hashable, Model] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """As a program's call. An input that has an initializer may be given, by name."""
        if self._optional.isdisjoint(kwargs):
            return super().__call__(*args, **kwargs)
        return self._overriding(self._optional.intersection(kwargs))(*args, **kwargs)

    @property
    def builds(self) -> int:
        """How many times it has had the driver build or load new kernels."""
        others: list[Model | Executable] = [*self._relatives.values(), *self._variants.values()]
        return super().builds + sum(other.builds for other in others)

    def _overriding(self, names: frozenset[str]) -> "Model":
        """The model in which these inputs take the place of their initializers."""
        if (model := self._relatives.get(names)) is None:
            model = Model(self._origin, self._settings, self._model.overriding(list(names)))
            self._relatives = _keeping(self._relatives, names, model)
        return model

    def _deciding_by(self, given: dict[str, Any]) -> Program:
        """Takes the inputs that decide shapes from `given`, and builds them into one graph."""
        if not self._deciding:
            return self
        names = [name for name in self._deciding if name in given]
        fixed = [(name, dense(np.asarray(self._input(name, given.pop(name))))) for name in names]
        key = tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in fixed)
        if (model := self._relatives.get(key)) is None:
            model = Model(self._origin, self._settings, self._model)
            model._executable = Executable(self._model.graph_for(fixed, []), self._settings)
            model._dtypes = {name: port.dtype for name, port in model.inputs.items()}
            self._relatives = _keeping(self._relatives, key, model)
        return model

    def _read(self) -> _core.Graph:
        return self._model.graph()

    def _input_types(self) -> dict[str, DType]:
        return {name: BY_NAME[dtype] for name, dtype, _ in self._model.inputs}

    def _run(self, inputs: dict[str, Any], sizes: Any, out: Any, on_device: bool) -> dict[str, Any]:
        values = [np.asarray(inputs[name]).tobytes() for name in self._deciding if name in inputs]
        key = *((name, x.shape) for name, x in inputs.items()), *values, *sizes.items()
        if (executable := self._variants.get(key)) is None:
            if not self._deciding:
                try:
                    return self._general.run(inputs, sizes, out, on_device)
                except InputError:
                    pass  # If the fault is the caller's, it is found again below.
            given = [(name, dense(np.asarray(array))) for name, array in inputs.items()]
            graph = self._model.graph_for(given, list(sizes.items()))
            executable = Executable(graph, self._settings)
            self._variants = _keeping(self._variants, key, executable)
        # What the variant has fixed is no longer an input or a size of its graph.
        inputs = {name: array for name, array in inputs.items() if name not in self._deciding}
        sizes = {name: value for name, value in sizes.items() if name in executable.graph.sizes}
        return executable.run(inputs, sizes, out, on_device)


def _keeping(known: dict[Hashable, T], key: Hashable, value: T) -> dict[Hashable, T]:
    """The latest entries in a new dict, as other threads may be reading the old one."""
    return dict([*known.items(), (key, value)][-_MOST_VARIANTS:])


read_pickles_of(Model)
