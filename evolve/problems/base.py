"""What every kind of problem provides.

To add a kind, subclass `ProblemSettings` and `Problem`, and list the settings in
`evolve.search.config.AnyProblem`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evolve.arrays import Checkpoints, Floats
from evolve.evaluation import Batch
from evolve.figures import Effect, Figures, TextTable
from evolve.ga.genes import Gene
from evolve.ga.method import ProblemSpec, distance_from_worst
from evolve.ga.results import Results
from evolve.ga.space import Space
from evolve.networks.model import Model
from evolve.settings import Settings


@dataclass(frozen=True)
class Artifacts:
    """What is made of the winner."""

    metrics: dict[str, float] = field(default_factory=dict)
    figures: Figures = field(default_factory=dict)
    model: Model | None = None
    table: TextTable = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # sentences for the user, by their labels
    effects: list[Effect] = field(default_factory=list)


class Problem(ABC):
    """A search space, a way to score its individuals, and a last step for the winner."""

    space: Space
    lanes = 1  # how many individuals cost the same as one
    signs: tuple[float, ...] = (1.0,)  # for each objective, 1 to minimise and -1 to maximise
    value_name = "value"
    objective_names: tuple[str, ...] = ()  # if the user gave any
    generations = 200  # searched, if the config has no stop rule
    finalists = 1  # how many of the best individuals `finish` gets
    starts: tuple[Floats, Floats] | None = None  # the genotypes and exact rows to begin with
    require: Callable[[dict[str, Any]], object] | None = None
    usual_population: int | None = None  # of the adaptive method, if the config sets none
    is_cheap = False  # an evaluation costs less than asking a Gaussian process would
    runs_user_code = False
    is_noisy = False
    takes_seed = False
    is_vectorized = False  # an individual's last bits may depend on the size of its group
    writes_files = False  # `evaluation.keep` says whose are kept
    stops_early = False

    @property
    def objectives(self) -> int:
        return len(self.signs)

    @property
    def spec(self) -> ProblemSpec:
        return ProblemSpec(
            self.space,
            self.signs,
            self.is_noisy,
            self.starts,
            self.fitness,
            self.finalists,
            self.require,
            self.usual_population,
            self.is_cheap,
            self.stops_early,
        )

    def fitness(self, costs: Floats) -> Floats:
        """The odds on the classic method's roulette wheel."""
        return distance_from_worst(costs)

    def needed_files(self) -> list[Path]:
        """What evaluating reads, which must go to any node that lacks the driver's files."""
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

    def remember(self, batch: Batch, results: Results) -> None:
        """On the driver: a chance to keep what would speed up `finish`. A resume goes without."""
        return

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Artifacts:
        """`winners` has the rows of up to `finalists` individuals, the best first."""
        return Artifacts()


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

    def build(self, seed: int, genes: Mapping[str, Gene]) -> Problem:
        """`genes` is the config's [genes] section."""
        raise NotImplementedError
