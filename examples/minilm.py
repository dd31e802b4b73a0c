#!/usr/bin/env python3
"""Embeds sentences with all-MiniLM-L6-v2 through the `kfuse` command, beside ONNX Runtime.

    pip install huggingface_hub numpy onnxruntime tokenizers
    minilm.py --kfuse target/release/kfuse [--time] [SENTENCE ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sleeps on the sofa.",
    "A kitten is napping on the couch.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing more expensive.",
]
TOLERANCE = 1e-4
BATCH, TOKENS, ROUNDS = 8, 128, 5

Inputs = dict[str, np.ndarray]


def tokenize(sentences: list[str], length: int | None = None) -> Inputs:
    """Pads to `length` tokens, or else to the longest sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length or 512)
    rows = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


class Contestants:
    def __init__(self, kfuse: str, folder: Path) -> None:
        self.binary, self.folder = kfuse, folder
        self.model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(self.model, providers=["CPUExecutionProvider"])

    def kfuse(self, verb: str, inputs: Inputs, *flags: str) -> str:
        np.savez(self.folder / "in.npz", allow_pickle=False, **inputs)
        command = [self.binary, verb, self.model, "--input", str(self.folder / "in.npz"), *flags]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def hidden_states(self, inputs: Inputs) -> np.ndarray:
        """kfuse's, once they are seen to agree with ONNX Runtime's."""
        self.kfuse("run", inputs, "--output", str(self.folder / "out.npz"))
        states = np.load(self.folder / "out.npz")["last_hidden_state"]
        difference = np.abs(states - self.session.run(None, inputs)[0]).max()
        print(f"{states.shape}: at most {difference:.1e} from ONNX Runtime")
        if not difference <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")
        return states

    def onnx_runtime_ms(self, inputs: Inputs) -> float:
        times = []
        for _ in range(8):
            start = time.perf_counter()
            self.session.run(None, inputs)
            times.append(time.perf_counter() - start)
        time.sleep(0.25)  # Its idle threads spin for a while.
        return statistics.median(times[1:]) * 1e3

    def race(self, inputs: Inputs) -> None:
        """They take turns. A time is the median of a round's calls, and the best round."""
        launches = len(json.loads(self.kfuse("explain", inputs, "--json"))["kernels"])
        ours, theirs = [], []
        for _ in range(ROUNDS):
            report = json.loads(self.kfuse("bench", inputs, "--json", "--only-fused"))
            ours.append(report["median_ms"])
            theirs.append(self.onnx_runtime_ms(inputs))
        print(f"kfuse: {min(ours):.1f} ms in {launches} launches")
        print(f"ONNX Runtime {onnxruntime.__version__}: {min(theirs):.1f} ms")
        print(f"kfuse has {min(theirs) / min(ours):.2f} of its speed")


def print_neighbours(sentences: list[str], states: np.ndarray, mask: np.ndarray) -> None:
    embeddings = (states * mask[..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    similarity = embeddings @ embeddings.T
    np.fill_diagonal(similarity, -1)
    for sentence, row in zip(sentences, similarity):
        print(f"{row.max():5.2f}  {sentence}  ->  {sentences[row.argmax()]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    parser.add_argument("--kfuse", default="kfuse", help="the binary")
    parser.add_argument("--time", action="store_true", help=f"times {BATCH} by {TOKENS} tokens")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contestants, inputs = Contestants(args.kfuse, Path(folder)), tokenize(args.sentences)
        states = contestants.hidden_states(inputs)
        if len(args.sentences) > 1:
            print_neighbours(args.sentences, states, inputs["attention_mask"])
        if args.time:
            texts = [" ".join(args.sentences * (row + 1)) for row in range(BATCH)]
            batch = tokenize(texts, TOKENS)
            contestants.hidden_states(batch)
            contestants.race(batch)


if __name__ == "__main__":
    main()
