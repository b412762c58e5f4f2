"""What a search gives back in Python."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from evolve.errors import InputError
from evolve.ga.results import FrontNote, Totals
from evolve.ga.space import Space
from evolve.report.history import history_columns
from evolve.store.run import StoredRun

if TYPE_CHECKING:
    from evolve.fitting.predictor import Predictor


class _Pair(NamedTuple):
    values: list[float]
    genes: dict[str, Any]


class Point(_Pair):
    """An individual on the Pareto front. It unpacks as its values and its genes.

    Attributes:
        id: As `evolve show` takes it. None for a point that version 0.1 found.
        metrics: What else the objective returned for it.
    """

    id: str | None
    metrics: dict[str, Any]

    @classmethod
    def of(cls, values: list[float], genes: dict[str, Any], note: FrontNote | None) -> Self:
        point = cls(list(values), genes)
        point.id, point.metrics = (note["id"], dict(note["metrics"])) if note else (None, {})
        return point


@dataclass(frozen=True)
class Result:
    """The best individual of a search. With several objectives, it is the best at the first.

    Attributes:
        value: What the objective gives for it. For a random objective, the mean of its repeats.
        genes: Its genes, by name.
        violation: How far it breaks the constraints; 0 if it meets them.
        metrics: What else the objective returned for it, and a model's errors.
        generations: How many the search has completed.
        evaluations: How many it has made, without repeats from the cache.
        failures: How many of those failed.
        directory: Where the run is kept, if it is.
        front: With several objectives, the Pareto front.
        reason: Why the search ended, or None while it goes on.
    """

    value: float
    genes: dict[str, Any]
    violation: float
    metrics: dict[str, Any]
    generations: int
    evaluations: int
    failures: int
    directory: Path | None
    front: list[Point] = field(repr=False)
    reason: str | None = None

    @property
    def feasible(self) -> bool:
        """Whether it meets the constraints. If not, no individual did."""
        return self.violation == 0

    @cached_property
    def history(self) -> dict[str, list[Any]]:
        """The columns of `evolve history`, as a DataFrame of pandas or Polars takes them."""
        return history_columns(self._run)

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each gene's share of the first objective's variation, the largest first."""
        from evolve.report.importances import importances  # SciPy is slow to import
        from evolve.report.sample import HistorySample

        return importances(self._run, HistorySample(self._run))

    @cached_property
    def model(self) -> "Predictor":
        """The model that the run made, as from `evolve.load_model`."""
        from evolve.models import model_of

        return model_of(self._run)

    @cached_property
    def _run(self) -> StoredRun:
        if "_open_run" not in vars(self):
            raise InputError(
                "This result has no run behind it. `evolve.load_run` gives one that has."
            )
        return vars(self)["_open_run"]()

    def _repr_html_(self) -> str | None:
        from evolve.report.page import notebook_view  # Matplotlib is slow to import

        return notebook_view(self._run) if "_open_run" in vars(self) else None

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes the history along, since the run may be gone when it is read."""
        taken: dict[str, Any] = {"history": self.history} if "_open_run" in vars(self) else {}
        if "_open_run" in vars(self) and self._run.artifacts.get("model"):
            taken["model"] = self.model
        return {name: own for name, own in vars(self).items() if not name.startswith("_")} | taken

    def reading(self, open_run: Callable[[], StoredRun]) -> Self:
        """In place: say where its history is. That is no part of its value, so no field."""
        vars(self)["_open_run"] = open_run
        return self

    @classmethod
    def of_run(cls, run: StoredRun, space: Space, is_kept: bool) -> Self:
        directory, result = run.store.directory if is_kept else None, cls.of(run.totals, space)
        reason = None if run.state == "running" else run.message
        result = replace(result, metrics=run.metrics, directory=directory, reason=reason)
        return result.reading(lambda: run)

    @classmethod
    def of(cls, totals: Totals, space: Space) -> Self:
        assert totals.best
        return cls(
            value=totals.best["values"][0],
            genes=space.values(totals.best["row"]),
            violation=totals.best["violation"],
            metrics=dict(totals.best["metrics"]),
            generations=totals.generations,
            evaluations=totals.evaluations,
            failures=totals.failures,
            directory=None,
            front=[
                Point.of(own, space.values(row), note) for (own, row), note in totals.noted_front
            ],
        )
