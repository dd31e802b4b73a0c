"""Lets Ctrl-C end the wait for a build or a long kernel, neither of which a driver can stop.

Such work runs on a thread of its own, which keeps the call's arrays alive if the wait is given up.
Python waits for that thread before it exits.
"""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from ._core import Ticket

T = TypeVar("T")

# The work that nobody waits for any longer. Until it ends, any call may have to wait behind it.
abandoned: "set[Future[Any]]" = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=abandoned.clear)


def interruptibly(work: Callable[[Ticket], T], written: Sequence[str] = ()) -> T:
    """Does `work`, which writes the outputs named in `written` to the caller's arrays."""
    ticket, main = Ticket(), threading.main_thread()
    # No other thread gets signals, and none can be started once Python is exiting.
    if threading.current_thread() is not main or not main.is_alive():
        return work(ticket)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(ticket))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="kfuse")
    try:
        thread.start()
        _wait(outcome)
    except BaseException:
        is_launched = not ticket.cancel()
        if thread.ident is not None:
            abandoned.add(outcome)
            outcome.add_done_callback(abandoned.discard)
        if is_launched and written:
            names = ", ".join(f"`{name}`" for name in written)
            message = (
                f"the interrupted call goes on writing {names} until kfuse.synchronize() returns"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        raise
    thread.join()
    return outcome.result()


def finish_abandoned() -> None:
    for outcome in list(abandoned):
        _wait(outcome)


def _wait(outcome: "Future[Any]") -> None:
    # A signal does not always wake a wait: not on Windows, nor if another thread takes it.
    while not wait([outcome], timeout=0.1).done:
        pass
