"""Exports DistilGPT-2 from PyTorch, and checks that `kfuse run` picks the same next tokens."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

REPOSITORY = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is a city that", "A compiler is a program"]
NEW_TOKENS = 6

Logits = Callable[[np.ndarray, np.ndarray], np.ndarray]


class NextToken(torch.nn.Module):
    """The model with plain tensors in and out, and no cache."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(REPOSITORY)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits

    def logits(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self(torch.from_numpy(ids), torch.from_numpy(mask)).numpy()


def export(model: NextToken, path: Path, torchscript: bool) -> None:
    names = ["input_ids", "attention_mask"]
    example = (torch.ones(2, 5, dtype=torch.int64), torch.ones(2, 5, dtype=torch.int64))
    axes = {name: {0: "batch", 1: "tokens"} for name in names}
    torch.onnx.export(
        model,
        example,
        path,
        input_names=names,
        output_names=["logits"],
        dynamo=not torchscript,
        dynamic_axes=axes if torchscript else None,
        dynamic_shapes=None if torchscript else axes,
        verbose=False,
    )


def command_logits(kfuse: str, model: Path, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    inputs, outputs = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(inputs, input_ids=ids, attention_mask=mask)
    subprocess.run([kfuse, "run", model, "--input", inputs, "--output", outputs], check=True)
    return np.load(outputs)["logits"]


def generate(logits: Logits, ids: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The greedy continuations, and the logits of the last step."""
    for _ in range(NEW_TOKENS):
        scores = logits(ids, mask)
        ids = np.hstack([ids, scores[:, -1].argmax(axis=-1)[:, None]])
        mask = np.hstack([mask, np.ones_like(mask[:, :1])])
    return ids, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kfuse", help="the binary")
    parser.add_argument("--torchscript", action="store_true", help="uses PyTorch's older exporter")
    args = parser.parse_args()
    model = NextToken().eval()
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="np")
    start = batch["input_ids"].astype(np.int64), batch["attention_mask"].astype(np.int64)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "distilgpt2.onnx")
        export(model, path, args.torchscript)
        ours, scores = generate(lambda *call: command_logits(args.kfuse, path, *call), *start)
    theirs, expected = generate(model.logits, *start)
    for row in ours:
        print(repr(tokenizer.decode(row, skip_special_tokens=True)))
    if not np.array_equal(ours, theirs):
        sys.exit(f"PyTorch gives {[tokenizer.decode(row) for row in theirs]}")
    difference = np.abs(scores - expected)[:, -1].max()
    print(f"The same tokens as PyTorch; the last logits differ by at most {difference:.1e}.")


if __name__ == "__main__":
    main()
