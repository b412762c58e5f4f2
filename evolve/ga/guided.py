"""Children chosen by Gaussian processes, for as long as evaluations are few.

For each child, a small inner GA breeds candidates from the best individuals, and keeps the one with
the highest expected improvement (Jones, Schonlau and Welch, 1998), times its chance of meeting the
constraints and of not failing (Gardner et al., 2014). Generations alternate between a model of the
whole space and one of the best's neighbourhood, which gives precision. While the best has stalled,
most use the whole space's model, and take it to be less sure than it says, so as to look elsewhere.
With several objectives, the child is the one whose optimistic prediction adds most hypervolume
(Ponweiser et al., 2008). The constants were chosen with `search_quality --development`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolve.arrays import Flags, Floats, Indices
from evolve.ga.acquisition import Models, clipped, completed, constraint_columns, normalised
from evolve.ga.branches import is_in_branch, neglected_branch
from evolve.ga.gaussian_process import (
    EXACT,
    NOISY,
    GaussianProcess,
    Kernel,
)
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.quadratic import Quadratic, most_terms
from evolve.ga.ranking import survivors, undominated

MOST_EVALUATIONS, MOST_BRANCHED_EVALUATIONS = 300, 800
MOST_FEATURES, MOST_ITEMS, LARGEST_POPULATION = 100, 12, 128
GLOBAL_POINTS = 120  # the best, to which the model of the whole space is fitted
PARENTS, FIRST_CANDIDATES, LATER_CANDIDATES, ROUNDS, SURVIVORS = 5, 200, 80, 3, 8
JUMPS = 0.5  # genes of a candidate that are drawn anew; half of them land on a bound
EXACT_FIT = 0.05  # a quadratic that leaves less of the deviation unexplained is believed
CYCLE = 3  # generations, of which one is global, or while the best has stalled, all but one
LOCAL_POINTS_PER_GENE = 3
STALLED_GAIN = 0.05  # of the way from the median to the best
STALLED_DOUBT = 2.5  # times the standard deviations
FRONT_DOUBT, FRONT_DOUBT_FROM = 12, 80  # once in a cycle, to find the front's other pieces
LEAST_WARPED_LEVELS = 5


@dataclass(frozen=True)
class GuidedState:
    """The models' parameters, a row each, from which the next fits start."""

    whole: Floats | None
    local: Floats | None
    generations: int


@dataclass(frozen=True)
class GuidedChildren(Offspring):
    parameters: Floats
    is_local: bool


class _Focus(NamedTuple):
    """The part of the space that a generation is bred in: all of it, by default."""

    scored: Population  # what the models are fitted to, the best first
    known: Population  # those and others, with any that failed
    doubt: float = 1.0  # by which the objective's deviations are multiplied
    is_local: bool = False  # the neighbourhood of the best
    is_branch: bool = False  # the branch that those are in


