"""Lists all that a function can reach, from the names that its code and its callees' mention.

Any attribute that any of that code names is followed on every object, which finds too much and
never too little. The walk also writes a `Reader`, which repeats it quickly.
"""

import builtins
import enum
import functools
import importlib.util
import pathlib
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from .. import _guises, _objects
from .._arrays import DeviceArray
from .._guises import globals_of
from .._objects import CELL, CONTAINERS, MISSING
from .._trace.number import Number
from .._trace.tracer import Tracer
from . import library
from .bytecode import mentions
from .nodes import Node, Role, Vocabulary, Wrapper
from .reader import Reader

# A longer container of numbers and strings is compared whole.
_MOST_SINGLE_ITEMS = 64
_MOST_ITEMS = 1024
_ENDS_OF_LOGS = 4
_MOST_NODES = 20_000
_MOST_FUNCTIONS = 500
_ARRAYS = (np.ndarray, np.memmap, DeviceArray)
_FUNCTIONS = (types.FunctionType, *library.PARTS)
_CONSTRUCTORS = frozenset(["__init__", "__new__", "__post_init__"])
_UNCALLED = frozenset(
    "__del__ __init_subclass__ __set_name__ __getstate__ __getnewargs__ __reduce__ __reduce_ex__"
    " __annotate__ __annotate_func__ __subclasshook__".split()
)
# Entries of a class that Python keeps for itself.
_MACHINERY = frozenset(["__dict__", "__weakref__", "__dataclass_fields__"])


