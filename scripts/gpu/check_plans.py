"""Runs dumped plans through examples/run_plan.py, and compares bits with the interpreter."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from driver import GRAPHS, PROCESSES, RUN_PLAN, TARGETS, Failure, Json, Kfuse, output, parser, run


@dataclass(frozen=True)
class Case:
    name: str
    graph: str
    inputs: Json
    feature: str  # What the plan must have, or the case would not test what it is for.
    bad_index: int | None = None
    is_refused: bool = False  # Whether the data gives a size that the graph does not allow.


def cases() -> list[Case]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    def gather(*at: int) -> Json:
        return {"table": normal(50, 12), "at": np.array(at, np.int64)}

    def passing(count: int) -> Json:
        x = np.abs(normal(9001))
        x[random.permutation(len(x))[count:]] *= -1
        return {"x": x}

    def scatter(count: int, last: int) -> Json:
        return {"x": normal(count), "at": np.append(random.integers(0, 50, count - 1), last)}

    mixed = {
        "half": normal(37).astype(np.float16),
        "brain": (normal(37).view(np.uint32) >> 16).astype(np.uint16).view("V2"),
        "byte": random.integers(0, 256, 37, np.uint8),
        "keep": normal(37) > 0,
        "scale": normal(),
    }
    far = -(2**40)
    return [
        Case("several kernels", "centre", {"x": normal(9001, 24)}, "scratch"),
        Case("column-major input", "centre", {"x": normal(24, 19).T}, "input"),
        Case("array literal", "literal", {"x": normal(19, 5)}, "constant"),
        Case("narrow types", "types", mixed, "input"),
        Case("good indices", "gather", gather(0, 49, -50, 7, 7), "fault"),
        Case("index past the end", "gather", gather(0, 49, 50, 7, 7), "fault", 50),
        Case("index before the start", "gather", gather(0, 49, 1, 7, far), "fault", far),
        Case("a sort and a scatter", "scatter", scatter(9001, -50), "scratch"),
        Case("a scatter's bad index", "scatter", scatter(19, 50), "fault", 50),
        Case("empty axis", "centre", {"x": normal(0, 24)}, "empty"),
        Case("nothing passes a mask", "masks", passing(0), "size"),
        Case("most pass a mask", "masks", passing(8500), "size"),
        Case("a size that is not allowed", "masks", passing(9001), "size", is_refused=True),
    ]


def features(plan: Json) -> set[str]:
    cases = [case for phase in plan.get("phases", []) for case in phase["cases"]]
    buffers = [buffer for part in [plan, *cases] for buffer in part["buffers"]]
    return {buffer["role"] if buffer["bytes"] else "empty" for buffer in buffers}


def bits(path: Path) -> Json:
    with np.load(path) as arrays:
        return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}


def check(kfuse: Kfuse, device: str, case: Case, target: str, folder: Path) -> None:
    given, got, wanted = (folder / f"{name}.npz" for name in ("given", "got", "wanted"))
    np.savez(given, **case.inputs)
    call = [GRAPHS / f"plan/{case.graph}.kf", "--input", given]
    if case.feature not in features(kfuse.emit(folder, *call, "--target", target)):
        raise Failure(f"the plan has no {case.feature} buffer")
    hosted = run(sys.executable, RUN_PLAN, folder, given, got, "--device", device)
    interpreted = kfuse.run("run", *call, "--interpret", "--output", wanted)

    if case.bad_index is not None or case.is_refused:
        words = (
            ("not allow", "empty axis") if case.is_refused else (f"index {case.bad_index} ",) * 2
        )
        for finished, word in zip((hosted, interpreted), words, strict=True):
            if finished.returncode != 1 or word not in finished.stderr:
                raise Failure(f"{finished.args} did not say `{word}`\n{finished.stderr}")
        if got.exists():
            raise Failure("outputs were saved in spite of the error")
        return
    output(hosted)
    output(interpreted)
    ours, theirs = bits(got), bits(wanted)
    if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
        raise Failure(f"differs from the interpreter in {', '.join(differing)}")


def main() -> None:
    kfuse = Kfuse(parser(__doc__).parse_args().kfuse)
    device = kfuse.device()["name"]

    def passes(case: Case, target: str) -> bool:
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(kfuse, device, case, target, Path(folder))
        except Failure as failure:
            print(f"FAILED  {target}  {case.name}: {failure}", flush=True)
            return False
        print(f"ok      {target}  {case.name}", flush=True)
        return True

    with ThreadPoolExecutor(PROCESSES) as pool:
        results = list(pool.map(lambda pair: passes(*pair), product(cases(), TARGETS)))
    print(f"{sum(results)} of {len(results)} dumped plans agree with the interpreter on {device}")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
