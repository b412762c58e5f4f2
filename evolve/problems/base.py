"""What every kind of problem provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from evolve.arrays import Checkpoints, Floats
from evolve.evaluation import Batch, Results
from evolve.figures import Figures, Table
from evolve.ga.genes import Gene
from evolve.ga.space import Space
from evolve.networks.model import Model
from evolve.settings import Settings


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
    is_foreign = False
    is_noisy = False
    takes_seed = False
    is_vectorized = False  # a row's last bits may depend on the size of its group of `lanes`
    writes_files = False  # the winner's are kept
    generations = 200  # searched, if the config has no stop rule
    finalists = 1
    starts: tuple[Floats, Floats] | None = None  # genotypes to begin with, and their exact values

    @property
    def objectives(self) -> int:
        return len(self.signs)

    @property
    def possible_evaluations(self) -> float:
        """A noisy problem is never exhausted, unless every gene is pinned."""
        return math.inf if self.is_noisy and self.space.size > 1 else self.space.size

    def needed_files(self) -> list[Path]:
        return []

    def files_read_in_place(self) -> list[Path]:
        """Files that no snapshot protects, so that an edit could change a score."""
        return []

    def move_files(self, move: Callable[[Path], Path]) -> None:
        return

    def prepare(self) -> None:
        return

    @abstractmethod
    def evaluate(self, batch: Batch) -> Results: ...

    def fitness(self, costs: Floats) -> Floats:
        """The odds on a roulette wheel: by default, how far each is ahead of the worst."""
        return np.max(costs) - costs

    @abstractmethod
    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Product:
        """`winners` has the genes of up to `finalists` individuals, the best first."""


class ProblemSettings(Settings):
    def sources(self) -> dict[str, Path]:
        """The files that the scores depend on. Each label starts with its setting."""
        return {}

    def code_digest(self) -> str:
        """For code that is not among the `sources`. If it changes, the recheck is thorough."""
        return ""

    def moved(self, move: Callable[[Path], Path]) -> dict[str, Any]:
        """The settings that hold a path, with that path moved."""
        return {}

    @abstractmethod
    def build(self, seed: int, genes: Mapping[str, Gene]) -> Problem:
        """`genes` is the config's [genes] section."""
