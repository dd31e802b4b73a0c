"""Devices, the arrays that stay on them, and the form in which arrays go to the Rust library."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._dtypes import BOOL, BY_NAME, DType, supported
from ._errors import InputError
from ._pickling import reads, reduced
from ._plain import plain
from ._waiting import finish_abandoned

_NATIVE = frozenset(BY_NAME.values())


@dataclass(frozen=True)
class DeviceInfo:
    """What an OpenCL device says about itself.

    `index` is its place in `devices()`, and selects it, as does a part of its `name` or of its
    `platform`. `kind` is `cpu`, `gpu` or `other`. `caveats` has the parts of exact arithmetic that
    it gets wrong in kfuse's test. A function that depends on one is refused on it.
    """

    index: int
    name: str
    platform: str
    kind: str
    caveats: tuple[str, ...]


def devices() -> list[DeviceInfo]:
    """The OpenCL devices on this machine. One that kfuse has not met before is tested."""
    return [DeviceInfo(*facts[:4], tuple(facts[4])) for facts in _core.devices()]


def empty_cache() -> None:
    """Frees the memory that devices keep for reuse. Arrays and compiled code stay valid."""
    _core.empty_cache()


def synchronize() -> None:
    """Waits until the devices have finished all calls. Only timing and Ctrl-C call for it."""
    finish_abandoned()
    _core.synchronize()


class DeviceArray:
    """An array in a device's memory. A call that is given one leaves its results there too.

    `to_device` makes one, and `numpy.asarray` copies it back. A pickle holds its elements, which
    go to the default device of the process that opens it.
    """

    __slots__ = ("_tensor",)

    def __init__(self, tensor: _core.DeviceTensor) -> None:
        self._tensor = tensor

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return BY_NAME[self._tensor.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._tensor.shape)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("an array on a device cannot be read without a copy")
        return np.asarray(self._tensor.to_host(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("device array", np.asarray(self))

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)})"


@reads("device array")
def to_device(array: ArrayLike, device: str | int | None = None) -> DeviceArray:
    """Copies an array to a device, which is chosen as for `jit`."""
    return DeviceArray(_core.upload(dense(host(array)), selector(device)))


def selector(device: str | int | None) -> str | None:
    """The user's choice of a device, as the Rust library takes it."""
    return None if device is None else str(device)


def host(array: Any) -> NDArray[Any]:
    """The same elements as a NumPy array that kernels can read, which is seldom a copy."""
    if type(array) is not np.ndarray:
        array = plain(array.compute() if _is_dask(array) else array)
    if array.dtype not in _NATIVE or not array.flags.aligned:
        array = array.astype(supported(array.dtype))
    return array


def _is_dask(array: Any) -> bool:
    """Its operations are those of its blocks, so it is as plain as what it computes."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def dense(array: NDArray[Any]) -> NDArray[Any]:
    """The array in C order. A bool becomes 0 or 1, where NumPy takes any other byte as true."""
    if array.dtype == BOOL and array.view(np.uint8).max(initial=0) > 1:
        array = array.view(np.uint8) != 0
    return np.asarray(array, order="C")
