"""What a search gives back in Python."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from evolve.ga.results import Totals
from evolve.ga.space import Space


class Point(NamedTuple):
    """An individual on the Pareto front."""

    values: list[float]
    genes: dict[str, Any]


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
            front=[Point(list(values), space.values(row)) for values, row in totals.front],
        )
