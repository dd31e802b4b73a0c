"""Exports DistilGPT-2 from PyTorch, and checks that `kfuse run` picks the same next tokens."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

sys.path.append(str(Path(__file__).parents[2] / "python/examples"))

from decoder import OUTPUTS, REPOSITORY, Feed, exported, feed, step_module  # noqa: E402

PROMPTS = ["The capital of France is a city that", "A compiler is a program"]
NEW_TOKENS = 6

Step = Callable[[Feed], list[np.ndarray]]


def in_pytorch(module: Any, inputs: Feed) -> list[np.ndarray]:
    with torch.no_grad():
        return [x.numpy() for x in module(list(map(torch.from_numpy, inputs.values())))]


def by_command(kfuse: str, model: Path, inputs: Feed) -> list[np.ndarray]:
    given, results = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(given, **inputs)
    subprocess.run([kfuse, "run", model, "--input", given, "--output", results], check=True)
    with np.load(results) as arrays:
        return [arrays[name] for name in OUTPUTS]


def generate(step: Step, ids: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The greedy continuations, and the logits of the last step."""
    new = ids
    past: list[np.ndarray] = []
    for _ in range(NEW_TOKENS):
        scores, *past = step(feed(new, past, mask))
        new = scores[:, -1].argmax(axis=-1)[:, None]
        ids, mask = np.hstack([ids, new]), np.hstack([mask, np.ones_like(new)])
    return ids, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kfuse", help="the binary")
    parser.add_argument("--torchscript", action="store_true", help="uses PyTorch's older exporter")
    args = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="np")
    start = batch["input_ids"].astype(np.int64), batch["attention_mask"].astype(np.int64)
    with tempfile.TemporaryDirectory() as folder:
        path = exported(Path(folder), args.torchscript)
        ours, scores = generate(partial(by_command, args.kfuse, path), *start)
    theirs, expected = generate(partial(in_pytorch, step_module()), *start)
    for row in ours:
        print(repr(tokenizer.decode(row, skip_special_tokens=True)))
    if not np.array_equal(ours, theirs):
        sys.exit(f"PyTorch gives {[tokenizer.decode(row) for row in theirs]}")
    difference = np.abs(scores - expected)[:, -1].max()
    print(f"The same tokens as PyTorch; the last logits differ by at most {difference:.1e}.")


if __name__ == "__main__":
    main()
