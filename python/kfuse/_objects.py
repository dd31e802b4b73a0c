"""Reads and sets what an object holds, without running any code of its class."""

import threading
import types
import weakref
from collections import OrderedDict, deque
from typing import Any

# Stands for an attribute that is not there.
MISSING: Any = object()
CONTAINERS = (list, tuple, dict, set, frozenset, deque)
# The one attribute of a closure's cell.
CELL = "cell_contents"

_SLOTS: weakref.WeakKeyDictionary[type, tuple[str, ...]] = weakref.WeakKeyDictionary()


class Globals:
    """A function's globals, as the attributes of an object."""

    def __init__(self, function: types.FunctionType) -> None:
        self.__dict__ = function.__globals__


def slots(kind: type) -> tuple[str, ...]:
    """The attributes that instances keep outside their `__dict__`."""
    if not hasattr(kind, "__slots__"):
        return ()
    if kind not in _SLOTS:
        _SLOTS[kind] = tuple(
            name
            for base in kind.__mro__
            if "__slots__" in vars(base)
            for name, member in vars(base).items()
            if type(member) is types.MemberDescriptorType
        )
    return _SLOTS[kind]


def slot(holder: Any, name: str) -> Any:
    """What a slot or a cell holds, or `MISSING`."""
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):
        return MISSING


def namespace(holder: Any) -> Any:
    """The object's own `__dict__`, or an empty one."""
    kind = type(holder)
    if issubclass(kind, type):
        return vars(holder)
    if issubclass(kind, threading.local):
        return threading.local.__getattribute__(holder, "__dict__")
    return object.__getattribute__(holder, "__dict__") if kind.__dictoffset__ else {}


def attributes(holder: Any) -> dict[str, Any]:
    """A copy of the attributes that the object itself has."""
    found = namespace(holder).copy()
    for name in (CELL,) if type(holder) is types.CellType else slots(type(holder)):
        if (value := slot(holder, name)) is not MISSING:
            found[name] = value
    return found


def put(holder: Any, name: str, value: Any) -> None:
    """Sets an attribute, or deletes it if `value` is `MISSING`."""
    is_class = issubclass(type(holder), type)
    if is_class or type(holder) is types.CellType or name in slots(type(holder)):
        base: Any = type if is_class else object
        if value is MISSING:
            base.__delattr__(holder, name)
        else:
            base.__setattr__(holder, name, value)
    elif value is MISSING:
        namespace(holder).pop(name, None)
    else:
        namespace(holder)[name] = value


def builtin_base(container: Any) -> Any:
    """The built-in type that keeps its items."""
    kind = type(container)
    if kind in CONTAINERS:
        return kind
    return next(base for base in (OrderedDict, *CONTAINERS) if issubclass(kind, base))


def items(container: Any) -> list[Any]:
    """A copy of its items. A dict's keys come first, and then its values."""
    base = builtin_base(container)
    if issubclass(base, dict):
        return [*base.keys(container), *base.values(container)]
    return list(base.__iter__(container))


def refill(container: Any, content: list[Any]) -> None:
    """Makes `items(container)` give `content`."""
    base = builtin_base(container)
    base.clear(container)
    if issubclass(base, dict):
        for key, value in zip(content, content[len(content) // 2 :], strict=False):
            base.__setitem__(container, key, value)
    else:
        (base.update if base is set else base.extend)(container, content)
