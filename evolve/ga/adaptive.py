"""The default method: several operators, which earn their share of the children by their success.

After a few spread-out individuals, Gaussian processes choose every child while evaluations are few.
Then the operators that suit the space take turns. Each gets a usual share, and more for as long as
it is the one that improves the best (probability matching: Goldberg, 1990; Fialho et al., 2010).
Nothing here knows the budget.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evolve.arrays import Floats
from evolve.ga.axes import Axes
from evolve.ga.covariance import Covariance, CovarianceChildren, CovarianceState
from evolve.ga.differential import Differential, DifferentialChildren, DifferentialState
from evolve.ga.guided import Guided, GuidedChildren, GuidedState
from evolve.ga.local_moves import LocalMoves, MovedChildren, MovesState
from evolve.ga.method import Context, Method, MethodSettings, Offspring, Population, ProblemSpec
from evolve.ga.nsga import Nsga, NsgaChildren, NsgaState
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.quasi_newton import NewtonChildren, NewtonState, QuasiNewton
from evolve.ga.ranking import Scores, best_first

OPERATORS: dict[str, type[Operator[Any, Any]]] = {
    "guided": Guided,
    "newton": QuasiNewton,
    "covariance": Covariance,
    "moves": LocalMoves,
    "differential": Differential,
    "nsga": Nsga,
}
LATER_ARCHIVE = 40  # the best that are kept once no operator wants the rest
NOISY_POPULATION = 8  # at least, so that repeats stay a small share of each generation
CREDIT_EVALUATIONS = 150  # over which an operator's success is forgotten, by a factor of e
EARNED_WEIGHT = 20  # of success, against the usual shares
MOST_SAMPLES = 20_000  # that are drawn in search of individuals that `require` allows


class AdaptiveSettings(MethodSettings):
    method: Literal["adaptive"] = "adaptive"
    population: int | None = Field(None, ge=1, le=1_000_000)
    """Individuals in a generation, which is how many can run at once. By default, 1 to about 20."""

    def build(self, spec: ProblemSpec) -> "Adaptive":
        return Adaptive(self.population or spec.usual_population, spec)


@dataclass(frozen=True)
class Credit:
    """For each of `OPERATORS`. The first two fade as the search goes on."""

    rewards: Floats
    evaluations: Floats
    due: Floats  # when its turn comes: each child delays it by 1 over its share (stride scheduling)
    usual_gain: float = 0.0  # the size of a recent improvement of the best


@dataclass(frozen=True)
class AdaptiveState:
    progress: Progress
    credit: Credit
    guided: GuidedState | None = None
    newton: NewtonState | None = None
    covariance: CovarianceState | None = None
    moves: MovesState | None = None
    differential: DifferentialState | None = None
    nsga: NsgaState | None = None


@dataclass(frozen=True)
class AdaptiveOffspring(Offspring):
    """The genotypes are those of each operator in this order, and then any random ones."""

    guided: GuidedChildren | None = None
    newton: NewtonChildren | None = None
    covariance: CovarianceChildren | None = None
    moves: MovedChildren | None = None
    differential: DifferentialChildren | None = None
    nsga: NsgaChildren | None = None


class Adaptive(Method[AdaptiveState]):
    state_type, offspring_type = AdaptiveState, AdaptiveOffspring

    def __init__(self, population: int | None, spec: ProblemSpec) -> None:
        self._population = population or (NOISY_POPULATION if spec.is_noisy else None)
        self._spec, self._axes = spec, Axes(spec.space)
        self.patience_evaluations = 0 if self._population else 10 + min(self._axes.free, 50)
        every = {name: kind(spec, self._axes, self._population) for name, kind in OPERATORS.items()}
        self._operators = {
            name: own for name, own in every.items() if self._axes.free and own.suits()
        }
        head_start = max((own.head_start for own in self._operators.values()), default=0)
        self._first_turns = {
            name: min(head_start, own.longest_wait) for name, own in self._operators.items()
        }

    def ask(self, state: AdaptiveState | None, context: Context, rng: Generator) -> Offspring:
        if state is None:
            return Offspring(self._first_individuals(context, rng))
        parts: dict[str, Any] = {}
        room = self._population
        for name in self._in_turn(state, context):
            in_flight = [own for other in context.in_flight if (own := getattr(other, name, None))]
            turn = Turn(state.progress, room, in_flight, context, rng)
            with np.errstate(all="ignore"):  # costs near the largest float overflow in the models
                children = self._operators[name].breed(getattr(state, name), turn)
            if children:
                parts[name] = children
                if room is None or not (room := room - len(children.genotypes)):
                    break
        genotypes = [parts[name].genotypes for name in OPERATORS if name in parts]
        if room or not parts or context.idle_generations > 3:
            bred = np.vstack([context.starts[:0], *genotypes])
            genotypes.append(self._spread_out(room or 4, bred, context, rng))
        return AdaptiveOffspring(
            genotypes[0] if len(genotypes) == 1 else np.vstack(genotypes), **parts
        )

    def tell(
        self, state: AdaptiveState | None, offspring: Offspring, scores: Scores
    ) -> AdaptiveState:
        children = Population.of(offspring, scores)
        progress = self._progressed(state, children, scores.stopped)
        if state is None:
            return AdaptiveState(progress, Credit(*np.zeros((3, len(OPERATORS)))))
        learned, counts, gains, first = {}, np.zeros(len(OPERATORS)), np.zeros(len(OPERATORS)), 0
        for index, name in enumerate(OPERATORS):
            if bred := getattr(offspring, name, None):
                own = children.take(slice(first, first := first + len(bred.genotypes)))
                with np.errstate(all="ignore"):
                    learn = self._operators[name].learn
                    learned[name] = learn(getattr(state, name), bred, own, progress)
                counts[index] = len(own)
                if progress.best is not state.progress.best:
                    gains[index] = _gain(state.progress.best, own)
        return replace(
            state, progress=progress, credit=self._credited(state, counts, gains), **learned
        )

    def population(self, state: AdaptiveState) -> Population:
        archive = state.progress.archive
        return archive.followed_by(state.differential.population) if state.differential else archive

    def rescored(self, state: AdaptiveState, scores: Scores) -> AdaptiveState:
        everyone = replace(self.population(state), costs=scores.costs, violations=scores.violations)
        archive, members = (
            everyone.take(part)
            for part in np.split(np.arange(len(everyone)), [len(state.progress.archive)])
        )
        progress = replace(state.progress, archive=archive, best=archive.sorted().take(slice(1)))
        differential = state.differential and replace(state.differential, population=members)
        return replace(state, progress=progress, differential=differential)

    def _first_individuals(self, context: Context, rng: Generator) -> Floats:
        """The user's starts, the centre of the space, and a Latin hypercube."""
        axes, starts = self._axes, context.starts
        usual = min(axes.free + 2, 12) if "guided" in self._operators else 10 + min(axes.free, 50)
        count = (self._population or usual) if axes.free else 1
        if context.generation == 0 and len(starts) < count:
            centre = axes.sample(1, rng)
            centre[:, np.flatnonzero(axes.levels > 2)] = 0.5
            starts = np.vstack([starts, context.wanted(axes.snap(centre), starts)])
        return np.vstack(
            [starts, self._spread_out(max(0, count - len(starts)), starts, context, rng)]
        )

    def _spread_out(self, count: int, besides: Floats, context: Context, rng: Generator) -> Floats:
        """A Latin hypercube, with other new individuals in place of any that are not wanted."""
        drawn = self._axes.sample(count, rng, is_for_model="guided" in self._operators)
        found, size = context.wanted(drawn, besides), 4 * count
        most = MOST_SAMPLES if self._spec.require and not context.idle_generations else 16 * count
        while len(found) < count and size <= max(most, 4 * count):
            more, taken = self._axes.sample(size, rng), np.vstack([besides, found])
            found = np.vstack([found, context.wanted(more, taken, count - len(found))])
            size *= 4
        return found if len(found) else drawn

    def _in_turn(self, state: AdaptiveState, context: Context) -> list[str]:
        """The operators, starting with the one whose turn it is."""
        shares, due = self._shares(state), state.credit.due.copy()
        for offspring in context.in_flight:
            for index, name in enumerate(OPERATORS):
                if shares[index] and (bred := getattr(offspring, name, None)):
                    due[index] += len(bred.genotypes) / shares[index]
        names = list(OPERATORS)
        return [names[index] for index in np.argsort(due, kind="stable").tolist() if shares[index]]

    def _shares(self, state: AdaptiveState) -> Floats:
        progress, credit, usual = state.progress, state.credit, np.zeros(len(OPERATORS))
        for index, name in enumerate(OPERATORS):
            if progress.spent >= self._first_turns.get(name, np.inf):
                usual[index] = self._operators[name].usual_share(getattr(state, name), progress)
        success = credit.rewards / (credit.evaluations + 10)
        weights = usual + EARNED_WEIGHT * success * (usual > 0)
        return weights / (weights.sum() or 1)

    def _credited(self, state: AdaptiveState, counts: Floats, gains: Floats) -> Credit:
        """A reward is from 0 to 1: a half for an improvement of the usual size."""
        credit, shares = state.credit, self._shares(state)
        usual, kept = credit.usual_gain, np.exp(-counts.sum() / CREDIT_EVALUATIONS)
        rewards = kept * credit.rewards
        if gain := float(gains.max()):
            rewards += gains / (gains + (usual or gain))
            usual = usual**0.7 * gain**0.3 if usual else gain
        due = credit.due + counts / np.maximum(shares, 1e-3)
        # An operator that has had nothing to offer does not save up its turns.
        if counts.any():
            due = np.maximum(due, credit.due[counts > 0].min())
        return Credit(rewards, kept * credit.evaluations + counts, due, usual)

    def _progressed(
        self, state: AdaptiveState | None, children: Population, stopped: int
    ) -> Progress:
        told, order = (
            len(children) + (state.progress.told if state else 0),
            best_first(children.scores),
        )
        best = children.take(order[:1])
        if state and not _gain(state.progress.best, best):
            best = state.progress.best
        keeps_everyone = any(
            own.wants_everyone(getattr(state, name, None), told)
            for name, own in self._operators.items()
        )
        kept = children if keeps_everyone else children.take(order[:LATER_ARCHIVE])
        archive = state.progress.archive.followed_by(kept) if state else kept
        if not keeps_everyone:
            archive = archive.take(best_first(archive.scores)[:LATER_ARCHIVE])
        return Progress(archive, best, told, stopped + (state.progress.stopped if state else 0))


def _gain(best: Population, children: Population) -> float:
    """How far the best of the children improves on the best: in violation, or else in cost."""
    leader = best_first(children.scores)[0] if len(children) > 1 else 0
    before, after = float(best.violations[0]), float(children.violations[leader])
    if before == after:
        before, after = float(best.costs[0, 0]), float(children.costs[leader, 0])
    return min(before - after, 1e300) if after < before else 0.0
