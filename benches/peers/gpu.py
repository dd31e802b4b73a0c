#!/usr/bin/env python3
"""Checks kfuse's bits on a GPU, and times it beside Inductor, XLA and eager PyTorch on CUDA.

    pip install numpy torch "jax[cuda13]" ./python
    gpu.py [--save FILE.json] [NAME or GROUP ...]

kfuse must give the interpreter's bits for each entry at its own size: a workload with 64 MiB of
inputs, or a case as everyday.py has it. The inputs are then repeated 16 times on the device, and
each peer's results are compared with kfuse's at some 65,000 places. `!` marks those that are off.

A time is that of one call among ten that are made before one wait, in ms, with compilation done:
the median of five such bursts, and the better of two rounds. A call of over 20 ms is made once in a
round. Contestants compile side by side, each in a process of its own, and are timed one at a time.
A ratio above 1 means that kfuse beat the fastest peer. "copy" is the rate of kfuse's inputs and
results, as a share of a plain copy's. The status is 1 if any contestant fails.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

from everyday import TOLERANCE
from gpu_contestants import Contestant
from gpu_entries import entries
from workload import Array, is_near

PEERS = ("inductor", "xla", "eager")
ROUNDS = 2

Team = dict[str, ProcessPoolExecutor]
contestant: Contestant


def enter(who: str, kind: str) -> None:
    global contestant
    contestant = Contestant(who, kind)


def perform(method: str, *arguments: object) -> Any:
    return getattr(contestant, method)(*arguments)


def agrees(got: Array, want: Array) -> bool:
    return is_near(got, want, TOLERANCE.get(want.itemsize, 0))


def race(name: str, team: Team, prepared: dict[str, Future[Any]], copy: float) -> dict[str, Any]:
    """One row of results. Without kfuse's time, it has only the errors."""
    errors = {who: f"{error!r:.300}" for who, it in prepared.items() if (error := it.exception())}
    for who, message in errors.items():
        print(f"{name:21} {who} failed: {message}", flush=True)
    if "kfuse" in errors:
        return {"errors": errors}
    ready = {who: it.result() for who, it in prepared.items() if who not in errors}
    moved, own = ready["kfuse"]
    off = [who for who, (_, theirs) in ready.items() if not all(map(agrees, theirs, own))]
    rounds = [
        {who: team[who].submit(perform, "milliseconds").result() for who in ready}
        for _ in range(ROUNDS)
    ]
    times = {who: min(each[who] for each in rounds) for who in ready}
    row = {"times": times, "off": off, "errors": errors}
    row["of_copy"] = share = moved / times["kfuse"] / 1e6 / copy
    cells = [f"{who} {ms:8.3f}{'!' if who in off else ' '}" for who, ms in times.items()]
    if peers := [ms for who, ms in times.items() if who != "kfuse"]:
        row["ratio"] = min(peers) / times["kfuse"]
        cells.append(f"ratio {row['ratio']:.2f}")
        if set(ready) - set(off) <= {"kfuse"}:
            errors["kfuse"] = "no peer agrees with it"
    print(f"{name:21}", *cells, f"copy {share:4.0%}", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", default=",".join(PEERS), help="eager also times the copy")
    parser.add_argument("--repeats", type=int, default=16)
    parser.add_argument(
        "--teams",
        type=int,
        default=min(4, max(1, (os.cpu_count() or 1) // 4)),
        help="how many entries compile at once; each needs up to 16 GiB on the device",
    )
    parser.add_argument("--cpu", action="store_true", help="tries this script without a GPU")
    parser.add_argument("--save", type=Path, help="writes the results as JSON, after each entry")
    options = parser.parse_args()
    groups = entries()
    if unknown := set(options.names).difference(groups, *groups.values()):
        parser.error(f"no entry or group is called {', '.join(sorted(unknown))}")
    chosen = [
        (group, name)
        for group, names in groups.items()
        for name in names
        if not options.names or {group, name} & set(options.names)
    ]

    kind, spawn = "cpu" if options.cpu else "gpu", multiprocessing.get_context("spawn")
    names = dict.fromkeys([*options.peers.split(","), "eager", "kfuse"])
    teams = [
        {who: ProcessPoolExecutor(1, spawn, enter, (who, kind)) for who in names}
        for _ in range(options.teams)
    ]
    # Each process starts with its first job, and must not disturb the copy.
    wait([process.submit(int) for team in teams for process in team.values()])
    copy = teams[0]["eager"].submit(perform, "copy_rate").result()
    print(f"A copy moves {copy:.0f} GB/s.", flush=True)

    results: dict[str, dict[str, Any]] = {}
    for first in range(0, len(chosen), len(teams)):
        heat = list(zip(chosen[first:], teams))
        prepared = [
            {who: it.submit(perform, "prepare", *key, options.repeats) for who, it in team.items()}
            for key, team in heat
        ]
        wait([future for futures in prepared for future in futures.values()])
        for ((group, name), team), futures in zip(heat, prepared):
            results.setdefault(group, {})[name] = race(name, team, futures, copy)
            if options.save:
                options.save.write_text(json.dumps({"copy": copy, "groups": results}, indent=1))
    for group, rows in results.items():
        if ratios := [row["ratio"] for row in rows.values() if "ratio" in row]:
            print(
                f"{group}: geomean {statistics.geometric_mean(ratios):.2f} worst {min(ratios):.2f}"
            )
    if failed := [name for rows in results.values() for name in rows if rows[name]["errors"]]:
        sys.exit(f"Some contestant failed on {', '.join(failed)}.")


if __name__ == "__main__":
    main()
