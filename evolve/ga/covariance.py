"""Covariance matrix adaptation. The numbers are those of the equations in Hansen's tutorial (2016).

With many genes the matrix is diagonal (Ros and Hansen, 2008). While a quadratic ranks the recent
children well, only the most promising samples are evaluated, and the quadratic ranks the rest; its
minimum is one of the samples (Hansen's lq-CMA-ES, 2019). A restart has more samples than the last.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.quadratic import Quadratic, most_terms
from evolve.ga.ranking import best_first

MOST_FULL_AXES = 40
MARGIN = 0.02  # samples this far past a bound lie on it, and further ones are reflected
FIRST_STEP, RESTART_STEP, LARGEST_GROWTH = 0.05, 0.2, 16
TRUSTED_AGREEMENT = 0.85  # Kendall's tau, above which the quadratic ranks the samples
MODELLED_EVALUATIONS = 20_000  # a longer history is a sign of a cheap objective
TRUSTED_COUNT = 2  # samples evaluated for an update, while the quadratic is trusted


@dataclass(frozen=True)
class Distribution:
    mean: Floats
    step: float
    covariance: Floats  # or its diagonal
    factor: Floats  # Cholesky's, which serves as well as the square root (Krause et al., 2016)
    inverse_factor: Floats
    step_path: Floats
    covariance_path: Floats
    restart: int
    age: int = 0  # updates since the restart

    @property
    def is_full(self) -> bool:
        return self.covariance.ndim == 2

    @property
    def width(self) -> float:
        """The largest standard deviation along a gene."""
        return self.step * math.sqrt(self.covariance.max())

    def from_unit(self, z: Floats) -> Floats:
        return z @ self.factor.T if self.is_full else z * self.factor

    def to_unit(self, y: Floats) -> Floats:
        return y @ self.inverse_factor.T if self.is_full else y * self.inverse_factor


@dataclass(frozen=True)
class CovarianceState:
    distribution: Distribution
    recent: Population  # what the quadratic is fitted to
    waiting: Population  # evaluated samples, too few for an update so far
    waiting_samples: Floats
    best_costs: Floats  # of the latest updates
    predictor: Quadratic | None = None  # in the distribution's unit coordinates, if it is trusted
    has_converged: bool = False


@dataclass(frozen=True)
class CovarianceChildren(Offspring):
    samples: Floats  # theirs first, and then any that the quadratic is to rank
    restart: int
    first: Distribution | None = None  # of a restart


class _Rates(NamedTuple):
    weights: Floats
    parents: float  # their effective number
    step_path: float
    damping: float
    covariance_path: float
    rank_one: float
    rank_many: float


class Covariance(Operator[CovarianceState, CovarianceChildren]):
    def suits(self) -> bool:
        many_valued = np.count_nonzero(self._axes.levels[self._axes.ordered] > 2)
        return self._spec.objectives == 1 and int(many_valued) >= 2

    def usual_share(self, state: CovarianceState | None, progress: Progress) -> float:
        return self._share

    @cached_property
    def _share(self) -> float:
        axes = self._axes
        return 0.1 + 0.9 * int(np.count_nonzero(axes.levels > 20)) / axes.free

    def breed(self, state: CovarianceState | None, turn: Turn) -> CovarianceChildren:
        first, predictor, rng = None, None, turn.rng
        if state and not state.has_converged:
            distribution, predictor = state.distribution, state.predictor
        else:
            started = [own.first for own in turn.in_flight if own.first]
            distribution = first = started[0] if started else self._start(state, turn)
        size = self._size(distribution.restart)
        count = turn.count or (
            TRUSTED_COUNT if predictor else size - len(state.waiting if state and not first else ())
        )
        z = rng.standard_normal((max(size, count), len(distribution.mean)))
        if predictor and (minimum := predictor.minimum()) is not None and not turn.in_flight:
            z[0] = minimum * min(1, 1000 / (np.linalg.norm(minimum) or 1))
        samples = distribution.mean + distribution.step * distribution.from_unit(z)
        genotypes = self._genotypes(samples, turn.progress)
        if predictor:
            predicted = predictor.predict(self._unit_points(distribution, genotypes))
            order = np.lexsort((predicted, ~turn.context.is_wanted(genotypes)))
            return CovarianceChildren(
                genotypes[order[:count]], samples[order], distribution.restart
            )
        return CovarianceChildren(genotypes[:count], samples[:count], distribution.restart, first)

    def learn(
        self,
        state: CovarianceState | None,
        bred: CovarianceChildren,
        children: Population,
        progress: Progress,
    ) -> CovarianceState:
        if bred.first and (state is None or bred.restart > state.distribution.restart):
            nobody = children.take(slice(0))
            recent = (
                nobody if state else progress.archive.sorted().take(slice(self._memory, None, -1))
            )
            state = CovarianceState(bred.first, recent, nobody, bred.samples[:0], np.empty(0))
        assert state
        if bred.restart < state.distribution.restart or state.has_converged:
            return state
        distribution, recent = state.distribution, state.recent
        is_modelled = self._memory > 0 and progress.told < MODELLED_EVALUATIONS
        if is_modelled:
            recent = recent.followed_by(children).take(slice(-self._memory, None))
        waiting, samples = children, bred.samples[: len(children)]
        if len(state.waiting):
            waiting = state.waiting.followed_by(children)
            samples = np.vstack([state.waiting_samples, samples])
        state = replace(
            state, recent=recent, waiting=waiting, waiting_samples=samples, predictor=None
        )
        order = best_first(waiting.scores)
        model = self._trusted_model(distribution, recent) if is_modelled else None
        if model and len(bred.samples) > len(children):
            points = self._unit_points(distribution, self._genotypes(bred.samples, progress))
            ranked = bred.samples[np.argsort(model.predict(points), kind="stable")]
        elif len(waiting) >= self._size(distribution.restart):
            ranked = samples.take(order, axis=0)
        else:
            return state
        updated = self._updated(distribution, ranked)
        best = waiting.violations[order[0]] + waiting.costs[order[0], 0]
        costs = np.append(state.best_costs[-self._patience :], best)
        predictor = model and _rebased(model, distribution, updated)
        state = CovarianceState(
            updated, recent, waiting.take(slice(0)), samples[:0], costs, predictor
        )
        return replace(state, has_converged=self._has_converged(state, progress))

    def _size(self, restart: int) -> int:
        usual = 4 + int(3 * math.log(len(self._axes.ordered)))  # eq. 48
        return usual * min(2 ** min(restart, 9), LARGEST_GROWTH)

    @property
    def _memory(self) -> int:
        axes = len(self._axes.ordered)
        return 2 * most_terms(axes) if axes <= MOST_FULL_AXES and not self._spec.is_noisy else 0

    @property
    def _patience(self) -> int:
        return 20 + 3 * len(self._axes.ordered)

    def _start(self, state: CovarianceState | None, turn: Turn) -> Distribution:
        """The first is at the best individual, as wide as the leaders lie apart."""
        ordered, axes = self._axes.ordered, len(self._axes.ordered)
        mean, step = turn.rng.uniform(0.1, 0.9, axes), RESTART_STEP
        if state is None:
            leaders = turn.progress.archive.sorted().genotypes[: 2 * axes, ordered]
            mean = leaders[0] if turn.progress.told > 3 * axes else leaders.mean(axis=0)
            step = float(np.clip(np.sqrt(np.mean((leaders - mean) ** 2)), FIRST_STEP, RESTART_STEP))
        identity, no_path = (
            np.eye(axes) if axes <= MOST_FULL_AXES else np.ones(axes),
            np.zeros(axes),
        )
        restart = state.distribution.restart + 1 if state else 0
        return Distribution(mean, step, identity, identity, identity, no_path, no_path, restart)

    def _genotypes(self, samples: Floats, progress: Progress) -> Floats:
        """Choices and orders are those of the best individual."""
        if samples.min() < 0 or samples.max() > 1:
            span = 1 + 2 * MARGIN
            samples = (span - abs((samples + MARGIN) % (2 * span) - span) - MARGIN).clip(0, 1)
        if len(self._axes.reals) == self._axes.width:
            return samples
        genotypes = np.repeat(progress.best.genotypes, len(samples), axis=0)
        genotypes[:, self._axes.ordered] = samples
        return self._axes.snap(genotypes)

    def _unit_points(self, distribution: Distribution, genotypes: Floats) -> Floats:
        return distribution.to_unit(
            (genotypes[:, self._axes.ordered] - distribution.mean) / distribution.step
        )

    def _trusted_model(self, distribution: Distribution, recent: Population) -> Quadratic | None:
        """It is fitted to the better three quarters, and judged on the latest."""
        if len(recent) < len(distribution.mean) + 5 or recent.violations[-20:].any():
            return None
        points, costs = self._unit_points(distribution, recent.genotypes), recent.costs[:, 0]
        order = best_first(recent.scores)[: np.count_nonzero(recent.violations == 0)]
        fitted = order[: max(3 * len(order) // 4, round(1.1 * most_terms(points.shape[1])) + 1)]
        if not 0 < np.ptp(costs[fitted]) < 1e100 or abs(points).max() > 1e50:
            return None
        model = Quadratic.fit(points[fitted], costs[fitted], np.linspace(20, 1, len(fitted)) ** 0.5)
        latest = slice(-max(15, self._size(distribution.restart)), None)
        predicted, actual = model.predict(points[latest]), costs[latest]
        agreement = np.sign(predicted - predicted[:, None]) * np.sign(actual - actual[:, None])
        return model if agreement.sum() >= TRUSTED_AGREEMENT * np.count_nonzero(agreement) else None

    def _updated(self, old: Distribution, ranked: Floats) -> Distribution:
        axes, is_full = len(old.mean), old.is_full
        rates = _rates(axes, len(ranked), is_full)
        y = (ranked - old.mean) / old.step
        z = old.to_unit(y)
        # Samples from a quadratic or an older distribution are shortened (Hansen, 2011).
        norms = np.sqrt(np.einsum("ij,ij->i", z, z)) + 1e-300
        shortening = np.minimum(1, (math.sqrt(axes) + 2 * axes / (axes + 2)) / norms)
        parents = rates.weights.clip(0) * shortening
        shift, unit_shift = parents @ y, parents @ z  # eq. 41

        def accumulated(path: Floats, rate: float, latest: Floats) -> Floats:
            return (1 - rate) * path + math.sqrt(rate * (2 - rate) * rates.parents) * latest

        step_path = accumulated(old.step_path, rates.step_path, unit_shift)  # eq. 43
        length = np.linalg.norm(step_path) / (
            math.sqrt(axes) * (1 - 1 / (4 * axes) + 1 / (21 * axes**2))
        )
        step = old.step * math.exp(min(1, rates.step_path / rates.damping * (length - 1)))  # eq. 44
        warmed = math.sqrt(1 - (1 - rates.step_path) ** (2 * old.age + 2))
        is_steady = length / warmed < 1.4 + 2 / (axes + 1)
        path = accumulated(old.covariance_path, rates.covariance_path, is_steady * shift)  # eq. 45
        weights = rates.weights * np.where(
            rates.weights < 0, axes / norms**2, shortening**2
        )  # eq. 46
        kept = 1 - rates.rank_one - rates.rank_many * rates.weights.sum()
        rank_one, rank_many = (
            (np.outer(path, path), (y.T * weights) @ y) if is_full else (path**2, weights @ y**2)
        )
        covariance = (
            kept * old.covariance + rates.rank_one * rank_one + rates.rank_many * rank_many
        )  # eq. 47
        covariance = self._with_room_for_integers(covariance, step)
        factor, inverse = _factors(covariance)
        mean = old.mean + old.step * shift  # eq. 42
        return Distribution(
            mean, step, covariance, factor, inverse, step_path, path, old.restart, old.age + 1
        )

    def _with_room_for_integers(self, covariance: Floats, step: float) -> Floats:
        """Each stays wide enough to reach its next value now and then (Marty et al., 2024)."""
        if not len(self._axes.discrete):
            return covariance
        least = (
            min(0.2, 2.5 / len(covariance)) / self._axes.levels[self._axes.ordered] / step
        ) ** 2
        if covariance.ndim == 1:
            return np.maximum(covariance, least)
        return covariance + np.diag(np.maximum(least - covariance.diagonal(), 0))

    def _has_converged(self, state: CovarianceState, progress: Progress) -> bool:
        distribution, costs = state.distribution, state.best_costs
        if not 1e-14 < distribution.width < 10 or not 1e-100 < distribution.step < 1e100:
            return True
        if len(costs) < 10 or not np.isfinite(costs[-10:]).all():
            return len(costs) > self._patience
        behind = costs[-10:].min() - progress.best.violations[0] - progress.best.costs[0, 0]
        if np.ptp(costs[-10:]) <= max(1e-13 * abs(costs[-1]), 0.003 * behind):
            return True
        earlier, later = np.array_split(costs, 2)
        is_old = distribution.age > 3 * self._patience
        return is_old and bool(
            np.median(later) >= np.median(earlier) and later.min() >= earlier.min()
        )


def _factors(covariance: Floats) -> tuple[Floats, Floats]:
    """Cholesky's factor and its inverse. Rounding must not make the matrix singular."""
    least = 1e-14 * covariance.max()
    if covariance.ndim == 1:
        lengths = np.sqrt(np.maximum(covariance, least))
        return lengths, 1 / lengths
    identity = np.eye(len(covariance))
    try:
        factor = np.linalg.cholesky(covariance + least * identity)
    except np.linalg.LinAlgError:
        factor = np.sqrt(np.maximum(covariance.diagonal(), least)) * identity
    return factor, np.linalg.inv(factor)


