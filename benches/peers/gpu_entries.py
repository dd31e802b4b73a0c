"""The workloads and the everyday cases in one form, which a device can repeat to any size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from everyday_cases import GROUPS, Case
from workload import Array, Function, Workload, numpy_like, torch_vocabulary

WORKLOAD_BYTES = 64 << 20


@dataclass
class Entry:
    arrays: list[Array]
    # For each array, the axis along which it is repeated, if any.
    axes: list[int | None]
    # These take a library and the number of repeats. Their functions return a sequence of arrays.
    peer: Callable[[Any, int], Function]
    kfuse: Callable[..., Function]


def of_workload(path: Path) -> Entry:
    workload = Workload(path)
    n = workload.size_for(WORKLOAD_BYTES)

    def peer(library: Any, repeats: int) -> Function:
        if library.__name__ == "torch":
            return workload.function(torch_vocabulary(library), n * repeats)
        words = numpy_like(library.numpy, library.lax.erf, library.lax.rsqrt)
        return workload.function(words, n * repeats)

    def own(kfuse: Any, **options: Any) -> Function:
        program = kfuse.load(path, **options)
        return lambda *arrays: list(map(program(*arrays).get, workload.outputs))

    axes = [i.dims.index("n") if "n" in i.dims else None for i in workload.inputs]
    return Entry(list(workload.sample(n).values()), axes, peer, own)


def of_case(case: Case) -> Entry:
    arrays = case.arrays()
    # An upload may change the order, so one in Fortran order travels as its transpose.
    flipped = [np.isfortran(a) for a in arrays]

    def on(function: Function, namespace: Any) -> Function:
        return lambda *given: [
            function(namespace, *[a.T if flip else a for a, flip in zip(given, flipped)])
        ]

    def peer(library: Any, _: int) -> Function:
        if library.__name__ == "torch":
            return on(case.torch or case.numpy, library)
        return on(case.numpy, library.numpy)

    return Entry(
        [a.T if flip else a for a, flip in zip(arrays, flipped)],
        [None if place in case.fixed else 0 for place in range(len(arrays))],
        peer,
        lambda kfuse, **options: kfuse.jit(on(case.numpy, np), **options),
    )


def entries() -> dict[str, dict[str, Callable[[], Entry]]]:
    """By group and name, what makes each entry."""
    files = sorted(Path(__file__).parents[2].glob("examples/workloads/*.kf"))
    groups: dict[str, dict[str, Callable[[], Entry]]] = {
        "workloads": {path.stem: partial(of_workload, path) for path in files}
    }
    for group, cases in GROUPS.items():
        groups[group] = {name: partial(of_case, case) for name, case in cases.items()}
    return groups
