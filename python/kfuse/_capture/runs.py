"""What dry runs and live runs share: the survey, the arguments and the result."""

import contextlib
import enum
import types
from collections.abc import Collection, Iterator
from typing import Any

from .. import _tree
from .._arguments import Arguments
from .._errors import UnsupportedError
from . import library
from .survey import Survey
from .writes import Snapshot, Write, stand_ins

_OURS = ("kfuse", "kfuse.torch")


def captor(function: Any) -> Any:
    """The function, or None if it is kfuse's own, which captures nothing that changes."""
    inner = function.__func__ if type(function) is types.MethodType else function
    is_ours = type(inner) is types.FunctionType and inner.__globals__.get("__package__") in _OURS
    return None if is_ours else function


@contextlib.contextmanager
def surveyed(
    function: Any, call: Arguments, logs: Collection[str] = ()
) -> Iterator[tuple[Survey, list[str]]]:
    """A survey for this call, and the names of its given leaves."""
    names = [name for _, name in call.names(function)]
    kinds = dict.fromkeys(map(type, _tree.containers(call.tree, call.structure)))
    survey = Survey(
        captor(function),
        {i: (names[i], call.leaves[i]) for i in call.objects},
        [kind for kind in kinds if kind not in library.PLAIN_BASES],
        logs,
    )
    try:
        if "catches" in survey.words.traits and "FloatingPointError" in survey.words.functions:
            raise UnsupportedError(
                "the function catches FloatingPointError, which kernels never raise; test the "
                "result with np.isfinite, and choose with np.where"
            )
        yield survey, names
    finally:
        survey.release()


def with_identities(survey: Survey, call: Arguments, leaves: list[Any]) -> list[Any]:
    """The leaves, with one stand-in for all places of one array if the function could tell."""
    if not survey.tests_identity:
        return leaves
    first = {id(call.leaves[i]): leaves[i] for i in reversed(call.arrays)}
    free = {id(call.leaves[i]) for i in call.arrays if i >= call.given}
    for node in survey.nodes:
        is_compared = node.path.rpartition(".")[2] in survey.words.identified
        if is_compared and id(node.value) in first and id(node.value) not in free:
            raise UnsupportedError(
                f"the function tests whether an array is `{node.path}`, which is also its "
                "argument; test that outside jit, and pass the answer"
            )
    return [first.get(id(real), leaf) for real, leaf in zip(call.leaves, leaves, strict=True)]


def _is_dataclass(container: Any) -> bool:
    return not issubclass(type(container), tuple | list | dict)


class Arranged:
    """The call's containers made anew around other leaves, and watched for changes."""

    def __init__(self, call: Arguments, leaves: list[Any], survey: Survey) -> None:
        self.args, self.kwargs = tree = _tree.unflatten(call.structure, iter(leaves))
        self.containers = list(_tree.containers(tree, call.structure))
        self.kinds = set(map(type, filter(_is_dataclass, self.containers)))
        self.snapshot = Snapshot(survey)
        for container in self.containers:
            self.snapshot.watch_items(container, "")
            if _is_dataclass(container):
                self.snapshot.watch_attributes(container, None, "")

    def writes(self) -> list[Write]:
        """Those to the attributes of dataclasses."""
        writes = self.snapshot.writes()
        if any(write.name is None for write in writes):
            raise UnsupportedError(
                "the function changes a list, dict or the like that it is given, and its caller "
                "would not see that; return a new one, or write into the array with `x[...] = new`"
            )
        return writes


def flattened(result: Any, known: set[int]) -> tuple[list[Any], _tree.Structure]:
    """`known` has the ids of the objects that were there before the run."""
    leaves: list[Any] = []
    structure = _tree.flatten(result, leaves, known)
    for leaf in leaves:
        if next(stand_ins([leaf], known), leaf) is not leaf:
            raise UnsupportedError(
                f"the function returns traced values inside a {type(leaf).__name__}; "
                "return them in a tuple, list, dict or dataclass"
            )
    return leaves, structure


def is_immutable(leaf: Any) -> bool:
    kind = type(leaf)
    is_library_class = issubclass(kind, type) and not library.is_users(leaf)
    return (
        library.is_atom(kind)
        or library.is_number(kind)
        or issubclass(kind, enum.Enum)
        or is_library_class
    )
