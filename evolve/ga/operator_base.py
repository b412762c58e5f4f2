"""An operator of the adaptive method: one way to breed children, with a state of its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from numpy.random import Generator

from evolve.ga.axes import Axes
from evolve.ga.method import Context, Offspring, Population, ProblemSpec

State = TypeVar("State")
Children = TypeVar("Children", bound=Offspring)


@dataclass(frozen=True)
class Progress:
    """What all the operators know of the search."""

    archive: Population  # everyone in the order told, while an operator wants that; later the best
    best: Population  # one individual
    told: int
    stopped: int = 0  # of those, early

    @property
    def spent(self) -> float:
        """About what they cost, in whole evaluations."""
        return max(self.told - self.stopped, self.told / 3)


@dataclass(frozen=True)
class Turn:
    """What an operator is given when it is its turn to breed."""

    progress: Progress
    count: int | None  # the children wanted, at most; None leaves it to the operator
    in_flight: Sequence[Any]  # its own children that have not been told yet
    context: Context
    rng: Generator


class Operator(ABC, Generic[State, Children]):
    """Its state is None until its first children have been told."""

    def __init__(self, spec: ProblemSpec, axes: Axes, population: int | None) -> None:
        self._spec, self._axes, self._population = spec, axes, population

    @property
    def head_start(self) -> int:
        """The evaluations for which the other operators should leave the search to it."""
        return 0

    @property
    def longest_wait(self) -> float:
        """The evaluations after which it joins in, whatever another's head start."""
        return math.inf

    def wants_everyone(self, state: State | None, told: int) -> bool:
        """Whether the archive must still keep every individual."""
        return False

    @abstractmethod
    def suits(self) -> bool:
        """Whether it is of any use on this problem."""

    @abstractmethod
    def usual_share(self, state: State | None, progress: Progress) -> float:
        """Its weight among the operators, before any has shown success."""

    @abstractmethod
    def breed(self, state: State | None, turn: Turn) -> Children | None:
        """None if it has nothing to offer now."""

    @abstractmethod
    def learn(
        self, state: State | None, bred: Children, children: Population, progress: Progress
    ) -> State:
        """`progress` has these children in it already."""
