"""Sequential quadratic programming on the real genes, after Nocedal and Wright's chapter 18.

Children alternate between small steps along each gene, which give the slopes of the cost and of
each constraint, and ever shorter steps towards the minimum of a quadratic model within the
linearised constraints. That finds a smooth optimum to full precision, and is the only operator that
can follow a constraint as thin as an equality. It starts from each new best. In between it starts
anywhere, or a step away in a discrete gene, which often pays only once the reals have followed.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.ranking import is_no_worse

MOST_AXES = 128
DIFFERENCE = 3e-9  # of a gene's range: about the square root of the rounding error
FIRST_CURVATURE = 1e-5  # low, since BFGS mends too low an estimate far sooner than too high a one
LONGEST_STEP, MOST_STEPS, MOST_TRIES = 0.3, 150, 6
COARSE_DIFFERENCE = 1e-3  # for scores that are rounded, as a program's six digits are
HURRIED_SHARE = 15.0
MIXED_SHARE, MIXED_FROM = 5.0, 200  # beside discrete genes, after so many evaluations
NEIGHBOUR_CHANCE, SECOND_STEP_CHANCE = 0.8, 0.2
GROWTH = 10  # of a step's length, from one to the next
INSIDE = 1e-9  # a step aims this far inside each constraint, as a share of a gene's range
THIN = 1e-3  # a constraint that is never met by more than this share of its range is an equality


@dataclass(frozen=True)
class Descent:
    """One run from a starting point. Its functions are the cost, and then each constraint."""

    point: Population  # one individual
    plan: Floats  # the genotypes to evaluate next, all of which must be told before it goes on
    told: Population  # of those
    hessian: Floats  # of the Lagrangian, as BFGS estimates it
    slopes: Floats | None = None  # functions, genes; None while the plan is to find them
    direction: Floats | None = None
    multipliers: Floats | None = None
    penalties: Floats | None = None  # of the merit function
    last_step: Floats | None = None
    last_slope: Floats | None = None  # of the Lagrangian, before that step
    length: float = 1.0  # the share of that direction that the plan goes
    tries: int = 0  # of lengths along this direction
    steps: int = 0
    is_from_best: bool = False
    difference: float = DIFFERENCE
    is_central: bool = False  # differences, which are more exact and cost twice as much
    gain: float = np.inf  # of a recent step


@dataclass(frozen=True)
class NewtonState:
    descent: Descent | None
    done_with: Population  # the best of all, as of the last descent's end
    ranges: Floats  # the lowest and the highest value seen of each constraint
    idle_until: int = 0  # evaluations of the search
    failures: int = 0  # descents in a row that found no new best


@dataclass(frozen=True)
class NewtonChildren(Offspring):
    start: Descent | None = None  # if they begin a descent


class QuasiNewton(Operator[NewtonState, NewtonChildren]):
    def suits(self) -> bool:
        spec, axes = self._spec, len(self._axes.reals)
        return spec.objectives == 1 and not spec.is_noisy and 1 <= axes <= MOST_AXES

    @property
    def longest_wait(self) -> float:
        """With few reals, a descent takes so few evaluations that it is worth making early."""
        return 35 + 20 * len(self._axes.reals)

    def usual_share(self, state: NewtonState | None, progress: Progress) -> float:
        """A descent pays only near its end, so one that leads, or soon will, is hurried along."""
        if progress.best.constraints.size:
            return 2.0
        if (self._population or 0) > 4 * len(self._axes.reals) + 8:
            return 0.0  # one step a generation is too slow beside the others
        if state is None:
            return HURRIED_SHARE
        if (descent := state.descent) and descent.is_from_best:
            behind = float(descent.point.costs[0, 0]) - float(progress.best.costs[0, 0])
            return HURRIED_SHARE if behind <= 10 * descent.gain else 0.2
        return MIXED_SHARE if len(self._axes.discrete) and progress.told > MIXED_FROM else 0.1

    def breed(self, state: NewtonState | None, turn: Turn) -> NewtonChildren | None:
        descent, progress = state.descent if state else None, turn.progress
        handed_out = sum(len(children.genotypes) for children in turn.in_flight)
        if descent:
            rest = descent.plan[len(descent.told) + handed_out :][: turn.count]
            return NewtonChildren(rest) if len(rest) else None
        if handed_out or (state and progress.told < state.idle_until):
            return None
        genotype, nobody = progress.best.genotypes.copy(), progress.best.take(slice(0))
        start = Descent(nobody, genotype, nobody, np.empty((0, 0)))
        if state is None or not is_no_worse(state.done_with.scores, progress.best.scores)[0]:
            start = self._measuring(replace(start, point=progress.best, is_from_best=True))
        elif len(self._axes.discrete) and turn.rng.random() < NEIGHBOUR_CHANCE:
            start = replace(start, plan=self._neighbour(genotype, turn.rng))
        else:
            genotype[0, self._axes.reals] = turn.rng.random(len(self._axes.reals))
        return NewtonChildren(start.plan[: turn.count], start)

    def learn(
        self,
        state: NewtonState | None,
        bred: NewtonChildren,
        children: Population,
        progress: Progress,
    ) -> NewtonState:
        everyone = progress.archive.followed_by(children)
        seen = everyone.constraints[np.isfinite(everyone.violations)]
        if state and state.ranges.shape[1] == seen.shape[1]:
            seen = np.vstack([seen, state.ranges])
        ranges = np.array([seen.min(axis=0, initial=np.inf), seen.max(axis=0, initial=-np.inf)])
        state = replace(state, ranges=ranges) if state else NewtonState(None, progress.best, ranges)
        if not (descent := bred.start or state.descent):
            return state
        descent = replace(descent, told=descent.told.followed_by(children))
        if len(descent.told) < len(descent.plan):
            return replace(state, descent=descent)
        with np.errstate(all="ignore"):
            following = self._advanced(descent, ranges)
            if following and not _is_hopeless(following, progress.best):
                return replace(state, descent=following)
        has_gained = not is_no_worse(state.done_with.scores, descent.point.scores).all()
        failures = 0 if has_gained and descent.steps > 1 else state.failures + 1
        rest = len(descent.plan) * 2 ** min(failures + 1, 6)
        if (progress.best.constraints.size or len(self._axes.discrete)) and descent.steps > 1:
            rest = 0  # both make many local optima, and descents are how to visit them
        return NewtonState(None, progress.best, ranges, progress.told + rest, failures)

    def _neighbour(self, genotype: Floats, rng: Generator) -> Floats:
        """In place: a step in one discrete gene, or now and then in two."""
        axes = self._axes
        count = min(1 + (rng.random() < SECOND_STEP_CHANCE), len(axes.discrete))
        for column in rng.choice(axes.discrete, (count, 1), replace=False):
            genotype[0, column] = axes.stepped(genotype, column, rng.choice([-1.0, 1.0], 1), rng)
        return axes.snap(genotype)

    def _advanced(self, descent: Descent, ranges: Floats) -> Descent | None:
        """The next stage, or None if the descent has ended."""
        if not len(descent.point):  # the random start has been evaluated
            is_usable = np.isfinite(descent.told.violations[0])
            return self._measuring(replace(descent, point=descent.told)) if is_usable else None
        if descent.told.constraints.shape[1] != descent.point.constraints.shape[1]:
            return None
        return self._aiming(descent, ranges) if descent.slopes is None else self._stepping(descent)

    def _measuring(self, descent: Descent) -> Descent:
        """Its plan becomes a small step along each gene, or one either way."""
        reals, point = self._axes.reals, descent.point
        plan = np.repeat(point.genotypes, len(reals), axis=0)
        inward = np.where(point.genotypes[0, reals] > 0.5, -1, 1) * descent.difference
        plan[np.arange(len(reals)), reals] += inward
        if descent.is_central:
            plan = np.vstack([plan, (2 * point.genotypes - plan).clip(0, 1)])
        return replace(descent, plan=plan, told=point.take(slice(0)), slopes=None)

    def _aiming(self, descent: Descent, ranges: Floats) -> Descent | None:
        reals, here = self._axes.reals, _functions(descent.point)[0]
        x, rows = descent.point.genotypes[0, reals], np.arange(len(reals))
        ahead = descent.told.take(rows)
        behind = descent.told.take(rows + len(x)) if descent.is_central else descent.point
        differences = (ahead.genotypes - behind.genotypes)[rows, reals]
        slopes = (_functions(ahead) - _functions(behind)).T / differences
        if descent.difference == DIFFERENCE and not descent.steps and _are_rounded(ahead.costs):
            return self._measuring(replace(descent, difference=COARSE_DIFFERENCE, is_central=True))
        if not np.isfinite(slopes).all() or not slopes.any():
            return None
        hessian = descent.hessian
        if not hessian.size:
            hessian = np.eye(len(x)) * (np.linalg.norm(slopes[0]) or 1) * FIRST_CURVATURE
        elif descent.last_step is not None and descent.multipliers is not None:
            change = slopes[0] + descent.multipliers @ slopes[1:] - descent.last_slope
            hessian = _bfgs_update(hessian, descent.last_step, change)
        is_thin = (ranges[0] > -THIN * ranges[1]) & (ranges[1] > 0)
        last = LONGEST_STEP if descent.last_step is None else abs(descent.last_step).max()
        longest = min(LONGEST_STEP, GROWTH * last)
        if not (solved := _quadratic_program(hessian, slopes, here[1:], x, is_thin, ranges[0])):
            return None
        direction, multipliers = solved
        penalties = 1.5 * abs(multipliers)
        if descent.penalties is not None:  # Powell's rule
            penalties = np.maximum(penalties, (penalties + descent.penalties) / 2)
        aimed = replace(descent, hessian=hessian, slopes=slopes, direction=direction, tries=0)
        length = min(1, longest / abs(direction).max())
        return self._trying(replace(aimed, multipliers=multipliers, penalties=penalties), length)

    def _trying(self, descent: Descent, length: float) -> Descent | None:
        assert descent.direction is not None
        if descent.tries == MOST_TRIES or not length * abs(descent.direction).max() > 1e-14:
            if descent.is_central or descent.steps < len(descent.direction):
                return None
            # Near the optimum, the slopes' own error may be all that is left.
            return self._measuring(replace(descent, is_central=True, last_step=None))
        plan, nobody = descent.point.genotypes.copy(), descent.told.take(slice(0))
        plan[:, self._axes.reals] += length * descent.direction
        return replace(
            descent, plan=plan.clip(0, 1), told=nobody, length=length, tries=descent.tries + 1
        )

    def _stepping(self, descent: Descent) -> Descent | None:
        assert descent.slopes is not None and descent.multipliers is not None

        def merit(individual: Population) -> float:
            total = individual.costs[0, 0] + individual.constraints[0].clip(0) @ descent.penalties
            return float(total) if np.isfinite(individual.violations[0]) else np.inf

        tried, before = merit(descent.told), merit(descent.point)
        slope = descent.slopes[0] @ descent.direction - (before - descent.point.costs[0, 0])
        hoped = descent.length * min(slope, 0)
        if not tried < before + 0.1 * hoped:  # go to the minimum of a parabola (eq. 3.58)
            share = np.nan_to_num(np.divide(-hoped, 2 * (tried - before - hoped)))
            return self._trying(descent, descent.length * float(np.clip(share, 0.05, 0.6)))
        point = descent.told
        is_settled = before - tried < 1e-13 * abs(before) and not point.violations[0]
        if is_settled or descent.steps >= MOST_STEPS:
            return None
        moved = replace(
            descent,
            point=point,
            last_step=(point.genotypes - descent.point.genotypes)[0, self._axes.reals],
            last_slope=descent.slopes[0] + descent.multipliers @ descent.slopes[1:],
            steps=descent.steps + 1,
            gain=max(before - tried, descent.gain / 2 if descent.steps else 0),
        )
        return self._measuring(moved)


def _is_hopeless(descent: Descent, best: Population) -> bool:
    """It is further behind the best than twice what it has lately gained, or expects to."""
    if descent.is_from_best or best.constraints.size or descent.steps < 2:
        return False
    if descent.slopes is None or descent.direction is None:
        return False
    hoped = max(descent.gain, -descent.slopes[0] @ descent.direction)
    return bool(descent.point.costs[0, 0] - best.costs[0, 0] > 2 * hoped)


def _are_rounded(costs: Floats) -> bool:
    """To single precision, or to 8 digits or fewer."""
    return all(cost in (float(np.float32(cost)), float(f"{cost:.8g}")) for cost in costs.flat)


def _functions(population: Population) -> Floats:
    return np.hstack([population.costs, population.constraints])


def _bfgs_update(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """With Powell's damping, which keeps it positive definite (procedure 18.2)."""
    image = hessian @ step
    curvature = step @ image
    if step @ change < 0.2 * curvature:
        share = 0.8 * curvature / (curvature - step @ change)
        change = share * change + (1 - share) * image
    return hessian - np.outer(image, image) / curvature + np.outer(change, change) / (step @ change)


