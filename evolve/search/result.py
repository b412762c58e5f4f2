"""What a search gives back in Python."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from evolve.ga.space import named_values
from evolve.store.history import Layout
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
    metrics: dict[str, float]
    generations: int
    evaluations: int
    failures: int
    directory: Path | None
    front: list[Point] = field(repr=False)

    @classmethod
    def of(cls, tally: Tally, layout: Layout, directory: Path | None = None) -> Self:
        assert tally.best
        return cls(
            tally.best["values"][0],
            dict(tally.best["genes"]),
            tally.best["violation"],
            dict(tally.best["metrics"]),
            tally.generations,
            tally.evaluations,
            tally.failures,
            directory,
            [
                Point(list(values), named_values(layout["genes"], row))
                for values, row in tally.front
            ],
        )
