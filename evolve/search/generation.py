"""A generation between `ask` and `tell`. Results land by position, in whatever order they come."""

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Arrays, Floats
from evolve.evaluation import Evaluated
from evolve.search.cache import UNKNOWN, Cache, keys_of
from evolve.store.records import Generation, Notes, Outcome, Outcomes, outcome_type


class OpenGeneration:
    def __init__(self, number: int, brood: Arrays, genes: Floats, cache: Cache) -> None:
        self.number, self.brood = number, brood
        self.genes, self._cache = genes, cache
        self.notes: Notes = {}
        self._first_serial = cache.size
        keys = keys_of(genes)
        self._serials, self._fresh = cache.settle(keys)
        self.outcomes = np.zeros(len(genes), outcome_type(cache.objectives))
        self.outcomes["position"] = np.arange(len(genes))
        self.outcomes["key"] = keys
        self.outcomes["status"] = Outcome.CACHED
        self.outcomes["status"][self._fresh] = Outcome.PENDING
        self._allowed = len(self._fresh)
        self.waiting = 0

    @property
    def under_way(self) -> tuple[int, int]:
        """The evaluations done, and the number needed."""
        return max(0, self._allowed - self.waiting), len(self._fresh)

    @property
    def is_cut_short(self) -> bool:
        return self._allowed < len(self._fresh)

    @property
    def received(self) -> Outcomes:
        return self.outcomes[np.isin(self.outcomes["status"], (Outcome.OK, Outcome.FAILED))]

    def work(self, budget: float, group: int = 1) -> NDArray[np.intp]:
        """The positions left to evaluate, if the whole run may make `budget` evaluations.

        A `group` that the budget would split is evaluated whole, and its rest waits unseen.
        """
        self._allowed = int(min(len(self._fresh), max(0, budget - self._first_serial)))
        needed = self._fresh[: -(-self._allowed // group) * group]
        positions = needed[self.outcomes["status"][needed] == Outcome.PENDING]
        self.waiting = len(positions)
        return positions

    def receive(
        self, evaluated: Evaluated, worker_id: int, is_noisy: bool
    ) -> tuple[Outcomes, Notes]:
        """Returns what to record of the batch."""
        results, positions = evaluated.results, evaluated.batch.positions
        outcomes = self.outcomes.take(positions)
        outcomes["status"] = Outcome.OK
        outcomes["values"] = results.values
        outcomes["violation"] = 0 if results.violations is None else results.violations
        outcomes["worker"], outcomes["started"] = worker_id, evaluated.started
        outcomes["seconds"] = evaluated.seconds / len(positions)
        notes: Notes = {int(positions[row]): {"metrics": m} for row, m in results.metrics.items()}
        for row, label in results.score_labels.items():
            notes.setdefault(int(positions[row]), {})["score_label"] = label
        for row, constraints in results.constraints.items() if is_noisy else ():
            notes.setdefault(int(positions[row]), {})["constraints"] = constraints.tolist()
        for row, cause in results.causes.items():
            outcomes["status"][row], outcomes["values"][row] = Outcome.FAILED, np.nan
            notes[int(positions[row])] = {"cause": cause}
        self.restore(outcomes, notes)
        self.waiting -= len(positions)
        return outcomes, notes

    def restore(self, outcomes: Outcomes, notes: Notes) -> None:
        self.outcomes.put(outcomes["position"], outcomes)
        self.notes.update(notes)

    def forget(self, position: int) -> None:
        self.outcomes["status"][position] = Outcome.PENDING
        del self.notes[position]

    def known(self) -> Generation:
        """The individuals within the budget whose scores are known. Call it in generation order."""
        end = self._fresh[self._allowed] if self.is_cut_short else len(self.genes)
        allowed = self._fresh[: self._allowed]
        evaluated = self.outcomes.take(allowed)
        evaluated["violation"][evaluated["status"] == Outcome.PENDING] = UNKNOWN
        self._cache.remember(self._serials[allowed], evaluated)
        outcomes, genes = self.outcomes[:end].copy(), self.genes[:end]
        outcomes["values"], outcomes["violation"] = self._cache.recall(self._serials[:end])
        if not (is_known := outcomes["violation"] != UNKNOWN).all():
            outcomes, genes = outcomes[is_known], genes[is_known]
        notes = {position: note for position, note in sorted(self.notes.items()) if position < end}
        return Generation(self.number, genes, outcomes, notes)
