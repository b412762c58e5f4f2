"""Evaluating one batch, in whichever process."""

import os
import platform
import socket
import time
import traceback
from functools import cache
from importlib.metadata import version

from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_limits

from evolve import __version__
from evolve.evaluation import Batch, Evaluated, Evaluator, Results, Worker

_prepared: list[int] = []  # the thread limit that this worker process has set, once it has


def evaluate(evaluator: Evaluator, batch: Batch) -> list[Evaluated]:
    """If the batch raises, its members are evaluated alone, so that only the culprits fail."""
    started, clock = time.time(), time.perf_counter()
    try:
        results = evaluator.evaluate(batch)
    except Exception as error:
        if len(batch) > 1:
            return [e for i in range(len(batch)) for e in evaluate(evaluator, batch[i : i + 1])]
        results = Results.failure(1, evaluator.objectives, describe(error))
    return [Evaluated(batch, results, this_worker(), started, time.perf_counter() - clock)]


def describe(error: BaseException) -> str:
    """A cause: one line by which failures are counted, and then the details."""
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error))}"


def remote_task(evaluator: Evaluator, batch: Batch, threads: int) -> list[Evaluated]:
    if _prepared != [threads]:
        evaluator.prepare()
        threadpool_limits(threads)
        _prepared[:] = [threads]
    return evaluate(evaluator, batch)


def this_worker() -> Worker:
    return Worker(socket.gethostname(), os.getpid(), _platform())


@cache
def _platform() -> str:
    libraries = [f"{name} {version(name)}" for name in ("numpy", "numba", "llvmlite")]
    cpu = f"{platform.machine()} {get_host_cpu_name()}"
    return ", ".join(
        [cpu, f"Python {platform.python_version()}", *libraries, f"evolve {__version__}"]
    )
