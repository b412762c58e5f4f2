"""Evaluate batches on Ray, and settle what a lost worker or node means for an individual."""

import math
import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray import exceptions

from evolve.errors import RunFailed
from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors.base import Backlog, EvaluationSettings
from evolve.executors.ray.nodes import Nodes
from evolve.executors.ray.pools import ActorPool, Pool, TaskPool
from evolve.executors.ray.relay import start_relay
from evolve.executors.ray.task import Reply, make_entry
from evolve.executors.worker import show_output, this_worker
from evolve.ga.results import Results
from evolve.sandbox.parent import CannotStart

WAIT_SECONDS, GATHER_SECONDS, END_SECONDS = 0.2, 0.1, 1.0
MANY_TASKS = 8  # beyond this, a look at all the tasks costs less than a turn for each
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
        """It takes over the `session`, unless it fails to start."""
        self._evaluator, self._backlog, self._settings = evaluator, backlog, settings
        self._most_workers, self._is_cluster = most_workers, is_cluster
        name, self._relay = start_relay()
        self._sharing = self._relay.share.remote([ray.put((evaluator, settings))])
        self._output = self._relay.take_output.remote()
        session.callback(self._end_relay)
        entry = make_entry(name)
        self._nodes = Nodes(settings, entry, is_cluster)
        self._pool: Pool = (ActorPool if settings.gpus else TaskPool)(entry, self._nodes)
        session.callback(self._pool.close)
        self._in_flight: dict[Any, Batch] = {}
        self._crashes: Counter[tuple[int, int, str]] = Counter()
        self._error: RunFailed | None = None  # held until the other results are recorded
        self.workers, self._session = 1, session.pop_all()

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        if self._error:
            raise self._error
        self._dispatch()
        awaited = [self._output, *self._in_flight]
        if len(self._in_flight) >= self.workers + MANY_TASKS:
            # Results cost the driver half as much in groups, and the workers have tasks queued.
            queued = len(self._in_flight) / self.workers - 1
            time.sleep(min(GATHER_SECONDS, queued * (self._backlog.vector_seconds or 0) / 2))
            ready, _ = ray.wait(awaited, num_returns=len(awaited), timeout=0)
        else:
            ready = []
        ready = ready or ray.wait(awaited, timeout=WAIT_SECONDS)[0]
        finished = []
        for reference in ready:
            with self._holding_error():
                finished += self._receive(reference)
        with self._holding_error():
            self._dispatch()  # before the driver turns to its records
        return finished

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def _holding_error(self) -> Iterator[None]:
        try:
            yield
        except RunFailed as error:
            self._error = self._error or error

    def _end_relay(self) -> None:
        """Ray prints an error for each call that is still open when the driver leaves."""
        calls = [self._relay.end.remote(), self._sharing, self._output]
        ray.wait(calls, num_returns=len(calls), timeout=END_SECONDS)
        self._relay = None

    def _dispatch(self) -> None:
        if not self._backlog or self._nodes.is_probing():
            return
        slots = max(1, self._nodes.count_slots())
        workers = self.workers = min(slots, self._most_workers or slots)
        # Tasks that wait in Ray start sooner and show the autoscaler the demand, but ignore a cap.
        depth = 2 * workers if workers == slots else workers
        if self._is_cluster and self._most_workers:  # or the cluster would grow past the cap
            depth = min(depth, self._most_workers)
        room = self._pool.make_room(self._backlog.vectors, depth)
        while self._backlog and room > 0:
            batch, room = self._backlog.take(workers), room - 1
            self._in_flight[self._pool.start(pickle.dumps(batch))] = batch

    def _receive(self, reference: Any) -> list[Evaluated]:
        if reference == self._output:
            self._show_output()
            return []
        batch = self._in_flight.pop(reference)
        try:
            answer = ray.get(reference)
        except exceptions.RayError as error:
            self._pool.release(reference, has_failed=True)
            return self._after_error(batch, error)
        self._pool.release(reference, has_failed=False)
        if isinstance(answer, str):  # the node has another version of evolve
            raise RunFailed(answer)
        reply: Reply = pickle.loads(answer)
        last_output, evaluated = reply
        show_output(last_output)
        self._backlog.learn(batch, evaluated)
        self._nodes.note_success()
        return [evaluated]

    def _show_output(self) -> None:
        """Of tasks that are still running."""
        try:
            show_output(ray.get(self._output))
        except exceptions.RayError as error:
            raise RunFailed(f"Ray could not run an actor beside the driver:\n{error}") from None
        self._output = self._relay.take_output.remote()

    def _after_error(self, batch: Batch, error: BaseException) -> list[Evaluated]:
        if isinstance(error, exceptions.RayTaskError):  # raised by evolve's own code
            if isinstance(error.cause, RunFailed) and not isinstance(error.cause, CannotStart):
                raise error.cause from None
            return self._after_node_error(batch, error)
        if isinstance(error, exceptions.OutOfMemoryError):
            retries = self._settings.retries_after(is_crash=True)
            return self._after_crash(batch, "Ran out of memory: Ray stopped its worker.", retries)
        if isinstance(error, exceptions.WorkerCrashedError):
            return self._after_crash(batch, "Its worker died on every try.", LOST_WORKER_RETRIES)
        if isinstance(error, exceptions.NodeDiedError | exceptions.RayActorError):
            return self._after_crash(batch, "Its node died on every try.", LOST_NODE_RETRIES)
        return self._after_node_error(batch, error)

    def _after_node_error(self, batch: Batch, error: BaseException) -> list[Evaluated]:
        """The error is no fault of an individual's, and may be that of one node."""
        self._nodes.probe_after(error)
        self._backlog.put_back(batch)
        return []

    def _after_crash(self, batch: Batch, cause: str, retries: int) -> list[Evaluated]:
        """Halve the batch until the culprit is alone, and blame it only if it keeps crashing."""
        lanes = self._evaluator.lanes
        # One vector is tried again whole, since its results may depend on its size.
        if len(batch) == 1 or (len(batch) <= lanes and self._evaluator.runs_user_code):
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
        return [Evaluated(batch, results, this_worker(), time.time(), 0.0)]
