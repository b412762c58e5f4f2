"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from evolve.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)

_replaced_handlers: dict[signal.Signals, Any] = {}  # while a search is running
_forking = threading.local()


# A process that an objective forks must not inherit the search's handlers: `Pool.terminate` relies
# on SIGTERM. Signals are blocked across the fork, since Python drops one that arrives during it.
def _block_signals() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _restore_handlers() -> None:
    for number, handler in _replaced_handlers.items():
        signal.signal(number, handler or signal.SIG_DFL)
    _replaced_handlers.clear()


def _after_fork_in_child() -> None:
    _restore_handlers()
    _unblock_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_after_fork_in_child
    )


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """The first signal raises `Interrupted`, and a second ends the process at once.

    Native code may swallow the exception, so call what this yields often: it raises it again.
    """
    received: list[Interrupted] = []

    def check() -> None:
        if received:
            raise received[0]

    def handle(number: int, _frame: object) -> None:
        if received:
            os._exit(128 + number)
        received.append(Interrupted(number))
        check()

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in SIGNALS if is_main}
    is_outermost = is_main and not _replaced_handlers  # an objective may run a search of its own
    if is_outermost:
        _replaced_handlers.update(earlier)
    try:
        yield check
    except BaseException:
        check()  # Ray and Numba turn the exception into ones of their own
        raise
    finally:
        if is_outermost:
            _replaced_handlers.clear()
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
