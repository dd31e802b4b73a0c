#!/usr/bin/env python3
"""Times `kfuse.jit` on everyday array code, beside what a user would call instead.

    pip install numpy scipy torch jax ./python
    everyday.py [--rounds 2] [--save FILE.json] [NAME or GROUP ...]

A time is one call from Python, with compilation done: the median of a round's calls, and the best
round. Contestants take turns, each in a process of its own. A ratio above 1 means that kfuse beat
the fastest peer. Each of kfuse's results is checked against NumPy in double precision.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from everyday_cases import GROUPS as TUNED_ON
from everyday_cases import Case
from held_out_cases import HELD_OUT
from irregular_cases import IRREGULAR, MORE_IRREGULAR
from product_cases import MORE_PRODUCTS, PRODUCTS
from race import PEER_ALLOCATOR, SETTLE_S, ask, median_ms
from workload import Array, is_near

GROUPS = TUNED_ON | {"held_out": HELD_OUT, "products": PRODUCTS, "more_products": MORE_PRODUCTS}
GROUPS |= {"irregular": IRREGULAR, "more_irregular": MORE_IRREGULAR}
PEERS = ("numpy", "xla", "eager", "inductor")
TOLERANCE = {2: 5e-3, 4: 3e-4, 8: 1e-10}


def prepare(who: str, case: Case, arrays: list[Array]) -> Callable[[], Any]:
    """A call without arguments that runs the case on that contestant."""
    if who == "numpy":
        return partial(case.numpy, np, *arrays)
    if who == "kfuse":
        import kfuse

        return partial(kfuse.jit(partial(case.numpy, np)), *arrays)
    if who == "xla":
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(partial(case.jax or case.numpy, jax.numpy))
        held = [jax.numpy.asarray(a) for a in arrays]
        return lambda: jax.block_until_ready(jitted(*held))
    import torch

    def function(*args: Any) -> Any:
        return (case.torch or case.numpy)(torch, *args)

    torch.compiler.reset()
    compiled = torch.compile(function, dynamic=False) if who == "inductor" else function
    return partial(compiled, *(torch.from_numpy(a).clone() for a in arrays))


def is_right(got: Array, case: Case, arrays: list[Array]) -> bool:
    want = case.numpy(np, *(a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays))
    return is_near(got, want, TOLERANCE.get(got.itemsize, 0))


def serve(who: str) -> None:
    """Answers each group and name on standard input with a time."""
    current = None
    for line in sys.stdin:
        if line != current:
            current, (group, name) = line, json.loads(line)
            case = GROUPS[group][name]
            arrays = case.arrays()
            call = prepare(who, case, arrays)
            if who == "kfuse" and not is_right(np.asarray(call()), case, arrays):
                sys.exit(f"{name}: kfuse disagrees with NumPy")
        print(json.dumps(median_ms(call)), flush=True)


def race(group: str, name: str, servers: dict[str, Any], rounds: int) -> dict[str, Any]:
    times: dict[str, float] = {}
    servers = {who: each for who, each in servers.items() if who not in GROUPS[group][name].without}
    for _ in range(rounds):
        for who, server in servers.items():
            ms = ask(server, [group, name])
            times[who] = min(ms, times.get(who, ms))
            time.sleep(SETTLE_S)
    ratio = (
        min((ms for who, ms in times.items() if who != "kfuse"), default=np.nan) / times["kfuse"]
    )
    cells = [f"{who} {ms:8.3f}" for who, ms in times.items()]
    print(f"{name:21}", *cells, f"ratio {ratio:.2f}", flush=True)
    return {"times": times, "off": [], "ratio": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--save", type=Path, help="writes the times as JSON, for chart.py")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    if unknown := set(options.names).difference(GROUPS, *GROUPS.values()):
        parser.error(f"no case or group is called {', '.join(sorted(unknown))}")
    servers = {
        who: subprocess.Popen(
            [sys.executable, __file__, "--serve", who],
            text=True,
            env=os.environ | ({} if who == "kfuse" else PEER_ALLOCATOR),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for who in [*options.peers.split(","), "kfuse"]
    }
    results = {}
    for group, cases in GROUPS.items():
        if names := [n for n in cases if not options.names or {group, n} & set(options.names)]:
            results[group] = {name: race(group, name, servers, options.rounds) for name in names}
            ratios = [row["ratio"] for row in results[group].values()]
            mean = statistics.geometric_mean(ratios)
            print(f"{group}: geomean {mean:.2f} worst {min(ratios):.2f}")
    if options.save:
        options.save.write_text(json.dumps(results, indent=1))
    for server in servers.values():
        server.communicate()


if __name__ == "__main__":
    main()
