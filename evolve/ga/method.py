"""The ask/tell interface of every method."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from evolve.arrays import Arrays, Floats
from evolve.ga.ranking import Scores
from evolve.ga.space import Space


class Task(NamedTuple):
    """What a method needs to know of a problem."""

    space: Space
    objectives: int
    fitness: Callable[[Floats], Floats]  # from costs to the odds on a roulette wheel
    starts: Floats | None = None  # genotypes to open the first brood with

    def first_genotypes(self, drawn: Floats) -> Floats:
        if self.starts is None:
            return drawn
        return np.vstack([self.starts, drawn[len(self.starts) :]])


class MethodSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    overlap: int = Field(0, ge=0, le=1000)
    """Generations that may be in flight beyond the current one."""

    @abstractmethod
    def build(self, task: Task) -> "Method":
        """Raises ValueError if the method cannot take the task."""


class Method(Protocol):
    """A method holds only its settings. Its state is plain arrays, empty at first.

    Neither call changes its arguments. Several broods may be asked for before the oldest is told.
    """

    def ask(self, state: Arrays, rng: np.random.Generator) -> Arrays:
        """A brood: its `genotypes`, and whatever else `tell` will want to know of it."""

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        """The state once the brood's scores are known."""
