"""From a generation's outcomes to scores for the GA, and to the run's totals."""

import math
from collections import Counter

import numpy as np

from evolve.arrays import Floats
from evolve.ga import pareto
from evolve.ga.ranking import Scores, best_first
from evolve.ga.space import named_values
from evolve.store.records import Best, Generation, Outcome, Tally, headline
from evolve.store.run import Layout

MAX_CAUSES = 20
MAX_METRICS = 200
MAX_FRONT = 1000
OTHER_CAUSES = "other causes"


class Scored:
    def __init__(self, generation: Generation, layout: Layout) -> None:
        self._generation, self._layout = generation, layout
        values, violations = generation.outcomes["values"], generation.outcomes["violation"]
        failed = np.isnan(values[:, 0])
        self.scores = Scores(values * layout["signs"], np.where(failed, np.inf, violations))
        self.scores.costs[failed] = np.inf
        self._ranking = best_first(self.scores)[: len(failed) - np.count_nonzero(failed)]

    @property
    def leaders(self) -> tuple[float, float]:
        """The value of the best individual, and of the middle one."""
        if not len(self._ranking):
            return math.nan, math.nan
        values = self._generation.outcomes["values"][:, 0]
        return float(values[self._ranking[0]]), float(
            values[self._ranking[len(self._ranking) // 2]]
        )

    def added_to(self, tally: Tally, best: Best | None, seconds: float, is_complete: bool) -> Tally:
        outcomes = self._generation.outcomes
        statuses = np.bincount(outcomes["status"], minlength=len(Outcome))
        evaluations = int(statuses[Outcome.OK] + statuses[Outcome.FAILED])
        metrics = (name for n in self._generation.notes.values() for name in n.get("metrics", ()))
        labels = (n["score_label"] for n in self._generation.notes.values() if "score_label" in n)
        violations = self.scores.violations[self._ranking]
        return Tally(
            generations=tally.generations + is_complete,
            evaluations=tally.evaluations + evaluations,
            failures=tally.failures + int(statuses[Outcome.FAILED]),
            idle_generations=0 if evaluations else tally.idle_generations + 1,
            seconds=seconds,
            best=best,
            causes=self._causes(tally.causes) if statuses[Outcome.FAILED] else tally.causes,
            front=self._front(tally) if len(self._layout["signs"]) > 1 else [],
            metric_names=list(dict.fromkeys((*tally.metric_names, *metrics)))[:MAX_METRICS],
            has_violations=tally.has_violations or bool(violations.any()),
            score_label=next(labels, tally.score_label),
        )

    def best_with(self, best: Best | None) -> Best | None:
        """The better of this generation's leader and an earlier best. Of equals, the earlier."""
        if not len(self._ranking):
            return best
        index = int(self._ranking[0])
        leader = self.scores.violations[index], *self.scores.costs[index]
        return best if best and standing(best, self._layout["signs"]) <= leader else self._at(index)

    def champion(self, champion: Floats, best: Best | None) -> Best | None:
        """For a noisy problem: the individual that the GA believes in, with its mean value."""
        index, cost, violation, repeats, error = champion.tolist()
        if index < 0:
            return best
        values = [cost * self._layout["signs"][0]]
        found = with_mean(self._at(int(index)), values, violation, int(repeats), error)
        if best and best["row"] == found["row"]:
            found["generation"], found["index"] = best["generation"], best["index"]
        return found

    def _at(self, index: int) -> Best:
        generation, row = self._generation, self._generation.genes[index]
        position = int(generation.outcomes["position"][index])
        return Best(
            values=generation.outcomes["values"][index].tolist(),
            violation=float(self.scores.violations[index]),
            genes=named_values(self._layout["genes"], row),
            row=[None if math.isnan(value) else value for value in row.tolist()],
            metrics=generation.notes.get(position, {}).get("metrics", {}),
            generation=generation.number,
            index=position,
        )

    def _front(self, tally: Tally) -> list[tuple[list[float], list[float]]]:
        """The feasible individuals that none dominates, by their first value; thinned if many."""
        feasible = self.scores.violations == 0
        values, genes = self._generation.outcomes["values"], self._generation.genes
        points = [
            *tally.front,
            *zip(values[feasible].tolist(), genes[feasible].tolist(), strict=True),
        ]
        if not points:
            return []
        costs = np.array([values for values, _ in points]) * self._layout["signs"]
        kept = pareto.front(costs)
        if len(kept) > MAX_FRONT:
            kept = kept[pareto.most_spread(costs[kept], MAX_FRONT * 4 // 5)]
        return [points[i] for i in kept[np.argsort(costs[kept, 0], kind="stable")].tolist()]

    def _causes(self, earlier: dict[str, int]) -> dict[str, int]:
        causes = Counter(earlier)
        for note in self._generation.notes.values():
            if "cause" in note:
                cause = headline(note["cause"])
                causes[cause if cause in causes or len(causes) < MAX_CAUSES else OTHER_CAUSES] += 1
        return dict(causes)


def with_mean(
    best: Best, values: list[float], violation: float, repeats: int, error: float
) -> Best:
    """An objective's own metrics make way for those that describe the mean."""
    evidence = {"repeats": repeats, "standard_error": error}
    own = {f"metrics.{n}" if n in evidence else n: metric for n, metric in best["metrics"].items()}
    metrics = {**own, **evidence}
    return {**best, "values": values, "violation": violation, "metrics": metrics, "is_mean": True}


def standing(best: Best, signs: list[float]) -> tuple[float, ...]:
    """Its violation and costs. The lower tuple is the better."""
    return best["violation"], *(v * sign for v, sign in zip(best["values"], signs, strict=True))
