"""ATen's operations in terms of traced NumPy. Each module registers its own on import.

A lowering takes the node, then the operation's arguments. One that does not cover a case raises,
and that node stays with PyTorch.
"""

from . import attention, convolution, layout, pointwise, pooling, reductions, scatters, sorts
from .table import FREE, LOCAL, LOWERINGS, PRODUCTS, WHOLE, key, lower

__all__ = [
    "FREE",
    "LOCAL",
    "LOWERINGS",
    "PRODUCTS",
    "WHOLE",
    "attention",
    "convolution",
    "key",
    "layout",
    "lower",
    "pointwise",
    "pooling",
    "reductions",
    "scatters",
    "sorts",
]
