"""Lets Ctrl-C end the wait for a build or a long kernel, neither of which a driver can stop.

Such work runs on a thread of its own, which keeps the call's arrays alive if the wait is given up.
Python waits for that thread before it exits.
"""

import functools
import os
import queue
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

from ._core import Ticket

T = TypeVar("T")

# A signal does not always wake a wait: not on Windows, nor if another thread takes it.
_PATIENCE = 0.1

# The work that nobody waits for any longer. Until it ends, any call may have to wait behind it.
abandoned: "set[Future[Any]]" = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=abandoned.clear)


class Relay:
    """Calls functions for interruptible work on the thread that waits for it, where a user's
    generators and sinks expect to be."""

    def __init__(self) -> None:
        self._home = threading.get_ident()
        self._requests: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def __call__(self, function: Callable[..., T], *arguments: Any) -> T:
        if threading.get_ident() == self._home:
            return function(*arguments)
        self._requests.put(functools.partial(function, *arguments))
        result: T
        result, error = self._answers.get()
        if error is not None:
            # It is the answer to all further requests too.
            self._answers.put((None, error))
            raise error
        return result

    def serve(self, outcome: "Future[Any]") -> None:
        outcome.add_done_callback(lambda _: self._requests.put(None))
        while not outcome.done():
            self._serve_one()

    def _serve_one(self) -> None:
        try:
            request = self._requests.get(timeout=_PATIENCE)
        except queue.Empty:
            return
        try:
            if request is not None:
                self._answers.put((request(), None))
        except Exception as error:
            self._answers.put((None, error))

    def close(self) -> None:
        self._answers.put((None, CancelledError()))


def interruptibly(
    work: Callable[[Ticket], T], written: Sequence[str] = (), relay: Relay | None = None
) -> T:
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
        if relay:
            relay.serve(outcome)
        _wait(outcome)
    except BaseException:
        if relay:
            relay.close()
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
    while not wait([outcome], timeout=_PATIENCE).done:
        pass
