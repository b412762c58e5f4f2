"""What follows a search from outside. A listener is called with the progress at each turn."""

import logging
import math
import time
from collections.abc import Callable

import numpy as np

from evolve.ga.results import Totals
from evolve.ga.space import Space
from evolve.report.progress import Progress
from evolve.report.summary import printable
from evolve.search.result import Result
from evolve.search.stopping import Stop, StopReason

log = logging.getLogger(__name__)

Listener = Callable[[Progress], StopReason | None]

MOST_ANNOUNCED = 5
WELL_USED = 0.85
LEAST_SECONDS = 5.0  # a shorter search says little, and has little to gain
ROUND_TRIP_SECONDS = 0.05  # with less work than this for each worker, the round trips dominate


class Callback:
    """Calls the user's function after each generation."""

    def __init__(self, function: Callable[[Result], object], space: Space, shown: Totals) -> None:
        self._function, self._space, self._seen = function, space, shown

    def __call__(self, progress: Progress) -> StopReason | None:
        if progress.totals is self._seen:
            return None
        totals = self._seen = progress.totals
        answer = self._function(Result.of(totals, self._space)) if totals.best else None
        is_true = answer is True or answer is np.True_  # and not, say, the count from a `write`
        return StopReason(Stop.CALLBACK) if is_true else None


class FailureNews:
    """Says why individuals fail, once for each of the first few causes."""

    def __init__(self, shown: Totals) -> None:
        self._known, self._told = set(shown.causes), 0

    def __call__(self, progress: Progress) -> None:
        causes = progress.totals.causes
        if len(causes) == len(self._known) or not progress.totals.best:  # or else the run may fail
            return
        for cause in (cause for cause in causes if cause not in self._known):
            self._told += 1
            if self._told <= MOST_ANNOUNCED:
                log.warning(f"An individual failed, and the search goes on: {printable(cause)}")
        self._known.update(causes)


class RemainingWork:
    """Tells the executor whether enough is left for workers to be worth starting."""

    def __init__(self) -> None:
        self.generations = 0.0

    def __call__(self, progress: Progress) -> None:
        """With no certain stop, it expects as many generations again as there have been."""
        so_far, share = progress.generations, progress.share_done
        self.generations = so_far * (1 / share - 1) if share else so_far


class WorkerUsage:
    """How well a search fills its workers, and which setting would fill them better."""

    def __init__(self, lanes: int, overlap: int) -> None:
        self._lanes, self._overlap = lanes, overlap
        self._latest: Progress | None = None
        self._warned_at, self._generations = 1, 0
        self._busy = self._available = self._counted_until = 0.0

    def __call__(self, progress: Progress) -> None:
        earlier, now = self._latest or progress, time.monotonic()
        self._latest = progress
        has_doubled = progress.workers >= 2 * self._warned_at  # so a growing cluster warns seldom
        if has_doubled and progress.workers > self._at_once(progress):
            self._warned_at = progress.workers
            busy = f"Only {self._at_once(progress)} of {progress.workers} workers can be busy."
            log.warning(f"{busy} {self._to_fill(progress)}")
        if self._generations:  # during the first, the workers start
            self._busy += progress.busy_seconds - earlier.busy_seconds
            self._available += progress.workers * (now - self._counted_until)
        self._generations += progress.totals.generations - earlier.totals.generations
        self._counted_until = now

    def advice(self) -> str | None:
        latest = self._latest
        if not latest or latest.workers == 1 or self._available < LEAST_SECONDS * latest.workers:
            return None
        share = min(1.0, self._busy / self._available)
        found = f"{latest.workers} workers were {share:.0%} busy."
        if share >= WELL_USED:
            return found
        if self._at_once(latest) < latest.workers:
            return f"{found} {self._to_fill(latest)}"
        if self._busy / self._generations / latest.workers < ROUND_TRIP_SECONDS:
            return f"{found} Evaluations this quick need a larger ga.population, or no workers."
        return f"{found} With ga.overlap = {self._overlap + 1}, a new run would wait less."

    def _at_once(self, progress: Progress) -> int:
        return math.ceil(progress.population / self._lanes) * (self._overlap + 1)

    def _to_fill(self, progress: Progress) -> str:
        population = math.ceil(progress.workers / (self._overlap + 1)) * self._lanes
        overlap = math.ceil(progress.workers / math.ceil(progress.population / self._lanes)) - 1
        return f"To fill them: ga.population = {population}, or ga.overlap = {overlap}."
