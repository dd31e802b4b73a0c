"""Finds the local variables that a running function will not read again."""

import dis
import sys
import traceback
from collections import Counter
from types import FrameType

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RERAISE", "RAISE_VARARGS")
_REFLECTIVE = frozenset(["eval", "exec", "f_locals", "locals", "vars"])


def dead_references(ids: set[int]) -> Counter[int]:
    """By id, how many references to some objects are such variables of this thread's callers."""
    counts = Counter[int]()
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        code = frame.f_code
        if str(frame.f_globals.get("__name__")).startswith("kfuse.") or not code.co_varnames:
            continue
        variables = frame.f_locals
        for name in set(code.co_varnames).difference(code.co_cellvars):
            if id(variables.get(name)) in ids and not _may_read(frame, name):
                # Before Python 3.13, `f_locals` is a copy.
                counts[id(variables[name])] += 2 if type(variables) is dict else 1
    return counts


def _may_read(frame: FrameType, name: str) -> bool:
    if not _REFLECTIVE.isdisjoint(frame.f_code.co_names):
        return True
    bytecode = dis.Bytecode(frame.f_code)
    steps = list(bytecode)
    places = {step.offset: i for i, step in enumerate(steps)}
    waiting = [max(i for offset, i in places.items() if offset <= frame.f_lasti)]
    waiting += [places[entry.target] for entry in bytecode.exception_entries]  # type: ignore
    seen = set()
    while waiting:
        if (i := waiting.pop()) in seen or i == len(steps):
            continue
        seen.add(i)
        step = steps[i]
        names = step.argval if type(step.argval) is tuple else (step.argval,)
        if "LOAD_FAST" in step.opname and name in names:
            return True
        if step.opcode in dis.hasjrel:
            waiting.append(places[step.argval])
        is_stored = step.opname == "STORE_FAST" and step.argval == name
        if not (is_stored or step.opname in _ENDS or step.opname == "JUMP_BACKWARD"):
            waiting.append(i + 1)
    return False
