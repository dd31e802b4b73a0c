"""Tells how far a long build or run has come."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

_log = logging.getLogger("kfuse")


def show(text: str, finished: bool) -> None:
    """On a line of a terminal or a notebook, which is cleared at the end, or else in the log."""
    if sys.stderr is not None and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        line = f"kfuse: {text}"
        print(f"\r{' ' * (len(line) + 8)}\r" if finished else f"\r{line}", end="", file=sys.stderr)
        sys.stderr.flush()
    elif finished:
        _log.info("%s", text)


@contextlib.contextmanager
def bar(total: int | None, unit: str, is_shown: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function that counts so many more units as done."""
    if not is_shown:
        # Even a disabled bar starts a thread and takes locks.
        yield lambda units: None
        return
    with tqdm(total=total, unit=f" {unit}", unit_scale=True) as shown:
        yield shown.update
