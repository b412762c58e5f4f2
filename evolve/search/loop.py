"""The search loop: ask, evaluate, record, tell."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from evolve.errors import RunFailed
from evolve.evaluation import NOT_FINITE, Batch, Evaluated
from evolve.executors.base import Executor
from evolve.problems.base import Problem
from evolve.problems.command_output import ASK_FOR_PATTERN
from evolve.report.progress import Progress
from evolve.search.breeder import Breeder
from evolve.search.generation import OpenGeneration
from evolve.search.keepsakes import Keepsakes
from evolve.search.scoring import standing
from evolve.search.stopping import StopRules
from evolve.search.usage import Usage
from evolve.search.verification import OutageWatch, Verifier
from evolve.store.recorder import Recorder
from evolve.store.records import Generation, Tally
from evolve.store.run import Checkpoint

log = logging.getLogger(__name__)

Watcher = Callable[[Progress], str | None]  # may give a reason to stop

# How long to look for a first finite value. An infinity means "not here", but NaN may be a mistake.
MOST_INFINITIES, MOST_NANS = 100_000, 300


class Search:
    def __init__(
        self,
        breeder: Breeder,
        problem: Problem,
        stop: StopRules,
        overlap: int,
        saved: Checkpoint,
        recorder: Recorder,
        verifier: Verifier,
        on_new_output: Callable[[], None],
    ) -> None:
        self._breeder, self._stop, self._overlap, self._recorder = breeder, stop, overlap, recorder
        self._problem, self._verifier, self._on_new_output = problem, verifier, on_new_output
        self._signs = breeder.layout["signs"]
        self.keepsakes = Keepsakes(saved, recorder, overlap + 1, self._signs)
        self.usage = Usage(breeder.lanes, overlap)
        self.shown = saved.shown  # the tally, with any generations that a stop has cut short
        self.evaluated = 0  # in this session
        self._has_success = saved.has_success
        self._clock_zero = time.monotonic() - saved.shown.seconds
        self._outages = OutageWatch(
            lambda rate: verifier.recheck.outage(self.shown.best, rate), saved.tally
        )
        notes = (note for generation in breeder.open for note in generation.notes.values())
        labels = (note["score_label"] for note in notes if "score_label" in note)
        self._label = next(labels, saved.tally.score_label)

    def run(self, executor: Executor, watch: Watcher) -> str:
        """Search until a stop rule holds, and say which."""
        breeder = self._breeder
        for generation in breeder.open:
            self._submit(generation, executor)
        while True:
            # Generation g is always bred from the results up to g - 1 - overlap, even past a stop.
            while len(breeder.open) <= self._overlap:
                self._submit(breeder.ask(), executor)
            oldest = breeder.open[0]
            is_spent = oldest.is_cut_short and not oldest.waiting
            if is_spent and self.shown.evaluations < self._stop.evaluations:
                self._rule_out_outage(is_closing=True)
                self.show_open_generations(1)
            evaluations = self.shown.evaluations if is_spent else breeder.tally.evaluations
            reason = watch(self.progress()) or self._stop.reason(breeder.tally, evaluations)
            # A search of seconds goes on until it has something to show.
            has_results = self._has_success or breeder.tally.generations
            if not reason and has_results and (reason := self._stop.time_is_up(self._seconds)):
                self.show_open_generations()
            if reason:
                return self._end(reason)
            if oldest.waiting:
                self._collect(executor)
            else:
                self._rule_out_outage(is_closing=True)
                self._tell()

    def show_open_generations(self, count: int | None = None) -> None:
        """Let the finished evaluations of open generations count, in the history and the best."""
        shown = self._breeder.cut_short(self._seconds, count or len(self._breeder.open))
        if shown and shown[-1][1].evaluations > self.shown.evaluations:
            for _, tally in shown:
                self.keepsakes.crown(tally.best)
            self.shown = shown[-1][1]
            self._recorder.save_cut_short(shown)

    def so_far(self) -> Tally:
        """With every finished evaluation, for a search that could not end in order."""
        shown = self._breeder.cut_short(self._seconds, len(self._breeder.open))
        return shown[-1][1] if shown else self.shown

    def _end(self, reason: str) -> str:
        self.shown = replace(self.shown, seconds=self._seconds)
        closed = replace(self._breeder.tally, seconds=self._seconds)
        self._recorder.save_facts(checkpoint=vars(closed), tally=vars(self.shown))
        if self.shown.best is None:
            raise self._nothing_succeeded()
        return reason

    def _submit(self, generation: OpenGeneration, executor: Executor) -> None:
        tally = self._breeder.tally
        self._recorder.save_brood(generation.number, generation.brood)
        self.usage.asked(len(generation.brood["genotypes"]))
        budget = self._stop.evaluations if generation.number < self._stop.generations else 0
        positions = generation.work(
            budget, self._problem.lanes if self._problem.is_vectorized else 1
        )
        if len(positions):
            record = standing(tally.best, self._signs) if tally.best else (math.inf,)
            genes = generation.genes.take(positions, axis=0)
            executor.submit(Batch(generation.number, positions, genes, record, tally.score_label))

    def _collect(self, executor: Executor) -> None:
        held = self._verifier.recheck.held
        held += executor.collect() if not held else []
        if held and self._verifier.watch_files(self.shown):
            self._on_new_output()
        finished, held[:] = held[:], []
        for evaluated in finished:
            self._record(evaluated)
        self.usage.add(finished, executor.workers)
        self._recorder.check()
        self._rule_out_outage(is_closing=False)

    def _record(self, evaluated: Evaluated) -> None:
        batch, recheck = evaluated.batch, self._verifier.recheck
        generation = self._breeder.open[batch.generation - self._breeder.tally.generations]
        for label in evaluated.results.score_labels.values():
            self._agree_on(label)
        self.keepsakes.offer(evaluated)
        worker = self._recorder.worker_id(evaluated.worker)
        outcomes, notes = generation.receive(evaluated, worker, self._problem.is_noisy)
        self._recorder.save_outcomes(generation.number, outcomes, notes)
        self.evaluated += len(batch)
        self._has_success |= len(evaluated.results.causes) < len(batch)
        if self._problem.is_foreign:
            self._outages.add(evaluated)
            recheck.platforms.add(evaluated.worker.platform)
            if recheck.wants_references:
                recheck.remember(batch.generation, batch.genes, outcomes)

    def _agree_on(self, label: str) -> None:
        if self._label is None:
            self._label = label
            if label:
                log.info(f"The score is the number that the command prints after {label!r}.")
        elif label != self._label:
            one, other = (repr(text) if text else "no label" for text in (self._label, label))
            raise RunFailed(
                f"The command's last line had {one} for one individual, and {other} for another. "
                f"{ASK_FOR_PATTERN}"
            )

    def _rule_out_outage(self, is_closing: bool) -> None:
        if not self._outages.doubtful or not self._has_success:
            return
        self._verifier.recheck.score_label = self._breeder.tally.score_label
        if (cause := self._outages.outage(is_closing)) is None:
            return
        generations = {generation.number: generation for generation in self._breeder.open}
        for number, position in self._outages.doubtful:
            if number in generations:
                generations[number].forget(position)
        self._recorder.replace_outcomes(
            [(g.number, g.received, g.notes) for g in generations.values()]
        )
        raise RunFailed(
            "The objective has stopped working, so the run has stopped to keep its budget. "
            f"Mend it, and continue the run.\nThe cause: {cause}"
        )

    def _tell(self) -> None:
        generation = self._breeder.tell(self._seconds)
        self.shown = self._breeder.tally
        self.usage.told()
        self.keepsakes.crown(self.shown.best)
        self._recorder.save_closed(generation, self.shown, self._breeder.state)
        if self.shown.best is None and not self._has_success and not self._is_worth_looking():
            raise self._nothing_succeeded(generation)

    def _is_worth_looking(self) -> bool:
        causes = [cause for cause in self.shown.causes if cause.endswith(NOT_FINITE)]
        infinities = sum(self.shown.causes[c] for c in causes if c.endswith(f"inf{NOT_FINITE}"))
        is_infinite = 2 * infinities > self.shown.failures
        most = MOST_INFINITIES if is_infinite else MOST_NANS if causes else 0
        return self.shown.evaluations < most

    def _nothing_succeeded(self, generation: Generation | None = None) -> RunFailed:
        notes = (generation or self._breeder.open[0]).notes.values()
        cause = next((note["cause"] for note in notes if "cause" in note), None)
        is_first = self.shown.generations <= 1
        who = "of the first generation" if is_first else f"of the {self.shown.evaluations:,} tried"
        cause = cause or next(iter(self.shown.causes), "")
        return RunFailed(f"Every individual {who} failed.\nThe first: {cause}")

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def progress(self) -> Progress:
        tally, (done, needed) = self._breeder.tally, self._breeder.open[0].under_way
        share = self._stop.share_done(tally, self._seconds, (done, needed))
        return Progress(
            self.shown, tally.evaluations + done, share, tally.generations + done / max(needed, 1)
        )
