"""The generational GA on bit strings that Choi et al. use.

method = ClassicSettings().build(Task(space, 1, fitness=lambda costs: 1 / (1 + costs)))
state = {}
for generation in range(100):
    brood = method.ask(state, np.random.default_rng([seed, generation]))
    state = method.tell(state, brood, score(space.decode(brood["genotypes"])))
"""

from typing import Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from evolve.arrays import Arrays, Floats, Indices
from evolve.ga import bit_operators, selection
from evolve.ga.bit_operators import Bits
from evolve.ga.method import MethodSettings, Task
from evolve.ga.ranking import Scores, best_first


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

    def build(self, task: Task) -> "Classic":
        if task.objectives > 1:
            raise ValueError('"classic" takes one objective; use "adaptive"')
        return Classic(self, task)


class Classic:
    """The state is the population, sorted best first."""

    def __init__(self, settings: ClassicSettings, task: Task) -> None:
        self._settings, self._task = settings, task
        genes = task.space.genes.values()
        widths = np.repeat([gene.bits for gene in genes], [gene.width for gene in genes])
        self._owners = np.repeat(np.arange(len(widths)), widths)  # each bit's coordinate
        self._length = len(self._owners)
        self._powers = np.cumsum(widths)[self._owners] - 1 - np.arange(self._length)
        self._highest = 2.0**widths - 1

    def ask(self, state: Arrays, rng: Generator) -> Arrays:
        if not self._length:
            strings = np.zeros((1, 0), bool)  # every gene is pinned
        elif not state:
            strings = rng.integers(2, size=(self._settings.population, self._length), dtype=bool)
            strings = self._write(self._task.first_genotypes(self._read(strings)))
        else:
            strings = self._breed(state, rng)
        return {"genotypes": self._read(strings), "strings": strings}

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        children = {"strings": brood["strings"], "genotypes": brood["genotypes"]}
        population = _sorted(children | scores._asdict())
        if not state:
            return population
        parents, elites, size = _sorted(state), self._settings.elites, len(brood["strings"])
        joined = {
            name: np.concatenate([parents[name][:elites], population[name]]) for name in state
        }
        return _sorted({name: array[:size] for name, array in joined.items()})

    def _breed(self, state: Arrays, rng: Generator) -> Bits:
        settings = self._settings
        pairs = (settings.population + 1) // 2
        parents = state["strings"][self._select(state, 2 * pairs, rng)]
        if settings.crossover == "uniform":
            mask = bit_operators.uniform_crossover_mask(pairs, self._length, rng)
        else:
            points = 1 if settings.crossover == "one-point" else 2
            mask = bit_operators.point_crossover_mask(pairs, self._length, points, rng)
        mask &= rng.random((pairs, 1)) < settings.crossover_rate
        children = bit_operators.swap_bits(parents[:pairs], parents[pairs:], mask)
        return bit_operators.flip_one_bit(
            children[: settings.population], settings.mutation_rate, rng
        )

    def _select(self, state: Arrays, count: int, rng: Generator) -> Indices:
        size = len(state["strings"])
        if self._settings.selection == "rank":
            return selection.select_by_rank(size, count, rng)
        if self._settings.selection == "tournament":
            return selection.select_by_tournament(size, count, self._settings.tournament_size, rng)
        # Only the least infeasible are on the wheel; failures are on it only if all failed.
        eligible = state["violations"] == state["violations"][0]
        costs = state["costs"][eligible, 0]
        fitness = self._task.fitness(costs) if np.isfinite(costs[0]) else np.ones(size)
        return selection.select_proportional(fitness, count, rng)

    def _read(self, strings: Bits) -> Floats:
        """Read each gene's bits as a binary number, and scale it to [0, 1]."""
        free = np.flatnonzero(self._highest)
        genotypes = np.zeros((len(strings), len(self._highest)))
        if self._length:
            firsts = np.searchsorted(self._owners, free)
            numbers = np.add.reduceat(strings * 2.0**self._powers, firsts, axis=1)
            genotypes[:, free] = numbers / self._highest[free]
        return genotypes

    def _write(self, genotypes: Floats) -> Bits:
        numbers = np.rint(genotypes * self._highest).astype(np.int64)
        return (numbers[:, self._owners] >> self._powers & 1).astype(bool)


def _sorted(population: Arrays) -> Arrays:
    order = best_first(Scores(population["costs"], population["violations"]))
    return {name: array[order] for name, array in population.items()}
