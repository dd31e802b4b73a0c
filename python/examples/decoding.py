"""Decodes DistilGPT-2 token by token, and counts the logits that differ from one whole pass's.

    pip install onnx onnxruntime onnxscript torch transformers ./python
    decoding.py FOLDER [PROMPT]

The model comes from Hugging Face, and is exported into FOLDER once. kfuse must differ in none.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from decoder import REPOSITORY, Feed, exported, feed
from transformers import AutoTokenizer

import kfuse

Step = Callable[[Feed], list[Any]]


def decode(step: Step, prompt: list[int], length: int) -> tuple[list[int], Any]:
    """Continues the prompt with the likeliest tokens. Gives all tokens, and the logits of each."""
    tokens, rows = list(prompt), []
    past: list[Any] = []
    for position in range(length):
        logits, *past = step(feed(np.array([[tokens[position]]]), past))
        rows.append(logits[0, 0])
        if len(tokens) == position + 1 < length:
            tokens.append(int(logits.argmax()))
    return tokens, np.stack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt", nargs="?", default="A compiler is a program that")
    parser.add_argument("--tokens", type=int, default=24, help="how many, with the prompt's")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    prompt = tokenizer.encode(options.prompt)
    if not 0 < len(prompt) <= options.tokens:
        parser.error(f"the prompt has {len(prompt)} tokens, and needs 1 to {options.tokens}")

    path = exported(options.folder)
    program, session = kfuse.load(path), onnxruntime.InferenceSession(path)
    steps: dict[str, Step] = {
        "kfuse": lambda inputs: list(program(**inputs).values()),
        "ONNX Runtime": lambda inputs: session.run(None, inputs),
    }
    counts = {}
    for name, step in steps.items():
        tokens, stepwise = decode(step, prompt, options.tokens)
        whole = step(feed(np.array([tokens])))[0][0]
        count = counts[name] = np.count_nonzero(stepwise.view("u4") != whole.view("u4"))
        print(f"{name}: {tokenizer.decode(tokens)!r}")
        print(f"  {count:,} of {whole.size:,} logits differ ({count / whole.size:.0%})")
    sys.exit("kfuse's logits must not differ" if counts["kfuse"] else 0)


if __name__ == "__main__":
    main()
