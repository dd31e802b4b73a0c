"""Finds the variable that the traced code is computing, so that explanations can use its name."""

import dis
import functools
import sys
from types import CodeType, FrameType

_OURS = ("kfuse.", "numpy.")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")


def assigned_name() -> str:
    """What the innermost statement of the user's assigns to, or `result`."""
    frame = users_frame()
    return _targets(frame.f_code)[frame.f_lasti // 2] if frame else "result"


def users_frame() -> FrameType | None:
    """The innermost that is neither kfuse's nor NumPy's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OURS):
        frame = frame.f_back
    return frame


@functools.lru_cache(maxsize=256)
def _targets(code: CodeType) -> list[str]:
    """For each two bytes of the code, the name that is stored next."""
    instructions = {instruction.offset: instruction for instruction in dis.get_instructions(code)}
    targets, target = [], "result"
    for offset in reversed(range(0, len(code.co_code), 2)):
        instruction = instructions.get(offset)
        if instruction and instruction.opname.startswith(_STORES):
            stored = instruction.argval
            target = stored[0] if isinstance(stored, tuple) else stored
        elif instruction and instruction.opname.startswith(("RETURN_", "STORE_")):
            target = "result"
        targets.append(target)
    return targets[::-1]