def _quadratic_program(
    hessian: Floats, slopes: Floats, constraints: Floats, x: Floats, is_thin: Floats, lowest: Floats
) -> tuple[Floats, Floats] | None:
    """The step and the constraints' multipliers, by Lawson and Hanson's least-distance method.

    An equality written as |h| - tolerance shows only one of its sides at a time, so a step may not
    go further past a thin constraint's boundary than anyone has been.
    """
    from scipy.optimize import nnls

    try:
        inverse_factor = np.linalg.inv(np.linalg.cholesky(hessian))
    except np.linalg.LinAlgError:
        return None
    norms = np.linalg.norm(slopes[1:], axis=1)
    varies, is_thin = norms > 0, is_thin & (norms > 0)
    normals, identity = slopes[1:] / np.where(varies, norms, 1)[:, None], np.eye(len(x))
    rows = np.vstack([normals[varies], -normals[is_thin], identity, -identity])
    free_step = -inverse_factor.T @ (inverse_factor @ slopes[0])
    scaled = rows @ inverse_factor.T
    for share in (1, 0.3, 0.05):  # of the violations to be mended, if all cannot be
        values = np.where(constraints > 0, share * constraints, constraints)
        room = -values[varies] / norms[varies] - INSIDE
        depth = (values - np.minimum(lowest, 0))[is_thin] / norms[is_thin] + 2 * INSIDE
        excess = rows @ free_step - np.concatenate([room, depth, 1 - x, x])
        size = max(np.max(excess / np.linalg.norm(scaled, axis=1)), 1e-300)
        system = np.vstack([-scaled.T, excess / size])
        if not np.isfinite(system).all():
            return None
        try:
            weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=20 * len(rows))
        except (RuntimeError, np.linalg.LinAlgError):
            continue
        if (slack := 1 - system[-1] @ weights) > 1e-11:
            forces, multipliers = size * weights / slack, np.zeros(len(constraints))
            multipliers[varies] = forces[: varies.sum()]
            multipliers[is_thin] -= forces[varies.sum() :][: is_thin.sum()]
            step = free_step - inverse_factor.T @ (scaled.T @ forces)
            return step, multipliers / np.where(varies, norms, 1)
    return None
