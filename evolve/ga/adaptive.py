"""The default method: a differential GA that tunes itself, screens its children, and restarts.

    method = AdaptiveSettings().build(Task(space, objectives=1, fitness=None))
    state = {}
    for generation in range(100):
        brood = method.ask(state, np.random.default_rng([seed, generation]))
        state = method.tell(state, brood, score(space.decode(brood["genotypes"])))

The step and crossover rates follow Tanabe and Fukunaga's success history (SHADE). Nothing here
knows the budget: a small population converges early, and restarts use whatever time is left.
"""

from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field

from evolve.arrays import Arrays, Floats
from evolve.ga.axes import Axes
from evolve.ga.method import Method, MethodSettings, Task
from evolve.ga.nsga import Nsga
from evolve.ga.ranking import Scores, best_first, is_no_worse
from evolve.ga.real_operators import differential_steps, keep_inside, principal_axes
from evolve.ga.screening import Screen

LEADING_SHARE = 0.25  # children are drawn towards one of these
DISCRETE_MUTATION = 0.2
CANDIDATES = 10  # bred for each child that is evaluated, when screening
MAX_CANDIDATES = 1000
THINNING_EVALUATIONS = 10_000  # after each such stretch, fewer generations are screened
LONGEST_AXES_PERIOD = 10
GROWTH, MAX_GROWTH = 1.3, 8  # of the population, at each restart and in all
NEARBY = 0.15  # the spread of a restart around the record
FIRST_RATES = np.tile([0.5, 0.7], (5, 1))  # five memories of the step and the crossover rate
MEMBERS = ("genotypes", "costs", "violations")


class AdaptiveSettings(MethodSettings):
    method: Literal["adaptive"] = "adaptive"
    population: int | None = Field(None, ge=4, le=1_000_000)
    """Individuals in a generation. By default it starts small and grows."""

    def build(self, task: Task) -> Method:
        return (Adaptive if task.objectives == 1 else Nsga)(self.population, task)


