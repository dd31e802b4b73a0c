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

Feed = dict[str, Any]
CACHES = [f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")]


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


def decoder_feed(new: int, past: int, batch: int = 1) -> Feed:
    return {
        "tokens": np.ones((batch, new), np.int64),
        "mask": np.ones((batch, past + new), np.int64),
        "positions": np.tile(np.arange(past, past + new), (batch, 1)),
    } | {name: np.ones((batch, 12, past, 64), np.float32) for name in CACHES}


def export_decoder(path: Path) -> None:
    """One step of DistilGPT-2, which takes and gives its keys and values."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, inputs: list[Any]) -> list[Any]:
            tokens, mask, positions, *past = inputs
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
            logits = self.model(
                tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
            ).logits
            return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

    example = decoder_feed(3, 5, batch=2)
    axes = [{0: "batch", 1: "new"}, {0: "batch", 1: "total"}, {0: "batch", 1: "new"}]
    torch.onnx.export(
        Step().eval(),
        (list(map(torch.from_numpy, example.values())),),
        path,
        input_names=list(example),
        dynamic_shapes=(axes + [{0: "batch", 2: "past"}] * len(CACHES),),
        external_data=False,
        verbose=False,
    )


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
    return calls_of(folder / "distilgpt2.onnx", [decoder_feed(*step) for step in steps])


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
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "distilgpt2.onnx").exists():
        export_decoder(folder / "distilgpt2.onnx")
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
