"""Evaluate in the driver's own process."""

from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.backlog import Backlog


class InlineExecutor:
    def __init__(self, evaluator: Evaluator, backlog: Backlog) -> None:
        self._evaluator = evaluator
        self._backlog = backlog
        self._prepared = False

    def submit(self, batch: Batch) -> None:
        self._backlog.add(batch)

    def collect(self) -> list[Evaluated]:
        if not self._prepared:
            self._evaluator.prepare()
            self._prepared = True
        finished = worker.evaluate(self._evaluator, self._backlog.take(workers=1))
        for evaluated in finished:
            self._backlog.measure(evaluated)
        return finished

    def close(self) -> None:
        return
