"""The search loop: ask, evaluate, record, tell."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from evolve.errors import RunFailed
from evolve.evaluation import Evaluated
from evolve.executors.base import Executor
from evolve.report.progress import Progress
from evolve.search.breeder import Breeder
from evolve.search.keepsakes import Keepsakes
from evolve.search.scoring import standing
from evolve.search.stopping import StopRules
from evolve.search.usage import Usage
from evolve.store.checkpoint import Checkpoint
from evolve.store.recorder import Recorder
from evolve.store.records import Generation

Watcher = Callable[[Progress], str | None]  # may give a reason to stop


class Search:
    def __init__(
        self, breeder: Breeder, stop: StopRules, overlap: int, saved: Checkpoint, recorder: Recorder
    ) -> None:
        self._breeder, self._stop, self._overlap, self._recorder = breeder, stop, overlap, recorder
        self._signs = breeder.layout["signs"]
        self.keepsakes = Keepsakes(saved, recorder, overlap + 1, self._signs)
        self.usage = Usage(breeder.lanes, overlap)
        self.shown = saved.shown  # the tally, with a generation that a stop has cut short
        self._clock_zero = time.monotonic() - saved.shown.seconds

    def run(self, executor: Executor, watch: Watcher) -> str:
        """Search until a stop rule holds, and say which."""
        breeder = self._breeder
        while True:
            # Generation g is always bred from the results up to g - 1 - overlap, even past a stop.
            while len(breeder.open) <= self._overlap:
                self._ask(executor)
            reason = watch(self.progress())
            reason = reason or self._stop.reason(
                breeder.tally, self.shown.evaluations, self._seconds
            )
            if reason:
                clocked = (replace(t, seconds=self._seconds) for t in (breeder.tally, self.shown))
                self._recorder.clocked(*clocked)
                return reason
            if breeder.open[0].waiting:
                finished = executor.collect()
                for evaluated in finished:
                    self._record(evaluated)
                self.usage.add(finished, executor.workers)
                self._recorder.check()
            else:
                self._tell()

    def _ask(self, executor: Executor) -> None:
        generation, best = self._breeder.ask(), self._breeder.tally.best
        self._recorder.asked(generation.number, generation.brood)
        self.usage.asked(len(generation.brood["genotypes"]))
        budget = self._stop.evaluations if generation.number < self._stop.generations else 0
        if work := generation.work(budget, standing(best, self._signs) if best else (math.inf,)):
            executor.submit(work)

    def _record(self, evaluated: Evaluated) -> None:
        generation = self._breeder.open[
            evaluated.batch.generation - self._breeder.tally.generations
        ]
        self.keepsakes.offer(evaluated)
        outcomes, notes = generation.receive(evaluated, self._recorder.worker_id(evaluated.worker))
        self._recorder.evaluated(generation.number, outcomes, notes)

    def _tell(self) -> None:
        closed = self._breeder.tell(self._seconds)
        self.shown = closed.tally
        self.usage.told()
        self.keepsakes.crown(closed.tally.best)
        if closed.is_complete:
            state = self._breeder.state
            self._recorder.completed(closed.generation, closed.leaders, closed.tally, state)
        else:
            self._recorder.cut_short(closed.generation, closed.leaders, closed.tally)
        if closed.tally.best is None:
            raise _nothing_succeeded(closed.generation)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def progress(self) -> Progress:
        tally, (done, needed) = self._breeder.tally, self._breeder.open[0].under_way
        share = self._stop.share_done(tally, self._seconds, (done, needed))
        return Progress(
            self.shown, tally.evaluations + done, share, tally.generations + done / max(needed, 1)
        )


def _nothing_succeeded(generation: Generation) -> RunFailed:
    cause = next(note["cause"] for note in generation.notes.values() if "cause" in note)
    return RunFailed(f"Every individual of the first generation failed.\nThe first: {cause}")
