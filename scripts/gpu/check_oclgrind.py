"""Runs both families of schedules under Oclgrind, a simulator that checks each access.

It fails on any report (a race, an access out of bounds, a divergent barrier, a misuse of the API),
on a difference from the interpreter, and on more launches or passes than `explain` says. It also
fails unless Oclgrind notices a barrier that is removed on purpose.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import driver
import numpy as np
import traffic
from driver import Failure, Finished, Json, Kfuse

# One from each class of sizes, and none that a vector width divides.
SIZES = (3, 19, 259, 9001)
# The most elements in one input, which bounds the simulator's time.
MOST_ELEMENTS = 270_000
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
SHOWN_LINES = 40

SETTINGS = {
    "OCLGRIND_DATA_RACES": "1",
    # Two work-items that store the same value race all the same.
    "OCLGRIND_UNIFORM_WRITES": "1",
    "OCLGRIND_CHECK_API": "1",
    "OCLGRIND_MAX_ERRORS": "3",
    # With the default of 1, sharing out a long row would never pay.
    "OCLGRIND_COMPUTE_UNITS": "8",
    "OCLGRIND_NUM_THREADS": "1",
    # It runs optimised vector code wrongly.
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
    "PYOPENCL_NO_CACHE": "1",
}


@dataclass(frozen=True)
class Case:
    n: int
    explanation: Json


def on_oclgrind(binary: Path, runtime: Path, plugin: Path, cache: Path) -> Kfuse:
    # The caller's settings could choose another device, or send the reports to a file.
    theirs = ("OCLGRIND_", "OCL_ICD_", "KFUSE_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    env |= SETTINGS | {
        "OCL_ICD_VENDORS": str(runtime),
        "OCLGRIND_PLUGINS": str(plugin.resolve()),
        "KFUSE_CACHE_DIR": str(cache),
    }
    kfuse = Kfuse(binary, env)
    if (platform := kfuse.device()["platform"]) != "Oclgrind":
        raise Failure(f"kfuse would run on {platform}, not on Oclgrind")
    return kfuse


def reports(finished: Finished) -> str:
    """What Oclgrind printed. A report does not change the exit status."""
    lines = [line for line in finished.stderr.splitlines() if not line.startswith("kfuse: ")]
    return "\n".join(lines[:SHOWN_LINES]).strip()


def clean_output(finished: Finished) -> str:
    if report := reports(finished):
        raise Failure(f"`{' '.join(finished.args)}` reported:\n{report}")
    return driver.output(finished)


def affordable_cases(kfuse: Kfuse, graph: Path, target: str) -> list[Case]:
    def cost(case: Case) -> int:
        return max(map(driver.elements, driver.inputs(case.explanation))) * driver.shrink(graph)

    first, *rest = (Case(n, kfuse.json("explain", *driver.job(graph, n, target))) for n in SIZES)
    return [first, *(case for case in rest if cost(case) <= MOST_ELEMENTS)]


def is_split(case: Case) -> bool:
    return any("partial reduction" in kernel["patterns"] for kernel in case.explanation["kernels"])


def check_graph(kfuse: Kfuse, graph: Path, target: str) -> str:
    cases = affordable_cases(kfuse, graph, target)
    if graph.stem.startswith("split_") and not any(map(is_split, cases)):
        raise Failure("no size splits the reduction")
    is_workload = graph in driver.workloads()
    passes: list[str] = []
    for case in cases:
        try:
            job = driver.job(graph, case.n, target)
            stdout = clean_output(kfuse.run("check", *job, "--no-report"))
            launches = traffic.parse_launches(stdout)
            traffic.check_launches(launches, case.explanation)
            if is_workload:
                passes = traffic.check_passes(launches, case.explanation) or passes
        except Failure as failure:
            raise Failure(f"n = {case.n}: {failure}") from None
    if is_workload and not passes:
        raise Failure("no size is large enough to count passes")
    sizes = ", ".join(f"{case.n}{' (split)' * is_split(case)}" for case in cases)
    return f"n = {sizes}" + (f"; passes counted/stated: {', '.join(passes)}" if passes else "")


def check_removed_barrier(kfuse: Kfuse, graph: Path, folder: Path) -> str:
    plan = kfuse.emit(folder, *driver.job(graph, SIZES[0], "gpu"))
    kernels, given = folder / "kernels.cl", folder / "given.npz"
    lines = kernels.read_text().splitlines()
    places = [i for i, line in enumerate(lines) if line.strip() == BARRIER]
    if not places:
        raise Failure("the kernels have no barrier to remove")
    random = np.random.default_rng(0)
    ports = (buffer for buffer in plan["buffers"] if buffer["role"] == "input")
    arrays: Json = {port["name"]: random.random(port["shape"], np.float32) for port in ports}
    np.savez(given, **arrays)

    def run_plan() -> Finished:
        command = [sys.executable, driver.RUN_PLAN, folder, given, folder / "got.npz"]
        # PyOpenCL asks for facts that Oclgrind does not have, which counts as a misuse.
        return driver.run(*command, env={**kfuse.env, "OCLGRIND_CHECK_API": "0"})

    clean_output(run_plan())
    # A barrier that only separates the turns of a loop is idle where the loop runs once.
    for place in places:
        kernels.write_text("\n".join(lines[:place] + lines[place + 1 :]))
        for line in reports(run_plan()).splitlines():
            if "data race at local memory" in line:
                return f'without the barrier on line {place + 1}: "{line}"'
    raise Failure(f"no race was reported without any one of the {len(places)} barriers")


def main() -> None:
    parser = driver.parser(__doc__)
    parser.add_argument("runtime", type=Path, help="Oclgrind's liboclgrind-rt-icd.so")
    parser.add_argument("plugin", type=Path, help="count_loads.cpp, built as a shared library")
    parser.add_argument("names", nargs="*", help="graphs to check, or `barrier`; by default all")
    args = parser.parse_intermixed_args()
    narrow = sorted((driver.GRAPHS / "narrow").glob("*.kf"))
    graphs = {graph.stem: graph for graph in driver.workloads() + narrow}
    names = args.names or ["barrier", *graphs]
    if unknown := [name for name in names if name != "barrier" and name not in graphs]:
        parser.error(f"there is no graph called {unknown[0]}")

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(driver.PROCESSES) as pool:
        folder = Path(temporary)
        kfuse = on_oclgrind(args.kfuse, args.runtime, args.plugin, folder / "cache")

        def passes(name: str, target: str) -> bool:
            start = time.monotonic()
            try:
                if name == "barrier":
                    note = check_removed_barrier(kfuse, graphs["layer_norm"], folder)
                else:
                    note = check_graph(kfuse, graphs[name], target)
                verdict = "ok"
            except Failure as failure:
                verdict, note = "FAILED", str(failure)
            seconds = time.monotonic() - start
            print(f"{verdict:<7} {target}  {name:<20} {seconds:5.1f} s  {note}", flush=True)
            return verdict == "ok"

        checks = [pair for pair in product(names, driver.TARGETS) if pair != ("barrier", "cpu")]
        results = list(pool.map(lambda pair: passes(*pair), checks))
    print(f"{sum(results)} of {len(results)} checks passed under Oclgrind")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
