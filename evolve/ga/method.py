"""What a method is: the part of the engine that breeds.

A method holds only its settings. Its state is a dataclass of arrays and numbers, which
`to_arrays` saves, whatever its fields. To add a method, write its settings and list them in
`evolve.ga.engine.AnyMethod`.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType
from typing import Any, Generic, Self, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evolve.arrays import Arrays, Flags, Floats, Indices
from evolve.ga.ranking import Scores, best_first
from evolve.ga.results import Best, Generation
from evolve.ga.space import Space
from evolve.settings import Settings

State = TypeVar("State")


def distance_from_worst(costs: Floats) -> Floats:
    return np.max(costs) - costs


@dataclass(frozen=True)
class ProblemSpec:
    """What the engine needs to know of a problem."""

    space: Space
    signs: Sequence[float] = (1.0,)  # for each objective, 1 to minimise and -1 to maximise
    is_noisy: bool = False
    starts: tuple[Floats, Floats] | None = None  # the genotypes and exact rows to begin with
    fitness: Callable[[Floats], Floats] = distance_from_worst  # from costs to a roulette's odds
    finalists: int = 1  # how many of the best individuals to remember
    require: Callable[[dict[str, Any]], object] | None = None  # a rule on an individual's values
    usual_population: int | None = None  # for the adaptive method, if the user sets none
    is_cheap: bool = False  # an evaluation takes less time than a Gaussian process would
    stops_early: bool = False  # a losing individual may be stopped, if it reports steps

    @property
    def objectives(self) -> int:
        return len(self.signs)


@dataclass(frozen=True)
class Offspring:
    """A generation as it was bred. A method's subclass adds what `tell` will want to know."""

    genotypes: Floats


@dataclass(frozen=True)
class Context:
    """What the engine knows that a method may want while it breeds."""

    generation: int
    starts: Floats  # genotypes that this generation must begin with
    in_flight: Sequence[Offspring]  # the open generations
    idle_generations: int  # the latest in a row that held nothing new
    is_wanted: Callable[[Floats], Flags]  # which genotypes are new, and allowed by `require`

    @property
    def pending(self) -> Floats:
        return np.vstack([self.starts[:0], *(offspring.genotypes for offspring in self.in_flight)])

    def wanted(self, genotypes: Floats, besides: Floats, most: int | None = None) -> Floats:
        """The first that are wanted, and differ from each other and from those `besides`."""
        is_wanted = self.is_wanted(np.vstack([besides, genotypes]))[len(besides) :]
        return genotypes[is_wanted][:most]


@dataclass(frozen=True)
class Population:
    genotypes: Floats
    costs: Floats
    violations: Floats
    constraints: Floats  # with no column if there are none

    @staticmethod
    def of(offspring: Offspring, scores: Scores) -> "Population":
        constraints = scores.costs[:, :0] if scores.constraints is None else scores.constraints
        return Population(offspring.genotypes, scores.costs, scores.violations, constraints)

    def __len__(self) -> int:
        return len(self.genotypes)

    @property
    def scores(self) -> Scores:
        return Scores(self.costs, self.violations)

    def take(self, indices: Indices | slice) -> Self:
        return type(self)(*(array[indices] for array in vars(self).values()))

    def sorted(self) -> Self:
        return self.take(best_first(self.scores))

    def followed_by(self, others: Self) -> Self:
        ours, theirs = self, others
        if self.constraints.shape[1] != others.constraints.shape[1]:  # failures give none
            width = max(self.constraints.shape[1], others.constraints.shape[1])
            ours, theirs = (
                replace(own, constraints=widened(own.constraints, width)) for own in (self, others)
            )
        pairs = zip(vars(ours).values(), vars(theirs).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))


class Method(ABC, Generic[State]):
    """No call changes its arguments. The state is None until something has been told."""

    state_type: type[State]
    offspring_type: type[Offspring]
    repeats_individuals = False  # on purpose, so that they must not be taken from the cache
    patience_evaluations = 0  # the least that count as a generation for `stop.patience`

    @abstractmethod
    def ask(self, state: State | None, context: Context, rng: Generator) -> Offspring:
        """Breed a generation. Earlier ones may not have been told yet."""

    @abstractmethod
    def tell(self, state: State | None, offspring: Offspring, scores: Scores) -> State:
        """Learn from a generation. A plain `Offspring` is one that this method did not breed."""

    @abstractmethod
    def population(self, state: State) -> Population:
        """The individuals that it breeds from."""

    @abstractmethod
    def rescored(self, state: State, scores: Scores) -> State:
        """With better estimates of its population's scores."""

    def best(
        self, state: State | None, generation: Generation, earlier: Best | None
    ) -> Best | None:
        """The best individual so far. `state` is None if the generation has not been told."""
        return generation.better_of(earlier)

    def has_reached(self, best: Best, target: float, sign: float) -> bool:
        return best["violation"] == 0 and sign * best["values"][0] <= sign * target

    def load_state(self, arrays: Arrays) -> State:
        return from_arrays(self.state_type, arrays)

    def load_offspring(self, arrays: Arrays) -> Offspring:
        is_plain = arrays.keys() == {"genotypes"}
        return from_arrays(Offspring if is_plain else self.offspring_type, arrays)


class MethodSettings(Settings):
    overlap: int = Field(0, ge=0, le=1000)
    """Generations that may be in flight beyond the current one."""

    @abstractmethod
    def build(self, spec: ProblemSpec) -> Method[Any]:
        """Raises ValueError if the method cannot take the problem."""


def widened(columns: Floats, width: int) -> Floats:
    return np.pad(columns, [(0, 0), (0, width - columns.shape[1])])


def to_arrays(saved: Any, prefix: str = "") -> dict[str, Any]:
    """The fields of a dataclass by name. Those of a nested one are named `outer.inner`."""
    arrays: dict[str, Any] = {}
    for field in dataclasses.fields(saved) if saved is not None else ():
        value = getattr(saved, field.name)
        if dataclasses.is_dataclass(value):
            arrays |= to_arrays(value, f"{prefix}{field.name}.")
        elif value is not None:
            arrays[prefix + field.name] = np.asarray(value)
    return arrays


def from_arrays(kind: Any, arrays: Arrays, prefix: str = "", **types: type) -> Any:
    """Raises KeyError if they are of another dataclass. `types` overrides those of some fields."""
    values: dict[str, Any] = {}
    for name, (field_type, is_optional) in _field_types(kind).items():
        field_type, key = types.get(name, field_type), prefix + name
        if is_optional and not any(other == key or other.startswith(f"{key}.") for other in arrays):
            values[name] = None
        elif isinstance(field_type, type) and dataclasses.is_dataclass(field_type):
            values[name] = from_arrays(field_type, arrays, f"{key}.")
        else:
            values[name] = arrays[key].item() if field_type in (int, float, bool) else arrays[key]
    return kind(**values)


@cache
def _field_types(kind: Any) -> dict[str, tuple[Any, bool]]:
    types, hints = {}, get_type_hints(kind)
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        is_optional = NoneType in get_args(hint)
        types[field.name] = (get_args(hint)[0] if is_optional else hint), is_optional
    return types
