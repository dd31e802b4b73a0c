"""Tells of a build that takes long."""

import logging
import sys

_log = logging.getLogger("kfuse")


def show(text: str, finished: bool) -> None:
    """On a line of a terminal or a notebook, which is cleared at the end, or else in the log."""
    if sys.stderr is not None and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        line = f"kfuse: {text}"
        print(f"\r{' ' * (len(line) + 8)}\r" if finished else f"\r{line}", end="", file=sys.stderr)
        sys.stderr.flush()
    elif finished:
        _log.info("%s", text)
