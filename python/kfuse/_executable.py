"""A graph that can be called on arrays by name. `jit` and `load` both end here."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _core
from ._arrays import DeviceArray, dense, selector
from ._dtypes import BY_NAME
from ._errors import InputError
from ._faults import translating
from ._out import check_out, check_outputs
from ._plain import check_plain
from ._waiting import abandoned, interruptibly

Target = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Settings:
    """Where and how to run. None of it changes a result."""

    device: str | int | None = None
    target: Target | None = None
    interpret: bool = False

    def __post_init__(self) -> None:
        if self.target not in (None, "cpu", "gpu"):
            raise InputError(f"the target is 'cpu' or 'gpu', not {self.target!r}")

    @property
    def choice(self) -> tuple[str | None, Target | None]:
        """The device and the target, as the Rust library takes them."""
        return selector(self.device), self.target


class Executable:
    """Opens its device at the first call, so that making one in a process that forks is safe."""

    def __init__(self, graph: _core.Graph, settings: Settings) -> None:
        self.graph, self.settings = graph, settings
        self._program: _core.Program | None = None
        self._has_warned = False
        self._dtypes = {name: BY_NAME[dtype] for name, dtype, _ in graph.outputs}

    @property
    def builds(self) -> int:
        return self._program.builds if self._program else 0

    def plan(self, sizes: Mapping[str, int], to_explain: bool = False) -> _core.Plan:
        return _core.Plan(self.graph, list(sizes.items()), *self.settings.choice, to_explain)

    def _opened(self) -> _core.Program:
        if self._program is None:
            self._program = _core.Program(self.graph, *self.settings.choice)
        return self._program

    def build(self, ranges: list[tuple[str, int, int]]) -> None:
        if not self.settings.interpret:
            interruptibly(functools.partial(self._opened().build, ranges))
            self._warn_once()

    def _warn_once(self) -> None:
        """Of the device's flaws. The first build tests it, while the graph is being planned."""
        if not self._has_warned:
            self._has_warned = True
            self._opened().warn(selector(self.settings.device))

    def stream(self, size: str) -> _core.Stream:
        return _core.Stream(self.graph, size, *self.settings.choice, self.settings.interpret)

    @translating
    def run(
        self,
        inputs: Mapping[str, Any],
        sizes: Mapping[str, int],
        outs: Mapping[str, Any],
        on_device: bool,
    ) -> dict[str, Any]:
        """Every output by name. Those in `outs` are written there, as NumPy's `out=` is."""
        check_outputs(outs, self._dtypes)
        for out in outs.values():
            check_plain(out)
        if self.settings.interpret:
            given = [(name, dense(np.asarray(array))) for name, array in inputs.items()]
            results: dict[str, Any] = dict(self.graph.interpret(given, list(sizes.items())))
        else:
            program = self._opened()
            held = [(n, a._tensor if type(a) is DeviceArray else a) for n, a in inputs.items()]
            direct = self._direct(outs, list(inputs.values())) if outs else []
            if 0 < len(direct) < len(outs):
                if self.graph.found_sizes:
                    # No place can be checked ahead, so none is written before all are checked.
                    direct = []
                else:
                    self._check_ahead(inputs, sizes, outs)
            call = held, list(sizes.items()), direct, on_device
            done = None if abandoned else program.run(*call, None)
            if done is None:
                written = [name for name, _ in direct]
                done = interruptibly(functools.partial(program.run, *call), written)
                self._warn_once()
            results = dict(done or ())
            if on_device:
                results = {name: DeviceArray(tensor) for name, tensor in results.items()}
        return self.deliver(results, outs)

    def deliver(self, results: dict[str, Any], outs: Mapping[str, Any]) -> dict[str, Any]:
        """Every output by name, once those of `results` that have a place are copied there."""
        copies = [(name, out, results[name]) for name, out in outs.items() if name in results]
        for name, out, result in copies:
            check_out(name, out, result.dtype, result.shape)
        for _, out, result in copies:
            if type(out) is not DeviceArray:
                out[...] = result
            elif type(result) is DeviceArray:
                out._tensor = result._tensor
            else:
                out._tensor = _core.upload(result, selector(self.settings.device))
        results.update(outs)
        return results

    def _check_ahead(
        self, inputs: Mapping[str, Any], sizes: Mapping[str, int], outs: Mapping[str, Any]
    ) -> None:
        """Refuses a place that does not fit, before the kernels write to the others."""
        alike = [
            (name, np.broadcast_to(x.dtype.type(), x.shape) if type(x) is DeviceArray else x)
            for name, x in inputs.items()
        ]
        shapes = self.graph.solve(alike, list(sizes.items()))
        for (name, dtype), shape in zip(self._dtypes.items(), shapes, strict=True):
            if name in outs:
                check_out(name, outs[name], dtype, tuple(shape))

    def _direct(self, outs: Mapping[str, Any], inputs: list[Any]) -> list[tuple[str, Any]]:
        """Those of `outs` that the kernels can write to. The others get a copy afterwards."""
        fit = [
            (name, out)
            for name, out in outs.items()
            if isinstance(out, np.ndarray) and out.flags.carray and out.dtype == self._dtypes[name]
        ]
        written = [out for _, out in fit]
        others = [array for array in inputs if type(array) is not DeviceArray]
        clashes, replaced = set(), set()
        for i, j in _core.overlaps(written, others + written):
            # An output may take the place of one input that is exactly its array.
            if j < len(others) and others[j] is written[i] and i not in replaced:
                replaced.add(i)
            elif j != len(others) + i:
                clashes.add(i)
        return [pair for i, pair in enumerate(fit) if i not in clashes]
