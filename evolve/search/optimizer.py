"""The engine with nothing around it, for those who run the evaluations themselves."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

from evolve.errors import InputError
from evolve.evaluation import Failure
from evolve.ga.engine import Engine, Individuals
from evolve.ga.results import Results
from evolve.problems.answers import read_answer
from evolve.problems.objective import ObjectiveSettings
from evolve.sandbox.environment import limited_threads
from evolve.search.config import SearchConfig, checked, in_sections
from evolve.search.result import Result


class _OptimizerConfig(SearchConfig):
    problem: ObjectiveSettings


class Optimizer:
    """Asks for the same individuals as `minimize` does with the same seed, and stores nothing.

        optimizer = evolve.Optimizer({"x": evolve.Float(-5, 5)}, seed=0)
        for _ in range(50):
            individuals = optimizer.ask()
            optimizer.tell([(genes["x"] - 1) ** 2 for genes in individuals])
        optimizer.result.genes

    Args:
        genes: The search space, as for `minimize`.
        seed: The same seed gives the same individuals.
        **settings: Those of `minimize` that steer the GA: `direction`, `noisy`, `start`, `require`,
            `population`, `overlap`, and `method` with its own settings.
    """

    def __init__(self, genes: Mapping[str, Any], *, seed: int = 0, **settings: Any) -> None:
        sections = in_sections(settings)
        for key in (*sections.pop("stop", ()), *sections.pop("evaluation", ())):
            raise InputError(f"{key} is up to your own loop: an Optimizer evaluates nothing.")
        for key in ("vectorized", "batch"):  # the individuals come as dicts in any case
            sections.get("problem", {}).pop(key, None)
        config = checked(
            _OptimizerConfig, {"seed": seed, "genes": genes, "problem": {}, **sections}
        )
        self._engine = Engine(config.problem.spec(config.genes), config.ga, seed)
        self._asked: Individuals | None = None
        self._listed: list[dict[str, Any]] = []  # as `ask` returned them
        self._order: list[int] = []

    def ask(self) -> list[dict[str, Any]]:
        """New individuals, and the same ones until they are told. Empty if none is left."""
        engine = self._engine
        while not self._asked and not (engine.is_exhausted or engine.is_idle):
            with limited_threads(1):
                while engine.can_ask:
                    engine.ask()
                if len((pending := engine.pending(engine.open_generations[0])).rows):
                    self._asked = pending
                else:
                    engine.close()
        self._listed = list(map(engine.spec.space.values, self._asked.rows if self._asked else ()))
        self._order = list(map(id, self._listed))
        return self._listed

    def tell(self, answers: Sequence[Any]) -> None:
        """What an objective would return for each, in order. None or NaN is a failure."""
        if isinstance(answers, Mapping | Set | str) or hasattr(answers, "columns"):
            raise InputError(f"tell takes a list of answers, not a {type(answers).__name__}.")
        order = list(map(id, self._listed))
        if order != self._order and sorted(order) == sorted(self._order):
            raise InputError("The list from ask was reordered. Ask again, and answer in its order.")
        if len(answers) != (count := len(self._asked.rows) if self._asked else 0):
            raise InputError(f"tell takes one answer for each of the {count} asked.")
        if self._asked:
            self._engine.tell(self._asked, Results.join(list(map(self._read, answers))))
            with limited_threads(1):
                self._engine.close()
            self._asked = None

    @property
    def result(self) -> Result:
        """The best individual so far."""
        if self._engine.totals.best is None:
            raise InputError("No individual has been told a value yet.")
        return Result.of(self._engine.totals, self._engine.spec.space)

    def _read(self, answer: Any) -> Results:
        objectives = self._engine.spec.objectives
        try:
            return read_answer(answer, objectives)
        except Failure as error:
            return Results.failure(objectives, str(error))
