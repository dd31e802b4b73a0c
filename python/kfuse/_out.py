"""Matches the places in `out=` to the results of a call, and checks that they fit."""

from collections.abc import Collection
from typing import Any

import numpy as np

from . import _tree
from ._arrays import DeviceArray
from ._errors import InputError, suggestion
from ._plain import check_plain


def places(out: Any, structure: _tree.Structure) -> list[Any]:
    """The place for each leaf of a result, or None."""
    leaves: list[Any] = []
    _tree.flatten(_ordered_like(out, structure), leaves)
    if len(leaves) != _count(structure):
        raise InputError(f"`out` has {len(leaves)} places for {_count(structure)} results")
    return leaves


def _count(structure: _tree.Structure) -> int:
    return sum(1 for _ in _tree.names(structure, ""))


def _ordered_like(out: Any, structure: _tree.Structure) -> Any:
    """Puts a dict's places in the order of the result's keys. None stands for a whole branch."""
    if structure is None:
        return out
    _, keys, children = structure
    if out is None:
        return [None] * _count(structure)
    if isinstance(out, dict) and keys is not None:
        for key in out.keys() - set(keys):
            raise InputError(f"the result has no key {key!r} for `out`{suggestion(key, keys)}")
        out = [out.get(key) for key in keys]
    if isinstance(out, list | tuple) and len(out) == len(children):
        return list(map(_ordered_like, out, children))
    return out


def check_outputs(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"the graph has no output `{name}`{suggestion(name, known)}")


def check_out(name: str, out: Any, dtype: Any, shape: tuple[int, ...]) -> None:
    """Refuses what cannot take a result of this type and shape."""
    check_plain(out)
    if not isinstance(out, np.ndarray | DeviceArray):
        raise InputError(f"the place for `{name}` must be an array, not {type(out).__name__}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError(f"the array for `{name}` is read-only")
    casting: Any = "same_kind" if isinstance(out, np.ndarray) else "no"
    if out.shape != shape or not np.can_cast(dtype, out.dtype, casting):
        raise InputError(
            f"`{name}` is {dtype}{list(shape)}, and its array is {out.dtype}{list(out.shape)}"
        )
