#!/usr/bin/env python3
"""Times first calls from empty caches, in units of what a graph of one addition takes.

    pip install onnx onnxscript torch transformers ./python
    first_call.py KFUSE FOLDER

KFUSE is the command. The models come from Hugging Face, and DistilGPT-2 is exported into FOLDER.
Each measurement has a process of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "python/examples"))

from decoder import Feed, exported, random_feed  # noqa: E402


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cold(*command: Any) -> tuple[float, str]:
    """How long a command takes with both caches empty, and what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"KFUSE_CACHE_DIR": f"{folder}/kfuse", "POCL_CACHE_DIR": f"{folder}/pocl"}
        start = time.perf_counter()
        done = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - start, done.stdout


def calls_of(path: Any, feeds: list[Feed]) -> list[float]:
    import kfuse

    program = kfuse.load(path)
    return [seconds(partial(program, **feed)) for feed in feeds]


def minilm(_: Path) -> list[float]:
    from huggingface_hub import hf_hub_download

    names = ("input_ids", "attention_mask", "token_type_ids")
    shapes = [(8, 128), (1, 8), (32, 16), (1, 512)]
    feeds = [dict.fromkeys(names, np.ones(shape, np.int64)) for shape in shapes]
    return calls_of(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), feeds)


def distilgpt2(folder: Path) -> list[float]:
    steps = [(1, 100), (8, 0), (1, 8), (1, 300), (40, 0)]
    return calls_of(exported(folder), [random_feed(*step) for step in steps])


def smollm2(backend: str, _: Path) -> list[float]:
    import torch
    import transformers

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    compiled, tokens = torch.compile(model, backend=backend), torch.arange(32)[None]
    with torch.no_grad():
        return [seconds(partial(compiled, tokens, use_cache=False))]


MODELS: dict[str, Callable[[Path], list[float]]] = {
    "MiniLM": minilm,
    "DistilGPT-2": distilgpt2,
    "SmolLM2": partial(smollm2, "kfuse"),
    "PyTorch's tracing": partial(smollm2, "aot_eager"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kfuse")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder, kfuse = options.folder, options.kfuse
    if options.model:
        return print(json.dumps(MODELS[options.model](folder)))
    exported(folder)
    one, many = folder / "addition.kf", folder / "columns.kf"
    one.write_text("input x: f32[n]\noutput y = x + 1")
    steps = "x = x - sum(x, axis=0) * 0.5\n" * 40_000
    many.write_text(f"input x: f32[n, 256]\n{steps}output y = x")

    unit = statistics.median(cold(kfuse, "run", one, "--random")[0] for _ in range(5))

    def report(what: str, taken: float) -> None:
        print(f"| {what} | {taken:.2f} | {taken / unit:.1f} |", flush=True)

    def model(name: str) -> list[float]:
        printed = cold(sys.executable, __file__, kfuse, folder, "--model", name)[1]
        return list(json.loads(printed.splitlines()[-1]))

    report("One addition", unit)
    for path in sorted(Path(__file__).with_name("slow_builds").glob("*.kf")):
        report(f"`{path.name}`", cold(kfuse, "run", path, "--random")[0])
    for name in ("MiniLM", "DistilGPT-2"):
        first, *later = model(name)
        report(f"{name}, first call", first)
        report(f"{name}, slowest call at a new size", max(later))
    beyond = model("SmolLM2")[0] - model("PyTorch's tracing")[0]
    report("SmolLM2 under `torch.compile`, beyond PyTorch's tracing", beyond)
    report("`explain` of 120,000 nodes with column sums", cold(kfuse, "explain", many)[0])


if __name__ == "__main__":
    main()
