"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import InputError, suggestion
from .._executable import Settings

_NAMES = frozenset(["device", "target", "interpret", "matmul", "whole"])


class Options(NamedTuple):
    settings: Settings
    matmul: bool
    whole: bool


def read_options(given: Mapping[str, Any]) -> Options:
    chosen = dict(given)
    for name in chosen.keys() - _NAMES:
        raise InputError(f"kfuse has no option {name!r}{suggestion(name, _NAMES)}")
    matmul, whole = (bool(chosen.pop(name, False)) for name in ("matmul", "whole"))
    return Options(Settings(**chosen), matmul, whole)
