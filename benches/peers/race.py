#!/usr/bin/env python3
"""Times kfuse beside its peers on the same workloads and inputs, and checks every answer.

    pip install numpy scipy torch jax tinygrad
    race.py --kfuse target/release/kfuse [--sizes cache,memory] [--rounds 3] [FILE.kf ...]

A time is one call, from its start until its results are complete, with inputs in place and
compilation done: the median of a round's calls, and the best round. Contestants take turns,
each in a process of its own. A ratio above 1 means that kfuse beat the fastest peer.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from workload import Array, Workload, agrees, numpy_like, tinygrad_vocabulary, torch_vocabulary

INPUT_BYTES = {"small": 64 << 10, "cache": 4 << 20, "memory": 192 << 20}
PEERS = ("inductor", "xla", "eager", "tinygrad")
# Left alone, the peers spend most of a large call in page faults on fresh outputs.
PEER_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=17179869184"
}
PATIENCE_S = 15
SETTLE_S = 0.25  # A peer's idle threads spin for a while after its last call.


def median_ms(call: Callable[[], object]) -> float:
    for _ in range(3):
        call()
    times: list[float] = []
    deadline = time.perf_counter() + 0.25
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def prepare(peer: str, workload: Workload, arrays: dict[str, Array], n: int) -> Callable[[], Any]:
    """A call without arguments that runs the workload on that peer."""
    if peer == "xla":
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(workload.function(numpy_like(jax.numpy, jax.lax.erf, jax.lax.rsqrt), n))
        held = [jax.numpy.asarray(a) for a in arrays.values()]
        return lambda: jax.block_until_ready(jitted(*held))
    if peer == "tinygrad":
        return prepare_tinygrad(workload, arrays, n)
    import torch

    function = workload.function(torch_vocabulary(torch), n)
    if peer == "inductor":
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False, fullgraph=True)
    held = [torch.from_numpy(a).clone() for a in arrays.values()]
    return lambda: function(*held)


def prepare_tinygrad(workload: Workload, arrays: dict[str, Array], n: int) -> Callable[[], Any]:
    os.environ["DEV"] = "CL"
    import tinygrad

    function = workload.function(tinygrad_vocabulary(tinygrad), n)
    held = [tinygrad.Tensor(a).clone().realize() for a in arrays.values()]

    def run(*inputs: Any) -> list[Any]:
        outputs = [output.contiguous() for output in function(*inputs)]
        tinygrad.Tensor.realize(*outputs)
        return outputs

    jitted = tinygrad.TinyJit(run)

    def call() -> list[Any]:
        outputs = jitted(*held)
        tinygrad.Device["CL"].synchronize()
        return outputs

    return call


def serve(peer: str) -> None:
    """Answers each request on standard input with the peer's time and whether it was right."""
    current = None
    call: Callable[[], Any] | None = None
    for line in sys.stdin:
        if line != current:
            current, (path, folder, n), call, right = line, json.loads(line), None, True
            workload = Workload(path)
            try:
                call = prepare(peer, workload, dict(np.load(f"{folder}/in.npz")), n)
                start = time.perf_counter()
                outputs = [y.numpy() if peer == "tinygrad" else y for y in call()]
                if peer == "tinygrad" and time.perf_counter() - start > PATIENCE_S:
                    raise TimeoutError(f"its first call took over {PATIENCE_S} s")
                right = is_right(dict(zip(workload.outputs, outputs)), folder)
            except Exception as error:
                # Only tinygrad lacks some types on some drivers, or needs minutes for a round.
                if peer != "tinygrad":
                    raise
                print(f"tinygrad cannot run {workload.name}: {error!r:.200}", file=sys.stderr)
                call = None
        print(json.dumps([call and median_ms(call), right]), flush=True)


def is_right(outputs: Mapping[str, Any], folder: str) -> bool:
    return all(agrees(outputs[name], want) for name, want in np.load(f"{folder}/want.npz").items())


def ask(server: subprocess.Popen[str], request: object) -> Any:
    assert server.stdout is not None
    print(json.dumps(request), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def kfuse(binary: str, verb: str, workload: Workload, *flags: str, vendors: str = "") -> str:
    command = [binary, verb, str(workload.path), *flags]
    env = os.environ | ({"OCL_ICD_VENDORS": vendors} if vendors else {})
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def race(
    workload: Workload,
    size: str,
    servers: dict[str, subprocess.Popen[str]],
    options: argparse.Namespace,
) -> tuple[dict[str, float], set[str]]:
    """Each contestant's best time, and the names of those whose answer was off."""
    n = workload.size_for(INPUT_BYTES[size])
    times: dict[str, list[float]] = {}
    off = set()
    with tempfile.TemporaryDirectory() as folder:
        arrays = workload.sample(n)
        np.savez(f"{folder}/in.npz", **arrays)
        np.savez(f"{folder}/want.npz", **workload.reference(arrays, n))
        given = ["--input", f"{folder}/in.npz"]
        if options.kfuse:
            kfuse(options.kfuse, "run", workload, *given, "--output", f"{folder}/got.npz")
            if not is_right(np.load(f"{folder}/got.npz"), folder):
                sys.exit(f"{workload.name} at n={n}: kfuse disagrees with NumPy")
        runtimes = [("kfuse", ""), *(also.split("=", 1) for also in options.also)]
        for _ in range(options.rounds):
            for peer, server in servers.items():
                ms, right = ask(server, [str(workload.path), folder, n])
                if ms is not None:
                    times.setdefault(peer, []).append(ms)
                if not right:
                    off.add(peer)
                time.sleep(SETTLE_S)
            for name, vendors in runtimes if options.kfuse else []:
                flags = [*given, "--json", "--only-fused"]
                report = kfuse(options.kfuse, "bench", workload, *flags, vendors=vendors)
                times.setdefault(name, []).append(json.loads(report)["median_ms"])
    return {name: min(ms) for name, ms in times.items()}, off


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--kfuse", help="the binary; without it only the peers run")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--sizes", default="cache,memory")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="NAME=DIR",
        help="times kfuse on the OpenCL runtime whose vendors' folder that is, too",
    )
    parser.add_argument("--save", type=Path, help="writes the times as JSON, for chart.py")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    files = options.files or sorted(Path(__file__).parents[2].glob("examples/workloads/*.kf"))
    servers = {
        peer: subprocess.Popen(
            [sys.executable, __file__, "--serve", peer],
            text=True,
            env=os.environ | PEER_ALLOCATOR,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for peer in options.peers.split(",")
    }
    results: dict[str, dict[str, Any]] = {}
    for size in options.sizes.split(","):
        ratios = []
        for workload in map(Workload, files):
            times, off = race(workload, size, servers, options)
            cells = [f"{name} {ms:8.3f}{'!' if name in off else ' '}" for name, ms in times.items()]
            if options.kfuse:
                fastest = min((times[peer] for peer in servers if peer in times), default=math.nan)
                ratios.append(fastest / times["kfuse"])
                row = {"times": times, "off": sorted(off), "ratio": ratios[-1]}
                results.setdefault(size, {})[workload.name] = row
                cells.append(f"ratio {ratios[-1]:.2f}")
            print(f"{size:7}{workload.name:21}", *cells, flush=True)
        if ratios:
            print(
                f"{size}: geomean {statistics.geometric_mean(ratios):.2f} worst {min(ratios):.2f}"
            )
    if options.save:
        options.save.write_text(json.dumps(results, indent=1))
    print("Times in ms; ! marks a peer whose answer was outside the tolerance.")
    for server in servers.values():
        server.communicate()


if __name__ == "__main__":
    main()
