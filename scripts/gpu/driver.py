"""What the tools in this folder share: finding graphs, and calling the kfuse binary."""

import argparse
import json
import math
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
GRAPHS = ROOT / "scripts/gpu/graphs"
RUN_PLAN = ROOT / "examples/run_plan.py"
TARGETS = ("cpu", "gpu")
PROCESSES = 2

Json = dict[str, Any]
Finished = subprocess.CompletedProcess[str]


class Failure(Exception):
    """A check did not hold, or a command that it needs failed."""


def run(*command: object, env: Mapping[str, str] | None = None) -> Finished:
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)


def output(finished: Finished) -> str:
    """What a command printed, if it succeeded."""
    if finished.returncode != 0:
        heading = f"`{' '.join(finished.args)}` ended with status {finished.returncode}"
        raise Failure(f"{heading}\n{finished.stdout}{finished.stderr}".rstrip())
    return finished.stdout


@dataclass(frozen=True)
class Kfuse:
    """The binary, and the environment that decides which devices it sees."""

    path: Path
    env: Mapping[str, str] = field(default_factory=os.environ.copy)

    def run(self, *arguments: object) -> Finished:
        return run(self.path, *arguments, env=self.env)

    def json(self, *arguments: object) -> Json:
        return json.loads(output(self.run(*arguments, "--json")))

    def device(self) -> Json:
        devices = self.json("devices")["devices"]
        chosen = next((device for device in devices if device["default"]), None)
        if chosen is None:
            raise Failure("KFUSE_DEVICE matches none of the devices that `kfuse devices` lists")
        return chosen

    def emit(self, folder: Path, *job: object) -> Json:
        """Dumps a plan into the folder, and gives its plan.json."""
        output(self.run("emit", *job, "--out", folder))
        return json.loads((folder / "plan.json").read_text())


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("kfuse", type=Path, help="the kfuse binary")
    return result


def workloads() -> list[Path]:
    found = sorted((ROOT / "examples/workloads").glob("*.kf"))
    if len(found) < 20:
        raise Failure(f"examples/workloads has only {len(found)} graphs")
    return found


def job(graph: Path, n: int, target: str) -> list[object]:
    """The arguments that every command on a graph takes."""
    return [graph, "--size", f"n={n}", "--target", target]


def elements(tensor: Json) -> int:
    return math.prod(tensor["shape"])


def dense_bytes(tensor: Json) -> int:
    bits = 8 if tensor["dtype"] == "bool" else int(tensor["dtype"].lstrip("bfiu"))
    return elements(tensor) * bits // 8


def inputs(explanation: Json) -> list[Json]:
    reads = (read for kernel in explanation["kernels"] for read in kernel["reads"])
    return list({read["name"]: read for read in reads if read["role"] == "input"}.values())


def shrink(graph: Path) -> int:
    """How many times smaller than others a graph's inputs must be to cost about as much."""
    stated = re.search(r"^# shrink: (\d+)", graph.read_text(), re.MULTILINE)
    return int(stated[1]) if stated else 1
