"""Trains a transformer block under `torch.compile(backend="kfuse")`, and prints the reports."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import kfuse.torch


class Block(nn.Module):
    """Causal self-attention and a feed-forward layer, each after a layer norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, time, width = x.shape
        qkv = self.qkv(self.norm1(x)).view(batch, time, 3, self.heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-1, -2) * (width // self.heads) ** -0.5
        future = torch.ones(time, time, dtype=torch.bool).triu(1)
        weights = scores.masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.mix((weights @ v).transpose(1, 2).reshape(batch, time, width))
        return x + self.down(nn.functional.gelu(self.up(self.norm2(x))))


def trainer(
    wrap: Callable[[nn.Module], Any], batch: int = 4, time: int = 32, width: int = 64
) -> Callable[[], float]:
    """A function that takes one step and returns its loss. The data and weights are seeded."""
    torch.manual_seed(0)
    block = Block(width, heads=4)
    x = torch.randn(batch, time, width)
    target = x.roll(1, dims=1)
    model, optimizer = wrap(block), torch.optim.AdamW(block.parameters(), lr=1e-3)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


if __name__ == "__main__":
    step = trainer(lambda block: torch.compile(block, backend="kfuse"))
    for number in range(20):
        print(f"step {number}: loss {step():.5f}")
    for report in kfuse.torch.reports():
        print(report)
