"""A generation between `ask` and `tell`. Results land by position, in whatever order they come."""

import numpy as np

from evolve.evaluation import Batch, Evaluated
from evolve.ga.genes import Floats
from evolve.ga.method import Arrays
from evolve.search.cache import Cache, keys_of
from evolve.store.records import Generation, Notes, Outcome, Outcomes, outcome_type


class OpenGeneration:
    def __init__(self, number: int, brood: Arrays, genes: Floats, cache: Cache) -> None:
        self.number, self.brood = number, brood
        self._genes, self._cache = genes, cache
        self._notes: Notes = {}
        self._first_serial = cache.size
        keys = keys_of(genes)
        self._serials, self._fresh = cache.settle(keys)
        self._outcomes = np.zeros(len(genes), outcome_type(cache.objectives))
        self._outcomes["position"] = np.arange(len(genes))
        self._outcomes["key"] = keys
        self._outcomes["status"] = Outcome.CACHED
        self._outcomes["status"][self._fresh] = Outcome.PENDING
        self._allowed = len(self._fresh)
        self.waiting = 0

    @property
    def under_way(self) -> tuple[int, int]:
        """The evaluations done, and the number needed."""
        return self._allowed - self.waiting, len(self._fresh)

    @property
    def is_cut_short(self) -> bool:
        return self._allowed < len(self._fresh)

    def work(self, budget: float, record: tuple[float, ...]) -> Batch:
        """What is left to evaluate, if the whole run may make `budget` evaluations."""
        self._allowed = int(min(len(self._fresh), max(0, budget - self._first_serial)))
        allowed = self._fresh[: self._allowed]
        positions = allowed[self._outcomes["status"][allowed] == Outcome.PENDING]
        self.waiting = len(positions)
        return Batch(self.number, positions, self._genes.take(positions, axis=0), record)

    def receive(self, evaluated: Evaluated, worker_id: int) -> tuple[Outcomes, Notes]:
        """Returns what to record of the batch."""
        results, positions = evaluated.results, evaluated.batch.positions
        outcomes = self._outcomes.take(positions)
        outcomes["status"] = Outcome.OK
        outcomes["values"] = results.values
        outcomes["violation"] = 0 if results.violations is None else results.violations
        outcomes["worker"], outcomes["started"] = worker_id, evaluated.started
        outcomes["seconds"] = evaluated.seconds / len(positions)
        notes: Notes = {int(positions[row]): {"metrics": m} for row, m in results.metrics.items()}
        for row, cause in results.causes.items():
            outcomes["status"][row], outcomes["values"][row] = Outcome.FAILED, np.nan
            notes[int(positions[row])] = {"cause": cause}
        self.restore(outcomes, notes)
        self.waiting -= len(positions)
        return outcomes, notes

    def restore(self, outcomes: Outcomes, notes: Notes) -> None:
        self._outcomes.put(outcomes["position"], outcomes)
        self._notes.update(notes)

    def close(self) -> Generation:
        """Up to the first individual beyond the budget. Earlier generations must be closed."""
        end = self._fresh[self._allowed] if self.is_cut_short else len(self._genes)
        evaluated = self._fresh[: self._allowed]
        self._cache.remember(self._serials[evaluated], self._outcomes.take(evaluated))
        outcomes = self._outcomes[:end].copy()
        outcomes["values"], outcomes["violation"] = self._cache.recall(self._serials[:end])
        notes = {position: note for position, note in sorted(self._notes.items()) if position < end}
        return Generation(self.number, self._genes[:end], outcomes, notes)
