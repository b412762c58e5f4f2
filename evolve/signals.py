"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evolve.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)

_replaced_handlers: dict[signal.Signals, Any] = {}  # while a search is running
_received: list[Interrupted] = []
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
    _received.clear()


def _after_fork_in_child() -> None:
    _restore_handlers()
    _unblock_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_after_fork_in_child
    )


def check_signals() -> None:
    """Raise `Interrupted` again if a signal has come: native code or `except:` may hide it."""
    if _received and threading.current_thread() is threading.main_thread():
        raise _received[0]


def _handle(number: int, _frame: object) -> None:
    if _received:
        os._exit(128 + number)
    _received.append(Interrupted(number))
    check_signals()


@contextmanager
def interruptible() -> Iterator[None]:
    """The first signal raises `Interrupted`, and a second ends the process at once."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or _replaced_handlers:  # an objective may run a search of its own
        yield
        return
    _replaced_handlers.update({number: signal.signal(number, _handle) for number in SIGNALS})
    try:
        yield
    except BaseException:
        check_signals()  # Ray and Numba turn the exception into ones of their own
        raise
    finally:
        _restore_handlers()
