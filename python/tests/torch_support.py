"""What the tests of the `torch.compile` backend share."""

import torch

# Breadth goes through the interpreter, which needs no builds.
INTERPRET = {"interpret": True}


def compiled(function, options=INTERPRET, **flags):
    return torch.compile(function, backend="kfuse", options=options, fullgraph=True, **flags)


def gradients(function, inputs):
    inputs = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*inputs)
    torch.manual_seed(1)
    trained = [y for y in results if y.requires_grad]
    seeds = [torch.randn(y.shape).to(y.dtype) for y in trained]
    leaves = [x for x in inputs if x.requires_grad]
    return results, torch.autograd.grad(trained, leaves, seeds, allow_unused=True)
