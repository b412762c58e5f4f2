"""The GA with nothing around it, for those who run the evaluations themselves."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

from evolve.errors import InputError
from evolve.evaluation import Batch, Evaluated, Failure, Results, Worker
from evolve.executors.base import EvaluationSettings
from evolve.executors.threads import limited_threads
from evolve.executors.worker import failure
from evolve.ga.space import named_values
from evolve.problems.answers import read_answer
from evolve.search.breeder import Breeder
from evolve.search.minimize import function_config
from evolve.search.result import Result
from evolve.search.stopping import IDLE_GENERATIONS, StopSettings


def _told(genes: object) -> None:
    """Stands where an objective would. It is never called."""


class Optimizer:
    """Asks for the same individuals as `minimize` does with the same seed, and stores nothing.

        optimizer = evolve.Optimizer({"x": evolve.Float(-5, 5)}, seed=0)
        for _ in range(50):
            individuals = optimizer.ask()
            optimizer.tell([(genes["x"] - 1) ** 2 for genes in individuals])
        optimizer.result.genes

    `settings` are those of `minimize` that steer the GA, such as `population` and `direction`.
    """

    def __init__(self, genes: Mapping[str, Any], *, seed: int = 0, **settings: Any) -> None:
        for key in settings.keys() & {*StopSettings.model_fields, *EvaluationSettings.model_fields}:
            raise InputError(f"{key} is up to your own loop: an Optimizer evaluates nothing.")
        config = function_config(_told, genes, seed, settings)
        self._problem = config.problem.build(seed, config.genes)
        self._breeder, self._overlap = Breeder(config.ga, self._problem, seed), config.ga.overlap
        self._genes = self._problem.space.describe()
        self._asked: Batch | None = None
        self._listed: list[dict[str, Any]] = []
        self._order: list[int] = []

    def ask(self) -> list[dict[str, Any]]:
        """New individuals, and the same ones until they are told. Empty if none is left."""
        breeder = self._breeder
        while not self._asked and not self._is_exhausted:
            with limited_threads(1):
                while len(breeder.open) <= self._overlap:
                    breeder.ask()
                oldest = breeder.open[0]
                positions = oldest.work(math.inf)
                self._asked = Batch(oldest.number, positions, oldest.genes[positions])
                if not self._asked:
                    breeder.tell(seconds=0)
        rows = self._asked.genes if self._asked else ()
        self._listed = [named_values(self._genes, row) for row in rows]
        self._order = list(map(id, self._listed))
        return self._listed

    def tell(self, answers: Sequence[Any]) -> None:
        """What an objective would return for each, in order. None or NaN is a failure."""
        if isinstance(answers, Mapping | Set | str) or hasattr(answers, "columns"):
            raise InputError(f"tell takes a list of answers, not a {type(answers).__name__}.")
        order = list(map(id, self._listed))
        if order != self._order and sorted(order) == sorted(self._order):
            raise InputError("The list from ask was reordered. Ask again, and answer in its order.")
        if not self._asked and not len(answers):
            return
        if not self._asked or len(answers) != len(self._asked):
            raise InputError(
                f"tell takes one answer for each of the {len(self._asked or ())} asked."
            )
        results = Results.join([self._read(answer) for answer in answers])
        evaluated = Evaluated(self._asked, results, Worker("", 0, ""), 0, 0)
        self._breeder.open[0].receive(evaluated, 0, self._problem.is_noisy)
        with limited_threads(1):
            self._breeder.tell(seconds=0)
        self._asked = None

    @property
    def result(self) -> Result:
        if self._breeder.tally.best is None:
            raise InputError("No individual has been told a value yet.")
        return Result.of(self._breeder.tally, self._genes)

    @property
    def _is_exhausted(self) -> bool:
        tally = self._breeder.tally
        return (
            tally.evaluations >= self._problem.possible_evaluations
            or tally.idle_generations >= IDLE_GENERATIONS
        )

    def _read(self, answer: Any) -> Results:
        try:
            return read_answer(answer, self._problem.objectives)
        except Failure as error:
            return failure(self._problem, str(error))