class Survey:
    """Of `function` and `arguments`, which are by their place among a call's leaves, with a name.

    `classes` are those of the containers among the arguments. `logs` has the paths of lists that
    grow with each call, of which only the ends are followed. A survey holds the user's objects, so
    it must not outlive the call.
    """

    def __init__(
        self,
        function: Any,
        arguments: Mapping[int, tuple[str, Any]],
        classes: Iterable[type],
        logs: Collection[str] = (),
    ) -> None:
        self._logs = logs
        self.words, classes = Vocabulary(), list(classes)
        self.nodes: list[Node] = []
        known = -1
        while known != self.words.size():
            known = self.words.size()
            self._start()
            self.root = self._reach(None, "function", function, "")
            self.arguments = {
                i: self._reach(None, f"leaves[{i}]", value, name, of_argument=True)
                for i, (name, value) in arguments.items()
            }
            for kind in classes:
                self._reach(None, self.reader.weak(kind), kind, kind.__name__)
            while self._queue:
                self._visit(self._queue.popleft())

    def release(self) -> None:
        """Lets go of the user's objects now, as the nodes make cycles."""
        for node in self.nodes:
            node.value = None

    def _start(self) -> None:
        self.release()
        words = self.words
        # Whether the code may read or assign attributes that it does not name.
        self.is_reflective = words.uses(library.REFLECTIVE) or "matches" in words.traits
        self.asks_for_classes = words.uses(library.CLASS_GETTERS)
        self.tests_identity = bool(words.identified) or not words.functions.isdisjoint(
            ["id", "is_"]
        )
        self.nodes = []
        # The dotted names of what has state that cannot be read.
        self.volatile: set[str] = set()
        # The classes of the objects that have attributes which were not followed.
        self.partly_read: set[type] = set()
        self._functions = 0
        self._queue: deque[Node] = deque()
        self._seen: dict[int, Node] = {}
        self.reader = Reader()

    def _reach(
        self, holder: Node | None, source: str, value: Any, path: str, of_argument: bool = False
    ) -> Node:
        """The node for `value`, which the reader gets from the expression `source`."""
        if (real := _guises.content(value)) is not value:
            # Another thread's run has put a guise in its place.
            value, source = real, f"content({source})"
        kind = type(value)
        if (node := self._seen.get(id(value))) is not None:
            self.reader.require(f"{source} is {node.variable}")
        else:
            node = Node(len(self.nodes), value, path, of_argument)
            self.nodes.append(node)
            self.reader.add(f"{node.variable} = {source}")
            if library.is_number(kind) or library.is_atom(kind):
                node.role = Role.NUMBER if library.is_number(kind) else Role.ATOM
                self.reader.require(f"type({node.variable}) is {self.reader.constant(kind)}")
                if hasattr(kind, "today") or issubclass(kind, pathlib.Path):
                    self._avoid_if(self.words.uses(library.OUTSIDE), kind)
            else:
                if kind is not tuple:
                    self._seen[id(value)] = node
                self._queue.append(node)
        if holder:
            node.holders.append(holder)
        return node

    def _edge(self, node: Node, way: str, key: Any, source: str, value: Any, path: str) -> Node:
        of_argument = node.of_argument and way != "global" and node.role is Role.COPYABLE
        child = node.edges[way, key] = self._reach(node, source, value, path, of_argument)
        if way in ("attribute", "global"):
            child.names.add(key)
        return child

    def _avoid_if(self, condition: bool, cause: Any) -> None:
        if condition:
            self.volatile.add(cause if type(cause) is str else library.dotted_name(cause))

    def _visit(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        if node.index > _MOST_NODES:
            self.volatile.add("too many objects")
        elif kind is Tracer or kind is Number:
            self.volatile.add("another call's stand-in")
        elif kind in _ARRAYS:
            node.role = Role.ARRAY
            self.reader.require(f"type({node.variable}) is {self.reader.weak(kind)}")
            self._avoid_if(value.dtype.hasobject or "tofile" in self.words.names, kind)
        elif kind is types.FunctionType:
            self._function(node)
        elif kind is types.ModuleType:
            self._module(node)
        elif issubclass(kind, type):
            self._class(node)
        elif kind in library.PARTS:
            self._parts(node, library.PARTS[kind])
        elif kind in library.BOUND_BUILTINS and not library.is_static(value):
            self.words.names.add(value.__name__)
            self._parts(node, ("__self__", "__name__"))
        elif kind is types.CellType:
            node.role = Role.COPYABLE
            self._slot(node, CELL, node.path)
        elif (name := library.name_of(value)) is not None:
            self._library(node, name)
        elif value is sys.modules or value is vars(builtins):
            self._directory(node)
        else:
            self._instance(node)

    def _library(self, node: Node, name: str) -> None:
        self.reader.require(f"{node.variable} is {self.reader.weak(node.value)}")
        self._avoid_if(not library.is_pure(name), name)
        # What the code takes from a module is among its names already.
        if any(type(holder.value) is not types.ModuleType for holder in node.holders):
            self.words.functions.add(name.rpartition(".")[2])

    def _directory(self, node: Node) -> None:
        """The whole program lies behind it, so only entries that the code names are followed."""
        self.volatile.add("sys.modules" if node.value is sys.modules else "builtins")
        for key in sorted(self.words.names.intersection(node.value)):
            self._reach(node, f"{node.variable}[{key!r}]", node.value[key], key)

    def _parts(self, node: Node, names: Iterable[str]) -> None:
        value, kind = node.value, type(node.value)
        node.role = Role.COPYABLE if kind in (types.MethodType, functools.partial) else Role.UNIQUE
        self.reader.require(f"type({node.variable}) is {self.reader.weak(kind)}")
        if kind is functools.cached_property:
            self.words.stores.add(value.attrname)
        for name in names:
            # What a method is bound to is called as the method calls it.
            path = "self" if name == "__self__" and not node.path else f"{node.path}.{name}"
            self._edge(node, "part", name, f"{node.variable}.{name}", getattr(value, name), path)

    def _function(self, node: Node) -> None:
        function, at, words = node.value, node.variable, self.words
        code, name = function.__code__, library.dotted_name(function)
        is_read = not library.is_known(name) and self._functions < _MOST_FUNCTIONS
        # What `dataclass` writes names only fields, and `_instance` sees to those.
        if code.co_qualname.startswith("__create_fn__") and code.co_name != "__init__":
            is_read, name = False, "dataclasses.method"
        elif not is_read and code.co_freevars and library.is_pure(name):
            node.role = Role.UNIQUE
        if not is_read and node.role is Role.OPAQUE:
            return self._library(node, name)
        self.reader.require(f"type({at}) is {self.reader.constant(types.FunctionType)}")
        self.reader.require(f"{at}.__code__ is {self.reader.constant(code)}")
        if is_read:
            node.role = Role.COPYABLE
            self._functions += 1
            self._code(node)
        for i, variable in enumerate(code.co_freevars):
            source, cell = f"{at}.__closure__[{i}]", function.__closure__[i]
            self._edge(node, "cell", i, source, cell, variable)
            if variable != "__class__" and (not is_read or variable in mentions(code).bare):
                self._may_call(_objects.slot(cell, CELL))
        for part in ("__defaults__", "__kwdefaults__"):
            if (defaults := getattr(function, part)) is None:
                self.reader.require(f"{at}.{part} is None")
            else:
                self._edge(node, "part", part, f"{at}.{part}", defaults, f"{code.co_name}.{part}")
        if vars(function):
            self._attributes(node, f"{at}.__dict__", vars(function), words.names)
        else:
            self.reader.require(f"not {at}.__dict__")

    def _code(self, node: Node) -> None:
        function, words = node.value, self.words
        found, scope = mentions(function.__code__), f"g{node.index}"
        words.names |= found.attributes
        words.stores |= found.stores
        words.updates |= found.updates
        words.identified |= found.identified
        words.traits.update(trait for trait, has in vars(found).items() if has is True)
        space = globals_of(function)
        if "__name__" in found.globals and "modules" in found.attributes:
            words.names.add(str(space.get("__name__")))
        source = "{}.__globals__" if space is function.__globals__ else "globals_of({})"
        self.reader.add(f"{scope} = {source.format(node.variable)}")
        for name in sorted(found.globals):
            if (value := space.get(name, MISSING)) is not MISSING:
                self._edge(node, "global", name, f"{scope}[{name!r}]", value, name)
            else:
                self.reader.require(f"{name!r} not in {scope}")
                if (value := function.__builtins__.get(name, MISSING)) is not MISSING:
                    source = f"{node.variable}.__builtins__[{name!r}]"
                    self._reach(None, source, value, name)
                    words.functions.add(name)
            if name in found.bare:
                self._may_call(value)
        for relative in sorted(found.imports):
            self._import(relative, function.__globals__.get("__package__"))

    def _import(self, relative: str, package: str | None) -> None:
        if relative.startswith(".") and not package:
            return
        name = importlib.util.resolve_name(relative, package)
        for each in sorted({name, name.partition(".")[0]}):
            if (module := sys.modules.get(each)) is None:
                self.volatile.add(each)
            else:
                # No copy can take the place of what `import` gives.
                holder = Node(-1, None, "", False, Role.UNIQUE)
                self._reach(holder, f"modules[{each!r}]", module, each)

    def _may_call(self, value: Any) -> None:
        if issubclass(type(value), type):
            self.words.called.update(map(id, value.__mro__))

    def _module(self, node: Node) -> None:
        module, names, at = node.value, self.words.names, node.variable
        space, name = vars(module), str(vars(module).get("__name__"))
        if library.is_known(name):
            self.reader.require(f"{at} is {self.reader.constant(module)}")
            # NumPy and SciPy import their parts when those are first named.
            lazy = names.intersection(space.get("__all__", ())).difference(space)
            self.volatile.update(f"{name}.{x}" for x in lazy if not library.is_pure(f"{name}.{x}"))
            self._avoid_if("getattr" in self.words.functions and not library.is_pure(name), name)
            for key in sorted(names.intersection(space)):
                source = f"{at}.__dict__[{key!r}]"
                self._reach(node, source, space[key], f"{node.path}.{key}")
        else:
            node.role = Role.COPYABLE
            self.reader.require(f"type({at}) is {self.reader.constant(types.ModuleType)}")
            self._attributes(node, f"{at}.__dict__", space, self._wanted(space) | {"__getattr__"})

    def _wanted(self, space: Iterable[Any], everything: bool = False) -> set[str]:
        """The attributes to follow."""
        if not (everything or self.is_reflective):
            return self.words.names
        return self.words.names | {key for key in map(str, space) if not _is_special(key)}

    def _attributes(self, node: Node, source: str, space: Any, wanted: set[str]) -> None:
        scope, present = f"d{node.index}", wanted.intersection(space)
        self.reader.add(f"{scope} = {source}")
        if self.is_reflective:
            self.reader.require(f"tuple({scope}) == {self.reader.constant(tuple(space))}")
        elif absent := frozenset(wanted - present):
            self.reader.require(f"{scope}.keys().isdisjoint({self.reader.constant(absent)})")
        for key in sorted(present):
            path = f"{node.path or 'self'}.{key}"
            self._edge(node, "attribute", key, f"{scope}[{key!r}]", space[key], path)
            self._may_call(space[key])

    def _slot(self, node: Node, name: str, path: str) -> None:
        source = f"objects.slot({node.variable}, {name!r})"
        if (value := _objects.slot(node.value, name)) is MISSING:
            self.reader.require(f"{source} is objects.MISSING")
        else:
            self._edge(node, "attribute", name, source, value, path)
            if name != CELL:
                self._may_call(value)

    def _class(self, node: Node) -> None:
        kind, words = node.value, self.words
        if not library.is_users(kind):
            return self._library(node, library.dotted_name(kind))
        node.role, node.path = Role.UNIQUE, kind.__name__
        self.reader.require(f"{node.variable} is {self.reader.weak(kind)}")
        if not node.holders and node in (self.root, *self.arguments.values()):
            self._may_call(kind)
        bases = [base for base in kind.__mro__[1:] if base not in library.PLAIN_BASES]
        for base in bases:
            if library.is_users(base):
                self._reach(node, self.reader.weak(base), base, "")
            else:
                self._avoid_if(not library.is_pure(library.dotted_name(base)), base)
        if library.is_users(type(kind)):
            self._reach(node, self.reader.weak(type(kind)), type(kind), "")
        is_called = id(kind) in words.called or self.asks_for_classes or words.uses(["replace"])
        # A library's base may call any method.
        is_extension = not all(map(library.is_users, bases))
        unused = _UNCALLED if is_called else _UNCALLED | _CONSTRUCTORS
        unused |= set() if words.uses(("repr", "str", "format")) else {"__repr__"}
        space = {key: _guises.content(member) for key, member in vars(kind).items()}
        wanted = self._wanted(key for key in space if not key.startswith("_abc_")) | {
            key
            for key, member in space.items()
            if (key not in unused if _is_special(key) else is_extension)
            and (type(member) in _FUNCTIONS or issubclass(type(member), Wrapper))
        }
        if any(type(space.get(key)) is classmethod for key in wanted):
            self._may_call(kind)
        self._attributes(node, f"{node.variable}.__dict__", space, wanted - _MACHINERY)

    def _instance(self, node: Node) -> None:
        value, kind, at = node.value, type(node.value), node.variable
        others = [base for base in kind.__mro__ if base not in library.PLAIN_BASES]
        foreign = [base for base in others if not library.is_users(base)]
        is_member = issubclass(kind, enum.Enum)
        for base in [] if is_member else foreign:
            name = library.dotted_name(base)
            self._avoid_if(library.is_native(base) or not library.is_pure(name), name)
        if is_member:
            self.reader.require(f"{at} is {self.reader.weak(value)}")
        is_copyable = not (is_member or hasattr(kind, "__del__") or _is_set(kind))
        node.role = Role.COPYABLE if is_copyable else Role.UNIQUE
        self.reader.require(f"type({at}) is {self.reader.weak(kind)}")
        if foreign != others:
            self._reach(node, f"type({at})", kind, "")

        space, slots = _objects.namespace(value), _objects.slots(kind)
        if issubclass(kind, Wrapper):
            wanted = {name for name in self.words.names if name[0] != "_"} | {"_function"}
        else:
            wanted = self._wanted([*space, *slots], everything=bool(foreign))
        if (fields := getattr(kind, "__dataclass_fields__", None)) and (
            issubclass(kind, Hashable)
            or "compares" in self.words.traits
            or self.words.uses(("repr", "str"))
        ):
            wanted = wanted | set(fields)
        if not wanted.issuperset([*space, *slots]):
            self.partly_read.add(kind)
        if kind.__dictoffset__:
            is_plain = type(kind.__getattribute__) is types.WrapperDescriptorType
            source = f"{at}.__dict__" if is_plain else f"objects.namespace({at})"
            self._attributes(node, source, space, wanted)
        for name in sorted(wanted.intersection(slots)):
            self._slot(node, name, f"{node.path or 'self'}.{name}")
        if issubclass(kind, CONTAINERS):
            self._items(node)
        elif kind is weakref.ref:
            self._reach(node, f"{at}()", value(), f"{node.path}()")

    def _items(self, node: Node) -> None:
        container, at, listed = node.value, node.variable, f"i{node.index}"
        content = _objects.items(container)
        is_dict = issubclass(type(container), dict)
        if type(container) in (list, tuple):
            self.reader.add(f"{listed} = {at}")
        else:
            self.reader.add(f"{listed} = objects.items({at})")
        if issubclass(type(container), defaultdict):
            self.words.traits.add("mutates")
            factory, source = container.default_factory, f"{at}.default_factory"
            self._edge(node, "part", "default_factory", source, factory, node.path)
            self._may_call(factory)
        first_value = len(content) // 2 if is_dict else 0
        if len(content) - first_value > _MOST_SINGLE_ITEMS and _are_simple(content):
            return self.reader.require(f"same({listed}, {self.reader.constant(content)})")
        places: Iterable[int] = range(len(content))
        if node.path in self._logs and len(content) > _MOST_SINGLE_ITEMS:
            places = range(len(content) - _ENDS_OF_LOGS, len(content))
        elif len(content) > _MOST_ITEMS:
            self.volatile.add("a long container")
            # Only to find what the function assigns to their attributes.
            places = [i for i in places if self.words.stores and _has_attributes(content[i])]
        self.reader.require(f"len({listed}) == {len(content)}")
        for i in places:
            item = content[i]
            key = content[i - first_value] if is_dict else i
            label = repr(key) if type(key) in (str, int) and i >= first_value else f"#{i}"
            child = self._edge(node, "item", i, f"{listed}[{i}]", item, f"{node.path}[{label}]")
            self._may_call(item)
            if i < first_value:
                # A key is found by its hash, so it stays as it is.
                child.holders.append(Node(-1, None, "", False, Role.UNIQUE))


def _are_simple(content: list[Any]) -> bool:
    return all(library.is_number(k) or library.is_atom(k) for k in set(map(type, content)))


def _has_attributes(item: Any) -> bool:
    return bool(type(item).__dictoffset__ or _objects.slots(type(item)))


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_set(kind: type) -> bool:
    return issubclass(kind, set | frozenset)