class Adaptive:
    """Each slot of the population has one child a generation, which takes it over if no worse."""

    def __init__(self, population: int | None, task: Task) -> None:
        self._population, self._task = population, task
        self._axes = Axes(task.space)
        self._screen = Screen(self._axes)

    def ask(self, state: Arrays, rng: Generator) -> Arrays:
        if not state:
            drawn = self._axes.sample(self._size(0), rng)
            return {"genotypes": self._task.first_genotypes(drawn), "era": np.array(0)}
        if not state["is_spent"]:
            return {**self._breed(state, rng), "era": state["era"]}
        era = int(state["era"]) + 1
        genotypes = self._axes.sample(self._size(era), rng)
        if era % 2:  # every other restart looks near the record, without the record itself
            near = state["record"][2:] + NEARBY * rng.normal(size=genotypes.shape)
            genotypes = self._axes.snap(1 - abs(1 - abs(near)).clip(0, 1))
        return {"genotypes": genotypes, "era": np.array(era)}

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        children = {"genotypes": brood["genotypes"], **scores._asdict()}
        if not state or brood["era"] > state["era"]:
            new = self._found(children, int(brood["era"]))
        elif brood["era"] == state["era"] and not state["is_spent"]:
            new = self._replace(state, children, brood.get("rates"))
        else:  # bred before a restart, and still in flight then
            new = dict(state)
        leader = best_first(scores)[0]
        best = np.r_[scores.violations[leader], scores.costs[leader], brood["genotypes"][leader]]
        new["record"] = min(state.get("record", best), best, key=lambda row: tuple(row[:2]))
        new["told"] = np.array(state.get("told", 0) + len(scores.costs))
        if new["age"] % min(_period(new), LONGEST_AXES_PERIOD) == 0:
            pool = np.vstack([new["genotypes"], new["archive"]])
            new["axes"] = principal_axes(pool[:, self._axes.ordered])
        return new

    def _size(self, era: int) -> int:
        first = 10 + min(self._axes.free, 50)
        return self._population or round(first * min(GROWTH ** min(era, 99), MAX_GROWTH))

    def _breed(self, state: Arrays, rng: Generator) -> Arrays:
        members, axes = state["genotypes"], self._axes
        size = len(members)
        is_screened = self._screen.is_usable and state["age"] % _period(state) == 0
        copies = max(1, min(CANDIDATES, MAX_CANDIDATES // size)) if is_screened else 1
        children, count = np.tile(members, (copies, 1)), size * copies

        rates = state["rates"][rng.integers(len(FIRST_RATES), size=count)]
        rates[:, 0] = abs(rates[:, 0] + 0.1 * rng.standard_cauchy(count)).clip(0.05, 1)
        rates[:, 1] = (rates[:, 1] + 0.1 * rng.normal(size=count)).clip(0, 1)
        ranking = best_first(Scores(state["costs"], state["violations"]))
        places = rng.integers(min(size, max(2, int(LEADING_SHARE * size))), size=count)
        leaders = members.take(ranking[places], axis=0)
        ordered = axes.ordered if len(axes.ordered) < axes.width else slice(None)  # saves copies
        pool, parents = np.vstack([members, state["archive"]])[:, ordered], children[:, ordered]
        steps = differential_steps(
            parents, leaders[:, ordered], pool, size, state["axes"], rates, rng
        )
        children[:, ordered] = keep_inside(parents, parents + steps)
        donors = leaders
        if len(axes.choices) or axes.orders:
            donors = np.where(rng.random((count, 1)) < 0.5, leaders, rng.permutation(children))
        axes.vary_discrete(children, donors, DISCRETE_MUTATION, rng)

        chosen = np.arange(size)
        if copies > 1:
            past = Scores(state["past_costs"], state["past_violations"])
            predicted = self._screen.predict(state["past_genotypes"], past, children)
            chosen += size * predicted.reshape(copies, size).argmin(axis=0)
        return {"genotypes": children[chosen], "rates": rates[chosen]}

    def _found(self, children: Arrays, era: int) -> dict[str, Floats]:
        kept = best_first(Scores(children["costs"], children["violations"]))[: self._size(era)]
        return {
            **{name: children[name][kept] for name in MEMBERS},
            **{f"past_{name}": children[name] for name in MEMBERS},
            **{name: np.array(0) for name in ("age", "stalled", "is_spent")},
            "archive": children["genotypes"][:0],  # beaten parents, which keep steps varied
            "rates": FIRST_RATES,
            "era": np.array(era),
        }

    def _replace(self, state: Arrays, children: Arrays, rates: Floats | None) -> dict[str, Floats]:
        size = len(state["costs"])
        parents = Scores(state["costs"], state["violations"])
        heirs = Scores(children["costs"][-size:], children["violations"][-size:])
        taken = np.flatnonzero(is_no_worse(heirs, parents))
        wins = ~is_no_worse(parents, heirs)
        new, memory = dict(state), max(self._screen.memory, min(size, MAX_CANDIDATES))
        for name in MEMBERS:
            new[name] = state[name].copy()
            new[name][taken] = children[name][-size:].take(taken, axis=0)
            if self._screen.is_usable and size >= memory:
                new[f"past_{name}"] = children[name][-memory:]
            elif self._screen.is_usable:
                new[f"past_{name}"] = np.concatenate([state[f"past_{name}"], children[name]])[
                    -memory:
                ]
        new["archive"] = np.vstack([state["archive"], state["genotypes"][wins]])[-size:]
        if rates is not None and wins.any():
            new["rates"] = np.vstack(
                [state["rates"][1:], _winning_rates(parents, heirs, wins, rates)]
            )
        before, after = _standings(parents), _standings(Scores(new["costs"], new["violations"]))
        new["age"] = state["age"] + 1
        new["stalled"] = np.array(0 if tuple(after[0]) < tuple(before[0]) else state["stalled"] + 1)
        new["is_spent"] = np.array(self._is_spent(new, *after))
        return new

    def _is_spent(self, state: Arrays, best: Floats, middle: Floats) -> bool:
        """It has stalled, converged, or shrunk to far less than its distance from the record."""
        if state["stalled"] > 25 + 2 * self._axes.free:
            return True
        measure = 1 if middle[0] == 0 else 0  # the cost, or while most are infeasible the violation
        if state["age"] < 10 or not np.isfinite(middle[measure]):
            return False
        behind = best[measure] - state["record"][measure]
        return bool(
            middle[measure] - best[measure] <= max(1e-13 * abs(best[measure]), 0.01 * behind)
        )


def _period(state: Arrays) -> int:
    """The generations between costly steps. A long history is a sign of a cheap objective."""
    return (1 + int(state["told"]) // THINNING_EVALUATIONS) ** 2


def _standings(scores: Scores) -> Floats:
    """The violation and the cost of the best member, and of the middle one."""
    chosen = best_first(scores)[[0, len(scores.costs) // 2]]
    return np.column_stack([scores.violations[chosen], scores.costs[chosen]])


def _winning_rates(
    parents: Scores, heirs: Scores, wins: NDArray[np.bool_], rates: Floats
) -> Floats:
    """Means weighted by the gains. The step's mean leans high, since small steps win too easily."""
    with np.errstate(all="ignore"):
        gains = (parents.costs - heirs.costs)[wins, 0]
        weights = gains / gains.max()
    if not (np.isfinite(weights) & (gains > 0)).all():  # some beat a failure, or a violation
        weights = np.ones(len(gains))
    steps, crossovers = rates[wins].T
    return np.array([weights @ steps**2 / (weights @ steps), weights @ crossovers / weights.sum()])
