"""What a search gives back in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from evolve.ga.space import Description, named_values
from evolve.store.records import Tally


class Point(NamedTuple):
    values: list[float]
    genes: dict[str, Any]


@dataclass(frozen=True)
class Result:
    """The best individual. With several objectives, that is the best at the first; see `front`."""

    value: float
    genes: dict[str, Any]
    violation: float  # 0 if it meets the constraints
    metrics: dict[str, Any]  # numbers, and texts
    generations: int
    evaluations: int
    failures: int
    directory: Path | None
    front: list[Point] = field(repr=False)
    reason: str | None = None  # why the search ended; None while it goes on

    @property
    def feasible(self) -> bool:
        """Whether it meets the constraints. If not, no individual did."""
        return self.violation == 0

    @classmethod
    def of(
        cls,
        tally: Tally,
        genes: Sequence[Description],
        directory: Path | None = None,
        reason: str | None = None,
    ) -> Self:
        assert tally.best
        return cls(
            tally.best["values"][0],
            named_values(genes, tally.best["row"]),
            tally.best["violation"],
            dict(tally.best["metrics"]),
            tally.generations,
            tally.evaluations,
            tally.failures,
            directory,
            [Point(list(values), named_values(genes, row)) for values, row in tally.front],
            reason,
        )
