"""Checks and times the GPU schedules of every workload on the first GPU, or on KFUSE_DEVICE.

Each workload is compared with the interpreter at two small sizes and at the size that is timed.
The status is 1 if any differs or fails. One that needs f64 on a device without it is left out.
"""

import sys
from pathlib import Path

import driver
from driver import Failure, Json, Kfuse

SMALL_SIZES = (3, 259)
ROW = "{:<20} {:>9} {:<8} {:>7} {:>9} {:>8} {:>9} {:>10}"
HEADINGS = ("workload", "n", "bits", "kernels", "ms", "GB/s", "copy GB/s", "unfused ms")


def size_for(kfuse: Kfuse, graph: Path, input_bytes: int) -> int:
    def total(n: int) -> int:
        explanation = kfuse.json("explain", *driver.job(graph, n, "gpu"))
        return sum(map(driver.dense_bytes, driver.inputs(explanation)))

    step = total(5) - total(4)
    return max(4, input_bytes // step // driver.shrink(graph))


def times(bench: Json) -> list[object]:
    unfused = f"{bench['unfused']['median_ms']:.3f}" if bench["unfused"] else "-"
    speeds = (f"{run['gb_per_s']:.1f}" for run in (bench, bench["copy"]))
    return [bench["launches"], f"{bench['median_ms']:.3f}", *speeds, unfused]


def try_workload(kfuse: Kfuse, graph: Path, input_bytes: int) -> str:
    n = size_for(kfuse, graph, input_bytes)
    for size in sorted({*SMALL_SIZES, n}):
        driver.output(kfuse.run("check", *driver.job(graph, size, "gpu")))
    bench = kfuse.json("bench", *driver.job(graph, n, "gpu"))
    return ROW.format(graph.stem, n, "equal", *times(bench))


def main() -> None:
    parser = driver.parser(__doc__)
    parser.add_argument("graphs", type=Path, nargs="*", help="by default, the workloads")
    parser.add_argument("--mib", type=int, default=128, help="MiB of inputs to time (default 128)")
    args = parser.parse_intermixed_args()
    kfuse = Kfuse(args.kfuse)
    device = kfuse.device()
    print(f"Device: {device['name']} ({device['platform']}, driver {device['driver']})")
    if device["kind"] != "gpu":
        print("This is not a GPU, so the times say nothing about one.")
    if device["caveats"]:
        print(f"It fails kfuse's test of: {'; '.join(device['caveats'])}.")
    print(f"Inputs of about {args.mib} MiB. GB/s counts the inputs and outputs once.\n")
    print(ROW.format(*HEADINGS), flush=True)

    failed = []
    for graph in args.graphs or driver.workloads():
        try:
            line = try_workload(kfuse, graph, args.mib << 20)
        except Failure as failure:
            if not device["has_f64"] and "cl_khr_fp64" in str(failure):
                line = f"{graph.stem:<20} left out: the device has no f64"
            else:
                failed.append(graph.stem)
                line = f"{graph.stem:<20} FAILED: " + str(failure).replace("\n", "\n    ")
        print(line, flush=True)
    if failed:
        raise Failure(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
