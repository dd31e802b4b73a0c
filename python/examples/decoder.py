"""Exports one step of DistilGPT-2 to ONNX, and makes its inputs.

A step takes new tokens with the keys and values of the earlier ones. It gives the new tokens'
logits, and then the keys and values of all.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = "distilbert/distilgpt2"
CACHES = [f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
OUTPUTS = ["logits", *(name.replace("past", "present") for name in CACHES)]

Feed = dict[str, Any]


def feed(tokens: Any, past: Sequence[Any] = (), mask: Any = None) -> Feed:
    """The mask covers the earlier tokens and the new ones, and is 0 for padding."""
    batch, new = tokens.shape
    past = past or [np.zeros((batch, 12, 0, 64), np.float32)] * len(CACHES)
    mask = np.ones((batch, past[0].shape[2] + new), np.int64) if mask is None else mask
    positions = np.maximum(mask.cumsum(1)[:, -new:] - 1, 0)
    caches = dict(zip(CACHES, past, strict=True))
    return {"tokens": tokens, "mask": mask, "positions": positions} | caches


def random_feed(new: int, past: int, batch: int = 1) -> Feed:
    rng = np.random.default_rng(0)
    caches = [rng.standard_normal((batch, 12, past, 64), np.float32) for _ in CACHES]
    return feed(rng.integers(0, 20_000, (batch, new)), caches)


def step_module() -> Any:
    """The step in PyTorch, which takes a feed's arrays as a list of tensors."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY)

        def forward(self, inputs: list[Any]) -> list[Any]:
            tokens, mask, positions, *past = inputs
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
            logits = self.model(
                tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
            ).logits
            return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

    return Step().eval()


def exported(folder: Path, torchscript: bool = False) -> Path:
    """The model's file in the folder, made if missing. `torchscript` is the older exporter."""
    path = folder / "distilgpt2.onnx"
    if path.exists():
        return path
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    example = random_feed(3, 5, batch=2)
    axes = [{0: "batch", 1: length} for length in ("new", "total", "new")]
    axes += [{0: "batch", 2: "past"}] * len(CACHES)
    torch.onnx.export(
        step_module(),
        (list(map(torch.from_numpy, example.values())),),
        path,
        input_names=list(example),
        output_names=OUTPUTS,
        dynamo=not torchscript,
        dynamic_axes=dict(zip(example, axes, strict=True)) if torchscript else None,
        dynamic_shapes=None if torchscript else (axes,),
        external_data=False,
        verbose=False,
    )
    return path
