"""Evaluate batches as Ray tasks."""

import logging
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

import ray
from ray import exceptions

from evolve.errors import RunFailed
from evolve.evaluation import Batch, Evaluated, Evaluator, Results
from evolve.executors import worker
from evolve.executors.backlog import Backlog
from evolve.executors.base import EvaluationSettings

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.2
RECOUNT_SECONDS = 1.0


class RayExecutor:
    def __init__(
        self,
        evaluator: Evaluator,
        backlog: Backlog,
        settings: EvaluationSettings,
        most_workers: int | None,
        session: ExitStack,
    ) -> None:
        self._evaluator, self._backlog, self._settings = evaluator, backlog, settings
        self._session, self._most_workers = session, most_workers
        # Ray would retry a whole batch, and count nothing; retries are settled here instead.
        self._task = ray.remote(num_cpus=settings.cpus, max_retries=0)(worker.remote_task)
        self._shared: Any = None
        self._in_flight: dict[Any, Batch] = {}
        self._crashes: Counter[tuple[int, int]] = Counter()
        self._workers, self._counted_at = -1, -RECOUNT_SECONDS

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        if self._shared is None:
            self._shared = ray.put(self._evaluator)
        self._dispatch()
        ready, _ = ray.wait(list(self._in_flight), timeout=WAIT_SECONDS)
        finished = [evaluated for task in ready for evaluated in self._receive(task)]
        self._dispatch()  # before the driver turns to its records
        return finished

    def close(self) -> None:
        with self._session:
            while self._in_flight:
                ray.cancel(self._in_flight.popitem()[0], force=True)
            self._shared = None

    def _dispatch(self) -> None:
        workers = max(1, self._count_workers())
        while self._backlog and len(self._in_flight) < workers:
            batch = self._backlog.take(workers)
            self._in_flight[self._task.remote(self._shared, batch, self._settings.cpus)] = batch

    def _count_workers(self) -> int:
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            cpus = self._settings.cpus
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            workers = sum(int(resources.get("CPU", 0) // cpus) for resources in nodes)
            if workers == 0 and self._workers != 0:
                log.warning(f"Waiting for a node with {cpus} CPUs: the cluster has none.")
            self._workers, self._counted_at = workers, time.monotonic()
        return min(self._workers, self._most_workers or self._workers)

    def _receive(self, task: Any) -> list[Evaluated]:
        batch = self._in_flight.pop(task)
        try:
            finished: list[Evaluated] = ray.get(task)
        except (exceptions.WorkerCrashedError, exceptions.OutOfMemoryError):
            return self._after_crash(batch)
        except (exceptions.NodeDiedError, exceptions.ObjectLostError):
            self._backlog.put_back(batch)
            return []
        except exceptions.RayError as error:
            raise RunFailed(f"Ray could not run an evaluation:\n{error}") from None
        for evaluated in finished:
            self._backlog.measure(evaluated)
        return finished

    def _after_crash(self, batch: Batch) -> list[Evaluated]:
        """Halve the batch until the culprit is alone, and blame it only if it keeps crashing."""
        if len(batch) > 1:
            self._backlog.put_back(batch[len(batch) // 2 :])
            self._backlog.put_back(batch[: len(batch) // 2])
            return []
        individual = batch.generation, int(batch.positions[0])
        self._crashes[individual] += 1
        if self._crashes[individual] <= self._settings.retries:
            self._backlog.put_back(batch)
            return []
        cause = f"Its worker process died on each of {self._crashes.pop(individual)} tries."
        results = Results.failure(1, self._evaluator.objectives, cause)
        return [Evaluated(batch, results, worker.this_worker(), time.time(), 0.0)]
