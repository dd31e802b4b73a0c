"""What a survey takes on trust about code that is not the user's. All else it reads or avoids."""

import abc
import argparse
import collections
import datetime
import decimal
import fractions
import functools
import logging
import pathlib
import re
import sys
import types
import typing
from typing import Any

import numpy as np

from .._objects import CONTAINERS
from .._tree import Extras

# Their results depend only on their arguments. `logging` and `warnings` give none, and pytest
# makes each `assert` call `_pytest.assertion`.
_PURE = frozenset(
    """
    abc _abc argparse bisect _bisect builtins cmath collections _collections contextlib copy
    dataclasses enum fractions functools _functools heapq _heapq itertools kfuse logging math
    ml_dtypes numbers numpy operator _operator re reprlib scipy.constants scipy.fft
    scipy.integrate scipy.interpolate scipy.linalg scipy.ndimage scipy.signal scipy.special
    statistics string textwrap types typing warnings _warnings _pytest.assertion
    """.split()
)
_IMPURE = frozenset(
    """
    builtins.__import__ builtins.eval builtins.exec builtins.globals builtins.hash builtins.id
    builtins.input builtins.open kfuse.load numpy.ctypeslib numpy.datetime64 numpy.fromfile
    numpy.fromregex numpy.genfromtxt numpy.load numpy.loadtxt numpy.matlib numpy.memmap
    numpy.random numpy.save numpy.savetxt numpy.savez numpy.savez_compressed numpy.lib.format
    numpy.lib.npyio scipy.linalg.interpolative statistics.NormalDist
    """.split()
)
# Too large to read, and whatever is not listed as pure soon reaches compiled code anyway.
_FRAMEWORKS = frozenset(
    "dask jax kfuse matplotlib numpy pandas scipy sklearn tensorflow torch xarray".split()
)
# These have state of their own, but keep no hold on an array.
_SOURCES = ("numpy.random", "random", "_random", "secrets", "time", "os", "posix", "nt")

# Names of functions and attributes that reach attributes which the code does not name.
REFLECTIVE = frozenset(
    """
    __dict__ __getattribute__ __setattr__ __delattr__ __globals__ __closure__ asdict astuple
    attrgetter deepcopy delattr dir format_map getattr hasattr methodcaller replace setattr vars
    """.split()
)
# Those that give an object's class, with which another can be made or a stand-in told apart.
CLASS_GETTERS = frozenset(["type", "__class__"])
ARRAY_MUTATORS = frozenset(
    """
    __setitem__ at byteswap copyto fill fill_diagonal iadd imul isub itruediv nan_to_num out
    partition place put put_along_axis putmask resize setitem shuffle sort
    """.split()
)
# Those that make an array, or take traced values in a place where NumPy does not look for them.
ARRAY_MAKERS = frozenset(
    """
    arange array asanyarray asarray ascontiguousarray empty empty_like eye full full_like identity
    lexsort linspace ones ones_like repeat take zeros zeros_like log_softmax logsumexp softmax
    c_ r_
    """.split()
)
# They are often given a list of traced values.
REDUCTIONS = frozenset("average cumsum max mean median min norm prod std sum var".split())
CONTAINER_MUTATORS = frozenset(
    """
    __delitem__ __setitem__ add append appendleft clear delitem difference_update discard extend
    extendleft heapify heappop heappush heappushpop heapreplace insert insort insort_left
    insort_right intersection_update move_to_end pop popitem popleft remove reverse rotate
    setdefault setitem shuffle sort subtract symmetric_difference_update update
    """.split()
)
# The methods by which a path, a date or an array reaches outside the process.
OUTSIDE = frozenset(
    """
    exists glob is_dir is_file iterdir now open read_bytes read_text rglob stat today tofile touch
    unlink utcnow write_bytes write_text
    """.split()
)

# Bases whose code reads no attribute unasked.
PLAIN_BASES = frozenset(
    [
        object,
        abc.ABC,
        typing.Generic,
        typing.Protocol,
        types.SimpleNamespace,
        Extras,
        *argparse.Namespace.__mro__,
        *CONTAINERS,
        collections.OrderedDict,
        collections.defaultdict,
    ]
)
# Wrappers of functions, and the attributes that are their whole state.
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
BOUND_BUILTINS = (types.BuiltinFunctionType, types.MethodWrapperType)
DESCRIPTORS = (
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)

