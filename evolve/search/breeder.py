"""The GA's side of a search: generations are opened in order, and closed in order."""

from collections import deque
from dataclasses import dataclass

from evolve.errors import InputError
from evolve.ga.method import Arrays, MethodSettings, Task
from evolve.ga.noise import CHAMPION, Resampling
from evolve.problems.base import Problem
from evolve.search.cache import Cache
from evolve.search.generation import OpenGeneration
from evolve.search.scoring import Scored
from evolve.seeds import Stream, generator
from evolve.store.checkpoint import Checkpoint
from evolve.store.history import Layout
from evolve.store.recorder import STATE
from evolve.store.records import Generation, Outcome, Tally


@dataclass(frozen=True)
class Closed:
    generation: Generation
    leaders: tuple[float, float]
    tally: Tally
    is_complete: bool


class Breeder:
    def __init__(self, settings: MethodSettings, problem: Problem, seed: int) -> None:
        self._problem, self._seed, self.lanes = problem, seed, problem.lanes
        self.layout = Layout(
            genes=problem.space.describe(), signs=list(problem.signs), value_name=problem.value_name
        )
        starts = problem.starts[0] if problem.starts else None
        try:
            method = settings.build(
                Task(problem.space, problem.objectives, problem.fitness, starts)
            )
        except ValueError as error:
            raise InputError(f"ga.method: {error}.") from None
        self._method = Resampling(method) if problem.is_noisy else method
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
        brood = self._saved.broods.get(number) or self._method.ask(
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

    def tell(self, seconds: float) -> Closed:
        """Close the oldest generation. One that a stop cut short is reported, but stays open."""
        oldest = self.open[0]
        generation, is_complete = oldest.close(), not oldest.is_cut_short
        scored = Scored(generation, self.layout)
        if is_complete:
            self.state = self._method.tell(self.state, oldest.brood, scored.scores)
        if CHAMPION not in self.state:
            best = scored.best_with(self.tally.best)
        elif is_complete:
            best = scored.champion(self.state[CHAMPION], self.tally.best)
        else:
            best = self.tally.best
        tally = scored.added_to(self.tally, best, seconds, is_complete)
        if is_complete:
            self.tally = tally
            self.open.popleft()
        return Closed(generation, scored.leaders, tally, is_complete)
