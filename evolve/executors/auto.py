"""Start inline, and move to Ray once the work left outweighs Ray's start-up."""

import logging
import math
from collections.abc import Callable

from evolve.evaluation import Batch, Evaluated
from evolve.executors.backlog import Backlog
from evolve.executors.base import Executor

log = logging.getLogger(__name__)

RAY_START_SECONDS = 6.0  # until the workers have loaded their kernels
RAY_GENERATION_SECONDS = 0.015  # a generation's round trip


class AutoExecutor:
    """Both executors draw on `backlog`, so no work needs handing over."""

    def __init__(
        self,
        backlog: Backlog,
        inline: Executor,
        start_ray: Callable[[], Executor],
        workers: int,
        generations_left: Callable[[], float],
    ) -> None:
        self._backlog = backlog
        self._inline = self._current = inline
        self._start_ray = start_ray
        self._workers = workers
        self._generations_left = generations_left

    def submit(self, batch: Batch) -> None:
        self._current.submit(batch)

    def collect(self) -> list[Evaluated]:
        if self._current is self._inline and (saving := self._saving()) > RAY_START_SECONDS:
            log.info(f"Moving to Ray, which should save about {saving - RAY_START_SECONDS:.0f} s.")
            self._current = self._start_ray()
        return self._current.collect()

    def close(self) -> None:
        self._current.close()

    def _saving(self) -> float:
        vectors = self._backlog.generation_vectors
        spared = vectors - math.ceil(vectors / self._workers)
        each = spared * (self._backlog.vector_seconds or 0) - RAY_GENERATION_SECONDS
        return each * self._generations_left() if each > 0 else 0
