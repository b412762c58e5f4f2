"""Differential evolution, whose rates follow Tanabe and Fukunaga's success history (SHADE, 2013).

Each member of a population has one child in turn, which takes its place if it is no worse. Ten
candidates are bred for each child, and a quadratic fitted to the ranks of the recent children picks
one. Nothing here knows the budget: a small population converges early, and restarts with a larger.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.operators import differential_steps, keep_inside, principal_axes
from evolve.ga.quadratic import Quadratic, most_terms
from evolve.ga.ranking import Scores, best_first, is_no_worse

LEADING_SHARE = 0.25  # children are drawn towards one of these
DISCRETE_MUTATION = 0.2
CANDIDATES, MOST_CANDIDATES = 10, 1000  # for each child, and in all
MOST_SCREENED_TERMS, POINTS_PER_TERM = 400, 2.1
THINNING_EVALUATIONS = 10_000  # after each such stretch, fewer generations are screened
GROWTH, MAX_GROWTH = 1.2, 8  # of the population, at each restart and in all
NEARBY = 0.15  # the spread of a restart around the best individual
FIRST_RATES = np.tile([0.5, 0.7], (5, 1))  # five memories of the step and the crossover rate


@dataclass(frozen=True)
class DifferentialState:
    population: Population
    recent: Population  # what the quadratic is fitted to
    beaten: Floats  # parents that were replaced, which keep steps varied
    rates: Floats  # the memories of step sizes and crossover rates that won
    axes: Floats  # the population's principal axes
    restart: int  # how many there have been
    cursor: int = 0  # children since the restart
    stalled: int = 0  # children since the best member improved
    has_converged: bool = False


@dataclass(frozen=True)
class DifferentialChildren(Offspring):
    restart: int
    slots: Indices | None = None  # their parents' places; None for a restart's first members
    rates: Floats | None = None


class Differential(Operator[DifferentialState, DifferentialChildren]):
    def suits(self) -> bool:
        return self._spec.objectives == 1

    def usual_share(self, state: DifferentialState | None, progress: Progress) -> float:
        return self._share

    @cached_property
    def _share(self) -> float:
        axes = self._axes
        if axes.free > 40 or axes.items:
            return 0.03
        # Integers make plateaus, on which a population does better than a search around one point.
        integers = np.count_nonzero(axes.levels[np.intersect1d(axes.discrete, axes.ordered)] > 2)
        return 0.15 + (2 * len(axes.discrete) + 15 * int(integers)) / axes.free

    def breed(self, state: DifferentialState | None, turn: Turn) -> DifferentialChildren:
        is_filled = state and (state.cursor or len(state.population) >= self._size(state.restart))
        if state and is_filled and not state.has_converged:
            return self._children(state, turn)
        restart = 0 if state is None else state.restart + state.has_converged
        count, rng = turn.count or self._size(restart), turn.rng
        genotypes = self._axes.sample(count, rng)
        if restart % 2 == 0 and turn.progress.told > 3 * count:  # near the best, and then anywhere
            near = turn.progress.best.genotypes + NEARBY * rng.normal(size=genotypes.shape)
            genotypes = self._axes.snap(1 - abs(1 - abs(near)).clip(0, 1))
        return DifferentialChildren(genotypes, restart)

    def learn(
        self,
        state: DifferentialState | None,
        bred: DifferentialChildren,
        children: Population,
        progress: Progress,
    ) -> DifferentialState:
        if state and (
            bred.restart < state.restart or (bred.restart == state.restart and state.has_converged)
        ):
            return state  # bred before a restart, and still in flight then
        if state and bred.slots is not None and bred.rates is not None:
            return self._replace_parents(state, children, bred.slots, bred.rates, progress)
        if state and bred.restart == state.restart:
            children = state.population.followed_by(children)
        elif state is None:
            children = children.followed_by(progress.best)
        population = children.sorted().take(slice(self._size(bred.restart)))
        axes = principal_axes(population.genotypes[:, self._axes.ordered])
        return DifferentialState(
            population, children, population.genotypes[:0], FIRST_RATES, axes, bred.restart
        )

    def _size(self, restart: int) -> int:
        usual = round((10 + min(self._axes.free, 50)) * min(GROWTH ** min(restart, 99), MAX_GROWTH))
        return max(usual, self._population or 0)

    def _children(self, state: DifferentialState, turn: Turn) -> DifferentialChildren:
        members, axes, rng = state.population.genotypes, self._axes, turn.rng
        size = len(members)
        cursor = state.cursor + sum(len(children.genotypes) for children in turn.in_flight)
        slots = (cursor + np.arange(min(turn.count or size, size))) % size
        is_screened = self._memory > 0 and cursor // size % _period(turn.progress) == 0
        copies = max(1, min(CANDIDATES, MOST_CANDIDATES // len(slots))) if is_screened else 1
        children, count = members.take(np.tile(slots, copies), axis=0), len(slots) * copies

        rates = state.rates[rng.integers(len(FIRST_RATES), size=count)]
        rates[:, 0] = abs(rates[:, 0] + 0.1 * rng.standard_cauchy(count)).clip(0.05, 1)
        rates[:, 1] = (rates[:, 1] + 0.1 * rng.normal(size=count)).clip(0, 1)
        places = rng.integers(max(2, int(LEADING_SHARE * size)), size=count)
        leaders = members.take(best_first(state.population.scores)[places], axis=0)
        ordered = axes.ordered if len(axes.ordered) < axes.width else slice(None)  # saves copies
        pool, parents = np.vstack([members, state.beaten])[:, ordered], children[:, ordered]
        steps = differential_steps(parents, leaders[:, ordered], pool, size, state.axes, rates, rng)
        children[:, ordered] = keep_inside(parents, parents + steps)
        donors = leaders
        if len(axes.choices) or axes.orders:
            donors = np.where(rng.random((count, 1)) < 0.5, leaders, rng.permutation(children))
        axes.vary_discrete(children, donors, DISCRETE_MUTATION, rng)

        chosen = np.arange(len(slots))
        if copies > 1:
            predicted = self._predicted_ranks(state.recent, children)
            if len(axes.discrete) or self._spec.require:
                predicted[~turn.context.is_wanted(children)] = np.inf
            chosen += len(slots) * predicted.reshape(copies, -1).argmin(axis=0)
        return DifferentialChildren(children[chosen], state.restart, slots, rates[chosen])

    @property
    def _memory(self) -> int:
        """How many recent children the quadratic is fitted to. 0 if it would be too large."""
        terms = most_terms(len(self._axes.feature_owners))
        return (
            0
            if terms > MOST_SCREENED_TERMS or self._axes.orders
            else round(POINTS_PER_TERM * terms)
        )

    def _predicted_ranks(self, recent: Population, candidates: Floats) -> Floats:
        """On ranks, neither the scale of the values nor a failure upsets the model."""
        points = self._axes.features(recent.genotypes)
        centre, spread = points.mean(axis=0), points.std(axis=0)
        spread[spread < 1e-14] = np.inf  # nothing is known of an axis that has not varied
        ranks = best_first(recent.scores).argsort() / len(recent)
        model = Quadratic.fit((points - centre) / spread, ranks, ridge=1e-6)
        return model.predict((self._axes.features(candidates) - centre) / spread)

    def _replace_parents(
        self,
        state: DifferentialState,
        children: Population,
        slots: Indices,
        rates: Floats,
        progress: Progress,
    ) -> DifferentialState:
        members, size = state.population, len(state.population)
        slots = slots % size  # the population may have shrunk since they were bred
        parents = Scores(members.costs[slots], members.violations[slots])
        has_won = ~is_no_worse(parents, children.scores)
        is_taken, places = is_no_worse(children.scores, parents), np.arange(size)
        places[slots[is_taken]] = size + np.flatnonzero(is_taken)
        population = members.followed_by(children).take(places)
        beaten = np.vstack([state.beaten, members.genotypes[slots[has_won]]])[-size:]
        recent, memories, axes = children, state.rates, state.axes
        if len(children) < self._memory:
            recent = state.recent.followed_by(children).take(slice(-self._memory, None))
        if has_won.any():
            memories = np.vstack(
                [memories[1:], _winning_rates(parents, children.scores, has_won, rates)]
            )
        cursor = state.cursor + len(children)
        if (
            cursor // size > state.cursor // size
            and cursor // size % min(_period(progress), 10) == 0
        ):
            axes = principal_axes(np.vstack([population.genotypes, beaten])[:, self._axes.ordered])
        if (needed := self._needed_size(population)) < size:
            population, beaten = population.sorted().take(slice(needed)), beaten[:0]
        before, after = _best_and_middle(members.scores), _best_and_middle(population.scores)
        stalled = 0 if tuple(after[0]) < tuple(before[0]) else state.stalled + len(children)
        new = DifferentialState(
            population, recent, beaten, memories, axes, state.restart, cursor, stalled
        )
        return replace(new, has_converged=self._has_converged(new, after[0], after[1], progress))

    def _needed_size(self, population: Population) -> int:
        """Once most members agree on every discrete gene, a few are enough to tune the reals."""
        axes, size = self._axes, len(population)
        few = max(2 + 2 * len(axes.reals), 4, self._population or 0)
        if few >= size or axes.orders or not len(axes.discrete):
            return size
        leaders = population.genotypes[best_first(population.scores)[: 3 * size // 4]]
        return size if np.ptp(leaders[:, axes.discrete], axis=0).any() else few

    def _has_converged(
        self, state: DifferentialState, best: Floats, middle: Floats, progress: Progress
    ) -> bool:
        """It has stalled, or shrunk to far less than its distance from the best of all."""
        size = len(state.population)
        if state.stalled > (25 + 2 * self._axes.free) * size:
            return True
        measure = 1 if middle[0] == 0 else 0  # the cost, or while most are infeasible the violation
        if state.cursor < 10 * size or not np.isfinite(middle[measure]):
            return False
        behind = best[measure] - _best_and_middle(progress.best.scores)[0, measure]
        return bool(
            middle[measure] - best[measure] <= max(1e-13 * abs(best[measure]), 0.01 * behind)
        )


def _period(progress: Progress) -> int:
    """The generations between costly steps. A long history is a sign of a cheap objective."""
    return (1 + progress.told // THINNING_EVALUATIONS) ** 2


def _best_and_middle(scores: Scores) -> Floats:
    """A row for each of those two members: its violation and its cost."""
    chosen = best_first(scores)[[0, len(scores.costs) // 2]]
    return np.column_stack([scores.violations[chosen], scores.costs[chosen]])


def _winning_rates(parents: Scores, children: Scores, wins: Flags, rates: Floats) -> Floats:
    """Means weighted by the gains. The step's mean leans high, since small steps win too easily."""
    with np.errstate(all="ignore"):
        gains = (parents.costs - children.costs)[wins, 0]
        weights = gains / gains.max()
    if not (np.isfinite(weights) & (gains > 0)).all():  # some beat a failure, or a violation
        weights = np.ones(len(gains))
    steps, crossovers = rates[wins].T
    return np.array([weights @ steps**2 / (weights @ steps), weights @ crossovers / weights.sum()])
