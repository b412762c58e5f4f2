"""What a Ray worker runs."""

import hashlib
import os
import pickle
import socket
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

import evolve
from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.base import EvaluationSettings
from evolve.executors.guard import Guard

# What this worker process has ready, by its search and its GPUs.
_ready: dict[tuple[str, str | None], tuple[Evaluator, EvaluationSettings]] = {}


def evaluate_batch(shared: list[Any], batch: Batch) -> Evaluated:
    """`shared` holds a reference, which Ray leaves alone inside a list, so it is fetched once."""
    key = shared[0].hex(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if key not in _ready:
        for earlier, _ in _ready.values():
            if isinstance(earlier, Guard):
                earlier.close()
        _ready.clear()
        evaluator, settings = ray.get(shared[0])
        evaluator.prepare()
        threadpool_limits(settings.cpus)
        _ready[key] = evaluator, settings
    evaluator, settings = _ready[key]
    return worker.evaluate(evaluator, batch, settings)


def make_entry() -> Callable[[list[Any], bytes], Evaluated | str]:
    """The task's entry point. It travels by value, so it runs even on a node without evolve."""
    expected = installed_version()

    def entry(shared: list[Any], batch: bytes) -> Any:
        try:
            from evolve.executors import ray_task

            found = ray_task.installed_version()
        except (ImportError, AttributeError) as error:
            found = f"no working evolve ({error})"
        if found == expected:
            return ray_task.evaluate_batch(shared, pickle.loads(batch))
        node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        return (
            f"The node {node} has {found}, but the driver has {expected}. Install the same there."
        )

    return entry


@cache
def installed_version() -> str:
    sources = sorted(Path(evolve.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"evolve {evolve.__version__} (source {digest[:8]})"
