"""Noisy objectives. The leaders are judged on repeats, so that a lucky score does not last.

Each generation ends with repeats of the leaders, whose scores become the mean of those repeats. The
score that made one a leader is left out of its mean, since luck is why it was chosen.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from evolve.arrays import Arrays, Floats, Indices
from evolve.ga.method import Context, Method, Offspring, Population, from_arrays, widened
from evolve.ga.ranking import Scores
from evolve.ga.results import Best, Generation

REPEATED_SHARE = 0.25
MOST_ESTIMATES = 100
COST_MARGIN = 4  # standard errors: of the many that are tried, some will be lucky by two or three
CONSTRAINT_MARGIN = 1.645  # standard errors by which a constraint must be met: 95%, one-sided
TARGET_MARGIN = 2  # standard errors by which `stop.value` must be reached
LEAST_REPEATS = 5  # before a mean can end the search, or vouch for a noisy constraint
SETTLED_REPEATS = 5  # of the best so far, for each that a challenger needs, up to `LEAST_REPEATS`


@dataclass(frozen=True)
class Estimates:
    """A row for each individual that was repeated. The columns are its cost and its constraints."""

    genotypes: Floats
    counts: Floats
    means: Floats
    squares: Floats  # the sums of squared deviations from the means

    def take(self, indices: Indices) -> "Estimates":
        return Estimates(*(array[indices] for array in vars(self).values()))

    def including(self, genotypes: Floats, samples: Floats) -> "tuple[Estimates, list[int]]":
        """With one more sample of each, by Welford's update, and the rows that took them."""
        rows = {genotype.tobytes(): row for row, genotype in enumerate(self.genotypes)}
        taken = [rows.setdefault(genotype.tobytes(), len(rows)) for genotype in genotypes]
        added, width = len(rows) - len(self.counts), max(samples.shape[1], self.means.shape[1])
        known = np.pad(self.genotypes, [(0, added), (0, 0)])
        counts = np.pad(self.counts, (0, added))
        means, squares = (
            np.pad(array, [(0, added), (0, width - array.shape[1])])
            for array in (self.means, self.squares)
        )
        known[taken] = genotypes
        for row, sample in zip(taken, widened(samples, width), strict=True):
            counts[row] += 1
            deviations = sample - means[row]
            means[row] += deviations / counts[row]
            squares[row] += deviations * (sample - means[row])
        return Estimates(known, counts, means, squares), taken

    @property
    def variances(self) -> Floats:
        """Of one sample. All individuals are taken to be equally noisy."""
        return np.array([column.sum() for column in self.squares.T]) / max(
            1, (self.counts - 1).sum()
        )

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.variances / self.counts[:, None])

    @property
    def violations(self) -> Floats:
        return _violations_with_margin(self.means[:, 1:], self.errors[:, 1:])

    def best_first(self) -> Indices:
        """Standard errors are added, so that the best needs evidence.

        They say nothing of rare luck, so one repeat cannot unseat a best that has lasted, which
        is in the first row. While the best changes quickly, one is enough.
        """
        needed = min(LEAST_REPEATS, self.counts[:1].sum() // SETTLED_REPEATS)
        is_unproven = self.counts < (LEAST_REPEATS if self.variances[1:].any() else needed)
        costs = self.means[:, 0] + COST_MARGIN * self.errors[:, 0]
        return np.lexsort((costs, is_unproven, self.violations))


@dataclass(frozen=True)
class Incumbent:
    """The best of the individuals that the last generation repeated."""

    from_end: int  # of that generation, where `require` may have left some children out
    cost: float
    violation: float
    repeats: int
    standard_error: float


@dataclass(frozen=True)
class ResamplingState:
    inner: Any
    estimates: Estimates  # the best first
    incumbent: Incumbent | None


@dataclass(frozen=True)
class WithRepeats(Offspring):
    children: Offspring  # which come first among the genotypes


class Resampling(Method[ResamplingState]):
    """Any other method, made fit for noise."""

    repeats_individuals = True

    def __init__(self, method: Method[Any]) -> None:
        self._method = method

    def ask(self, state: ResamplingState | None, context: Context, rng: Generator) -> WithRepeats:
        in_flight = [getattr(offspring, "children", offspring) for offspring in context.in_flight]
        children = self._method.ask(
            state and state.inner, replace(context, in_flight=in_flight), rng
        )
        repeats = children.genotypes[:0]
        if state:
            population = self.population(state).sorted()
            leaders = population.genotypes[
                : max(2, round(REPEATED_SHARE * len(children.genotypes)))
            ]
            repeats = np.unique(np.vstack([state.estimates.genotypes[:1], leaders]), axis=0)
        return WithRepeats(np.vstack([children.genotypes, repeats]), children)

    def tell(
        self, state: ResamplingState | None, offspring: Offspring, scores: Scores
    ) -> ResamplingState:
        genotypes, everyone = offspring.genotypes, np.arange(len(offspring.genotypes))
        if isinstance(offspring, WithRepeats):
            children, own = offspring.children, everyone[: len(offspring.children.genotypes)]
        else:  # of those that it did not breed, each one's first score is no repeat
            own = np.sort(np.unique(genotypes, axis=0, return_index=True)[1])
            children = Offspring(genotypes[own])
        repeats = np.setdiff1d(everyone[np.isfinite(scores.costs[:, 0])], own)
        constraints = scores.costs[:, :0] if scores.constraints is None else scores.constraints
        earlier = (
            state.estimates
            if state
            else Estimates(genotypes[:0], np.zeros(0), *np.zeros((2, 0, 1)))
        )
        samples = np.hstack([scores.costs, constraints])[repeats]
        estimates, rows = earlier.including(genotypes[repeats], samples)

        spreads = np.sqrt(estimates.variances[1:])
        doubted = _violations_with_margin(widened(constraints, len(spreads)), spreads)
        scores = scores._replace(violations=np.maximum(scores.violations, doubted))
        if state and isinstance(offspring, WithRepeats):
            inner = self._method.tell(
                self._with_means(state.inner, estimates, rows), children, scores.take(own)
            )
        else:
            inner = self._method.tell(state and state.inner, children, scores.take(own))
            inner = self._with_means(inner, estimates, rows)
        ranking = estimates.best_first()
        incumbent = None
        if rows:
            row = next(row for row in ranking.tolist() if row in rows)
            cost, error = estimates.means[row, 0], estimates.errors[row, 0]
            count, violation = int(estimates.counts[row]), float(estimates.violations[row])
            incumbent = Incumbent(
                int(len(genotypes) - repeats[rows.index(row)]),
                float(cost),
                violation,
                count,
                float(error),
            )
        return ResamplingState(inner, estimates.take(ranking[:MOST_ESTIMATES]), incumbent)

    def population(self, state: ResamplingState) -> Population:
        return self._method.population(state.inner)

    def rescored(self, state: ResamplingState, scores: Scores) -> ResamplingState:
        return replace(state, inner=self._method.rescored(state.inner, scores))

    def best(
        self, state: ResamplingState | None, generation: Generation, earlier: Best | None
    ) -> Best | None:
        """Once there is a mean, no single score replaces it."""
        if not (incumbent := state and state.incumbent):
            return earlier if earlier and earlier.get("is_mean") else generation.better_of(earlier)
        values = [incumbent.cost * generation.signs[0]]
        evidence = incumbent.violation, incumbent.repeats, incumbent.standard_error
        best = with_mean(
            generation.individual(len(generation.rows) - incumbent.from_end), values, *evidence
        )
        if earlier and earlier["row"] == best["row"]:
            best["generation"], best["index"] = earlier["generation"], earlier["index"]
        return best

    def has_reached(self, best: Best, target: float, sign: float) -> bool:
        if (error := standard_error(best)) is None:
            return False
        return super().has_reached(best, target - sign * TARGET_MARGIN * error, sign)

    def load_state(self, arrays: Arrays) -> ResamplingState:
        return from_arrays(ResamplingState, arrays, inner=self._method.state_type)

    def load_offspring(self, arrays: Arrays) -> Offspring:
        prefix = "children."
        own = {
            name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
        }
        return WithRepeats(arrays["genotypes"], self._method.load_offspring(own))

    def _with_means(self, inner: Any, estimates: Estimates, rows: list[int]) -> Any:
        population = self._method.population(inner)
        costs, violations = population.costs.copy(), population.violations.copy()
        for row, violation in zip(rows, estimates.violations[rows], strict=True):
            is_member = (population.genotypes == estimates.genotypes[row]).all(axis=1)
            costs[is_member], violations[is_member] = estimates.means[row, 0], violation
        return self._method.rescored(inner, Scores(costs, violations))


def with_mean(
    best: Best, values: list[float], violation: float, repeats: int, error: float
) -> Best:
    """An objective's own metrics make way for the two that describe the mean."""
    evidence = {"repeats": repeats, "standard_error": error}
    own = {f"metrics.{n}" if n in evidence else n: metric for n, metric in best["metrics"].items()}
    metrics = {**own, **evidence}
    return {**best, "values": values, "violation": violation, "metrics": metrics, "is_mean": True}


def standard_error(best: Best) -> float | None:
    """None unless its value is the mean of enough repeats."""
    is_supported = best.get("is_mean") and float(best["metrics"]["repeats"]) >= LEAST_REPEATS
    return float(best["metrics"]["standard_error"]) if is_supported else None


def _violations_with_margin(constraints: Floats, errors: Floats) -> Floats:
    """An exact 0 gets no margin: it was clipped there, or stands for no constraint."""
    margins = np.where(constraints == 0, 0, CONSTRAINT_MARGIN * errors)
    return np.maximum(constraints + margins, 0).sum(axis=1)
