"""Evaluating one batch with its retries: inline, or in a sandbox, here or in a Ray worker."""

import os
import platform
import socket
import sys
import time
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from llvmlite.binding import get_host_cpu_name

from evolve import __version__
from evolve.errors import Interrupted, RunFailed
from evolve.evaluation import Batch, Crash, Evaluated, Evaluator, Worker, failed_results
from evolve.executors.base import Backlog, EvaluationSettings
from evolve.ga.results import Results
from evolve.signals import check_signals

if TYPE_CHECKING:
    from evolve.sandbox.parent import Sandbox

OVERRUN_SECONDS = 0.4


class InlineExecutor:
    workers = 1

    def __init__(
        self, evaluator: Evaluator, backlog: Backlog, settings: EvaluationSettings
    ) -> None:
        self._evaluator = evaluator
        self._backlog = backlog
        self._settings = settings
        self._prepared = False

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        if not self._prepared:
            self._evaluator.prepare()
            self._prepared = True
        batch = self._backlog.take(workers=1)
        evaluated = evaluate(self._evaluator, batch, self._settings)
        self._backlog.learn(batch, evaluated)
        return [evaluated]

    def close(self) -> None:
        return


def evaluate(evaluator: Evaluator, batch: Batch, settings: EvaluationSettings) -> Evaluated:
    """A batch that proves slower than expected is cut short, so that its results do not wait."""
    started, clock = time.time(), time.perf_counter()
    # Only a kernel's vectors all cost the same, and gain from sharing a call.
    is_kernel = evaluator.lanes > 1 and not evaluator.runs_user_code
    step = len(batch) if is_kernel else evaluator.lanes
    parts = []
    try:
        for first in range(0, len(batch), step):
            part = batch if step >= len(batch) else batch[first : first + step]
            results = _attempt(evaluator, part, settings)
            check_signals()  # an objective that swallowed the signal has returned no true score
            parts.append(results)
            if time.perf_counter() - clock > OVERRUN_SECONDS:
                break
    except Interrupted:
        if not parts:  # otherwise the loop records them, and then raises it again
            raise
    results, seconds = Results.join(parts), time.perf_counter() - clock
    return Evaluated(batch[: len(results.values)], results, this_worker(), started, seconds)


def evaluate_in_sandbox(
    sandbox: "Sandbox", batch: Batch, settings: EvaluationSettings
) -> Evaluated:
    """Afterwards, `sandbox.output` has all that was printed."""
    try:
        sandbox.prepare()
        return evaluate(sandbox, batch, settings)
    finally:
        sandbox.drain_output()


def show_output(printed: bytes) -> None:
    if printed:
        print(printed.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def _attempt(
    evaluator: Evaluator, batch: Batch, settings: EvaluationSettings, retried: int = 0
) -> Results:
    """Retries take the whole batch, since a row's last bits may depend on the batch's size.

    A batch that still raises is halved, until the culprits are alone.
    """
    try:
        results = evaluator.evaluate(batch)
    except RunFailed:
        raise
    except (Exception, SystemExit) as error:
        if retried < settings.retries_after(isinstance(error, Crash)):
            return _attempt(evaluator, batch, settings, retried + 1)
        if len(batch) == 1:
            return failed_results(error, evaluator.objectives)
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return Results.join([_attempt(evaluator, half, settings, retried) for half in halves])
    causes = results.causes
    if not causes or retried >= settings.retries_after(is_crash=False):
        return results
    again = _attempt(evaluator, batch, settings, retried + 1)
    return Results.join([(again if i in causes else results).one(i) for i in range(len(batch))])


def this_worker() -> Worker:
    return Worker(socket.gethostname(), os.getpid(), _platform())


@cache
def _platform() -> str:
    libraries = [f"{name} {version(name)}" for name in ("numpy", "numba", "llvmlite")]
    cpu = f"{platform.machine()} {get_host_cpu_name()}"
    return ", ".join(
        [cpu, f"Python {platform.python_version()}", *libraries, f"evolve {__version__}"]
    )
