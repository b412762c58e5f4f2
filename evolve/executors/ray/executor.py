"""Evaluate batches as Ray tasks."""

import logging
import math
import pickle
import sys
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

import ray
from ray import exceptions

from evolve.errors import RunFailed
from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.base import Backlog, EvaluationSettings
from evolve.executors.ray.internals import STREAMING_OPTIONS
from evolve.executors.ray.task import make_entry
from evolve.ga.results import Results
from evolve.sandbox.parent import Sandbox

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.2
RECOUNT_SECONDS = 1.0
MANY_TASKS = 8  # beyond this, a second look for finished tasks costs less than a turn for each
# The user's code runs in a sandbox, so a lost worker is bad luck, short of a fault in evolve.
# But an individual can bring a whole node down, and must not go on to do that to every node.
LOST_WORKER_RETRIES, LOST_NODE_RETRIES = 5, 2


class RayExecutor:
    def __init__(
        self,
        evaluator: Evaluator,
        backlog: Backlog,
        settings: EvaluationSettings,
        most_workers: int | None,
        is_cluster: bool,
        session: ExitStack,
    ) -> None:
        self._evaluator, self._backlog, self._settings = evaluator, backlog, settings
        self._session, self._most_workers, self._is_cluster = session, most_workers, is_cluster
        request = {"CPU": settings.cpus, "GPU": settings.gpus, "memory": int(settings.memory or 0)}
        self._request = {resource: amount for resource, amount in request.items() if amount}
        self._is_sandboxed = isinstance(evaluator, Sandbox)
        self._task = ray.remote(
            num_cpus=settings.cpus,
            num_gpus=settings.gpus,
            memory=request["memory"],
            max_retries=0,  # Ray would retry a whole batch; retries are settled here instead
            max_calls=0,  # with GPUs, Ray would otherwise start a new worker for each task
            **STREAMING_OPTIONS if self._is_sandboxed else {},  # it streams what it prints
        )(make_entry(self._is_sandboxed))
        self._shared = [ray.put((evaluator, settings))]
        self._in_flight: dict[Any, Batch] = {}
        self._crashes: Counter[tuple[int, int, str]] = Counter()
        self._slots, self._counted_at = -1, -math.inf
        self.workers = 1

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        self._dispatch()
        ready, _ = ray.wait(list(self._in_flight), timeout=WAIT_SECONDS)
        if ready and len(self._in_flight) > MANY_TASKS:
            ready, _ = ray.wait(list(self._in_flight), num_returns=len(self._in_flight), timeout=0)
        finished = [evaluated for task in ready for evaluated in self._receive(task)]
        self._dispatch()  # before the driver turns to its records
        return finished

    def close(self) -> None:
        with self._session:
            while self._in_flight:
                ray.cancel(self._in_flight.popitem()[0], force=True)
            self._shared = []

    def _dispatch(self) -> None:
        slots = max(1, self._count_slots())
        workers = self.workers = min(slots, self._most_workers or slots)
        # Tasks that wait in Ray start sooner and show the autoscaler the demand, but ignore a cap.
        depth = 2 * workers if workers == slots else workers
        if self._is_cluster and self._most_workers:  # or the cluster would grow past the cap
            depth = min(depth, self._most_workers)
        while self._backlog and len(self._in_flight) < depth:
            batch = self._backlog.take(workers)
            self._in_flight[self._task.remote(self._shared, pickle.dumps(batch))] = batch

    def _count_slots(self) -> int:
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            slots = sum(
                int(min(node.get(name, 0) / amount for name, amount in self._request.items()))
                for node in nodes
            )
            if slots == 0 and self._slots != 0:
                self._explain_shortage(nodes)
            self._slots, self._counted_at = slots, time.monotonic()
        return self._slots

    def _explain_shortage(self, nodes: list[dict[str, float]]) -> None:
        most = {name: max((n.get(name, 0) for n in nodes), default=0) for name in self._request}
        shortage = (
            f"Each evaluation needs {_amounts(self._request)}, "
            f"but the most on any node is {_amounts(most)}. [evaluation] sets the need."
        )
        if not self._is_cluster:
            raise RunFailed(shortage)
        log.warning(f"{shortage} Waiting for a node that has it.")

    def _receive(self, task: Any) -> list[Evaluated]:
        batch = self._in_flight.pop(task)
        try:
            evaluated = ray.get(next(task) if self._is_sandboxed else task)
        except exceptions.OutOfMemoryError:
            retries = self._settings.retries_after(is_crash=True)
            return self._after_crash(batch, "Ran out of memory: Ray stopped its worker.", retries)
        except (exceptions.WorkerCrashedError, StopIteration):
            return self._after_crash(batch, "Its worker died on every try.", LOST_WORKER_RETRIES)
        except exceptions.NodeDiedError:
            return self._after_crash(batch, "Its node died on every try.", LOST_NODE_RETRIES)
        except exceptions.ObjectLostError:
            self._backlog.put_back(batch)
            return []
        except exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, RunFailed):
                raise cause from None
            raise RunFailed(f"Ray could not run an evaluation:\n{error}") from None
        if isinstance(evaluated, bytes):  # output, from a task that is still running
            _show(evaluated)
            self._in_flight[task] = batch
            return []
        if isinstance(evaluated, tuple):
            last_output, evaluated = evaluated
            _show(last_output)
        if isinstance(evaluated, str):  # the node has another version of evolve
            raise RunFailed(evaluated)
        self._backlog.learn(batch, evaluated)
        return [evaluated]

    def _after_crash(self, batch: Batch, cause: str, retries: int) -> list[Evaluated]:
        """Halve the batch until the culprit is alone, and blame it only if it keeps crashing."""
        lanes = self._evaluator.lanes
        # One vector is tried again whole, since its results may depend on its size.
        if len(batch) == 1 or (len(batch) <= lanes and self._is_sandboxed):
            key = batch.generation, int(batch.positions[0]), cause
            self._crashes[key] += 1
            if self._crashes[key] <= retries:
                self._backlog.put_back(batch)
                return []
            del self._crashes[key]
        if len(batch) > 1:
            vectors = len(batch) / lanes
            half = lanes * math.ceil(vectors / 2) if vectors > 1 else len(batch) // 2
            self._backlog.put_back(batch[half:])
            self._backlog.put_back(batch[:half])
            return []
        results = Results.failure(self._evaluator.objectives, cause)
        return [Evaluated(batch, results, worker.this_worker(), time.time(), 0.0)]


def _show(printed: bytes) -> None:
    if printed:
        print(printed.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def _amounts(resources: dict[str, float]) -> str:
    return " and ".join(
        f"{amount / 1e9:.3g} GB of memory" if name == "memory" else f"{amount:g} {name}"
        for name, amount in resources.items()
    )
