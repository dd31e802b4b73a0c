"""How each contestant of gpu.py holds arrays on the device, compiles, and waits."""

import math
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from gpu_entries import Entry, entries
from workload import Array, Function

BURST = 10
SAMPLES = 1 << 16
COPY_BYTES = 1 << 30
XLA_SHARE = 0.12
# One call that is this slow is measured well enough.
SLOW_S = 0.02


class Kfuse:
    def __init__(self, _: str, kind: str) -> None:
        import kfuse

        self.package, self.device = kfuse, os.environ.get("KFUSE_DEVICE", kind)

    def hold(self, array: Array, axis: int | None, repeats: int) -> Array:
        held = self.package.to_device(array, self.device)
        if axis is None:
            return held
        shape = (*array.shape[:axis], -1, *array.shape[axis + 1 :])
        return self.apply(
            lambda x: np.repeat(np.expand_dims(x, axis), repeats, axis).reshape(shape), held
        )

    def apply(self, function: Function, array: Array) -> Array:
        return self.package.jit(function, device=self.device)(array)

    def compile(self, entry: Entry, _: int) -> Function:
        options = {"device": self.device, "target": "gpu"}
        function = entry.kfuse(self.package, **options)
        exact = entry.kfuse(self.package, interpret=True)
        for got, want in zip(function(*entry.arrays), exact(*entry.arrays), strict=True):
            if got.tobytes() != want.tobytes():
                raise ValueError("its bits differ from the interpreter's")
        # A function that has seen two lengths would take them as named sizes.
        return entry.kfuse(self.package, **options)

    def wait(self, _: object) -> None:
        self.package.synchronize()

    def sample(self, array: Array, step: int) -> Array:
        return np.asarray(self.apply(lambda x: x.reshape(-1)[::step], array))

    def release(self) -> None:
        self.package.empty_cache()


class Torch:
    def __init__(self, who: str, kind: str) -> None:
        # Several contestants compile at once, so none needs workers of its own.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        import torch

        self.package, self.who, self.device = torch, who, "cuda" if kind == "gpu" else "cpu"

    def hold(self, array: Array, axis: int | None, repeats: int) -> Array:
        held = self.package.from_numpy(array).to(self.device)
        return held if axis is None else self.package.cat([held] * repeats, axis)

    def compile(self, entry: Entry, repeats: int) -> Function:
        function = entry.peer(self.package, repeats)
        if self.who == "eager":
            return function
        self.package.compiler.reset()
        return self.package.compile(function, dynamic=False)

    def wait(self, _: object) -> None:
        getattr(self.package, self.device).synchronize()

    def sample(self, array: Array, step: int) -> Array:
        return array.reshape(-1)[::step].cpu().numpy()

    def release(self) -> None:
        self.package.cuda.empty_cache()


class Xla:
    def __init__(self, _: str, kind: str) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        # It never gives memory back, and shares the card with the others.
        os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(XLA_SHARE)
        import jax

        jax.config.update("jax_enable_x64", True)
        self.package, self.device = jax, jax.devices(kind)[0]

    def hold(self, array: Array, axis: int | None, repeats: int) -> Array:
        held = self.package.device_put(array, self.device)
        return held if axis is None else self.package.numpy.concatenate([held] * repeats, axis)

    def compile(self, entry: Entry, repeats: int) -> Function:
        return self.package.jit(entry.peer(self.package, repeats))

    def wait(self, results: object) -> None:
        self.package.block_until_ready(results)

    def sample(self, array: Array, step: int) -> Array:
        return np.asarray(self.package.jit(lambda x: x.reshape(-1)[::step])(array))

    def release(self) -> None:
        """Its allocator keeps what it has."""


LIBRARIES: dict[str, Callable[[str, str], Kfuse | Torch | Xla]] = {
    "inductor": Torch,
    "xla": Xla,
    "eager": Torch,
    "kfuse": Kfuse,
}


class Contestant:
    """One library in its own process, with one entry ready to run."""

    def __init__(self, who: str, kind: str) -> None:
        self.own = LIBRARIES[who](who, kind)
        self.call: Callable[[], Any] = list

    def prepare(self, group: str, name: str, repeats: int) -> tuple[int, list[Array]]:
        """The bytes of the inputs and the results, and some elements of each result."""
        self.call = list
        self.own.release()
        entry = entries()[group][name]()
        function = self.own.compile(entry, repeats)
        held = [self.own.hold(a, axis, repeats) for a, axis in zip(entry.arrays, entry.axes)]
        self.call = lambda: function(*held)
        results = self.call()
        moved = sum(math.prod(a.shape) * a.dtype.itemsize for a in [*held, *results])
        return moved, [self.own.sample(y, math.prod(y.shape) // SAMPLES | 1) for y in results]

    def burst(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            self.call()
        self.own.wait(self.call())
        return (time.perf_counter() - start) / calls

    def milliseconds(self) -> float:
        if (first := self.burst(1)) > SLOW_S:
            return first * 1e3
        return statistics.median(self.burst(BURST) for _ in range(5)) * 1e3

    def copy_rate(self) -> float:
        """The GB/s of PyTorch's copy, with the bytes counted both ways."""
        torch = self.own.package
        source = torch.rand(COPY_BYTES // 4, device=self.own.device)
        self.call = source.clone
        return 2 * COPY_BYTES / min(self.milliseconds() for _ in range(3)) / 1e6
