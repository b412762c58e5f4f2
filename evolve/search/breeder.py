"""The GA's side of a search: generations are opened in order, and closed in order."""

from collections import deque
from dataclasses import replace

import numpy as np

from evolve.arrays import Arrays, Floats
from evolve.errors import InputError
from evolve.ga.method import Method, MethodSettings, Task
from evolve.ga.noise import CHAMPION, Resampling
from evolve.ga.space import as_stored
from evolve.problems.base import Problem
from evolve.search.cache import Cache
from evolve.search.generation import OpenGeneration
from evolve.search.scoring import Scored
from evolve.seeds import Stream, generator
from evolve.store.records import STATE, Generation, Outcome, Tally
from evolve.store.run import Checkpoint, Layout


class Breeder:
    def __init__(self, settings: MethodSettings, problem: Problem, seed: int) -> None:
        self._problem, self._seed, self.lanes = problem, seed, problem.lanes
        genes = as_stored(problem.space.describe())
        self.layout = Layout(genes=genes, signs=list(problem.signs), value_name=problem.value_name)

        def method(starts: Floats | None) -> Method:
            try:
                built = settings.build(
                    Task(problem.space, problem.objectives, problem.fitness, starts)
                )
            except ValueError as error:
                raise InputError(f"ga.method: {error}.") from None
            return Resampling(built) if problem.is_noisy else built

        self._method = method(None)
        self._first_method = method(problem.starts[0]) if problem.starts else self._method
        self._cache = Cache(problem.objectives, forgets=problem.is_noisy)
        self._saved = Checkpoint()
        self.state: Arrays = {}
        self.tally = Tally()  # of the whole generations
        self.open: deque[OpenGeneration] = deque()

    def restore(self, saved: Checkpoint, retried: int) -> None:
        """The first `retried` failures are left out of the cache."""
        self._saved, self.state, self.tally = saved, saved.arrays.get(STATE, {}), saved.tally
        if saved.evaluated is not None:
            failed = saved.evaluated["status"] == Outcome.FAILED
            self._cache.restore(saved.evaluated, failed & (failed.cumsum() <= retried))

    def ask(self) -> OpenGeneration:
        number = self.tally.generations + len(self.open)
        method = self._method if number else self._first_method
        brood = self._saved.broods.get(number) or method.ask(
            self.state, generator(self._seed, Stream.BREEDING, number)
        )
        genes = self._problem.space.decode(brood["genotypes"])
        if number == 0 and self._problem.starts:
            exact = self._problem.starts[1][: len(genes)]  # a genotype may round them
            genes[: len(exact)] = exact
        generation = OpenGeneration(number, brood, genes, self._cache)
        for outcomes, notes in self._saved.results.get(number, ()):
            generation.restore(outcomes, notes)
        self.open.append(generation)
        return generation

    def tell(self, seconds: float) -> Generation:
        """Close the oldest generation."""
        oldest = self.open.popleft()
        generation = oldest.known()
        scored = Scored(generation, self.layout)
        # Until something succeeds there is nothing to breed from, so the method samples afresh.
        if self.state or np.isfinite(scored.scores.violations).any():
            if isinstance(self._method, Resampling):
                constraints = _constraints(generation)
                self.state = self._method.tell(self.state, oldest.brood, scored.scores, constraints)
            else:
                self.state = self._method.tell(self.state, oldest.brood, scored.scores)
        if CHAMPION in self.state:
            best = scored.champion(self.state[CHAMPION], self.tally.best)
        else:
            best = scored.best_with(self.tally.best)
        self.tally = scored.added_to(self.tally, best, seconds, is_complete=True)
        return replace(generation, leader=scored.leaders[0], median=scored.leaders[1])

    def cut_short(self, seconds: float, count: int) -> list[tuple[Generation, Tally]]:
        """What is known of the oldest open generations, and the totals after each."""
        tally, shown = self.tally, []
        for oldest in list(self.open)[:count]:
            generation = oldest.known()
            scored = Scored(generation, self.layout)
            best = tally.best if CHAMPION in self.state else scored.best_with(tally.best)
            tally = scored.added_to(tally, best, seconds, is_complete=False)
            leader, median = scored.leaders
            shown.append((replace(generation, leader=leader, median=median), tally))
        while shown and not len(shown[-1][0].outcomes):
            shown.pop()
        return shown


def _constraints(generation: Generation) -> Floats:
    listed = {position: n.get("constraints", ()) for position, n in generation.notes.items()}
    constraints = np.zeros((len(generation.genes), max(map(len, listed.values()), default=0)))
    for position, own in listed.items():
        constraints[position, : len(own)] = own
    return constraints
