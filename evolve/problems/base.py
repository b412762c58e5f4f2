"""What every kind of problem provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from evolve.evaluation import Batch, Results
from evolve.figures import Figures, Table
from evolve.ga.genes import Floats, Gene
from evolve.ga.method import Arrays
from evolve.ga.space import Space
from evolve.networks.model import Model
from evolve.settings import Settings


class Notebook(Protocol):
    """Where `finish` keeps its progress, so that a kill does not send it back to the start."""

    def load(self, name: str) -> Arrays | None: ...

    def save(self, name: str, arrays: Arrays) -> None: ...


@dataclass(frozen=True)
class Product:
    """What is made of the winner."""

    metrics: dict[str, float] = field(default_factory=dict)
    figures: Figures = field(default_factory=dict)
    model: Model | None = None
    table: Table = field(default_factory=list)


class Problem(ABC):
    """An `Evaluator` with a search space, and a last step for the winner."""

    space: Space
    lanes = 1
    signs: tuple[float, ...] = (1.0,)  # for each objective, 1 to minimise and -1 to maximise
    value_name = "value"

    @property
    def objectives(self) -> int:
        return len(self.signs)

    def prepare(self) -> None:
        return

    @abstractmethod
    def evaluate(self, batch: Batch) -> Results: ...

    def fitness(self, costs: Floats) -> Floats:
        """The odds on a roulette wheel: by default, how far each is ahead of the worst."""
        return np.max(costs) - costs

    @abstractmethod
    def finish(self, best: Floats, notebook: Notebook) -> Product: ...


class ProblemSettings(Settings):
    def files(self) -> dict[str, Path]:
        """The files whose content the scores depend on, by the setting that names them."""
        return {}

    @abstractmethod
    def build(self, seed: int, genes: Mapping[str, Gene]) -> Problem:
        """`genes` is the config's [genes] section."""
