"""What is traced for one step of a `jit` function: its call, and the sorting of its result."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _tree
from ._errors import InputError
from ._jobs import is_same
from ._trace.context import current
from ._trace.number import is_found, of_kernels
from ._trace.tracer import Tracer, array, is_weak, result_type

# The key for all of a result.
WHOLE = Ellipsis
_UNKNOWN_NUMBER = (
    "a number that changes from step to step is not known while tracing, so a branch, range, a "
    "slice and the math module cannot have it; use np.where, NumPy's functions, and an array of "
    "indices such as x[t + np.arange(3)]"
)


class Variable(NamedTuple):
    """A carried parameter."""

    name: str
    # Among the positional arguments, or the named ones.
    place: int | str
    # For each leaf: `weak` for a Python number, `scalar` for one of NumPy's, or else `other`.
    kinds: tuple[str, ...]
    # The key of its next value in the result.
    part: Hashable


class Step(NamedTuple):
    result: Any
    # The arrays that are carried into, and those that are carried.
    old: Any
    new: Any
    number: Any
    recorded: Any
    # The scalars that stand for Python's numbers in the result.
    weak: Any


def to_arrays(argument: Any) -> tuple[Any, tuple[str, ...]]:
    """With an array for each number, which the kernels can then replace, and the leaves' kinds."""
    leaves, structure = _flat(argument)
    kinds = tuple(
        "weak" if type(x) in (int, float) else "scalar" if _is_scalar(x) else "other"
        for x in leaves
    )
    if set(kinds) <= {"other"}:
        return argument, kinds
    arrays = (
        x if kind == "other" else np.asarray(x) for x, kind in zip(leaves, kinds, strict=True)
    )
    return _tree.unflatten(structure, arrays), kinds


def _is_scalar(x: Any) -> bool:
    return isinstance(x, bool | np.generic) and not isinstance(x, np.flexible)


def _flat(tree: Any) -> tuple[list[Any], _tree.Structure]:
    leaves: list[Any] = []
    return leaves, _tree.flatten(tree, leaves, is_argument=True)


def step(
    function: Callable[..., Any],
    carried: tuple[Variable, ...],
    number: str | None,
    records: tuple[Hashable, ...],
    positional: tuple[str, ...],
    /,
    *args: Any,
    **kwargs: Any,
) -> Step:
    """Calls `function` on copies of the carried arrays, so that no write reaches the caller's."""
    before, items = dict(zip(positional, args, strict=True)) | kwargs, list(args)
    for name, place, kinds, _ in carried:
        leaves, structure = _flat(before[name])
        holder: Any = items if type(place) is int else kwargs
        holder[place] = _tree.unflatten(structure, map(_as_given, leaves, kinds))
    if number is not None:
        kwargs[number] = _as_given(before[number], "weak")
    # The host cannot make the trips of a loop within a step.
    current().unknown_number, current().rolls = _UNKNOWN_NUMBER, False
    result, weak = _with_arrays(function(*items, **kwargs))
    old, new, after = [], list[Tracer](), dict(before)
    for variable in carried:
        after[variable.name] = _part(result, variable.part, {})
        for given, following in _pairs(variable, before[variable.name], after[variable.name]):
            # An output goes into only one input.
            is_taken = following.cell.is_argument or any(following is other for other in new)
            old.append(given)
            new.append(following.copy() if is_taken else following)
    recorded = [_recorded(_part(result, key, after)) for key in records]
    return Step(result, old, new, None if number is None else before[number], recorded, weak)


def _as_given(leaf: Any, kind: str) -> Any:
    """What the function sees of a leaf that changes from step to step."""
    if type(leaf) is not Tracer:
        return leaf
    copy = Tracer(leaf.value, is_scalar=kind != "other")
    return of_kernels(leaf.dtype.type(1).item(), copy) if kind == "weak" else copy


def _with_arrays(result: Any) -> tuple[Any, list[Tracer]]:
    """The result with a scalar for each Python number that the kernels compute, and those."""
    leaves, structure = _flat(result)
    scalars = {id(x): array(x).copy() for x in leaves if is_found(x) and is_weak(x)}
    if scalars:
        result = _tree.unflatten(structure, (scalars.get(id(x), x) for x in leaves))
    return result, list(scalars.values())


def _part(result: Any, key: Any, arguments: Mapping[str, Any]) -> Any:
    """By position, key or field, or else the argument of that name."""
    if key is WHOLE:
        return result
    if isinstance(result, Mapping):
        if key in result:
            return result[key]
    elif isinstance(result, tuple | list) and isinstance(key, int):
        if -len(result) <= key < len(result):
            return result[key]
    elif key in getattr(type(result), "_fields", getattr(type(result), "__dataclass_fields__", ())):
        return getattr(result, key)
    if key in arguments:
        return arguments[key]
    raise InputError(
        f"the function's result has no part {key!r}; a part is a position in a tuple, a key of a "
        "dict or a field, and carry='name' carries the whole result"
    )


def _pairs(variable: Variable, argument: Any, part: Any) -> list[tuple[Tracer, Tracer]]:
    """Each array of a carried argument, with its next value."""
    given, following = (
        dict(zip(_tree.names(structure, variable.name), leaves, strict=True))
        for leaves, structure in (_flat(argument), _flat(part))
    )
    if given.keys() != following.keys():
        raise InputError(
            f"cannot carry {_listed(following)} into {_listed(given)}; return what has the "
            "structure of the argument, or name a parameter for each item, as in carry=('u', 'v')"
        )
    pairs = []
    for name, old in given.items():
        new = following[name]
        if type(old) is not Tracer and type(new) is not Tracer and is_same(old, new):
            continue
        if type(old) is not Tracer or not _is_numeric(new):
            raise InputError(
                f"only arrays and numbers can change from step to step, and not `{name}`"
            )
        new = array(new, result_type(old, new) if is_weak(new) else None)
        if new.dtype != old.dtype:
            raise InputError(
                f"`{name}` is {old.dtype}, and its next value is {new.dtype}; start it as "
                f"{new.dtype}, or convert the result with .astype"
            )
        # A length that the data gives is refused later.
        if not any(map(is_found, new.shape)) and new.shape != old.shape:
            raise InputError(
                f"`{name}` has shape {old.shape}, and its next value has {new.shape}; keep the "
                "shape, or call the function in a for loop"
            )
        pairs.append((old, new))
    return pairs


def _listed(names: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "nothing"


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | int | float) or _is_scalar(leaf)


def _recorded(part: Any) -> Any:
    """With an output of the graph for each array and number in it."""
    leaves, structure = _flat(part)
    if not any(map(_is_numeric, leaves)):
        raise InputError(
            "the function returns no array to record; to record an argument that it writes to, "
            "name that, as in record={'u': 10}"
        )

    def output(leaf: Any) -> Tracer:
        x = array(leaf)
        # An argument that is written to has an output already.
        return x.copy() if x.value.call is None and x.cell.is_argument else x

    return _tree.unflatten(structure, (output(x) if _is_numeric(x) else None for x in leaves))
