"""The adaptive method for several objectives: NSGA-II, with two crossovers that compete."""

import numpy as np
from numpy.random import Generator

from evolve.arrays import Arrays
from evolve.ga import pareto, real_operators, selection
from evolve.ga.axes import Axes
from evolve.ga.method import Task
from evolve.ga.ranking import Scores

DISCRETE_MUTATION = 0.3
LEAST_SHARE = 0.1  # of the children, for the crossover that does worse
FORGETTING = 0.9
FIRST_SIZE, LARGEST_SIZE, GROWTH_EVALUATIONS = 40, 150, 6000


class Nsga:
    """The state is the population, in order of fronts, and each crossover's recent record."""

    def __init__(self, population: int | None, task: Task) -> None:
        self._population, self._task = population, task
        self._axes = Axes(task.space)

    def ask(self, state: Arrays, rng: Generator) -> Arrays:
        if not state:
            return {
                "genotypes": self._task.first_genotypes(self._axes.sample(self._size(state), rng))
            }
        members, size, ordered = state["genotypes"], self._size(state), self._axes.ordered
        chosen = selection.select_by_tournament(len(members), 2 * size, 2, rng)
        children, fathers = members[chosen[:size]], members[chosen[size:]]

        survival = (state["survived"] + 0.1) / (state["bred"] + 1)
        share = np.clip(survival[1] ** 2 / (survival**2).sum(), LEAST_SHARE, 1 - LEAST_SHARE)
        is_differential = rng.random(size) < share
        mothers, rates = children[:, ordered], rng.uniform([0.2, 0.05], [0.9, 1], (size, 2))
        pool = members[:, ordered]
        steps = real_operators.differential_steps(
            mothers, mothers, pool, len(pool), real_operators.principal_axes(pool), rates, rng
        )
        crossed = real_operators.simulated_binary_crossover(mothers, fathers[:, ordered], rng)
        mixed = np.where(is_differential[:, None], mothers + steps, crossed)
        children[:, ordered] = real_operators.polynomial_mutation(mixed.clip(0, 1), rng)
        self._axes.vary_discrete(children, fathers, DISCRETE_MUTATION, rng)
        return {"genotypes": children, "crossovers": is_differential.astype(np.intp)}

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        children = {"genotypes": brood["genotypes"], **scores._asdict()}
        everyone = {
            name: np.concatenate([array, state.get(name, array[:0])])
            for name, array in children.items()
        }
        kept = pareto.survivors(
            Scores(everyone["costs"], everyone["violations"]), self._size(state)
        )
        crossovers = brood.get("crossovers", np.zeros(0, np.intp))
        counts = {"bred": crossovers, "survived": crossovers[kept[kept < len(crossovers)]]}
        told = {"told": np.array(state.get("told", 0) + len(scores.costs))}
        return (
            {name: array[kept] for name, array in everyone.items()}
            | told
            | {
                name: FORGETTING * state.get(name, 0) + np.bincount(used, minlength=2)
                for name, used in counts.items()
            }
        )

    def _size(self, state: Arrays) -> int:
        """A small population reaches the front sooner, and a large one then covers it better."""
        growth = 1 + int(state.get("told", 0)) / GROWTH_EVALUATIONS
        return self._population or min(round(FIRST_SIZE * growth), LARGEST_SIZE)
