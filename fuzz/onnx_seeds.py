"""Writes ONNX's small node tests into a folder, as seeds for the fuzzer.

Integer inputs become weights, so that shapes and axes are in the file for the fuzzer to change.
Each model is written again with names for its dimensions, and with every input a weight.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.numpy_helper import from_array
from onnx.onnx_pb import ModelProto

MOST_BYTES = 4096


def main() -> None:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        for form, kinds in ("fixed", "i"), ("named", "i"), ("constant", "biuf"):
            model = ModelProto()
            model.CopyFrom(case.model)
            for port, value in zip(model.graph.input, case.data_sets[0][0]):
                if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in kinds:
                    model.graph.initializer.append(from_array(np.asarray(value), port.name))
                elif form == "named":
                    for dim in port.type.tensor_type.shape.dim:
                        dim.dim_param = f"n{dim.dim_value}"
            if model.ByteSize() <= MOST_BYTES:
                Path(sys.argv[1], f"{case.name}_{form}").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
