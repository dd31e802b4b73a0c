"""The backend of `torch.compile(model, backend="kfuse")`. PyTorch finds it by its entry point.

AOTAutograd gives it a forward and a backward graph. It compiles the parts that it supports, and
leaves the others with PyTorch; `reports` says which.
"""

from ._backend import backend
from ._report import Report, reports

__all__ = ["Report", "backend", "reports"]
