"""Evaluate batches in child processes of the driver, which start several times sooner than Ray."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from evolve.evaluation import Batch, Evaluated
from evolve.executors.base import Backlog, EvaluationSettings
from evolve.executors.worker import evaluate_in_sandbox, show_output
from evolve.sandbox.parent import Sandbox

WAIT_SECONDS = 0.05


class LocalExecutor:
    """Each worker is a sandbox. A thread waits for it, while the driver breeds and saves."""

    def __init__(
        self, sandbox: Sandbox, backlog: Backlog, settings: EvaluationSettings, workers: int
    ) -> None:
        self._backlog, self._settings, self.workers = backlog, settings, workers
        self._sandboxes = [replace(sandbox) for _ in range(workers)]
        # The last to finish goes first, so that no more children start than the work needs.
        self._idle = self._sandboxes.copy()
        self._threads = ThreadPoolExecutor(workers)
        self._in_flight: dict[Future[Evaluated], Batch] = {}
        self._finished: queue.SimpleQueue[Future[Evaluated]] = queue.SimpleQueue()
        self._showing = threading.Lock()
        self._error: BaseException | None = None  # held until the other results are recorded

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        if self._error:
            raise self._error
        self._dispatch()
        try:
            futures = [self._finished.get(timeout=WAIT_SECONDS)]
        except queue.Empty:
            futures = []
        futures += [self._finished.get() for _ in range(self._finished.qsize())]
        finished = [future for future in futures if not future.exception()]
        self._error = next(filter(None, map(Future.exception, futures)), None)
        for future in finished:
            self._backlog.learn(self._in_flight.pop(future), future.result())
        self._dispatch()
        for sandbox in self._sandboxes:
            self._show_output(sandbox, everything=False)
        return [future.result() for future in finished]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        sandboxes, self._sandboxes = self._sandboxes, []
        for sandbox in sandboxes:
            sandbox.abort()
        self._threads.shutdown()
        for sandbox in sandboxes:
            sandbox.close()

    def _dispatch(self) -> None:
        """A batch waits for each worker, so that none is idle while the driver is busy."""
        while self._backlog and len(self._in_flight) < 2 * self.workers:
            batch = self._backlog.take(self.workers)
            future = self._threads.submit(self._evaluate, batch)
            self._in_flight[future] = batch
            future.add_done_callback(self._finished.put)

    def _evaluate(self, batch: Batch) -> Evaluated:
        sandbox = self._idle.pop()
        try:
            evaluated = evaluate_in_sandbox(sandbox, batch, self._settings)
            return replace(evaluated, worker=evaluated.worker._replace(pid=sandbox.pid))
        finally:
            self._show_output(sandbox, everything=True)
            self._idle.append(sandbox)

    def _show_output(self, sandbox: Sandbox, everything: bool) -> None:
        with self._showing:
            show_output(sandbox.output.take(everything))
