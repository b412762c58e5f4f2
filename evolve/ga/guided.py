"""Children chosen by Gaussian processes, for as long as evaluations are few.

For each child, a small inner GA breeds candidates from the best individuals, and keeps the one with
the highest expected improvement (Jones, Schonlau and Welch, 1998), times its chance of meeting the
constraints and of not failing (Gardner et al., 2014). Generations alternate between a model of the
whole space and one of the best's neighbourhood, which gives precision. With several objectives,
the child is the one whose optimistic prediction adds most hypervolume (Ponweiser et al., 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evolve.arrays import Flags, Floats
from evolve.ga.gaussian_process import (
    GaussianProcess,
    log_chance_below_zero,
    log_expected_improvement,
)
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.quadratic import Quadratic, most_terms
from evolve.ga.ranking import best_first, survivors, undominated

MOST_EVALUATIONS = 300
MOST_FEATURES, MOST_ITEMS, LARGEST_POPULATION = 100, 12, 128
GLOBAL_POINTS = 120  # the best, to which the model of the whole space is fitted
MOST_CONSTRAINT_MODELS = 6
PARENTS, FIRST_CANDIDATES, LATER_CANDIDATES, ROUNDS, SURVIVORS = 5, 200, 80, 3, 8
EXACT_FIT = 1e-3  # a quadratic that leaves less of the deviation unexplained is believed
OPTIMISM = 0.5  # standard deviations, with several objectives
GLOBAL_PERIOD = 3
LOCAL_POINTS_PER_GENE = 3
LOCAL_FROM = 2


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


@dataclass(frozen=True)
class _Models:
    objectives: list[GaussianProcess]
    limits: list[GaussianProcess]  # of constraints and of failure, each wanted below 0
    features: Callable[[Floats], Floats]
    front: Floats  # the best feasible costs as the models see them, pending children included

    def score(self, genotypes: Floats) -> Floats:
        """The logarithm of each candidate's worth."""
        features, total = self.features(genotypes), np.zeros(len(genotypes))
        for model in self.limits:
            total += log_chance_below_zero(*model.predict(features))
        if not len(self.front):
            return total
        if len(self.objectives) == 1:
            best = float(self.front.min())
            return total + log_expected_improvement(*self.objectives[0].predict(features), best)
        return total + _log_hypervolume_gain(self._optimistic(features), self.front)

    def with_pending(self, genotypes: Floats) -> "_Models":
        if not len(genotypes):
            return self
        features, front = self.features(genotypes), self.front
        if len(front):
            is_feasible = np.ones(len(features), bool)
            for model in self.limits:
                is_feasible &= model.predict(features)[0] <= 0
            believed = self._optimistic(features, OPTIMISM if len(self.objectives) > 1 else 0)
            front = np.vstack([front, believed[is_feasible]])
        objectives = [model.with_pending(features) for model in self.objectives]
        return replace(self, objectives=objectives, front=front)

    def _optimistic(self, features: Floats, deviations: float = OPTIMISM) -> Floats:
        predictions = (model.predict(features) for model in self.objectives)
        return np.column_stack([mean - deviations * spread for mean, spread in predictions])


