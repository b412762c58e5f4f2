"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evolve.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """The first signal raises `Interrupted`, and a second ends the process at once.

    Native code may swallow the exception, so call what this yields often: it raises it again.
    """
    received: list[int] = []

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    def handle(number: int, _frame: object) -> None:
        if received:
            os._exit(128 + number)
        received.append(number)
        check()

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in SIGNALS if is_main}
    try:
        yield check
    except BaseException:
        check()  # Ray and Numba turn the exception into ones of their own
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
