"""From a generation's outcomes to scores for the GA, and to the run's totals."""

import math
from collections import Counter

import numpy as np

from evolve.ga.ranking import Scores, best_first
from evolve.ga.space import named_values
from evolve.store.history import Layout
from evolve.store.records import Best, Generation, Outcome, Tally

MAX_CAUSES = 20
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

    def added_to(self, tally: Tally, seconds: float, is_complete: bool) -> Tally:
        statuses = np.bincount(self._generation.outcomes["status"], minlength=len(Outcome))
        evaluations = int(statuses[Outcome.OK] + statuses[Outcome.FAILED])
        return Tally(
            generations=tally.generations + is_complete,
            evaluations=tally.evaluations + evaluations,
            failures=tally.failures + int(statuses[Outcome.FAILED]),
            idle_generations=0 if evaluations else tally.idle_generations + 1,
            seconds=seconds,
            best=self._best(tally.best),
            causes=self._causes(tally.causes) if statuses[Outcome.FAILED] else tally.causes,
        )

    def _best(self, best: Best | None) -> Best | None:
        """Of equals, the earliest stays."""
        if not len(self._ranking):
            return best
        index, generation = int(self._ranking[0]), self._generation
        violation = float(self.scores.violations[index])
        if best:
            costs = np.multiply(best["values"], self._layout["signs"])
            if (best["violation"], *costs) <= (violation, *self.scores.costs[index]):
                return best
        row = generation.genes[index]
        return Best(
            values=generation.outcomes["values"][index].tolist(),
            violation=violation,
            genes=named_values(self._layout["genes"], row),
            row=[None if math.isnan(value) else value for value in row.tolist()],
            metrics=generation.notes.get(index, {}).get("metrics", {}),
            generation=generation.number,
            index=index,
        )

    def _causes(self, earlier: dict[str, int]) -> dict[str, int]:
        causes = Counter(earlier)
        for note in self._generation.notes.values():
            if "cause" in note:
                headline = note["cause"].partition("\n")[0][:200]
                has_room = headline in causes or len(causes) < MAX_CAUSES
                causes[headline if has_room else OTHER_CAUSES] += 1
        return dict(causes)
