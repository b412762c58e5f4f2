"""Evaluate in the driver's own process."""

from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.backlog import Backlog
from evolve.executors.base import EvaluationSettings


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
        evaluated = worker.evaluate(self._evaluator, batch, self._settings)
        self._backlog.settle(batch, evaluated)
        return [evaluated]

    def close(self) -> None:
        return
