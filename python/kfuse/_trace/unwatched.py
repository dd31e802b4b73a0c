"""Runs kfuse's own code without the thread's trace function, which makes Python twice as slow.

`exact_types` needs one only for the user's code. `sys.settrace` cannot serve as the switch: from
Python 3.12 on, each call of it rewrites the bytecode of every running function.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_suspend, _resume = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((f"PyThreadState_{name}Tracing", ctypes.pythonapi))
    for name in ("Enter", "Leave")
)


def unwatched(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs)`. Suspending would blind a profiler too, so not under one."""
    if sys.getprofile() is not None:
        return function(*args, **kwargs)
    state = _thread_state()
    try:
        # An interrupt is raised only after a call, so it cannot part these two.
        _suspend(state)
        return function(*args, **kwargs)
    finally:
        _resume(state)
