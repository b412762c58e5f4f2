"""Start inline, and move to Ray once the work left outweighs Ray's start-up."""

import math
from collections.abc import Callable

from evolve.evaluation import Batch, Evaluated
from evolve.executors.backlog import Backlog
from evolve.executors.base import Executor

RAY_START_SECONDS = 5.0  # until the workers have loaded their kernels
RAY_GENERATION_SECONDS = 0.015  # a generation's round trip


class AutoExecutor:
    """Both executors draw on one backlog, so no work needs handing over."""

    def __init__(
        self, inline: Executor, start_ray: Callable[[], Executor], should_move: Callable[[], bool]
    ) -> None:
        self._inline = self._current = inline
        self._start_ray, self._should_move = start_ray, should_move

    @property
    def workers(self) -> int:
        return self._current.workers

    def submit(self, batch: Batch) -> None:
        self._current.submit(batch)

    def collect(self) -> list[Evaluated]:
        if self._current is self._inline and self._should_move():
            self._current = self._start_ray()
        return self._current.collect()

    def close(self) -> None:
        self._current.close()


def ray_pays(backlog: Backlog, workers: int, generations_left: Callable[[], float]) -> bool:
    vectors = backlog.generation_vectors
    spared = vectors - math.ceil(vectors / workers)
    saving = spared * (backlog.vector_seconds or 0) - RAY_GENERATION_SECONDS
    return saving > 0 and saving * generations_left() > RAY_START_SECONDS
