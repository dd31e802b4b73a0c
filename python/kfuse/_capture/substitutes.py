"""Lets traced code reach NumPy through guises, so that the arrays it makes can take traced values.

NumPy itself is never touched. A user's function runs as a copy with the same code, whose globals,
imports, closure and defaults give a guise for each module, function and array. A guise of a
function runs such a copy in turn, and outside the trace it is the function itself.
"""

import contextlib
import functools
import operator
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from .. import _objects
from .._guises import REAL_GLOBALS, Guise, content, globals_of
from .._trace.context import Trace
from .._trace.made import Adoption, borrowed, call_library, subscripted
from . import library
from .bytecode import mentions
from .nodes import Node, Role, Wrapper
from .survey import Survey

# The items of a longer container get no guises.
MOST_ITEMS = 64
_CACHED = type(functools.cache(len))
# An instance of these holds on to its array, which must be the one whose references are counted.
_HOLDERS = (memoryview, np.broadcast, np.nditer)
_NEVER_HOLDERS = (np.generic, np.dtype, BaseException)
_GRIDS = (type(np.mgrid), type(np.ogrid), type(np.r_), type(np.c_))
# A function that names one of these would see that its globals are not its module's.
_INTROSPECTION = frozenset(["eval", "exec", "globals", "f_globals"])
_OF_MODULES = "__name__ __file__ __package__ __spec__ __loader__".split()
_ACTIVE: ContextVar["Substitutes | None"] = ContextVar("kfuse substitutes", default=None)


def substitute(value: Any) -> Any:
    """What traced code is to get for `value`."""
    active = _ACTIVE.get()
    return value if active is None else active.guise(value)


