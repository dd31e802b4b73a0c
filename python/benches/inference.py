"""Times ResNet-18 and SmolLM2-135M in eager mode, under Inductor, and whole in kfuse.

The models come from Hugging Face. The contestants take turns, each one's best median counts, and a
ratio above 1 means that kfuse won. Every result is checked against eager mode's.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).parents[2] / "benches/peers"))

from race import SETTLE_S, median_ms  # noqa: E402

TOLERANCE = 1e-4


def resnet18() -> Any:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)


class Logits(torch.nn.Module):
    """One pass of SmolLM2 over a prompt."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def forward(self, tokens: Any) -> Any:
        return self.model(tokens, use_cache=False).logits


# Each case is a model, and how to make its input.
CASES: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
    "resnet18": (resnet18, partial(torch.randn, 1, 3, 224, 224)),
    "resnet18_batch": (resnet18, partial(torch.randn, 8, 3, 224, 224)),
    "smollm2": (Logits, partial(torch.randint, 20_000, (1, 32))),
    "smollm2_long": (Logits, partial(torch.randint, 20_000, (1, 256))),
}
CONTESTANTS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda model: model,
    "inductor": partial(torch.compile, dynamic=False),
    "kfuse": partial(torch.compile, backend="kfuse", dynamic=False, options={"whole": True}),
}


def race(model: Any, x: Any, names: list[str], rounds: int) -> dict[str, float]:
    want, calls = model(x), {}
    for name in names:
        # With a model of its own, none finds its weights in the cache for another's sake.
        calls[name] = partial(CONTESTANTS[name](copy.deepcopy(model)), x)
        error = torch.dist(calls[name](), want) / want.norm()
        if not error < TOLERANCE:
            sys.exit(f"{name} is off by {error:.1e}")
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(SETTLE_S)
            times[name].append(median_ms(call))
    return {name: min(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--only", nargs="+", default=list(CONTESTANTS), choices=CONTESTANTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.manual_seed(0)
    for case in options.cases:
        torch.compiler.reset()
        load, draw = CASES[case]
        with torch.no_grad():
            times = race(load().eval(), draw(), options.only, options.rounds)
        line = "".join(f"  {name} {ms:8.2f} ms" for name, ms in times.items())
        if (ours := times.pop("kfuse", None)) and times:
            line += f"  ratio {min(times.values()) / ours:.2f}"
        print(f"{case:15}{line}", flush=True)


if __name__ == "__main__":
    main()
