"""The search loop: ask, evaluate, record, tell."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from evolve.errors import RunFailed
from evolve.evaluation import Evaluated
from evolve.executors.base import Executor
from evolve.ga.method import Method
from evolve.problems.base import Problem
from evolve.report.progress import Progress
from evolve.search.cache import Cache
from evolve.search.generation import OpenGeneration
from evolve.search.plan import Plan
from evolve.search.scoring import Scored
from evolve.search.stopping import StopRules
from evolve.seeds import Stream, generator
from evolve.store.checkpoint import Checkpoint
from evolve.store.history import Layout
from evolve.store.recorder import STATE, Recorder
from evolve.store.records import Generation, Outcome

Watcher = Callable[[Progress], None]


class Search:
    def __init__(
        self,
        plan: Plan,
        problem: Problem,
        checkpoint: Checkpoint,
        executor: Executor,
        recorder: Recorder,
    ) -> None:
        self._config, self._problem, self._saved = plan.config, problem, checkpoint
        self._executor, self._recorder = executor, recorder
        self._layout = layout_of(problem)
        self._method: Method = plan.config.ga.build(problem.space, problem.fitness)
        self._state = checkpoint.arrays.get(STATE, {})
        self._tally, self.shown = checkpoint.tally, checkpoint.shown
        self._cache = Cache(problem.objectives)
        if checkpoint.evaluated is not None:
            failed = checkpoint.evaluated["status"] == Outcome.FAILED
            self._cache.restore(checkpoint.evaluated, failed & (failed.cumsum() <= plan.retried))
        possible = problem.space.size + plan.retried
        self._stop = StopRules(plan.config.stop, problem.signs[0], possible)
        self._open: deque[OpenGeneration] = deque()
        self._clock_zero = time.monotonic() - checkpoint.shown.seconds

    def run(self, watch: Watcher) -> str:
        """Search until a stop rule holds, and say which."""
        while True:
            # Generation g is always bred from the results up to g - 1 - overlap, even past a stop.
            while len(self._open) <= self._config.ga.overlap:
                self._ask()
            watch(self.progress())
            if reason := self._stop.reason(self.shown, self._seconds):
                clocked = (replace(t, seconds=self._seconds) for t in (self._tally, self.shown))
                self._recorder.clocked(*clocked)
                return reason
            if self._open[0].waiting:
                for evaluated in self._executor.collect():
                    self._record(evaluated)
                self._recorder.check()
            else:
                self._tell()

    def _ask(self) -> None:
        number = self._tally.generations + len(self._open)
        brood = self._saved.broods.get(number)
        if brood is None:
            rng = generator(self._config.seed, Stream.BREEDING, number)
            brood = self._method.ask(self._state, rng)
            self._recorder.asked(number, brood)
        genes = self._problem.space.decode(brood["genotypes"])
        generation = OpenGeneration(number, brood, genes, self._cache, self._problem.objectives)
        for outcomes, notes in self._saved.results.get(number, ()):
            generation.restore(outcomes, notes)
        if work := generation.work(
            self._stop.evaluations if number < self._stop.generations else 0
        ):
            self._executor.submit(work)
        self._open.append(generation)

    def _record(self, evaluated: Evaluated) -> None:
        generation = self._open[evaluated.batch.generation - self._tally.generations]
        outcomes, notes = generation.receive(evaluated, self._recorder.worker_id(evaluated.worker))
        self._recorder.evaluated(generation.number, outcomes, notes)

    def _tell(self) -> None:
        oldest = self._open[0]
        generation = oldest.close()
        scored = Scored(generation, self._layout)
        self.shown = scored.added_to(self._tally, self._seconds, not oldest.is_cut_short)
        if oldest.is_cut_short:
            self._recorder.cut_short(generation, scored.leaders, self.shown)
        else:
            self._state = self._method.tell(self._state, oldest.brood, scored.scores)
            self._tally = self.shown
            self._open.popleft()
            self._recorder.completed(generation, scored.leaders, self._tally, self._state)
        if self.shown.best is None:
            raise _nothing_succeeded(generation)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def progress(self) -> Progress:
        done, needed = self._open[0].under_way
        share = self._stop.share_done(self._tally, self._seconds, (done, needed))
        return Progress(self.shown, self._tally.evaluations + done, share)

    def generations_left(self) -> float:
        """An estimate. With no certain stop, as many again as there have been."""
        done, needed = self._open[0].under_way
        so_far, share = self._tally.generations + done / max(needed, 1), self.progress().share_done
        return so_far * (1 / share - 1) if share else so_far


def layout_of(problem: Problem) -> Layout:
    return Layout(
        genes=problem.space.describe(), signs=list(problem.signs), value_name=problem.value_name
    )


def _nothing_succeeded(generation: Generation) -> RunFailed:
    cause = next(note["cause"] for note in generation.notes.values() if "cause" in note)
    return RunFailed(f"Every individual of the first generation failed. The first:\n{cause}")
