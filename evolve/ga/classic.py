"""The generational GA on bit strings that Choi et al. use."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from evolve.arrays import Arrays, Flags, Floats, Indices
from evolve.ga import operators
from evolve.ga.method import Context, Method, MethodSettings, Offspring, Population, ProblemSpec
from evolve.ga.ranking import Scores

REDRAWS = 100  # of those in the first generation that `require` refuses


class ClassicSettings(MethodSettings):
    method: Literal["classic"] = "classic"
    population: int = Field(30, ge=2, le=1_000_000)
    """Individuals in a generation."""
    selection: Literal["proportional", "rank", "tournament"] = "proportional"
    """How parents are drawn."""
    tournament_size: int = Field(3, ge=1, le=100)
    """Entrants in a tournament."""
    crossover: Literal["one-point", "two-point", "uniform"] = "one-point"
    """How two parents swap bits."""
    crossover_rate: float = Field(1.0, ge=0, le=1)
    """The chance that a pair is crossed."""
    mutation_rate: float = Field(0.7, ge=0, le=1)
    """The chance that a child has one bit flipped."""
    elites: int = Field(1, ge=0)
    """How many of the best parents replace the worst children."""

    @model_validator(mode="after")
    def _leave_room_for_children(self) -> Self:
        if self.elites >= self.population:
            raise ValueError("elites must be fewer than the population")
        return self

    def build(self, spec: ProblemSpec) -> "Classic":
        if spec.objectives > 1:
            raise ValueError('"classic" takes one objective; use "adaptive"')
        return Classic(self, spec)


@dataclass(frozen=True)
class BitOffspring(Offspring):
    strings: Flags


@dataclass(frozen=True)
class BitPopulation(Population):
    strings: Flags


class Classic(Method[BitPopulation]):
    """The state is the population, sorted best first."""

    state_type, offspring_type = BitPopulation, BitOffspring

    def __init__(self, settings: ClassicSettings, spec: ProblemSpec) -> None:
        self._settings, self._spec = settings, spec
        genes = spec.space.genes.values()
        widths = np.repeat([gene.bits for gene in genes], [gene.width for gene in genes])
        self._owners = np.repeat(np.arange(len(widths)), widths)  # each bit's coordinate
        self._length = len(self._owners)
        self._powers = np.cumsum(widths)[self._owners] - 1 - np.arange(self._length)
        self._highest = 2.0**widths - 1

    def ask(self, state: BitPopulation | None, context: Context, rng: Generator) -> BitOffspring:
        if not self._length:
            strings = np.zeros((1, 0), bool)  # every gene is pinned
        elif state is None:
            strings = rng.integers(2, size=(self._settings.population, self._length), dtype=bool)
            for _ in range(REDRAWS if self._spec.require else 0):
                if not (refused := ~context.is_wanted(self._read(strings))).any():
                    break
                strings[refused] = rng.integers(2, size=strings[refused].shape, dtype=bool)
            strings = self._write(
                np.vstack([context.starts, self._read(strings)[len(context.starts) :]])
            )
        else:
            strings = self._breed(state, rng)
        return BitOffspring(self._read(strings), strings)

    def tell(
        self, state: BitPopulation | None, offspring: Offspring, scores: Scores
    ) -> BitPopulation:
        is_own = isinstance(offspring, BitOffspring)
        strings = (
            offspring.strings
            if isinstance(offspring, BitOffspring)
            else self._write(offspring.genotypes)
        )
        children = BitPopulation(
            offspring.genotypes, scores.costs, scores.violations, scores.costs[:, :0], strings
        ).sorted()
        if not is_own:
            everyone = children if state is None else state.followed_by(children)
            return everyone.sorted().take(slice(self._settings.population))
        if state is None:
            return children
        elites = state.sorted().take(slice(self._settings.elites))
        return elites.followed_by(children).take(slice(len(children))).sorted()

    def load_state(self, arrays: Arrays) -> BitPopulation:
        """It has no use for the constraints, and format 1 saves none."""
        return super().load_state({"constraints": arrays["costs"][:, :0], **arrays})

    def population(self, state: BitPopulation) -> Population:
        return state

    def rescored(self, state: BitPopulation, scores: Scores) -> BitPopulation:
        return replace(state, costs=scores.costs, violations=scores.violations)

    def _breed(self, state: BitPopulation, rng: Generator) -> Flags:
        settings = self._settings
        pairs = (settings.population + 1) // 2
        parents = state.strings[self._select(state, 2 * pairs, rng)]
        if settings.crossover == "uniform":
            mask = operators.uniform_crossover_mask(pairs, self._length, rng)
        else:
            points = 1 if settings.crossover == "one-point" else 2
            mask = operators.point_crossover_mask(pairs, self._length, points, rng)
        mask &= rng.random((pairs, 1)) < settings.crossover_rate
        children = operators.swap_bits(parents[:pairs], parents[pairs:], mask)
        return operators.flip_one_bit(children[: settings.population], settings.mutation_rate, rng)

    def _select(self, state: BitPopulation, count: int, rng: Generator) -> Indices:
        size = len(state.strings)
        if self._settings.selection == "rank":
            return operators.select_by_rank(size, count, rng)
        if self._settings.selection == "tournament":
            return operators.select_by_tournament(size, count, self._settings.tournament_size, rng)
        # Only the least infeasible are on the wheel; failures are on it only if all failed.
        eligible = state.violations == state.violations[0]
        costs = state.costs[eligible, 0]
        fitness = self._spec.fitness(costs) if np.isfinite(costs[0]) else np.ones(size)
        return operators.select_proportional(fitness, count, rng)

    def _read(self, strings: Flags) -> Floats:
        """Read each gene's bits as a binary number, and scale it to [0, 1]."""
        free = np.flatnonzero(self._highest)
        genotypes = np.zeros((len(strings), len(self._highest)))
        if self._length:
            firsts = np.searchsorted(self._owners, free)
            numbers = np.add.reduceat(strings * 2.0**self._powers, firsts, axis=1)
            genotypes[:, free] = numbers / self._highest[free]
        return genotypes

    def _write(self, genotypes: Floats) -> Flags:
        numbers = np.rint(genotypes * self._highest).astype(np.int64)
        return (numbers[:, self._owners] >> self._powers & 1).astype(bool)
