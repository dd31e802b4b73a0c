"""Compiles the workloads' GPU kernels for AMD gfx90a and NVIDIA PTX, and reports what they use.

It needs no GPU and runs nothing. It fails if a kernel does not compile, or uses scratch on AMD.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import assembly
import driver
from assembly import Usage
from driver import Failure, Kfuse

SIZES = (2048, 1 << 20)
LEGEND = """\
Scratch is bytes for each work-item, and local is bytes for each group. Loads are the instructions
that load global memory, as bytes*count, without AMD's scalar loads. PTX registers are virtual, in
32-bit words: NVIDIA's driver allocates the real ones, and may spill.
"""
ROW = "{:<20} {:>7} {:<18} | {:>5} {:>5} {:>7} {:>6} {:<18} | {:>7} {:>7} {:>6} {}"
HEADINGS = ("workload n kernel VGPRs SGPRs scratch local loads virtual scratch local loads").split()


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


def measure(kfuse: Kfuse, clang: str, graph: Path, n: int) -> list[tuple[str, Usage, Usage]]:
    """Each kernel's name, and what it uses on AMD and on NVIDIA."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        plan = kfuse.emit(folder, *driver.job(graph, n, "gpu"))
        command: list[object] = [clang, "-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-o", "-"]
        command += [*plan["build_options"].split(), folder / "kernels.cl"]
        amd = driver.output(driver.run(*command, *amd_options()))
        ptx = driver.output(driver.run(*command, *nvidia_options()))
    names = dict.fromkeys(launch["kernel"] for launch in plan["launches"])
    return [(name, assembly.amd(amd, name), assembly.ptx(ptx, name)) for name in names]


def columns(usage: Usage) -> list[object]:
    loads = " ".join(f"{width}*{count}" for width, count in sorted(usage.loads.items())[::-1])
    return [*usage.registers, usage.scratch_bytes, usage.local_bytes, loads or "-"]


def main() -> None:
    parser = driver.parser(__doc__)
    parser.add_argument("graphs", type=Path, nargs="*", help="by default, the workloads")
    parser.add_argument("--clang", default="clang-15")
    args = parser.parse_intermixed_args()
    cases = list(product(args.graphs or driver.workloads(), SIZES))

    print(LEGEND)
    print(f"{'':<47} | {'AMD gfx90a':<45} | NVIDIA PTX")
    print(ROW.format(*HEADINGS))
    count, spilling = 0, []
    with tempfile.TemporaryDirectory() as empty, ThreadPoolExecutor(driver.PROCESSES) as pool:
        # With no device in sight, the plans are the same on every machine.
        env = {name: value for name, value in os.environ.items() if name != "KFUSE_DEVICE"}
        env.pop("OCL_ICD_FILENAMES", None)
        kfuse = Kfuse(args.kfuse, env | {"OCL_ICD_VENDORS": empty})
        results = pool.map(lambda case: measure(kfuse, args.clang, *case), cases)
        for (graph, n), kernels in zip(cases, results, strict=True):
            for name, amd, ptx in kernels:
                print(ROW.format(graph.stem, n, name, *columns(amd), *columns(ptx)), flush=True)
                count += 1
                if amd.scratch_bytes:
                    spilling.append(f"{graph.stem} at n = {n}: {name}")
    if spilling:
        heading = f"\n{len(spilling)} of {count} kernels use scratch on AMD:"
        raise Failure("\n    ".join([heading, *spilling]))
    print(f"\nNone of the {count} kernels uses scratch on AMD.")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
