"""The adaptive method for several objectives: NSGA-II, with two crossovers that compete."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats, Indices
from evolve.ga import operators
from evolve.ga.axes import Axes
from evolve.ga.method import Method, Offspring, Population, ProblemSpec, starting_with
from evolve.ga.ranking import Scores, survivors

DISCRETE_MUTATION = 0.3
LEAST_SHARE = 0.1  # of the children, for the crossover that does worse
FORGETTING = 0.9
FIRST_SIZE, LARGEST_SIZE, GROWTH_EVALUATIONS = 40, 150, 6000


@dataclass(frozen=True)
class NsgaState:
    population: Population  # in the order of its fronts
    bred: Floats  # recently, by each crossover
    survived: Floats  # of those
    told: int


@dataclass(frozen=True)
class NsgaOffspring(Offspring):
    crossovers: Indices  # 0 for simulated binary, and 1 for differential


class Nsga(Method[NsgaState]):
    state_type, offspring_type = NsgaState, NsgaOffspring

    def __init__(self, population: int | None, spec: ProblemSpec) -> None:
        self._population, self._axes = population, Axes(spec.space)

    def ask(self, state: NsgaState | None, starts: Floats, rng: Generator) -> Offspring:
        size, ordered = self._size(state), self._axes.ordered
        if state is None:
            return Offspring(starting_with(starts, self._axes.sample(size, rng)))
        members = state.population.genotypes
        chosen = operators.select_by_tournament(len(members), 2 * size, 2, rng)
        children, fathers = members[chosen[:size]], members[chosen[size:]]

        survival = (state.survived + 0.1) / (state.bred + 1)
        share = np.clip(survival[1] ** 2 / (survival**2).sum(), LEAST_SHARE, 1 - LEAST_SHARE)
        is_differential = rng.random(size) < share
        mothers, rates = children[:, ordered], rng.uniform([0.2, 0.05], [0.9, 1], (size, 2))
        pool = members[:, ordered]
        steps = operators.differential_steps(
            mothers, mothers, pool, len(pool), operators.principal_axes(pool), rates, rng
        )
        crossed = operators.simulated_binary_crossover(mothers, fathers[:, ordered], rng)
        mixed = np.where(is_differential[:, None], mothers + steps, crossed)
        children[:, ordered] = operators.polynomial_mutation(mixed.clip(0, 1), rng)
        self._axes.vary_discrete(children, fathers, DISCRETE_MUTATION, rng)
        return NsgaOffspring(children, is_differential.astype(np.intp))

    def tell(self, state: NsgaState | None, offspring: Offspring, scores: Scores) -> NsgaState:
        children = Population.of(offspring, scores)
        earlier = state or NsgaState(children.take(slice(0)), np.zeros(2), np.zeros(2), 0)
        everyone = children.followed_by(earlier.population)
        kept = survivors(everyone.scores, self._size(state))
        bred = offspring.crossovers if isinstance(offspring, NsgaOffspring) else kept[:0]
        survived = bred[kept[kept < len(bred)]]
        return NsgaState(
            everyone.take(kept),
            FORGETTING * earlier.bred + np.bincount(bred, minlength=2),
            FORGETTING * earlier.survived + np.bincount(survived, minlength=2),
            earlier.told + len(children),
        )

    def population(self, state: NsgaState) -> Population:
        return state.population

    def rescored(self, state: NsgaState, scores: Scores) -> NsgaState:
        return replace(
            state, population=Population.of(Offspring(state.population.genotypes), scores)
        )

    def _size(self, state: NsgaState | None) -> int:
        """A small population reaches the front sooner, and a large one then covers it better."""
        growth = 1 + (state.told if state else 0) / GROWTH_EVALUATIONS
        return self._population or min(round(FIRST_SIZE * growth), LARGEST_SIZE)
