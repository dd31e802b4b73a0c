"""Runs ONNX's own node tests, and judges each as ONNX's test runner does.

A case passes, is refused by the name of an operator or a type that it has, or fails. Each runs
twice: as it is, and with a name for every dimension of its inputs.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from onnx.numpy_helper import to_array
from onnx.onnx_pb import GraphProto, ModelProto, TensorProto

# Fewer than this many passes of the whole suite is a regression.
LEAST_PASSES = 1721


def as_array(value: Any) -> Any:
    return to_array(value) if isinstance(value, TensorProto) else value


def with_named_dimensions(model: ModelProto) -> ModelProto:
    named = ModelProto()
    named.CopyFrom(model)
    for port in named.graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            dim.dim_param = f"{port.name} {axis}"
    return named


def write_case(stem: Path, model: ModelProto, inputs: list[Any]) -> None:
    Path(f"{stem}.onnx").write_bytes(model.SerializeToString())
    arrays = {port.name: as_array(value) for port, value in zip(model.graph.input, inputs)}
    # What NumPy cannot save is in models that are refused before their inputs are read.
    plain = {
        name: array
        for name, array in arrays.items()
        if isinstance(array, (np.ndarray, np.generic)) and array.dtype != object
    }
    np.savez(f"{stem}.in.npz", allow_pickle=False, **plain)


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def vocabulary(model: ModelProto) -> set[str]:
    """The operators and types that a model has, as a refusal would name them."""
    names, types = set(), set()
    for graph in graphs(model.graph):
        types |= {tensor.data_type for tensor in graph.initializer}
        for port in [*graph.input, *graph.output]:
            names.add(str(port.type.WhichOneof("value")).removesuffix("_type"))
            types.add(port.type.tensor_type.elem_type)
        for node in graph.node:
            names.add(f"{node.domain}.{node.op_type}" if node.domain else node.op_type)
            types |= {a.i if a.name in ("to", "dtype") else a.t.data_type for a in node.attribute}
    return names | {TensorProto.DataType.Name(number).lower() for number in types if number}


def refused_names(error: str) -> list[str]:
    if not error.startswith("Unsupported: ") or "unsupported" not in error:
        return []
    lists = re.findall(r"unsupported (?:operator|type)s?: ([^;]+)", error)
    return ", ".join(lists).split(", ") if lists else re.findall(r": (\w+) node ", error)


def judge(stem: Path, case: Any) -> tuple[str, list[str]]:
    """The verdict, with the names that were refused or the reason for a failure."""
    error, result = Path(f"{stem}.error"), Path(f"{stem}.out.npz")
    if error.exists():
        names = refused_names(error.read_text())
        if names and set(names) <= vocabulary(case.model):
            return "refused", names
        return "failed", [error.read_text()]
    if not result.exists():
        return "crashed", []
    with np.load(result) as archive:
        found = [archive[port.name] for port in case.model.graph.output]
    found = [array.view(ml_dtypes.bfloat16) if array.dtype == "V2" else array for array in found]
    expected = [as_array(value) for value in case.data_sets[0][1]]
    try:
        Runner.assert_similar_outputs(expected, found, case.rtol, case.atol)
    except AssertionError as difference:
        return "wrong", [str(difference)]
    return "passed", []


def run_suite(cases: list[Any], named: bool, command: list[str]) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            ((inputs, _),) = case.data_sets
            model = with_named_dimensions(case.model) if named else case.model
            write_case(Path(folder, case.name), model, inputs)
        subprocess.run([command[0], folder, *command[1:]], check=False)
        for case in cases:
            verdict, details = judge(Path(folder, case.name), case)
            verdicts[verdict] += 1
            if verdict == "refused":
                refusals.update(details)
            elif verdict != "passed":
                print(f"{case.name}: {verdict}", *details)
    if refusals and not named:
        print("refused:", ", ".join(f"{name} ({n})" for name, n in refusals.most_common()))
    counts = [f"{verdicts[v]} {v}" for v in ("passed", "refused", "wrong", "failed", "crashed")]
    print(f"{len(cases)} cases{' with named dimensions' if named else ''}:", ", ".join(counts))
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", help="the program built from run_cases.rs")
    parser.add_argument("pattern", nargs="?", help="runs only the cases whose names match")
    parser.add_argument(
        "--device",
        action="store_true",
        help="also runs each case as it is on the device, which must give the interpreter's bits",
    )
    args = parser.parse_intermixed_args()
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases() if re.search(args.pattern or "", case.name)]
    runs = [
        run_suite(cases, False, [args.runner, *(["--device"] if args.device else [])]),
        run_suite(cases, True, [args.runner]),
    ]
    least = 1 if args.pattern else LEAST_PASSES
    sound = all(run["passed"] + run["refused"] == len(cases) for run in runs)
    return 0 if sound and all(run["passed"] >= least for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
