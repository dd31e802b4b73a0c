"""Reads a .kf workload and turns it into a function of NumPy, PyTorch or JAX.

It knows as much of the language as the workloads use, and evaluates them as Python:
give it trusted files only.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Function = Callable[..., Any]

DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
SAME_NAME = "abs sqrt exp log log1p sin cos asin tanh round where reshape".split()
INPUT = re.compile(r"input (\w+): (\w+)\[(.*?)\](?:\s*# in (\S+?)\.\.(\S+))?")


@dataclass
class Input:
    name: str
    dtype: np.dtype
    dims: list[str]
    bounds: tuple[float, float] | None

    def shape(self, n: int) -> tuple[int, ...]:
        return tuple(n if dim == "n" else int(dim) for dim in self.dims)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        shape = self.shape(n)
        if self.dtype == bool:
            return rng.random(shape) < 0.9
        if self.dtype.kind in "iu":
            low, high = self.bounds or (0, 2)
            return rng.integers(int(low), int(high), shape).astype(self.dtype)
        values = rng.uniform(*self.bounds, shape) if self.bounds else rng.standard_normal(shape)
        return np.asarray(values, self.dtype)


class Workload:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.name = self.path.stem
        text = self.path.read_text()
        shrink = re.search(r"# shrink: (\d+)", text)
        self.shrink = int(shrink[1]) if shrink else 1
        self.outputs = re.findall(r"^output (\w+)", text, re.M)
        self.inputs = [
            Input(
                name,
                np.dtype(DTYPES[dtype]),
                re.findall(r"\w+", dims),
                (float(low), float(high)) if low else None,
            )
            for name, dtype, dims, low, high in INPUT.findall(text)
        ]
        self.body = [
            line.removeprefix("output ")
            for line in text.splitlines()
            if not line.startswith(("input ", "#"))
        ]

    def size_for(self, input_bytes: int) -> int:
        """The n at which the inputs take about that many bytes, less where the file asks."""
        step = sum(math.prod(i.shape(1)) * i.dtype.itemsize for i in self.inputs if "n" in i.dims)
        return max(4, input_bytes // step // self.shrink)

    def sample(self, n: int, seed: int = 0) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        return {i.name: i.sample(n, rng) for i in self.inputs}

    def function(self, vocabulary: dict[str, Any], n: int) -> Function:
        lines = [*self.body, f"return ({', '.join(self.outputs)},)"]
        header = f"def run({', '.join(i.name for i in self.inputs)}):"
        scope = {**vocabulary, "n": n, "true": True, "false": False, "inf": math.inf}
        exec("\n    ".join([header, *lines]), scope)
        return scope["run"]

    def reference(self, arrays: dict[str, Array], n: int) -> dict[str, Array]:
        """The outputs by NumPy, with every float widened to double."""
        from scipy.special import erf

        vocabulary = numpy_like(np, erf, lambda x: 1 / np.sqrt(x))
        vocabulary |= {"f16": np.float64, "f32": np.float64}
        wide = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays.values()]
        return dict(zip(self.outputs, self.function(vocabulary, n)(*wide)))


def numpy_like(xp: Any, erf: Function, rsqrt: Function) -> dict[str, Any]:
    def reduction(f: Function) -> Function:
        return lambda x, axis=None, keepdims=False: f(
            x, axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=keepdims
        )

    names = SAME_NAME + "maximum transpose concat cumsum take_along_axis astype".split()
    return (
        {name: getattr(xp, name) for name in names}
        | {name: reduction(getattr(xp, name)) for name in "sum mean max min argmax argmin".split()}
        | {short: np.dtype(long) for short, long in DTYPES.items()}
        | {"erf": erf, "rsqrt": rsqrt}
    )


def torch_vocabulary(torch: Any) -> dict[str, Any]:
    def reduction(f: Function) -> Function:
        return lambda x, axis=None, keepdims=False: f(x) if axis is None else f(x, axis, keepdims)

    reductions = {
        "sum": torch.sum,
        "mean": torch.mean,
        "max": torch.amax,
        "min": torch.amin,
        "argmax": torch.argmax,
        "argmin": torch.argmin,
    }
    return (
        {name: getattr(torch, name) for name in SAME_NAME + ["erf", "rsqrt"]}
        | {name: reduction(f) for name, f in reductions.items()}
        | {short: getattr(torch, long) for short, long in DTYPES.items()}
        | {
            "maximum": torch.clamp_min,
            "transpose": lambda x, axes: x.permute(axes).contiguous(),
            "concat": lambda xs, axis: torch.cat(xs, axis),
            "cumsum": lambda x, axis: torch.cumsum(x, axis),
            "take_along_axis": lambda x, index, axis: torch.gather(x, axis, index),
            "astype": lambda x, dtype: x.to(dtype),
        }
    )


def tinygrad_vocabulary(tinygrad: Any) -> dict[str, Any]:
    def method(name: str) -> Function:
        return lambda x, *arguments: getattr(x, name)(*arguments)

    def reduction(name: str) -> Function:
        return lambda x, axis=None, keepdims=False: getattr(x, name)(axis, keepdim=keepdims)

    return (
        {name: method(name) for name in SAME_NAME + ["erf", "rsqrt", "maximum"]}
        | {name: reduction(name) for name in "sum mean max min argmax argmin".split()}
        | {short: getattr(tinygrad.dtypes, long) for short, long in DTYPES.items()}
        | {
            "transpose": method("permute"),
            "astype": method("cast"),
            "concat": lambda xs, axis: xs[0].cat(*xs[1:], dim=axis),
            "cumsum": lambda x, axis: x.cumsum(axis),
            "take_along_axis": lambda x, index, axis: x.gather(axis, index),
        }
    )


def is_near(got: Array, want: Array, tolerance: float) -> bool:
    """Whether floats are within that relative distance, and nearly all other elements equal."""
    if got.shape != want.shape:
        return False
    if got.dtype.kind != "f" or want.dtype.kind != "f":
        # A near tie may fall the other way in lower precision.
        return bool(np.mean(got != want) <= 1e-3)
    want = want.astype(np.float64, copy=False)
    return bool(np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want))


def agrees(got: Array, want: Array) -> bool:
    """Whether a result is the double-precision reference, within what its type can hold."""
    got = np.asarray(got)
    return is_near(got, np.asarray(want), {2: 2e-3, 4: 2e-5, 8: 1e-12}.get(got.itemsize, 0))