_ATOMS = frozenset(
    [
        *(type(None), type(...), type(NotImplemented), bool, str, bytes, complex, range, slice),
        *(np.bool_, np.str_, np.bytes_, np.datetime64, np.timedelta64),
        *(datetime.date, datetime.datetime, datetime.timedelta),
        *(decimal.Decimal, fractions.Fraction, re.Pattern),
        *(pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
    ]
)
_STATELESS = ("GenericAlias", "UnionType", "_tuplegetter", "_abc_data")
_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_number(kind: type) -> bool:
    return kind is float or kind is int or issubclass(kind, np.integer | np.floating)


def is_atom(kind: type) -> bool:
    """Whether its instances never change, and equal ones do the same."""
    return (
        kind in _ATOMS
        or issubclass(kind, np.dtype)
        or (issubclass(kind, np.generic) and not issubclass(kind, np.void))
    )


@functools.lru_cache(maxsize=4096)
def is_pure(name: str) -> bool:
    """Of a module or of a thing in one, by its dotted name."""
    parts = name.split(".")
    prefixes = {".".join(parts[:n]) for n in range(1, len(parts) + 1)}
    return not prefixes.isdisjoint(_PURE) and prefixes.isdisjoint(_IMPURE)


def is_known(name: str) -> bool:
    """Whether the code under that dotted name is judged by the lists above, without reading it."""
    top = name.partition(".")[0]
    return top in sys.stdlib_module_names or top in _FRAMEWORKS or is_pure(name)


def is_source(name: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in _SOURCES)


def dotted_name(item: Any) -> str:
    """Of a class, or of a function of any sort."""
    if type(item) is types.FunctionType:
        # `functools.wraps` changes `__module__`, but NumPy's own names its public place.
        home = str(item.__globals__.get("__name__"))
        if not home.startswith(("numpy.", "kfuse.")):
            return f"{home}.{item.__code__.co_name}"
    return f"{getattr(item, '__module__', None)}.{getattr(item, '__name__', None)}"


def is_native(kind: type) -> bool:
    """Whether the class is compiled, so that its instances may have state that is no attribute."""
    return any(
        getattr(member, "__objclass__", None) is kind
        for member in vars(kind).values()
        if type(member) in (types.WrapperDescriptorType, types.MethodDescriptorType)
    )


def is_users(kind: type) -> bool:
    """Whether the class's methods are to be read."""
    if not is_known(dotted_name(kind)):
        return not is_native(kind)
    # A class that `exec` or `make_dataclass` made claims a module that does not have it.
    home = sys.modules.get(kind.__module__)
    return kind.__module__ in ("builtins", "types") and not (
        getattr(home, kind.__name__, None) is kind or kind.__flags__ & _IMMUTABLE
    )


def is_static(builtin: Any) -> bool:
    """Whether a compiled function is bound to no object."""
    return builtin.__self__ is None or issubclass(type(builtin.__self__), types.ModuleType)


def name_of(value: Any) -> str | None:
    """The dotted name of a compiled function, or of a thing whose state does not matter."""
    kind = type(value)
    if kind is np.ufunc:
        # One from `frompyfunc` hides a Python function.
        is_compiled = any("O" not in types for types in value.types) or not value.types
        return f"numpy.{value.__name__}" if is_compiled else "frompyfunc"
    if kind in BOUND_BUILTINS or kind is type(np.sum) or kind.__name__.startswith("cython_"):
        return dotted_name(value)
    if kind in DESCRIPTORS:
        owner = value.__objclass__
        home = "builtins" if is_users(owner) else dotted_name(owner)
        return f"{home}.{value.__name__}"
    if issubclass(kind, logging.Logger | logging.LoggerAdapter):
        return "logging.Logger"
    if kind.__module__ == "typing" or kind.__name__ in _STATELESS:
        return f"typing.{kind.__name__}"
    return None
