"""What a Ray worker runs."""

import os
from typing import Any

import ray
from threadpoolctl import threadpool_limits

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
