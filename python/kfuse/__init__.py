"""Compiles NumPy functions and graph files into fused OpenCL kernels.

Fusion never changes the answer: results equal those of the unfused interpreter bit for bit.

    @kfuse.jit
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

`load` opens a `.kf` or `.onnx` file, `Stream` runs either in batches, and `Steps` step after step.
For PyTorch, there is `torch.compile(model, backend="kfuse")`; see `kfuse.torch`.
"""

from . import _cpu_driver
from ._arrays import DeviceArray, DeviceInfo, devices, empty_cache, synchronize, to_device
from ._convolution import avg_pool, conv, conv_transpose, max_pool
from ._core import __version__
from ._errors import (
    DeviceError,
    Error,
    FileError,
    GraphError,
    InputError,
    OutOfMemoryError,
    OutOfRangeError,
    UnsupportedError,
)
from ._functions import (
    erf,
    erfc,
    fma,
    gelu,
    layer_norm,
    log_softmax,
    logsumexp,
    random_bits,
    random_normal,
    random_uniform,
    relu,
    rms_norm,
    rsqrt,
    sigmoid,
    silu,
    softmax,
    softplus,
    top_k,
)
from ._jit import Function, jit
from ._loops import cond, fori_loop, scan, while_loop
from ._opening import load, parse
from ._program import Port, Program
from ._steps import Stepped, Steps
from ._stream import Stream

__all__ = [
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "FileError",
    "Function",
    "GraphError",
    "InputError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Port",
    "Program",
    "Stepped",
    "Steps",
    "Stream",
    "UnsupportedError",
    "__version__",
    "avg_pool",
    "cond",
    "conv",
    "conv_transpose",
    "devices",
    "empty_cache",
    "erf",
    "erfc",
    "fma",
    "fori_loop",
    "gelu",
    "jit",
    "layer_norm",
    "load",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "parse",
    "random_bits",
    "random_normal",
    "random_uniform",
    "relu",
    "rms_norm",
    "rsqrt",
    "scan",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "synchronize",
    "to_device",
    "top_k",
    "while_loop",
]

_cpu_driver.offer()

# Pickles and tracebacks then name the public place, and the private modules are free to move.
for _name in __all__:
    if _name != "__version__":
        globals()[_name].__module__ = __name__
