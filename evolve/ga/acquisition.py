"""What a candidate is worth under Gaussian processes, and the values that those are fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evolve.arrays import Floats
from evolve.ga.gaussian_process import (
    GaussianProcess,
    log_chance_below_zero,
    log_expected_improvement,
)
from evolve.ga.method import Population

OPTIMISM = 0.15  # standard deviations, with several objectives
MOST_CONSTRAINT_MODELS = 6


@dataclass(frozen=True)
class Models:
    objectives: list[GaussianProcess]
    limits: list[GaussianProcess]  # of constraints and of failure, each wanted below 0
    features: Callable[[Floats], Floats]
    front: Floats  # the best feasible costs as the models see them, pending children included
    doubt: float

    def score(self, genotypes: Floats) -> Floats:
        """The logarithm of each candidate's worth."""
        features, total = self.features(genotypes), np.zeros(len(genotypes))
        for model in self.limits:
            total += log_chance_below_zero(*model.predict(features))
        if not len(self.front):
            return total
        if len(self.objectives) == 1:
            best, (means, deviations) = (
                float(self.front.min()),
                self.objectives[0].predict(features),
            )
            return total + log_expected_improvement(means, self.doubt * deviations, best)
        return total + _log_hypervolume_gain(
            self._optimistic(features, self.doubt * OPTIMISM), self.front
        )

    def with_pending(self, genotypes: Floats) -> "Models":
        if not len(genotypes):
            return self
        features, front = self.features(genotypes), self.front
        if len(front):
            is_feasible = np.ones(len(features), bool)
            for model in self.limits:
                is_feasible &= model.predict(features)[0] <= 0
            believed = self._optimistic(
                features, self.doubt * OPTIMISM if len(self.objectives) > 1 else 0
            )
            front = np.vstack([front, believed[is_feasible]])
        objectives = [model.with_pending(features) for model in self.objectives]
        return replace(self, objectives=objectives, front=front)

    def _optimistic(self, features: Floats, deviations: float) -> Floats:
        predictions = (model.predict(features) for model in self.objectives)
        return np.column_stack([mean - deviations * spread for mean, spread in predictions])


def completed(costs: Floats) -> Floats:
    """An individual that broke the constraints and gave no value counts as the worst."""
    is_known = np.isfinite(costs)
    return np.where(is_known, costs, costs[is_known].max() if is_known.any() else 0)


def normalised(costs: Floats) -> Floats:
    """The logarithm of the distance from a floor that makes the costs most like a normal sample.

    This is Box and Cox's shifted transformation. It keeps a few bad individuals from swamping
    the differences among the good ones.
    """
    gaps = costs - costs.min()
    if not (usual := np.median(gaps[gaps > 0]) if gaps.any() else 0):
        return gaps
    logs = np.log(np.minimum(gaps / usual, 1e100) + np.array([[0.1], [0.3], [1], [3], [10], [100]]))
    return logs[np.argmin(np.log(logs.std(axis=1)) + logs.mean(axis=1))]


def clipped(costs: Floats) -> Floats:
    """From 0 to about 1, without bending the front. Only outliers are drawn in."""
    gaps = costs - costs.min()
    scaled = gaps / (np.quantile(gaps, 0.9) or gaps.max() or 1)
    return np.minimum(scaled, 1) + np.log(np.maximum(scaled, 1))


def constraint_columns(scored: Population) -> list[Floats]:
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
    reference = high + np.maximum(0.5 * (high - low), 0.4)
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
