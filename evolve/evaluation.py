"""What travels between the search loop, the executors and a problem."""

import os
import signal
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_CAUSE_LENGTH = 4000
NOT_FINITE = ", not a finite number."  # how the cause of an infinity or a NaN ends
_PACKAGE = str(Path(__file__).parent) + os.sep

Metrics = dict[str, float | str]


@dataclass(frozen=True)
class Batch:
    """Some individuals of one generation."""

    generation: int
    positions: NDArray[np.intp]
    genes: NDArray[np.float64]  # decoded, a row each
    record: tuple[float, ...] = (np.inf,)  # the violation and costs that a winner must beat
    score_label: str | None = None  # what a command prints before its score, once that is settled
    is_recheck: bool = False  # they were scored before, and this result stays out of the history

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> "Batch":
        return replace(self, positions=self.positions[rows], genes=self.genes[rows])


@dataclass(frozen=True)
class Results:
    """What evaluating a batch gave. The dicts are keyed by row, and a row with a cause failed."""

    values: NDArray[np.float64]  # rows, objectives
    violations: NDArray[np.float64] | None = None  # how far each row breaks the constraints
    constraints: dict[int, NDArray[np.float64]] = field(default_factory=dict)
    metrics: dict[int, Metrics] = field(default_factory=dict)
    causes: dict[int, str] = field(default_factory=dict)
    files: dict[int, bytes] = field(default_factory=dict)  # a zip of what a possible winner wrote
    score_labels: dict[int, str] = field(default_factory=dict)  # if the batch had none

    def standing(self, row: int, signs: Sequence[float]) -> tuple[float, ...]:
        """A row's violation and costs. The lower tuple is the better."""
        return 0 if self.violations is None else self.violations[row], *self.values[row] * signs

    @classmethod
    def join(cls, parts: Sequence["Results"]) -> "Results":
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        violations, first = np.zeros(len(values)), 0
        joined = cls(values, violations)
        for part in parts:
            if part.violations is not None:
                violations[first : first + len(part.values)] = part.violations
            for name in _BY_ROW:
                for row, entry in getattr(part, name).items():
                    getattr(joined, name)[first + row] = entry
            first += len(part.values)
        return joined

    def row(self, row: int) -> "Results":
        violations = None if self.violations is None else self.violations[[row]]
        alone = Results(self.values[[row]], violations)
        for name in _BY_ROW:
            if row in getattr(self, name):
                getattr(alone, name)[0] = getattr(self, name)[row]
        return alone


_BY_ROW = ("constraints", "metrics", "causes", "files", "score_labels")


class Failure(Exception):
    """An evaluation failed. The message is its cause: a line to count it by, and then details."""


class Crash(Failure):
    """Its process died, which may be bad luck."""


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"The process exited with status {code}."
    hint = " It may have run out of memory." if code == -9 else ""
    return f"The process died of signal {-code} ({signal.strsignal(-code)}).{hint}"


def cause_of(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    headline = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
    report = traceback.TracebackException.from_exception(error)
    users_frames = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    report.stack[:] = users_frames or report.stack
    return f"{headline}\n{''.join(report.format())[-MAX_CAUSE_LENGTH:]}"


class Worker(NamedTuple):
    host: str
    pid: int
    platform: str  # the CPU kind and library versions, on which exact results depend


@dataclass(frozen=True)
class Evaluated:
    batch: Batch
    results: Results
    worker: Worker
    started: float  # seconds since the epoch
    seconds: float


class Evaluator(Protocol):
    """The part of a problem that executors use. It is sent to each worker once."""

    @property
    def lanes(self) -> int:
        """How many individuals cost the same as one. Batches come in multiples of this."""

    @property
    def objectives(self) -> int: ...

    @property
    def is_foreign(self) -> bool:
        """Whether it runs the user's code, which may crash or hang. That gets `lanes` at a time."""

    def needed_files(self) -> list[Path]:
        """What evaluating reads, which must go to any node that lacks the driver's files."""

    def move_files(self, move: Callable[[Path], Path]) -> None:
        """Use the copies on such a node. Called before `prepare`."""

    def prepare(self) -> None:
        """Do the work that a process needs only once, so that it is not timed as evaluation."""

    def evaluate(self, batch: Batch) -> Results:
        """No row's result may depend on the other rows. If it raises, the batch is split."""
