"""The default method: a differential GA that tunes itself, screens its children, and restarts.

The step and crossover rates follow Tanabe and Fukunaga's success history (SHADE). Nothing here
knows the budget: a small population converges early, and restarts use whatever time is left.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evolve.arrays import Flags, Floats
from evolve.ga.axes import Axes
from evolve.ga.method import (
    Method,
    MethodSettings,
    Offspring,
    Population,
    ProblemSpec,
    starting_with,
)
from evolve.ga.nsga import Nsga
from evolve.ga.operators import differential_steps, keep_inside, principal_axes
from evolve.ga.ranking import Scores, best_first, is_no_worse
from evolve.ga.screening import Screen

LEADING_SHARE = 0.25  # children are drawn towards one of these
DISCRETE_MUTATION = 0.2
CANDIDATES = 10  # bred for each child that is evaluated, when screening
MAX_CANDIDATES = 1000
THINNING_EVALUATIONS = 10_000  # after each such stretch, fewer generations are screened
LONGEST_AXES_PERIOD = 10
GROWTH, MAX_GROWTH = 1.3, 8  # of the population, at each restart and in all
NEARBY = 0.15  # the spread of a restart around the best individual
FIRST_RATES = np.tile([0.5, 0.7], (5, 1))  # five memories of the step and the crossover rate
LEAST_POPULATION = 4


class AdaptiveSettings(MethodSettings):
    method: Literal["adaptive"] = "adaptive"
    population: int | None = Field(None, ge=4, le=1_000_000)
    """Individuals in a generation. By default it starts small and grows."""

    def build(self, spec: ProblemSpec) -> Method[Any]:
        return (Adaptive if spec.objectives == 1 else Nsga)(self.population, spec)


@dataclass(frozen=True)
class AdaptiveState:
    population: Population
    recent: Population  # what the screening model is fitted to
    best: Population  # of all restarts: one individual
    archive: Floats  # beaten parents, which keep steps varied
    rates: Floats  # the memories of step sizes and crossover rates that won
    axes: Floats  # the population's principal axes
    restart: int  # how many there have been
    told: int
    age: int = 0  # generations since the restart
    stalled: int = 0  # generations with no better member
    has_converged: bool = False


@dataclass(frozen=True)
class AdaptiveOffspring(Offspring):
    restart: int
    rates: Floats | None = None


class Adaptive(Method[AdaptiveState]):
    """Each slot of the population has one child a generation, which takes it over if no worse."""

    state_type, offspring_type = AdaptiveState, AdaptiveOffspring

    def __init__(self, population: int | None, spec: ProblemSpec) -> None:
        self._population, self._axes = population, Axes(spec.space)
        self._screen = Screen(self._axes)

    def ask(self, state: AdaptiveState | None, starts: Floats, rng: Generator) -> Offspring:
        if state is None:
            return AdaptiveOffspring(
                starting_with(starts, self._axes.sample(self._size(0), rng)), 0
            )
        if len(state.population) < LEAST_POPULATION and self._axes.free:
            return Offspring(self._axes.sample(self._size(0), rng))
        if not state.has_converged:
            return self._breed(state, rng)
        restart = state.restart + 1
        genotypes = self._axes.sample(self._size(restart), rng)
        if restart % 2:  # every other restart looks near the best individual, without it
            near = state.best.genotypes + NEARBY * rng.normal(size=genotypes.shape)
            genotypes = self._axes.snap(1 - abs(1 - abs(near)).clip(0, 1))
        return AdaptiveOffspring(genotypes, restart)

    def tell(
        self, state: AdaptiveState | None, offspring: Offspring, scores: Scores
    ) -> AdaptiveState:
        children = Population.of(offspring, scores)
        best = children.take(best_first(scores)[:1])
        best = state.best.followed_by(best).sorted().take(slice(1)) if state else best
        told = len(children) + (state.told if state else 0)
        if not isinstance(offspring, AdaptiveOffspring):
            everyone = state.population.followed_by(children) if state else children
            new = self._restarted(everyone, state.restart if state else 0, best, told)
        elif state is None or offspring.restart > state.restart:
            new = self._restarted(children, offspring.restart, best, told)
        elif offspring.restart == state.restart and not state.has_converged:
            new = self._replace_parents(state, children, offspring.rates)
        else:  # bred before a restart, and still in flight then
            new = state
        new = replace(new, best=best, told=told)
        if new.age % min(_period(new), LONGEST_AXES_PERIOD) == 0:
            pool = np.vstack([new.population.genotypes, new.archive])
            return replace(new, axes=principal_axes(pool[:, self._axes.ordered]))
        return new

    def population(self, state: AdaptiveState) -> Population:
        return state.population

    def rescored(self, state: AdaptiveState, scores: Scores) -> AdaptiveState:
        return replace(
            state, population=Population.of(Offspring(state.population.genotypes), scores)
        )

    def _size(self, restart: int) -> int:
        first = 10 + min(self._axes.free, 50)
        return self._population or round(first * min(GROWTH ** min(restart, 99), MAX_GROWTH))

    def _breed(self, state: AdaptiveState, rng: Generator) -> AdaptiveOffspring:
        members, axes = state.population.genotypes, self._axes
        size = len(members)
        is_screened = self._screen.is_usable and state.age % _period(state) == 0
        copies = max(1, min(CANDIDATES, MAX_CANDIDATES // size)) if is_screened else 1
        children, count = np.tile(members, (copies, 1)), size * copies

        rates = state.rates[rng.integers(len(FIRST_RATES), size=count)]
        rates[:, 0] = abs(rates[:, 0] + 0.1 * rng.standard_cauchy(count)).clip(0.05, 1)
        rates[:, 1] = (rates[:, 1] + 0.1 * rng.normal(size=count)).clip(0, 1)
        ranking = best_first(state.population.scores)
        places = rng.integers(min(size, max(2, int(LEADING_SHARE * size))), size=count)
        leaders = members.take(ranking[places], axis=0)
        ordered = axes.ordered if len(axes.ordered) < axes.width else slice(None)  # saves copies
        pool, parents = np.vstack([members, state.archive])[:, ordered], children[:, ordered]
        steps = differential_steps(parents, leaders[:, ordered], pool, size, state.axes, rates, rng)
        children[:, ordered] = keep_inside(parents, parents + steps)
        donors = leaders
        if len(axes.choices) or axes.orders:
            donors = np.where(rng.random((count, 1)) < 0.5, leaders, rng.permutation(children))
        axes.vary_discrete(children, donors, DISCRETE_MUTATION, rng)

        chosen = np.arange(size)
        if copies > 1:
            predicted = self._screen.predict(state.recent.genotypes, state.recent.scores, children)
            chosen += size * predicted.reshape(copies, size).argmin(axis=0)
        return AdaptiveOffspring(children[chosen], state.restart, rates[chosen])

    def _restarted(
        self, children: Population, restart: int, best: Population, told: int
    ) -> AdaptiveState:
        population, nobody = (
            children.sorted().take(slice(self._size(restart))),
            children.genotypes[:0],
        )
        return AdaptiveState(population, children, best, nobody, FIRST_RATES, nobody, restart, told)

    def _replace_parents(
        self, state: AdaptiveState, children: Population, rates: Floats | None
    ) -> AdaptiveState:
        parents, size = state.population, len(state.population)
        heirs = children.take(slice(-size, None))
        is_taken = is_no_worse(heirs.scores, parents.scores)
        has_won = ~is_no_worse(parents.scores, heirs.scores)
        population = parents.followed_by(heirs).take(np.arange(size) + size * is_taken)
        recent, memory = state.recent, max(self._screen.memory, min(size, MAX_CANDIDATES))
        if self._screen.is_usable:
            recent = (children if size >= memory else recent.followed_by(children)).take(
                slice(-memory, None)
            )
        memories = state.rates
        if rates is not None and has_won.any():
            won = _winning_rates(parents.scores, heirs.scores, has_won, rates)
            memories = np.vstack([memories[1:], won])
        before, after = _standings(parents.scores), _standings(population.scores)
        new = replace(
            state,
            population=population,
            recent=recent,
            archive=np.vstack([state.archive, parents.genotypes[has_won]])[-size:],
            rates=memories,
            age=state.age + 1,
            stalled=0 if tuple(after[0]) < tuple(before[0]) else state.stalled + 1,
        )
        return replace(new, has_converged=self._has_converged(new, *after))

    def _has_converged(self, state: AdaptiveState, best: Floats, middle: Floats) -> bool:
        """It has stalled, or shrunk to far less than its distance from the best of all."""
        if state.stalled > 25 + 2 * self._axes.free:
            return True
        measure = 1 if middle[0] == 0 else 0  # the cost, or while most are infeasible the violation
        if state.age < 10 or not np.isfinite(middle[measure]):
            return False
        behind = best[measure] - _standings(state.best.scores)[0, measure]
        return bool(
            middle[measure] - best[measure] <= max(1e-13 * abs(best[measure]), 0.01 * behind)
        )


def _period(state: AdaptiveState) -> int:
    """The generations between costly steps. A long history is a sign of a cheap objective."""
    return (1 + state.told // THINNING_EVALUATIONS) ** 2


def _standings(scores: Scores) -> Floats:
    """The violation and the cost of the best member, and of the middle one."""
    chosen = best_first(scores)[[0, len(scores.costs) // 2]]
    return np.column_stack([scores.violations[chosen], scores.costs[chosen]])


def _winning_rates(parents: Scores, heirs: Scores, wins: Flags, rates: Floats) -> Floats:
    """Means weighted by the gains. The step's mean leans high, since small steps win too easily."""
    with np.errstate(all="ignore"):
        gains = (parents.costs - heirs.costs)[wins, 0]
        weights = gains / gains.max()
    if not (np.isfinite(weights) & (gains > 0)).all():  # some beat a failure, or a violation
        weights = np.ones(len(gains))
    steps, crossovers = rates[wins].T
    return np.array([weights @ steps**2 / (weights @ steps), weights @ crossovers / weights.sum()])
