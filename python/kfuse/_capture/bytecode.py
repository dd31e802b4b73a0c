"""The names that a function's code mentions, and whether it can write.

Instructions are told apart only by broad traits that Python's versions share.
"""

import dis
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

from .._objects import CELL

_STORES = ("STORE_", "DELETE_")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANT_KEYS = ("LOAD_CONST", "LOAD_SMALL_INT", "BUILD_SLICE")


@dataclass
class Mentions:
    """Of one function, with the functions and comprehensions inside it."""

    globals: set[str] = field(default_factory=set)
    # With each string that could be one.
    attributes: set[str] = field(default_factory=set)
    # The variables that it uses other than to take an attribute, as it must to call one.
    bare: set[str] = field(default_factory=set)
    # The attributes and globals that it assigns, and those of them that `+=` and its kin assign.
    stores: set[str] = field(default_factory=set)
    updates: set[str] = field(default_factory=set)
    # The variables and attributes beside an `is`, unless that compares with a constant.
    identified: set[str] = field(default_factory=set)
    # The globals that it assigns, and the variables of closures that it or an inner function does.
    assigned_globals: set[str] = field(default_factory=set)
    rebound: set[str] = field(default_factory=set)
    # Modules, with leading dots if they are relative.
    imports: set[str] = field(default_factory=set)
    # The variables and attributes that it calls.
    called: set[str] = field(default_factory=set)
    # Whether it assigns to a subscript, or has `+=` on a local variable.
    mutates: bool = False
    # Whether it reads a subscript that is no constant.
    indexes: bool = False
    # Whether it calls `ndarray`.
    constructs: bool = False
    # Whether it makes a list.
    lists: bool = False
    deletes_global: bool = False
    compares: bool = False
    catches: bool = False
    matches: bool = False


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    found = Mentions()
    for part in _nested(code):
        found.attributes.update(_strings(part.co_consts))
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for i in range(len(steps)):
            _note(found, steps, i, code.co_freevars)
        names = [step.opname for step in steps]
        # A `with` block has a handler too, which passes the exception on.
        found.catches |= names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")
        found.lists |= "BUILD_LIST" in names
        found.matches |= "MATCH_CLASS" in names
        found.deletes_global |= "DELETE_GLOBAL" in names
        found.assigned_globals.update(x.argval for x in steps if x.opname == "STORE_GLOBAL")
        stores = (x for x in steps if x.opname in ("STORE_DEREF", "DELETE_DEREF"))
        found.rebound.update(x.argval for x in stores if x.argval in part.co_freevars)
        found.called.update(_called(steps))
    found.constructs = "ndarray" in found.called
    return found


def _note(found: Mentions, steps: list[dis.Instruction], i: int, closure: tuple[str, ...]) -> None:
    step, following = steps[i], steps[i + 1 : i + 4]
    operation, name = step.opname, step.argval
    if operation == "IMPORT_NAME":
        found.imports.add("." * steps[i - 2].argval + name)
        found.attributes.update(name.split("."))
    elif step.opcode in dis.hasname or "DEREF" in operation:
        if "GLOBAL" in operation or operation.endswith("_NAME"):
            found.globals.add(name)
        elif step.opcode in dis.hasname:
            found.attributes.add(name)
        if operation.startswith(_STORES):
            found.stores.update(_target(step, closure))
        elif "ATTR" not in operation and not _cannot_be_called(steps, i):
            found.bare.add(name)
    elif operation.startswith(_STORES) and operation.endswith(("SUBSCR", "SLICE")):
        found.mutates = True
    elif operation == "BINARY_SUBSCR" or (operation == "BINARY_OP" and step.argrepr == "[]"):
        found.indexes |= steps[i - 1].opname not in _CONSTANT_KEYS
    elif operation == "BINARY_OP" and step.argrepr.endswith("="):
        store = next((later for later in following if later.opname.startswith("STORE_")), None)
        target = _target(store, closure) if store else []
        found.updates.update(target)
        found.mutates |= not target
    elif operation == "CONTAINS_OP" or (operation == "COMPARE_OP" and name in ("==", "!=")):
        found.compares = True
    elif operation == "IS_OP" and steps[i - 1].opname != "LOAD_CONST":
        found.identified.update(str(operand.argval) for operand in steps[i - 2 : i])


def _called(steps: list[dis.Instruction]) -> Iterator[str]:
    """The names that begin in the source where a call does."""
    calls = {_start(step) for step in steps if step.opname.startswith("CALL")}
    for step, after in zip(steps, steps[1:], strict=False):
        is_name = step.opname.startswith("LOAD_") and type(step.argval) is str
        if is_name and after.opname not in _ATTRIBUTE_LOADS and _start(step) in calls:
            yield step.argval


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _cannot_be_called(steps: list[dis.Instruction], i: int) -> bool:
    """As in `Layer.rate` and `isinstance(x, Layer)`."""
    after = steps[i + 1].opname
    is_tested = steps[i - 2].argval == "isinstance" and after in ("PRECALL", "CALL")
    return after in _ATTRIBUTE_LOADS or is_tested


def _target(store: dis.Instruction, closure: tuple[str, ...]) -> list[str]:
    """The name that it assigns, unless that is a local variable."""
    if "DEREF" in store.opname:
        return [CELL] if store.argval in closure else []
    return [store.argval] if store.opcode in dis.hasname else []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _strings(constants: tuple[object, ...] | frozenset[object]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _strings(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