def _rebased(model: Quadratic, old: Distribution, new: Distribution) -> Quadratic:
    """The same function, of the new distribution's unit coordinates."""
    origin = old.to_unit((new.mean - old.mean) / old.step)
    return model.substituted(
        origin, old.to_unit(new.from_unit(np.eye(len(origin))) * new.step / old.step)
    )


@cache
def _rates(axes: int, size: int, is_full: bool) -> _Rates:
    raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))  # eq. 49
    better, worse = raw[raw > 0], raw[raw < 0]
    parents, losers = (part.sum() ** 2 / (part**2).sum() for part in (better, worse))
    step_path = (parents + 2) / (axes + parents + 5)  # eq. 55
    damping = 1 + 2 * max(0, math.sqrt((parents - 1) / (axes + 1)) - 1) + step_path
    covariance_path = (4 + parents / axes) / (axes + 4 + 2 * parents / axes)  # eq. 56
    rank_one = 2 / ((axes + 1.3) ** 2 + parents)  # eq. 57
    rank_many = 2 * (parents - 1.75 + 1 / parents) / ((axes + 2) ** 2 + parents)  # eq. 58
    if not is_full:  # a diagonal has fewer entries to learn
        rank_one, rank_many = rank_one * (axes + 2) / 3, rank_many * (axes + 2) / 3
        covariance_path = (1 + 1 / axes + parents / axes) / (
            axes**0.5 + 1 / axes + 2 * parents / axes
        )
    rank_many = min(rank_many, 1 - rank_one)
    limits = 1 + rank_one / rank_many, 1 + 2 * losers / (parents + 2)  # eqs. 50 and 51
    negative = min(*limits, (1 - rank_one - rank_many) / (axes * rank_many))  # eq. 52
    weights = np.where(raw > 0, raw / better.sum(), negative * raw / -worse.sum())  # eq. 53
    return _Rates(weights, parents, step_path, damping, covariance_path, rank_one, rank_many)
