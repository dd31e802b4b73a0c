#!/usr/bin/env python3
"""Times six ONNX models in kfuse beside ONNX Runtime, from empty caches, and checks the answers.

    pip install onnx onnxruntime onnxscript timm torch transformers ./python
    models.py FOLDER [NAME ...]

The models come from Hugging Face, and are exported into FOLDER once. A time is the median of a
round's calls, and the best of three rounds, in which the two take turns. A ratio above 1 means that
kfuse won. "first" is kfuse's first call, and "stall" its slowest later call at a new size.
An item of a batch must have the bits that it has alone.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from race import SETTLE_S, median_ms

sys.path.append(str(Path(__file__).parents[2] / "python/examples"))

from decoder import Feed, exported, random_feed  # noqa: E402

TOLERANCE = 1e-4
ROUNDS = 3


class Case(NamedTuple):
    path: Path
    # The first is timed, and all are checked.
    feeds: list[Feed]
    # Whether the second is a batch that ends with the first.
    is_batched: bool = False


class Times(NamedTuple):
    theirs_ms: float
    ours_ms: float
    first_s: float
    stall_s: float


class WrongAnswer(Exception):
    pass


def export(module: Any, example: Any, path: Path) -> None:
    """With one input `x`, a batch of floats, and one output."""
    import torch

    class Plain(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, x: Any) -> Any:
            y = self.module(x)
            return getattr(y, "last_hidden_state", y)

    with torch.no_grad():
        torch.onnx.export(
            Plain().eval(),
            (torch.from_numpy(example),),
            path,
            input_names=["x"],
            output_names=["y"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )


def one_input(name: str, load: Callable[[], Any], shape: tuple[int, ...], folder: Path) -> Case:
    path = folder / f"{name}.onnx"
    pair = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    if not path.exists():
        export(load(), pair, path)
    return Case(path, [{"x": pair[1:].copy()}, {"x": pair}], is_batched=True)


def resnet18() -> Any:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def pretrained(name: str) -> Any:
    import transformers

    return transformers.AutoModel.from_pretrained(name)


def minilm(shapes: list[tuple[int, int]], _: Path) -> Case:
    from huggingface_hub import hf_hub_download

    rng = np.random.default_rng(0)
    feeds = [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        for ids in (rng.integers(1000, 20_000, shape) for shape in shapes)
    ]
    return Case(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), feeds)


def gpt2_decode(folder: Path) -> Case:
    """One token after a hundred, and then the other steps of a conversation."""
    steps = [(1, 100), (8, 0), (1, 8), (1, 300), (40, 0)]
    return Case(exported(folder), [random_feed(*step) for step in steps])


MODELS: dict[str, Callable[[Path], Case]] = {
    "minilm_batch": partial(minilm, [(8, 128), (1, 8), (32, 16), (1, 512)]),
    "minilm_query": partial(minilm, [(1, 12)]),
    "gpt2_decode": gpt2_decode,
    "resnet18": partial(one_input, "resnet18", resnet18, (3, 224, 224)),
    "dinov2": partial(
        one_input, "dinov2", partial(pretrained, "facebook/dinov2-small"), (3, 224, 224)
    ),
    "whisper_encoder": partial(
        one_input, "whisper_encoder", lambda: pretrained("openai/whisper-tiny").encoder, (80, 3000)
    ),
}


def race(case: Case) -> Times:
    import onnxruntime

    import kfuse

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = len(os.sched_getaffinity(0)), 3
    session, program = onnxruntime.InferenceSession(case.path, settings), kfuse.load(case.path)
    waits, last_items = [], set()
    for feed in case.feeds:
        start = time.perf_counter()
        got = program(**feed)
        waits.append(time.perf_counter() - start)
        for output, want in zip(session.get_outputs(), session.run(None, feed), strict=True):
            error = np.linalg.norm(got[output.name] - want) / np.linalg.norm(want)
            if not error < TOLERANCE:
                raise WrongAnswer(f"{output.name} is off by {error:.1e}")
        if case.is_batched:
            last_items.add(got["y"][-1].tobytes())
    if len(last_items) > 1:
        raise WrongAnswer("an item has other bits in a batch than alone")
    calls = partial(session.run, None, case.feeds[0]), partial(program, **case.feeds[0])
    theirs: list[float] = []
    ours: list[float] = []
    for _ in range(ROUNDS):
        for call, times in zip(calls, (theirs, ours), strict=True):
            time.sleep(SETTLE_S)
            times.append(median_ms(call))
    return Times(min(theirs), min(ours), waits[0], max(waits[1:], default=0))


def main() -> None:
    import kfuse

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(MODELS))
    options = parser.parse_args()
    for name in set(options.names) - MODELS.keys():
        parser.error(f"there is no model {name}; choose from {', '.join(MODELS)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    names, ratios = options.names or list(MODELS), []
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(KFUSE_CACHE_DIR=f"{caches}/kfuse", POCL_CACHE_DIR=f"{caches}/pocl")
        for name in names:
            case = MODELS[name](options.folder)
            try:
                theirs, ours, first, stall = race(case)
            except (kfuse.Error, WrongAnswer) as error:
                print(f"{name:18}FAILED: {error}", flush=True)
                continue
            ratios.append(theirs / ours)
            print(
                f"{name:18}onnxruntime {theirs:8.2f} ms  kfuse {ours:8.2f} ms"
                f"  ratio {ratios[-1]:5.2f}  first {first:.1f} s  stall {stall:.1f} s"
                + ("  same bits in a batch" if case.is_batched else ""),
                flush=True,
            )
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    sys.exit(f"{len(names) - len(ratios)} failed" if len(ratios) < len(names) else 0)


if __name__ == "__main__":
    main()
