"""Convolutions and pools, with PyTorch's layouts. They fuse inside `jit`, and also work outside it.

An option is one number for all spatial axes, or one for each. A padding may also be a pair of
widths for each axis.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._functions import Array, compiled
from ._trace.number import Number
from ._trace.tracer import Tracer, array, op, result_type

Numbers = int | Sequence[int]
Padding = int | Sequence[int | tuple[int, int]]


def _fixed(option: Any) -> Any:
    """Kernels are made for a window's geometry, so it ties the trace while lengths stay free."""
    if type(option) is Tracer:
        raise TypeError(f"the options of a window are whole numbers, and not {option!r}")
    if isinstance(option, list | tuple):
        return list(map(_fixed, option))
    return option.pin() if type(option) is Number else option


def _slide(name: str, *operands: Any, **options: Any) -> Any:
    return op(name, *operands, **{key: _fixed(option) for key, option in options.items()})


def _in_one_type(x: Any, w: Any) -> list[Tracer]:
    dtype = result_type(array(x), array(w))
    return [array(x, dtype), array(w, dtype)]


@compiled
def conv(
    x: ArrayLike,
    w: ArrayLike,
    *,
    stride: Numbers = 1,
    padding: Padding = 0,
    dilation: Numbers = 1,
    groups: int = 1,
) -> Array:
    """Correlates `x[batch, channels, lengths...]` with `w[results, channels / groups, window...]`.

    The batch axis is optional.
    """
    operands = _in_one_type(x, w)
    return _slide(
        "conv", *operands, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@compiled
def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    *,
    stride: Numbers = 1,
    padding: Padding = 0,
    output_padding: Numbers = 0,
    dilation: Numbers = 1,
    groups: int = 1,
) -> Array:
    """The transpose of `conv`, for `w[channels, results / groups, window...]`.

    `padding` drops results at both ends of an axis, and `output_padding` adds some at its end.
    """
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return _slide("conv_transpose", *_in_one_type(x, w), output_padding=output_padding, **options)


@compiled
def max_pool(
    x: ArrayLike,
    window: Numbers,
    *,
    stride: Numbers | None = None,
    padding: Padding = 0,
    dilation: Numbers = 1,
    ceil_mode: bool = False,
) -> Array:
    """The greatest element of each window of `x[batch, channels, lengths...]`.

    The stride is by default the window. `ceil_mode` keeps a last window that overhangs.
    """
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    return _slide("max_pool", array(x), window=window, ceil_mode=bool(ceil_mode), **options)


@compiled
def avg_pool(
    x: ArrayLike,
    window: Numbers,
    *,
    stride: Numbers | None = None,
    padding: Padding = 0,
    dilation: Numbers = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window, as for `max_pool`. Integers give `float64`, as for `np.mean`."""
    x = array(x, np.float64 if array(x).dtype.kind in "biu" else None)
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    return _slide("avg_pool", x, window=window, **options, **flags)
