"""How well a search fills its workers, and which setting would fill them better."""

import logging
import math
import time

from evolve.evaluation import Evaluated

log = logging.getLogger(__name__)

WELL_USED = 0.85
LEAST_SECONDS = 5.0  # a shorter search says little, and has little to gain
ROUND_TRIP_SECONDS = 0.05  # with less work than this for each worker, waiting for Ray dominates


class Usage:
    def __init__(self, lanes: int, overlap: int) -> None:
        self._lanes, self._overlap = lanes, overlap
        self._workers = self._warned_at = 1
        self._population = self._generations = 0
        self._busy = self._available = 0.0
        self._counted_until: float | None = None

    def asked(self, population: int) -> None:
        self._population = population

    def add(self, finished: list[Evaluated], workers: int) -> None:
        self._workers, now = workers, time.monotonic()
        if workers > max(self._at_once, 2 * self._warned_at - 1):
            self._warned_at = workers
            log.warning(f"Only {self._at_once} of {workers} workers can be busy. {self._to_fill()}")
        if self._counted_until is not None:
            self._busy += sum(evaluated.seconds for evaluated in finished)
            self._available += workers * (now - self._counted_until)
            self._counted_until = now

    def told(self) -> None:
        """Counting begins after the first generation, during which the workers start."""
        self._generations += 1
        self._counted_until = self._counted_until or time.monotonic()

    def advice(self) -> str | None:
        if self._workers == 1 or self._available < LEAST_SECONDS * self._workers:
            return None
        share = min(1.0, self._busy / self._available)
        found = f"{self._workers} workers were {share:.0%} busy."
        if share >= WELL_USED:
            return found
        if self._at_once < self._workers:
            return f"{found} {self._to_fill()}"
        if self._busy / self._generations / self._workers < ROUND_TRIP_SECONDS:
            return f"{found} Evaluations this quick need a larger ga.population, or no Ray."
        return f"{found} With ga.overlap = {self._overlap + 1}, a new run would wait less."

    @property
    def _at_once(self) -> int:
        return math.ceil(self._population / self._lanes) * (self._overlap + 1)

    def _to_fill(self) -> str:
        population = math.ceil(self._workers / (self._overlap + 1)) * self._lanes
        overlap = math.ceil(self._workers / math.ceil(self._population / self._lanes)) - 1
        return f"To fill them: ga.population = {population}, or ga.overlap = {overlap}."
