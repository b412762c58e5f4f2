"""What travels between the search loop, the executors and a problem."""

import math
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from evolve.arrays import Floats, Indices
from evolve.ga.early_stopping import Cutoffs
from evolve.ga.results import Results

MAX_CAUSE_LENGTH = 4000
WINDOWS_CRASH = 0xC0000000  # Windows has no signals, and gives a crash a status from this on
MAX_LOG_BYTES = 16_000
NOT_FINITE = ", not a finite number."  # how the cause of an infinity or a NaN ends
_PACKAGE = str(Path(__file__).parent) + os.sep


class WantedFiles(NamedTuple):
    """Whose files should come back: by default nobody's."""

    to_beat: tuple[float, ...] = (-math.inf,)  # the best's sort key
    front: Floats | None = None  # costs; any feasible individual that none of these dominates
    everyone: bool = False

    def include(self, results: Results, signs: Sequence[float]) -> bool:
        """Of one individual."""
        if self.everyone or results.causes or results.notes.get(0, {}).get("is_stopped"):
            return self.everyone
        violation, *costs = key = results.sort_key(0, signs)
        is_on_front = self.front is not None and not (self.front <= costs).all(axis=1).any()
        return key < self.to_beat or (is_on_front and not violation)


NO_FILES, ALL_FILES = WantedFiles(), WantedFiles(everyone=True)


@dataclass(frozen=True)
class Batch:
    """Some individuals of one generation, with what a worker needs to know of the search."""

    generation: int
    positions: Indices
    rows: Floats
    wanted_files: WantedFiles = NO_FILES
    score_label: str | None = None  # what a command prints before its score, once that is settled
    is_recheck: bool = False  # they were scored before, and this result stays out of the history
    cutoffs: Cutoffs | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Batch":
        return replace(self, positions=self.positions[part], rows=self.rows[part])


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
    """What executors run: a problem, or a sandbox around one. It is sent to each worker once."""

    @property
    def lanes(self) -> int:
        """How many individuals cost the same as one. Batches come in multiples of this."""

    @property
    def objectives(self) -> int: ...

    @property
    def runs_user_code(self) -> bool:
        """Such code may crash or hang, so it gets only `lanes` individuals at a time."""

    def prepare(self) -> None:
        """Do the work that a process needs only once, so that it is not timed as evaluation."""

    def evaluate(self, batch: Batch) -> Results:
        """No individual's result may depend on the others. If it raises, the batch is split."""


class PortableEvaluator(Evaluator, Protocol):
    """One that can move, with its files, to a node that does not have them."""

    def needed_files(self) -> list[Path]: ...

    def move_files(self, move: Callable[[Path], Path]) -> None:
        """Use the copies on such a node. Called before `prepare`."""


class Failure(Exception):
    """An evaluation failed. The message is its cause: a line to count it by, and then details."""

    log = ""  # the end of what it printed
    files: bytes | None = None  # a zip of what it wrote, if that is wanted


class Crash(Failure):
    """Its process died, which may be bad luck."""


def describe_exit(code: int) -> str:
    if code >= WINDOWS_CRASH:
        return f"The process crashed with status {code:#x}."
    if code >= 0:
        return f"The process exited with status {code}."
    hint = " It may have run out of memory." if code == -9 else ""
    return f"The process died of signal {-code} ({signal.strsignal(-code)}).{hint}"


def log_from(printed: bytes) -> str:
    return printed[-MAX_LOG_BYTES:].decode(errors="replace")


def failed_results(error: BaseException, objectives: int) -> Results:
    results = Results.failure(objectives, cause_of(error))
    if isinstance(error, Failure) and error.log:
        results.notes[0]["log"] = error.log
    if isinstance(error, Failure) and error.files:
        results.files[0] = error.files
    return results


def cause_of(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    headline = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
    report = traceback.TracebackException.from_exception(error)
    users_frames = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    report.stack[:] = users_frames or report.stack
    return f"{headline}\n{''.join(report.format())[-MAX_CAUSE_LENGTH:]}"
