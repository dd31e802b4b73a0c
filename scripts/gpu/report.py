"""Audits the kernels that a large GPU would get. It needs no GPU and runs nothing.

Each graph's plan is held to `audit.py`, and its kernels are compiled for AMD gfx90a, NVIDIA PTX and
Intel's Arc. It fails if one does not compile, and on any finding that `shortfalls.txt` lacks.
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import assembly
import audit
import driver
from assembly import Usage
from audit import Finding
from driver import Failure, Json, Kfuse

SIZES = (2048, 1 << 20)
SHORTFALLS = Path(__file__).with_name("shortfalls.txt")
# What the runtime puts first for a device that passes its test.
SUB_GROUPS = driver.ROOT / "src/runtime/sub_groups.cl"
LEGEND = """\
Scratch is bytes for each work-item, and local is bytes for each group. Loads are the instructions
that load global memory, as bytes*count, without AMD's scalar loads. PTX registers are virtual, in
32-bit words: NVIDIA's driver allocates the real ones, and may spill.
"""
ROW = "{:<32} {:<18} | {:>5} {:>5} {:>7} {:>6} {:<18} | {:>7} {:>7} {:>6} {:<18} | {:>4} {:>7}"
HEADINGS = "graph kernel VGPRs SGPRs scratch local loads virtual scratch local loads SIMD scratch"


class Job(NamedTuple):
    """A graph has several if it is audited at several sizes."""

    graph: str
    label: str
    arguments: list[str]


class Compiled(NamedTuple):
    name: str
    amd: Usage
    ptx: Usage
    simd: int
    intel_scratch: int


def find(pattern: str, package: str) -> Path:
    found = next(Path("/usr/lib").glob(pattern), None)
    if found is None:
        raise Failure(f"there is no /usr/lib/{pattern}; install {package}")
    return found


def amd_options() -> list[object]:
    libraries = find("*/amdgcn/bitcode/ocml.bc", "rocm-device-libs").parent
    return ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", f"--rocm-device-lib-path={libraries}"]


def nvidia_options() -> list[object]:
    library = find("clc/nvptx64--nvidiacl.bc", "libclc-15")
    return ["--target=nvptx64-nvidia-nvcl", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]


def compiled(clang: str, folder: Path, part: Json, options: str) -> list[Compiled]:
    """The kernels that a plan launches, or one case of a phase."""
    source = folder / "whole.cl"
    source.write_text(SUB_GROUPS.read_text() + (folder / "kernels.cl").read_text())
    command: list[object] = [clang, "-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-o", "-"]
    command += [*options.split(), source]
    amd = driver.output(driver.run(*command, *amd_options()))
    ptx = driver.output(driver.run(*command, *nvidia_options()))
    # Arc cards have no f64.
    card = "pvc" if "cl_khr_fp64 : enable" in source.read_text() else "dg2"
    command = ["ocloc", "compile", "-device", card, "--format", "zebin", "-options", options]
    driver.output(driver.run(*command, "-file", source, "-out_dir", folder, "-output_no_suffix"))
    binary = (folder / source.stem).read_bytes()
    return [
        Compiled(
            name, assembly.amd(amd, name), assembly.ptx(ptx, name), *assembly.intel(binary, name)
        )
        for name in dict.fromkeys(launch["kernel"] for launch in part["launches"])
    ]


def examine(kfuse: Kfuse, clang: str, job: Job) -> tuple[list[Compiled], list[Finding]]:
    arguments = [*job.arguments, "--target", "gpu"]
    findings = list(audit.of_plan(kfuse.json("explain", *arguments)))
    with tempfile.TemporaryDirectory() as temporary:
        plan = kfuse.emit(Path(temporary), *arguments)
        cases = (case for phase in plan.get("phases", ()) for case in phase["cases"])
        parts = [part for part in (plan, *cases) if part.get("launches")]
        kernels = [
            kernel
            for part in parts
            for kernel in compiled(clang, Path(temporary), part, part["build_options"])
        ]
    for own in kernels:
        for vendor, size in (("AMD", own.amd.scratch_bytes), ("Intel", own.intel_scratch)):
            if size:
                detail = f"{own.name} has {size} bytes of scratch on {vendor}"
                findings.append(Finding("spills", detail))
    return kernels, findings


def columns(usage: Usage) -> list[object]:
    loads = " ".join(f"{width}*{count}" for width, count in sorted(usage.loads.items())[::-1])
    return [*usage.registers, usage.scratch_bytes, usage.local_bytes, loads or "-"]


def judge(jobs: list[Job], findings: list[tuple[Job, Finding]]) -> None:
    known = audit.known_shortfalls(SHORTFALLS)
    print()
    for job, (check, detail) in findings:
        print(f"{'known' if (job.graph, check) in known else 'NEW':5} {job.label}: {detail}")
    found, graphs = {(job.graph, own.check) for job, own in findings}, {job.graph for job in jobs}
    short = {graph for graph, _ in found}
    print(f"\n{len(graphs - short)} of {len(graphs)} graphs meet every check.")
    gone = {pair for pair in known - found if pair[0] in graphs}
    edits = [f"add {check} {graph}" for graph, check in sorted(found - known)]
    edits += [f"remove {check} {graph}" for graph, check in sorted(gone)]
    if edits:
        raise Failure("\n    ".join([f"Mend what is new, or else in {SHORTFALLS.name}:", *edits]))


def main() -> None:
    parser = driver.parser(__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the graphs to audit")
    parser.add_argument("--more", type=Path, help="what benches/peers/graphs.py has listed")
    parser.add_argument("--clang", default="clang-15")
    args = parser.parse_intermixed_args()
    jobs = [
        Job(f"workloads.{path.stem}", f"{path.stem} at {n}", [str(path), "--size", f"n={n}"])
        for path in driver.workloads()
        for n in SIZES
    ]
    more = json.loads(args.more.read_text()) if args.more else {}
    jobs += [Job(name, name, arguments) for name, arguments in more.items()]
    jobs = [job for job in jobs if any(part in job.graph for part in args.names or [""])]
    if not jobs:
        parser.error("no graph has such a name")

    print(LEGEND)
    print(f"{'':<51} | {'AMD gfx90a':<45} | {'NVIDIA PTX':<41} | Intel")
    print(ROW.format(*HEADINGS.split()))
    findings = []
    with tempfile.TemporaryDirectory() as empty, ThreadPoolExecutor(driver.PROCESSES) as pool:
        # With no device in sight, the plans are the same on every machine.
        env = {name: value for name, value in os.environ.items() if name != "KFUSE_DEVICE"}
        env.pop("OCL_ICD_FILENAMES", None)
        kfuse = Kfuse(args.kfuse, env | {"OCL_ICD_VENDORS": empty})
        results = pool.map(lambda job: examine(kfuse, args.clang, job), jobs)
        for job, (kernels, own) in zip(jobs, results, strict=True):
            for name, amd, ptx, *intel in kernels:
                print(ROW.format(job.label, name, *columns(amd), *columns(ptx), *intel), flush=True)
            findings += [(job, finding) for finding in own]
    judge(jobs, findings)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
