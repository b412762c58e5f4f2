"""What a Ray worker runs."""

import hashlib
import os
import pickle
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

import evolve
from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.base import EvaluationSettings
from evolve.sandbox.parent import Sandbox

OUTPUT_SECONDS = 0.25  # how long a printed line may wait for others to travel with

_evaluating_thread = ThreadPoolExecutor(1)
# What this worker process has ready, by its search and its GPUs.
_ready: dict[tuple[str, str | None], tuple[Evaluator, EvaluationSettings]] = {}


def evaluate_batch(shared: list[Any], batch: Batch) -> Evaluated:
    evaluator, settings = _evaluator(shared)
    return worker.evaluate(evaluator, batch, settings)


def evaluate_in_sandbox(
    shared: list[Any], batch: Batch
) -> Iterator[bytes | tuple[bytes, Evaluated]]:
    """Yields what the objective prints while it runs, and then the rest with the results."""
    sandbox, settings = _evaluator(shared)
    assert isinstance(sandbox, Sandbox)
    output = sandbox.output

    def evaluate() -> Evaluated:
        try:
            sandbox.prepare()
            return worker.evaluate(sandbox, batch, settings)
        finally:
            sandbox.drain_output()

    evaluation = _evaluating_thread.submit(evaluate)
    evaluation.add_done_callback(lambda _: output.wake())
    while not evaluation.done():
        output.wait(evaluation.done, OUTPUT_SECONDS)
        if not evaluation.done() and (lines := output.take()):
            yield lines
    if evaluation.exception():
        yield output.take(everything=True)
    yield output.take(everything=True), evaluation.result()


def _evaluator(shared: list[Any]) -> tuple[Evaluator, EvaluationSettings]:
    """`shared` holds a reference, which Ray leaves alone inside a list, so it is fetched once."""
    key = shared[0].hex(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if key not in _ready:
        for earlier, _ in _ready.values():
            if isinstance(earlier, Sandbox):
                earlier.close()
        _ready.clear()
        evaluator, settings = ray.get(shared[0])
        if not isinstance(evaluator, Sandbox):
            evaluator.prepare()
        threadpool_limits(settings.cpus)
        _ready[key] = evaluator, settings
    return _ready[key]


def make_entry(is_sandboxed: bool) -> Callable[[list[Any], bytes], Any]:
    """The task's entry point. It travels by value, so it runs even on a node without evolve."""
    expected = installed_version()

    def version_mismatch() -> str | None:
        try:
            from evolve.executors.ray import task

            found = task.installed_version()
        except (ImportError, AttributeError) as error:
            found = f"no working evolve ({error})"
        if found == expected:
            return None
        node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        return (
            f"The node {node} has {found}, but the driver has {expected}. Install the same there."
        )

    def entry(shared: list[Any], batch: bytes) -> Any:
        if message := version_mismatch():
            return message
        from evolve.executors.ray import task

        return task.evaluate_batch(shared, pickle.loads(batch))

    def streaming_entry(shared: list[Any], batch: bytes) -> Iterator[Any]:
        if message := version_mismatch():
            yield message
            return
        from evolve.executors.ray import task

        yield from task.evaluate_in_sandbox(shared, pickle.loads(batch))

    return streaming_entry if is_sandboxed else entry


@cache
def installed_version() -> str:
    sources = sorted(Path(evolve.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"evolve {evolve.__version__} (source {digest[:8]})"