class Guided(Operator[GuidedState, GuidedChildren]):
    def suits(self) -> bool:
        axes = self._axes
        is_small = len(axes.feature_owners) <= MOST_FEATURES and axes.items <= MOST_ITEMS
        is_cheap = self._spec.is_cheap or (self._population or 0) > LARGEST_POPULATION
        return is_small and not is_cheap

    @property
    def head_start(self) -> int:
        is_single = self._spec.objectives == 1
        return min(100, 20 + 12 * self._axes.free) if is_single else MOST_EVALUATIONS

    @property
    def longest_wait(self) -> float:
        return 0

    def wants_everyone(self, state: GuidedState | None, told: int) -> bool:
        return told < (MOST_BRANCHED_EVALUATIONS if self._has_branches else MOST_EVALUATIONS)

    def usual_share(self, state: GuidedState | None, progress: Progress) -> float:
        if not self.wants_everyone(state, progress.told):
            return 0.0
        if progress.spent < self.head_start or self._neglected(progress.archive) is not None:
            return 10.0
        return 0.1 if progress.told < MOST_EVALUATIONS else 0.0

    def breed(self, state: GuidedState | None, turn: Turn) -> GuidedChildren | None:
        state, progress = state or GuidedState(None, None, 0), turn.progress
        if np.count_nonzero(np.isfinite(progress.archive.violations)) < 3:
            return None
        focus = self._focus(state, turn)
        models, parameters = self._fit(focus, state.local if focus.is_local else state.whole)
        children = self._exact_minimum(progress, turn)
        models = models.with_pending(np.vstack([turn.context.pending, children]))
        count = turn.count or min(2 + progress.told // 50, 6)
        while len(children) < count:
            if not len(child := self._best_candidate(models, focus, children, turn)):
                break
            children = np.vstack([children, child])
            models = models.with_pending(child) if len(children) < count else models
        return GuidedChildren(children, parameters, focus.is_local) if len(children) else None

    def learn(
        self,
        state: GuidedState | None,
        bred: GuidedChildren,
        children: Population,
        progress: Progress,
    ) -> GuidedState:
        state = state or GuidedState(None, None, 0)
        whole, local = (
            (state.whole, bred.parameters) if bred.is_local else (bred.parameters, state.local)
        )
        return GuidedState(whole, local, state.generations + 1)

    def _focus(self, state: GuidedState, turn: Turn) -> _Focus:
        archive, is_single = turn.progress.archive, self._spec.objectives == 1
        known = archive.sorted()
        scored = known.take(np.flatnonzero(np.isfinite(known.violations)))
        phase = (state.generations + len(turn.in_flight)) % CYCLE
        if not is_single:
            explores = phase == CYCLE - 1 and len(scored) >= FRONT_DOUBT_FROM
            doubt = FRONT_DOUBT if explores else 1.0
            return _Focus(scored.take(survivors(scored.scores, GLOBAL_POINTS)), known, doubt)
        has_stalled = self._has_stalled(archive)
        is_local_turn = phase == 1 if has_stalled else phase > 0
        if turn.progress.spent >= self.head_start or (has_stalled and not is_local_turn):
            leader = self._neglected(archive, turn.context.pending)
            if leader is not None:
                known = known.take(
                    np.flatnonzero(is_in_branch(self._spec.space, known.genotypes, leader))
                )
                scored = known.take(np.flatnonzero(np.isfinite(known.violations)))
                return _Focus(scored.take(slice(GLOBAL_POINTS)), known, is_branch=True)
        size = max(15, LOCAL_POINTS_PER_GENE * self._axes.free)
        if is_local_turn and len(scored) >= 2 * size:
            nearest = self._nearest(scored, state.whole, size)
            return _Focus(nearest, nearest, is_local=True)
        return _Focus(scored.take(slice(GLOBAL_POINTS)), known, STALLED_DOUBT if has_stalled else 1)

    @property
    def _has_branches(self) -> bool:
        return self._spec.space.has_conditions and self._spec.objectives == 1

    def _neglected(self, archive: Population, pending: Floats | None = None) -> Floats | None:
        if not self._has_branches:
            return None
        ranked = archive.take(np.flatnonzero(np.isfinite(archive.violations))).sorted().genotypes
        return neglected_branch(
            self._spec.space, ranked, ranked[:0] if pending is None else pending
        )

    @cached_property
    def _whole_kernel(self) -> Kernel:
        """With several objectives, warps made the fronts worse."""
        axes, is_single = self._axes, self._spec.objectives == 1
        is_warped = is_single & (axes.levels[axes.ordered] >= LEAST_WARPED_LEVELS)
        return Kernel(axes.feature_owners, np.flatnonzero(is_warped))

    def _has_stalled(self, archive: Population) -> bool:
        """Whether the latest individuals have gained little. `archive` is in the order told."""
        costs, latest = archive.costs[archive.violations == 0, 0], max(12, self._axes.free**2 // 3)
        if len(costs) <= 2 * latest:
            return False
        gain = costs[:-latest].min() - costs.min()
        return bool(gain <= STALLED_GAIN * (np.median(costs) - costs.min()))

    def _nearest(self, scored: Population, parameters: Floats | None, size: int) -> Population:
        """To the best, by the length scales of the whole space's model. The best stay first."""
        features = self._axes.features(scored.genotypes)
        if parameters is not None:
            features = self._whole_kernel.points(features, parameters[0])
        distances = ((features - features[0]) ** 2).sum(axis=1)
        return scored.take(np.sort(np.argsort(distances, kind="stable")[:size]))

    def _fit(self, focus: _Focus, starts: Floats | None) -> tuple[Models, Floats]:
        scored, known, is_local = focus.scored, focus.known, focus.is_local
        axes, raw = self._axes, self._axes.features(scored.genotypes)
        centre = raw[0] if is_local else 0.0
        extent = np.where(np.ptp(raw, axis=0) > 0, np.ptp(raw, axis=0), 1) if is_local else 1

        def features(genotypes: Floats) -> Floats:
            return (axes.features(genotypes) - centre) / extent

        points, is_single = (raw - centre) / extent, self._spec.objectives == 1
        transform = normalised if is_single else clipped
        costs = np.column_stack([transform(completed(own)) for own in scored.costs.T])
        data = [(points, column) for column in (*costs.T, *constraint_columns(scored))]
        if (has_failed := np.isinf(known.violations)).any():
            data.append((features(known.genotypes), np.where(has_failed, 1.0, -1.0)))
        kernel, models = self._whole_kernel, []
        if is_local:
            kernel = kernel._replace(warped=kernel.warped[:0])
        for index, (inputs, values) in enumerate(data):
            priors = NOISY if self._spec.is_noisy else EXACT
            start = starts[index] if starts is not None and index < len(starts) else None
            models.append(GaussianProcess.fit(inputs, kernel, values, start, priors))
        objectives, is_feasible = models[: costs.shape[1]], scored.violations == 0
        if self._spec.is_noisy:  # the lowest value is mostly luck
            costs = objectives[0].predict(points)[0][:, None]
        front = costs[is_feasible]
        front = front if is_single or not len(front) else front[undominated(front)]
        parameters = np.array([model.parameters for model in models])
        return Models(
            objectives, models[len(objectives) :], features, front, focus.doubt
        ), parameters

    def _best_candidate(self, models: Models, focus: _Focus, taken: Floats, turn: Turn) -> Floats:
        """The inner GA. It returns one genotype, or none if it finds nothing new."""
        rng, is_local, genotypes = turn.rng, focus.is_local, focus.scored.genotypes
        parents = genotypes[
            : PARENTS if len(models.objectives) == 1 else max(PARENTS, len(models.front))
        ]
        extent = np.ptp(genotypes, axis=0).clip(1e-12) if is_local else np.ones(self._axes.width)

        def score(candidates: Floats) -> Floats:
            if not focus.is_branch:
                return models.score(candidates)
            is_inside = is_in_branch(self._spec.space, candidates, genotypes[:1])
            return np.where(is_inside, models.score(candidates), -np.inf)

        candidates = self._mutants(parents, FIRST_CANDIDATES, 0.5 * extent, is_local, rng)
        if not is_local:
            drawn = rng.uniform(-0.3, 1.3, (FIRST_CANDIDATES // 4, self._axes.width))
            candidates = np.vstack([candidates, self._axes.snap(drawn.clip(0, 1))])
        scores = score(candidates)
        for size in np.geomspace(0.25, 0.05, ROUNDS):
            leaders = candidates[np.argsort(-scores, kind="stable")[:SURVIVORS]]
            mutants = self._mutants(leaders, LATER_CANDIDATES, size * extent, is_local, rng)
            candidates = np.vstack([candidates, mutants])
            scores = np.append(scores, score(mutants))
        ranked = candidates[np.argsort(-scores, kind="stable")]
        for part in (ranked[:8], ranked[8:]):  # the first few nearly always hold a new one
            if len(wanted := turn.context.wanted(part, taken, most=1)):
                return wanted
        return ranked[:0]

    def _mutants(
        self, parents: Floats, count: int, size: Floats, is_local: bool, rng: Generator
    ) -> Floats:
        """Uniform crossover, and Gaussian steps of many sizes on some of the genes."""
        axes, shape = self._axes, (count, parents.shape[1])
        mothers, fathers = parents[rng.integers(len(parents), size=(2, count))]
        is_crossed = rng.random((count, 1)) < 0.3
        children = np.where(is_crossed & (rng.random(shape) < 0.5), fathers, mothers)
        is_moved: Flags = rng.random(shape) < np.maximum(
            rng.random((count, 1)) ** 2, 1.5 / shape[1]
        )
        children += is_moved * size * 0.03 ** rng.random((count, 1)) * rng.normal(size=shape)
        if not is_local:
            is_jump = rng.random(shape) < JUMPS / shape[1]
            children = np.where(is_jump, rng.uniform(-0.5, 1.5, shape), children)
        for unordered in (axes.choices, *axes.orders):
            children[:, unordered] = mothers[:, unordered]
        return axes.vary_discrete(
            children.clip(0, 1), np.where(is_crossed, fathers, mothers), 0.3, rng
        )

    def _exact_minimum(self, progress: Progress, turn: Turn) -> Floats:
        """That of a quadratic, if one fits all but exactly.

        Failing one in all the ordered genes, there may be one in the reals alone, through those
        that have the best's other genes.
        """
        axes, archive = self._axes, progress.archive
        feasible = archive.take(np.flatnonzero(archive.violations == 0)).sorted()
        child = _quadratic_minimum(feasible, axes.ordered) if self._spec.objectives == 1 else None
        if child is None and self._spec.objectives == 1 and len(axes.discrete):
            is_alike = (feasible.genotypes == feasible.genotypes[:1])[:, axes.discrete].all(axis=1)
            child = _quadratic_minimum(feasible.take(np.flatnonzero(is_alike)), axes.reals)
        nothing = archive.genotypes[:0]
        return nothing if child is None else turn.context.wanted(axes.snap(child), nothing)


def _quadratic_minimum(ranked: Population, columns: Indices) -> Floats | None:
    """The best's genotype, with those columns at the minimum of a quadratic through the leaders."""
    leaders = ranked.take(slice(math.ceil(1.5 * most_terms(len(columns)))))
    if not len(columns) or len(leaders) < min(2 * len(columns) + 5, most_terms(len(columns)) + 2):
        return None
    points = leaders.genotypes[:, columns]
    centre, spread = points.mean(axis=0), points.std(axis=0) + 1e-12
    model = Quadratic.fit((points - centre) / spread, leaders.costs[:, 0])
    spare = 1 - len(model.coefficients) / len(leaders)  # a fit with few points to spare flatters
    if model.unexplained > EXACT_FIT * math.sqrt(spare) or (minimum := model.minimum()) is None:
        return None
    child = leaders.genotypes[:1].copy()
    child[0, columns] = (centre + spread * minimum).clip(0, 1)
    return child
