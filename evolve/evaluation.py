"""What travels between the search loop, the executors and a problem."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Batch:
    """Some individuals of one generation."""

    generation: int
    positions: NDArray[np.intp]
    genes: NDArray[np.float64]  # decoded, a row each

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.generation, self.positions[rows], self.genes[rows])


@dataclass(frozen=True)
class Results:
    """What evaluating a batch gave. The dicts are keyed by row, and a row with a cause failed."""

    values: NDArray[np.float64]  # rows, objectives
    violations: NDArray[np.float64] | float = 0.0  # how far each row breaks the constraints
    metrics: dict[int, dict[str, float]] = field(default_factory=dict)
    causes: dict[int, str] = field(default_factory=dict)

    @classmethod
    def failure(cls, rows: int, objectives: int, cause: str) -> "Results":
        return cls(np.full((rows, objectives), np.nan), causes=dict.fromkeys(range(rows), cause))


class Worker(NamedTuple):
    host: str
    pid: int
    platform: str  # the CPU kind and library versions, on which exact results depend


@dataclass(frozen=True)
class Evaluated:
    batch: Batch
    results: Results
    worker: Worker
    started: float  # seconds since the epoch
    seconds: float


class Evaluator(Protocol):
    """The part of a problem that executors use. It is sent to each worker once."""

    @property
    def lanes(self) -> int:
        """How many individuals cost the same as one. Batches come in multiples of this."""

    @property
    def objectives(self) -> int: ...

    def prepare(self) -> None:
        """Do the work that a process needs only once, so that it is not timed as evaluation."""

    def evaluate(self, batch: Batch) -> Results:
        """No row's result may depend on the other rows."""
