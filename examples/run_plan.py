#!/usr/bin/env python3
"""Runs a plan that `kfuse emit --out` wrote, with PyOpenCL and without kfuse.

pip install numpy pyopencl
kfuse emit graph.kf --input in.npz --out plan
run_plan.py plan in.npz out.npz
"""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl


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


def run(folder: Path, inputs: Mapping[str, np.ndarray], device: cl.Device) -> dict[str, Any]:
    plan = json.loads((folder / "plan.json").read_text())
    if (plan["format"], plan["version"]) != ("kfuse-launch-plan", 1):
        sys.exit(f"{folder} does not hold a launch plan of version 1")
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    source = (folder / "kernels.cl").read_text()
    program = cl.Program(context, source).build(plan["build_options"])

    memory = {}
    for buffer in plan["buffers"]:
        data = contents(buffer, inputs)
        # OpenCL has no empty buffers, and no launch takes one.
        if buffer["bytes"]:
            memory[buffer["id"]] = cl.Buffer(context, cl.mem_flags.READ_WRITE, buffer["bytes"])
        if data:
            cl.enqueue_copy(queue, memory[buffer["id"]], data)

    for launch in plan["launches"]:
        arguments = [
            memory[argument["buffer"]] if "buffer" in argument else np.int64(argument["long"])
            for argument in launch["arguments"]
        ]
        kernel = cl.Kernel(program, launch["kernel"])
        kernel(queue, launch["global_size"], launch["local_size"], *arguments)

    def read(buffer: dict[str, Any]) -> np.ndarray:
        data = np.empty(buffer["bytes"], np.uint8)
        if data.size:
            cl.enqueue_copy(queue, data, memory[buffer["id"]])
        return data

    outputs = {}
    for buffer in plan["buffers"]:
        if buffer["role"] == "fault" and (fault := read(buffer))[:4].any():
            sys.exit(f"index {fault[-8:].view(np.int64)[0]} is out of range")
        if buffer["role"] == "output":
            elements = read(buffer).view(numpy_type(buffer["dtype"]))
            outputs[buffer["name"]] = elements.reshape(buffer["shape"])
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