class _Proxy(Guise):
    """The guise of a module or of something to call."""

    def __init__(self, real: Any) -> None:
        object.__setattr__(self, "_content", real)
        if type(real) is types.ModuleType:
            # For `inspect.getattr_static`.
            object.__getattribute__(self, "__dict__").update(vars(real))

    def __getattribute__(self, name: str) -> Any:
        real = content(self)
        if name == "__mro_entries__":
            return lambda bases: (real,)
        if name == "__reduce_ex__":
            return lambda protocol: (operator.getitem, ((real,), 0))
        value = getattr(real, name)
        return substitute(value) if type(real) is types.ModuleType else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(content(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(content(self), name)

    def __eq__(self, other: object) -> bool:
        return content(self) == content(other)

    def __hash__(self) -> int:
        return hash(content(self))

    def __repr__(self) -> str:
        return repr(content(self))

    def __dir__(self) -> list[str]:
        return dir(content(self))


class _Callable(_Proxy):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        active = _ACTIVE.get()
        if active is None:
            return content(self)(*args, **kwargs)
        return active.call(content(self), args, kwargs)


class _Function(_Callable):
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if _ACTIVE.get() is None:
            return content(self).__get__(instance, owner)
        return substitute(content(self).__get__(instance, owner))


class _Class(_Callable):
    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, content(self))

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(content(kind), content(self))

    def __or__(self, other: Any) -> Any:
        return content(self) | other

    __ror__ = __or__


class _Grid(_Proxy):
    def __getitem__(self, key: Any) -> Any:
        return subscripted(content(self), key)


def member(value: Any) -> Any:
    """What is to stand in a class for a function, or for a descriptor that wraps one."""
    return _Property(value) if type(value) is property else _Function(value)


class _Property(_Proxy):
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        real = content(self)
        if instance is None or real.fget is None:
            return real.__get__(instance, owner)
        return substitute(real.fget)(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        content(self).__set__(instance, value)

    def __delete__(self, instance: Any) -> None:
        content(self).__delete__(instance)


class _Builtins(dict[str, Any]):
    """Those of a copy, whose own globals are all but empty, so that each is looked up here."""

    def __init__(self, function: Any) -> None:
        self._globals, builtins = globals_of(function), function.__builtins__
        super().__init__(builtins, memoryview=substitute(memoryview))
        for name in self.keys() & self._globals.keys():
            del self[name]
        self["__import__"] = lambda *args, **named: substitute(
            builtins["__import__"](*args, **named)
        )

    def __contains__(self, name: object) -> bool:
        return name in self._globals or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        return substitute(self._globals[name])


def can_substitute(survey: Survey) -> bool:
    """Whether the code cannot tell a guise from an array."""
    tests_type = any(
        "type" in found.globals and "ndarray" in found.attributes | found.globals
        for found in map(mentions, _codes(survey))
    )
    # An array cannot move while a guise views it, and ctypes would hold the guise itself.
    return not tests_type and survey.words.names.isdisjoint(["resize", "from_buffer"])


def may_need_substitutes(survey: Survey) -> bool:
    """Whether the code could make an array of traced values, write to one, or index one."""
    words = survey.words
    return (
        not words.traits.isdisjoint(["mutates", "indexes", "constructs"])
        or words.uses(library.ARRAY_MUTATORS | library.ARRAY_MAKERS)
        or ("lists" in words.traits and words.uses(library.REDUCTIONS))
    )


def _codes(survey: Survey) -> set[types.CodeType]:
    functions = (n for n in survey.nodes if type(n.value) is types.FunctionType)
    return {node.value.__code__ for node in functions if node.role is Role.COPYABLE}


class Substitutes:
    """Those of one run. `seen` gives each node's value in that run."""

    def __init__(self, survey: Survey, seen: Callable[[Node], Any]) -> None:
        found = [mentions(code) for code in _codes(survey)]
        self._users_of_global = Counter(name for each in found for name in each.globals)
        self._rebound = {name for each in found for name in each.rebound}
        self._called = {name for each in found for name in each.called}
        # By id, with the object itself, so that no other takes that id.
        self._guises: dict[int, tuple[Any, Any]] = {}
        self._copies: dict[int, tuple[Any, Any]] = {}
        # `is` would tell these from their guises. In `x is np.newaxis`, it does not see `np`.
        compared = survey.words.identified
        bare = compared & {name for each in found for name in each.bare}
        for node in survey.nodes if compared else ():
            names = {*node.names, node.path.rpartition(".")[2]}
            if not names.isdisjoint(bare if type(node.value) is types.ModuleType else compared):
                self._guises[id(seen(node))] = seen(node), seen(node)

    @contextlib.contextmanager
    def active(self, trace: Trace, adoption: Adoption) -> Iterator[None]:
        trace.adoption, token = adoption, _ACTIVE.set(self)
        try:
            yield
        finally:
            trace.adoption = None
            adoption.finish()
            _ACTIVE.reset(token)
            for function, copy in self._copies.values():
                _pass_on_stores(copy, function)

    def guise(self, value: Any) -> Any:
        if (known := self._guises.get(id(value))) is not None:
            return known[1]
        guise = self._new_guise(value)
        if guise is not value:
            self._guises[id(value)] = value, guise
        return guise

    def _new_guise(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return borrowed(value)
        if kind is types.ModuleType:
            return value if _is_pythons(str(vars(value).get("__name__"))) else _Proxy(value)
        if kind is tuple and len(value) <= MOST_ITEMS:
            items = tuple(map(self.guise, value))
            return value if all(map(operator.is_, items, value)) else items
        if kind is _CACHED:
            return _Function(value)
        if kind in _GRIDS:
            return _Grid(value)
        if issubclass(kind, type):
            return _Class(value) if self._takes_arrays(value) else value
        if not callable(value) or issubclass(kind, (np.ufunc, Guise, Wrapper)):
            return value
        if kind is functools.partial:
            return _Callable(value)
        if kind is types.MethodType:
            return value if self.guise(value.__func__) is value.__func__ else _Callable(value)
        if kind is types.FunctionType:
            name = library.dotted_name(value)
            is_followed = _is_library(name) or (
                not library.is_known(name) and self._copyable(value)
            )
            return _Function(value) if is_followed else value
        return value if _is_pythons(library.name_of(value) or "builtins") else _Callable(value)

    def _takes_arrays(self, kind: type) -> bool:
        """Whether calls of a class must get the arrays that guises stand for."""
        if any(kind is holder for holder in _HOLDERS):
            return True
        if kind.__name__ not in self._called or issubclass(kind, _NEVER_HOLDERS):
            return False
        return any(
            library.is_native(base) and not _is_pythons(library.dotted_name(base))
            for base in kind.__mro__
            if kind is np.ndarray or base is not np.ndarray
        )

    def _copyable(self, function: types.FunctionType) -> bool:
        found = mentions(function.__code__)
        inner = (item for item in function.__code__.co_consts if type(item) is types.CodeType)
        # What a copy assigns to a global reaches the module only when the copy returns.
        return (
            _INTROSPECTION.isdisjoint(found.globals | found.attributes)
            and not found.deletes_global
            and not any(mentions(code).assigned_globals for code in inner)
            and all(self._users_of_global[name] == 1 for name in found.assigned_globals)
        )

    def call(self, function: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        kind = type(function)
        if kind is functools.partial:
            given = {name: self.guise(value) for name, value in function.keywords.items()}
            return self.guise(function.func)(
                *map(self.guise, function.args), *args, **given | kwargs
            )
        if kind is types.MethodType:
            return self.guise(function.__func__)(function.__self__, *args, **kwargs)
        if kind is not types.FunctionType or _is_library(library.dotted_name(function)):
            return call_library(function, args, kwargs)
        if id(function) not in self._copies:
            self._copies[id(function)] = function, self._copy(function)
        copy = self._copies[id(function)][1]
        try:
            return copy(*args, **kwargs)
        finally:
            _pass_on_stores(copy, function)

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        code, real = function.__code__, globals_of(function)
        # The interpreter reads these from the dict itself.
        scope = {name: real[name] for name in _OF_MODULES if name in real}
        scope["__warningregistry__"] = real.setdefault("__warningregistry__", {})
        scope["__builtins__"], scope[REAL_GLOBALS] = _Builtins(function), real
        cells = tuple(map(self._cell, code.co_freevars, function.__closure__ or ()))
        defaults = function.__defaults__ and tuple(map(self.guise, function.__defaults__))
        copy = types.FunctionType(code, scope, function.__name__, defaults, cells)
        if named := function.__kwdefaults__:
            copy.__kwdefaults__ = {name: self.guise(value) for name, value in named.items()}
        return copy

    def _cell(self, name: str, cell: types.CellType) -> types.CellType:
        value = _objects.slot(cell, _objects.CELL)
        is_kept = name in self._rebound or self.guise(value) is value
        return cell if is_kept else types.CellType(self.guise(value))


def _pass_on_stores(copy: types.FunctionType, function: types.FunctionType) -> None:
    for name in mentions(copy.__code__).assigned_globals & copy.__globals__.keys():
        globals_of(function)[name] = copy.__globals__.pop(name)


def _is_library(name: str) -> bool:
    return library.is_known(name) and not _is_pythons(name)


def _is_pythons(name: str) -> bool:
    """A method of a compiled class has None for its module."""
    top = name.partition(".")[0]
    return top in sys.stdlib_module_names or top == "None"
