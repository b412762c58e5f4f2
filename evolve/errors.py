"""The ways a command can end badly. Each message is written for the user."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evolve.search.result import Result


class InputError(ValueError):
    """A config, table, directory or address cannot be used. Nothing was changed."""


class RunFailed(RuntimeError):
    """The search cannot go on. What it finished is saved, and `result` is the best so far."""

    result: "Result | None" = None


class Interrupted(KeyboardInterrupt):
    """A signal stopped the search. What it finished is saved, and `result` is the best so far."""

    result: "Result | None" = None

    def __init__(self, signal_number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(signal_number).name}.")
        self.signal_number = signal_number


@contextmanager
def as_input_error(*kinds: type[Exception]) -> Iterator[None]:
    """For the errors of `data` and `networks`, which import nothing from the rest of evolve."""
    try:
        yield
    except kinds as error:
        raise InputError(str(error)) from None
