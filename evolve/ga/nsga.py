"""Several objectives: NSGA-II (Deb et al., 2002), with two crossovers that compete."""

from dataclasses import dataclass

import numpy as np

from evolve.arrays import Floats, Indices
from evolve.ga import operators
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.ranking import survivors

DISCRETE_MUTATION = 0.3
LEAST_SHARE = 0.1  # of the children, for the crossover that does worse
FORGETTING = 0.9
FIRST_SIZE, LARGEST_SIZE, GROWTH_EVALUATIONS = 40, 150, 6000


@dataclass(frozen=True)
class NsgaState:
    population: Population  # in the order of its fronts
    bred: Floats  # recently, by each crossover
    survived: Floats  # of those


@dataclass(frozen=True)
class NsgaChildren(Offspring):
    crossovers: Indices  # 0 for simulated binary, and 1 for differential
    first: NsgaState | None = None  # the population that the first children were bred from


class Nsga(Operator[NsgaState, NsgaChildren]):
    def suits(self) -> bool:
        return self._spec.objectives > 1

    def wants_everyone(self, state: NsgaState | None, told: int) -> bool:
        return state is None

    def usual_share(self, state: NsgaState | None, progress: Progress) -> float:
        return 1.0

    def breed(self, state: NsgaState | None, turn: Turn) -> NsgaChildren:
        progress, rng, ordered = turn.progress, turn.rng, self._axes.ordered
        first = None
        if state is None:
            kept = survivors(progress.archive.scores, self._size(progress))
            state = first = NsgaState(progress.archive.take(kept), np.zeros(2), np.zeros(2))
        members, size = state.population.genotypes, turn.count or self._size(progress)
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
        return NsgaChildren(children, is_differential.astype(np.intp), first)

    def learn(
        self, state: NsgaState | None, bred: NsgaChildren, children: Population, progress: Progress
    ) -> NsgaState:
        state = state or bred.first
        assert state
        everyone = children.followed_by(state.population)
        kept = survivors(everyone.scores, self._size(progress))
        survived = bred.crossovers[kept[kept < len(children)]]
        return NsgaState(
            everyone.take(kept),
            FORGETTING * state.bred + np.bincount(bred.crossovers, minlength=2),
            FORGETTING * state.survived + np.bincount(survived, minlength=2),
        )

    def _size(self, progress: Progress) -> int:
        """A small population reaches the front sooner, and a large one then covers it better."""
        usual = min(round(FIRST_SIZE * (1 + progress.told / GROWTH_EVALUATIONS)), LARGEST_SIZE)
        return max(usual, self._population or 0)