class Guided(Operator[GuidedState, GuidedChildren]):
    def suits(self) -> bool:
        axes = self._axes
        is_small = len(axes.feature_owners) <= MOST_FEATURES and axes.items <= MOST_ITEMS
        is_cheap = self._spec.is_cheap or (self._population or 0) > LARGEST_POPULATION
        return is_small and not is_cheap

    def works_alone(self, progress: Progress) -> bool:
        """Until then, it breeds every child."""
        if self._spec.objectives > 1:
            return progress.told < MOST_EVALUATIONS
        return progress.told < min(100, 20 + 12 * self._axes.free)

    def usual_share(self, state: GuidedState | None, progress: Progress) -> float:
        return 0.1 if progress.told < MOST_EVALUATIONS else 0.0

    def breed(self, state: GuidedState | None, turn: Turn) -> GuidedChildren | None:
        state, progress, rng = state or GuidedState(None, None, 0), turn.progress, turn.rng
        count = turn.count or min(2 + progress.told // 50, 6)
        generation = state.generations + len(turn.in_flight)
        known = progress.archive.take(best_first(progress.archive.scores))
        scored = known.take(np.flatnonzero(np.isfinite(known.violations)))
        if len(scored) < 3:
            return None
        size = max(15, LOCAL_POINTS_PER_GENE * self._axes.free)
        is_single = self._spec.objectives == 1
        is_local = bool(
            is_single and generation % GLOBAL_PERIOD and len(scored) >= LOCAL_FROM * size
        )
        low, high = np.zeros(self._axes.width), np.ones(self._axes.width)
        if is_local:
            known = scored = self._nearest(scored, state.whole, size)
            low, high = scored.genotypes.min(axis=0), scored.genotypes.max(axis=0)
        elif is_single:
            scored = scored.take(slice(GLOBAL_POINTS))
        else:
            scored = scored.take(survivors(scored.scores, GLOBAL_POINTS))
        models, parameters = self._fit(
            scored, known, state.local if is_local else state.whole, is_local
        )
        models = models.with_pending(turn.context.pending)
        leaders = PARENTS if is_single else max(PARENTS, len(models.front))
        parents, extent = scored.genotypes[:leaders], np.maximum(high - low, 1e-12)

        children = self._exact_minimum(progress.archive, turn)
        models = models.with_pending(children)
        while len(children) < count:
            child = self._best_candidate(models, parents, extent, is_local, children, turn, rng)
            if not len(child):
                break
            children = np.vstack([children, child])
            models = models.with_pending(child) if len(children) < count else models
        return GuidedChildren(children, parameters, is_local) if len(children) else None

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

    def _nearest(self, scored: Population, parameters: Floats | None, size: int) -> Population:
        """To the best, by the length scales of the whole space's model. The best stay first."""
        features = self._axes.features(scored.genotypes)
        if parameters is not None:
            features = features * np.exp(-parameters[0, self._axes.feature_owners])
        distances = ((features - features[0]) ** 2).sum(axis=1)
        return scored.take(np.sort(np.argsort(distances, kind="stable")[:size]))

    def _fit(
        self, scored: Population, known: Population, starts: Floats | None, is_local: bool
    ) -> tuple[_Models, Floats]:
        axes, raw = self._axes, self._axes.features(scored.genotypes)
        centre = raw[0] if is_local else 0.5
        extent = np.where(np.ptp(raw, axis=0) > 0, np.ptp(raw, axis=0), 1) if is_local else 1

        def features(genotypes: Floats) -> Floats:
            return (axes.features(genotypes) - centre) / extent

        points, is_single = (raw - centre) / extent, self._spec.objectives == 1
        costs = np.column_stack(
            [_normalised(c) if is_single else _clipped(c) for c in scored.costs.T]
        )
        data = [(points, column) for column in (*costs.T, *_constraint_columns(scored))]
        if (has_failed := np.isinf(known.violations)).any():
            data.append((features(known.genotypes), np.where(has_failed, 1.0, -1.0)))
        models = []
        for index, (inputs, values) in enumerate(data):
            start = starts[index] if starts is not None and index < len(starts) else None
            models.append(
                GaussianProcess.fit(inputs, axes.feature_owners, values, start, self._spec.is_noisy)
            )
        objectives, is_feasible = models[: costs.shape[1]], scored.violations == 0
        if self._spec.is_noisy:  # the lowest value is mostly luck
            costs = objectives[0].predict(points)[0][:, None]
        front = costs[is_feasible]
        front = front if is_single or not len(front) else front[undominated(front)]
        parameters = np.array([model.parameters for model in models])
        return _Models(objectives, models[len(objectives) :], features, front), parameters

    def _best_candidate(
        self,
        models: _Models,
        parents: Floats,
        extent: Floats,
        is_local: bool,
        taken: Floats,
        turn: Turn,
        rng: Generator,
    ) -> Floats:
        """The inner GA. It returns one genotype, or none if it finds nothing new."""
        candidates = self._mutants(parents, FIRST_CANDIDATES, 0.5 * extent, rng)
        if not is_local:
            drawn = self._axes.snap(rng.random((FIRST_CANDIDATES // 4, self._axes.width)))
            candidates = np.vstack([candidates, drawn])
        scores = models.score(candidates)
        for size in np.geomspace(0.25, 0.05, ROUNDS):
            leaders = candidates[np.argsort(-scores, kind="stable")[:SURVIVORS]]
            mutants = self._mutants(leaders, LATER_CANDIDATES, size * extent, rng)
            candidates = np.vstack([candidates, mutants])
            scores = np.append(scores, models.score(mutants))
        ranked = candidates[np.argsort(-scores, kind="stable")]
        for part in (ranked[:8], ranked[8:]):  # the first few nearly always hold a new one
            if len(wanted := turn.context.wanted(part, taken, most=1)):
                return wanted
        return ranked[:0]

    def _mutants(self, parents: Floats, count: int, size: Floats, rng: Generator) -> Floats:
        """Uniform crossover, and Gaussian steps of many sizes on some of the genes."""
        axes, shape = self._axes, (count, parents.shape[1])
        mothers, fathers = parents[rng.integers(len(parents), size=(2, count))]
        is_crossed = rng.random((count, 1)) < 0.3
        children = np.where(is_crossed & (rng.random(shape) < 0.5), fathers, mothers)
        is_moved: Flags = rng.random(shape) < np.maximum(
            rng.random((count, 1)) ** 2, 1.5 / shape[1]
        )
        children += is_moved * size * 0.03 ** rng.random((count, 1)) * rng.normal(size=shape)
        for unordered in (axes.choices, *axes.orders):
            children[:, unordered] = mothers[:, unordered]
        return axes.vary_discrete(
            children.clip(0, 1), np.where(is_crossed, fathers, mothers), 0.3, rng
        )

    def _exact_minimum(self, archive: Population, turn: Turn) -> Floats:
        """That of a quadratic through the best individuals, if it fits them all but exactly."""
        ordered, nothing = self._axes.ordered, archive.genotypes[:0]
        scored = archive.take(np.flatnonzero(archive.violations == 0)).sorted()
        scored = scored.take(slice(round(1.5 * most_terms(len(ordered)))))
        if self._spec.objectives > 1 or not len(ordered) or len(scored) < 2 * len(ordered) + 5:
            return nothing
        points = scored.genotypes[:, ordered]
        centre, spread = points.mean(axis=0), points.std(axis=0) + 1e-12
        model = Quadratic.fit((points - centre) / spread, scored.costs[:, 0])
        if model.unexplained > EXACT_FIT or (minimum := model.minimum()) is None:
            return nothing
        child = scored.genotypes[:1].copy()
        child[0, ordered] = (centre + spread * minimum).clip(0, 1)
        return turn.context.wanted(self._axes.snap(child), nothing)


def _normalised(costs: Floats) -> Floats:
    """The logarithm of the distance from a floor that makes the costs most like a normal sample.

    This is Box and Cox's shifted transformation. It keeps a few bad individuals from swamping
    the differences among the good ones.
    """
    gaps = costs - costs.min()
    if not (usual := np.median(gaps[gaps > 0]) if gaps.any() else 0):
        return gaps
    logs = np.log(np.minimum(gaps / usual, 1e100) + np.array([[0.1], [0.3], [1], [3], [10], [100]]))
    return logs[np.argmin(np.log(logs.std(axis=1)) + logs.mean(axis=1))]


def _clipped(costs: Floats) -> Floats:
    """From 0 to about 1, without bending the front. Only outliers are drawn in."""
    gaps = costs - costs.min()
    scaled = gaps / (np.quantile(gaps, 0.9) or gaps.max() or 1)
    return np.minimum(scaled, 1) + np.log(np.maximum(scaled, 1))


def _constraint_columns(scored: Population) -> list[Floats]:
    """Those that someone has broken. Past a few, one model takes the worst of the rest."""
    constraints = scored.constraints
    if not scored.violations.any():
        return []
    if not (constraints > 0).any():  # a history that has only their sum
        constraints = np.where(scored.violations > 0, scored.violations, -scored.violations.mean())[
            :, None
        ]
    broken = (constraints > 0).sum(axis=0)
    order = np.argsort(-broken, kind="stable")[: np.count_nonzero(broken)]
    usual = np.median(abs(constraints[:, order]), axis=0)
    columns = np.arcsinh(constraints[:, order] / np.where(usual > 0, usual, 1)).T
    rest = (
        [columns[MOST_CONSTRAINT_MODELS - 1 :].max(axis=0)]
        if len(order) >= MOST_CONSTRAINT_MODELS
        else []
    )
    return [*columns[: MOST_CONSTRAINT_MODELS - 1], *rest]


def _log_hypervolume_gain(costs: Floats, front: Floats) -> Floats:
    """By a sum over directions (Zhang and Golovin, 2020). The dominated rank by their lag."""
    low, high = front.min(axis=0), front.max(axis=0)
    reference = high + np.maximum(0.2 * (high - low), 0.15)
    scale, objectives = reference - low, costs.shape[1]
    directions = (
        abs(np.random.default_rng(len(front)).normal(size=(objectives, 64 * objectives))) + 1e-3
    )
    directions /= np.linalg.norm(directions, axis=0)

    def reach(points: Floats) -> Floats:
        """How far from the reference each point dominates, along each direction."""
        sides = (reference - points) / scale
        return np.minimum.reduce([sides[:, [i]] / directions[i] for i in range(objectives)])

    ours, theirs = reach(costs), reach(front).max(axis=0)
    gains = (np.maximum(ours, theirs) ** objectives - theirs**objectives).mean(axis=1)
    return np.where(gains > 0, np.log(gains + 1e-20), -50 + (ours - theirs).max(axis=1))
