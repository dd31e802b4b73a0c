#!/usr/bin/env python3
"""Runs a plan that `kfuse emit --out` wrote, with PyOpenCL and without kfuse.

pip install numpy pyopencl
kfuse emit graph.kf --input in.npz --out plan
run_plan.py plan in.npz out.npz
"""

import argparse
import json
import operator
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "min": min,
    "max": max,
}


def find_device(name: str) -> cl.Device:
    """The first GPU with `name` in its name, or else the first such device."""
    devices = [d for p in cl.get_platforms() for d in p.get_devices() if name in d.name]
    if not devices:
        sys.exit(f"no OpenCL device has `{name}` in its name")
    return next((d for d in devices if d.type & cl.device_type.GPU), devices[0])


def numpy_type(name: str) -> np.dtype:
    # NumPy has no bfloat16, and saves that of ml_dtypes as two plain bytes.
    special = {"bool": "?", "bf16": "V2"}
    return np.dtype(special.get(name) or f"{name[0]}{int(name[1:]) // 8}")


def contents(buffer: dict[str, Any], inputs: Mapping[str, np.ndarray]) -> bytes | None:
    """What the buffer must hold before the first launch, if anything."""
    if buffer["role"] == "input":
        name, dtype, shape = buffer["name"], numpy_type(buffer["dtype"]), tuple(buffer["shape"])
        array = inputs.get(name)
        if array is None or (array.dtype, array.shape) != (dtype, shape):
            sys.exit(f"the plan needs an input `{name}` of type {buffer['dtype']}{list(shape)}")
        return array.tobytes()
    if buffer["role"] == "constant":
        return bytes.fromhex(buffer["hex"])
    if buffer["role"] == "fault":
        return bytes(buffer["bytes"])
    return None


class Host:
    """The buffers of one run, and the sizes that it has found so far."""

    def __init__(self, source: str, inputs: Mapping[str, np.ndarray], device: cl.Device) -> None:
        self.source, self.inputs = source, inputs
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.memory: dict[str, cl.Buffer] = {}
        self.found: dict[str, int] = {}

    def value(self, formula: Any) -> int:
        if isinstance(formula, list):
            symbol, a, b = formula
            return OPERATORS[symbol](self.value(a), self.value(b))
        return self.found[formula] if isinstance(formula, str) else int(formula)

    def make(self, buffers: list[dict[str, Any]]) -> None:
        for buffer in buffers:
            data = contents(buffer, self.inputs)
            # OpenCL has no empty buffers, and no launch takes one.
            if size := self.value(buffer["bytes"]):
                self.memory[buffer["id"]] = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
            if data:
                cl.enqueue_copy(self.queue, self.memory[buffer["id"]], data)

    def launch(self, launches: list[dict[str, Any]], build_options: str) -> None:
        if not launches:
            return
        program = cl.Program(self.context, self.source).build(build_options)
        for launch in launches:
            arguments = [
                self.memory[each["buffer"]]
                if "buffer" in each
                else np.int64(self.value(each["long"]))
                for each in launch["arguments"]
            ]
            kernel = cl.Kernel(program, launch["kernel"])
            global_size = [self.value(size) for size in launch["global_size"]]
            kernel(self.queue, global_size, launch["local_size"], *arguments)

    def read(self, buffer: dict[str, Any]) -> np.ndarray:
        data = np.empty(self.value(buffer["bytes"]), np.uint8)
        if data.size:
            cl.enqueue_copy(self.queue, data, self.memory[buffer["id"]])
        return data

    def collect(self, buffers: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        """Checks for a fault, notes the sizes that were found, and gives the outputs."""
        outputs = {}
        for buffer in buffers:
            if buffer["role"] == "fault" and (fault := self.read(buffer))[:4].any():
                sys.exit(f"index {fault[-8:].view(np.int64)[0]} is out of range")
            if buffer["role"] == "size":
                self.found[buffer["name"]] = int(self.read(buffer).view(np.int64)[0])
            if buffer["role"] == "output":
                elements = self.read(buffer).view(numpy_type(buffer["dtype"]))
                outputs[buffer["name"]] = elements.reshape(list(map(self.value, buffer["shape"])))
        return outputs

    def choose(self, cases: list[dict[str, Any]]) -> dict[str, Any]:
        for case in cases:
            if all(self.value(condition) >= 0 for condition in case["conditions"]):
                return case
        sys.exit(f"the data gives sizes that the graph does not allow: {self.found}")


def run(folder: Path, inputs: Mapping[str, np.ndarray], device: cl.Device) -> dict[str, Any]:
    plan = json.loads((folder / "plan.json").read_text())
    if plan["format"] != "kfuse-launch-plan" or plan["version"] not in (1, 2):
        sys.exit(f"{folder} does not hold a launch plan of version 1 or 2")
    host = Host((folder / "kernels.cl").read_text(), inputs, device)
    host.make(plan["buffers"])
    if plan["version"] == 1:
        host.launch(plan["launches"], plan["build_options"])
        return host.collect(plan["buffers"])

    outputs = {}
    for phase in plan["phases"]:
        case = host.choose(phase["cases"])
        host.make(case["buffers"])
        host.launch(case["launches"], case["build_options"])
        outputs = host.collect(plan["buffers"] + case["buffers"])
    return outputs


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a plan that `kfuse emit --out` wrote.")
    parser.add_argument("plan", type=Path, help="the folder of plan.json and kernels.cl")
    parser.add_argument("inputs", help="an .npz file with each input under its name")
    parser.add_argument("outputs", help="the .npz file to write")
    parser.add_argument("--device", default="", help="part of the name of the plan's device")
    args = parser.parse_args()
    np.savez(args.outputs, **run(args.plan, np.load(args.inputs), find_device(args.device)))


if __name__ == "__main__":
    main()
