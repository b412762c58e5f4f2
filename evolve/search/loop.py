"""The search loop: ask the engine, evaluate, record, and tell the engine."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from evolve.errors import RunFailed
from evolve.evaluation import NOT_FINITE, Batch, Evaluated
from evolve.executors.base import Executor
from evolve.ga.engine import Engine, Individuals, Timing
from evolve.ga.results import Generation, Totals
from evolve.problems.base import Problem
from evolve.problems.command_output import ASK_FOR_PATTERN
from evolve.report.progress import Progress
from evolve.search.listeners import Listener
from evolve.search.stopping import StopReason, StopRules
from evolve.search.trial_files import TrialFiles
from evolve.search.verification import Verifier
from evolve.signals import check_signals
from evolve.store.recorder import Recorder

log = logging.getLogger(__name__)

# How long to look for a first finite value. An infinity means "not here", but NaN may be a mistake.
MOST_INFINITIES, MOST_NANS = 100_000, 300
MOST_ERRORS = 10  # a first generation may be so small that all of it fails by chance


class Search:
    def __init__(
        self,
        engine: Engine,
        problem: Problem,
        stop: StopRules,
        executor: Executor,
        recorder: Recorder,
        verifier: Verifier,
        files: TrialFiles,
        shown: Totals,
    ) -> None:
        self._engine, self._stop, self._executor = engine, stop, executor
        self._recorder, self._verifier, self._files = recorder, verifier, files
        self._problem = problem
        self._group = problem.lanes if problem.is_vectorized else 1
        self.shown = shown  # the engine's totals, with any open generations that a stop cut short
        self.shown_open: list[Generation] = []  # those generations
        self.evaluations = 0  # in this session
        self._waiting: dict[int, int] = {}  # by open generation: results that are still to come
        self._submitted: dict[int, int] = {}  # likewise: the results that there will be in all
        self._busy_seconds, self._clock_zero = 0.0, time.monotonic() - shown.seconds
        self._first_cause: str | None = None  # in full, where the totals keep only a summary
        told = [engine.told(number) for number in engine.open_generations]
        self._has_success = bool(shown.best) or any(len(part.ranking) for part in told)
        labels = (note.get("score_label") for part in told for note in part.notes.values())
        self._label = next((own for own in labels if own is not None), shown.score_label)

    def run(self, listeners: Sequence[Listener]) -> StopReason:
        """Search until a stop rule holds or a listener asks to stop, and say which."""
        engine = self._engine
        for number in engine.open_generations:
            self._submit(number)
        while True:
            check_signals()
            while engine.can_ask:  # even past a stop, so that a resume breeds from the same results
                self._submit(engine.ask().generation)
            oldest = engine.open_generations[0]
            if reason := self._reason_to_stop(oldest, listeners):
                return self.end(reason)
            if self._waiting[oldest]:
                self._collect()
            else:
                self._close(oldest)

    def end(self, reason: StopReason) -> StopReason:
        self.shown = replace(self.shown, seconds=self._seconds)
        self._recorder.save_totals(replace(self._engine.totals, seconds=self._seconds), self.shown)
        if self.shown.best is None:
            raise self._nothing_succeeded(self._engine.told(self._engine.totals.generations))
        self._files.tidy(self.shown, self._engine.totals.generations + len(self.shown_open))
        return reason

    def show_open_generations(self, budget: float, count: int | None = None) -> None:
        """Let their finished evaluations count, in the history and for the best."""
        preview = list(self._engine.preview(budget))[:count]
        while preview and not len(preview[-1][0].rows):
            preview.pop()
        self.shown_open = [generation for generation, _ in preview]
        if preview and preview[-1][1].evaluations > self.shown.evaluations:
            self.shown = replace(preview[-1][1], seconds=self._seconds)
            self._recorder.save_preview([*preview[:-1], (self.shown_open[-1], self.shown)])

    def so_far(self) -> Totals:
        """With every finished evaluation, for a search that could not end in order."""
        preview = list(self._engine.preview(self._stop.evaluations))
        return preview[-1][1] if preview else self.shown

    def _submit(self, number: int) -> None:
        totals, cutoffs = self._engine.totals, self._engine.cutoffs(number)
        self._recorder.save_offspring(number, self._engine.saved_offspring(number))
        pending = self._engine.pending(number, self._stop.budget(number), self._group)
        self._waiting[number] = self._submitted[number] = len(pending.positions)
        if len(pending.positions):
            files = self._files.wanted(totals)
            self._executor.submit(Batch(*pending, files, totals.score_label, cutoffs=cutoffs))

    def _collect(self) -> None:
        for evaluated in self._verifier.collect(self.shown, self._recorder):
            self._tell(evaluated)
        self._recorder.check()
        self._rule_out_outage(is_closing=False)

    def _tell(self, evaluated: Evaluated) -> None:
        batch, results = evaluated.batch, evaluated.results
        for note in results.notes.values():
            if "score_label" in note:
                self._agree_on(note["score_label"])
        self._files.offer(batch, results)
        self._problem.remember(batch, results)
        individuals = Individuals(batch.generation, batch.positions, batch.rows)
        worker = self._recorder.worker_id(evaluated.worker)
        told = self._engine.tell(
            individuals, results, Timing(worker, evaluated.started, evaluated.seconds)
        )
        self._recorder.save_told(told)
        self._verifier.observe(told, evaluated.worker)
        self._waiting[batch.generation] -= len(batch)
        self.evaluations += len(batch)
        self._busy_seconds += evaluated.seconds
        self._has_success = self._has_success or len(told.ranking) > 0

    def _close(self, number: int) -> None:
        self._rule_out_outage(is_closing=True)
        generation = self._engine.close()
        del self._waiting[number], self._submitted[number]
        self.shown, self.shown_open = replace(self._engine.totals, seconds=self._seconds), []
        self._recorder.save_closed(generation, self.shown, self._engine.state)
        self._files.tidy(self.shown, self.shown.generations)
        if not self._has_success:
            self._first_cause = self._first_cause or next(_causes(generation), None)
            if not self._is_worth_looking():
                raise self._nothing_succeeded(generation)

    def _reason_to_stop(self, oldest: int, listeners: Sequence[Listener]) -> StopReason | None:
        engine, stop = self._engine, self._stop
        is_cut_short = not self._waiting[oldest] and not engine.fits(oldest, stop.evaluations)
        evaluations = engine.totals.evaluations
        if is_cut_short and stop.budget(oldest):
            self._rule_out_outage(is_closing=True)
            self.show_open_generations(stop.evaluations, count=1)
            evaluations = self.shown.evaluations
        progress = self._progress(oldest)
        reasons = [listener(progress) for listener in listeners]
        if reason := next(filter(None, reasons), None) or stop.reason(evaluations):
            return reason
        # A search with a time limit goes on until it has something to show.
        has_results = self._has_success or engine.totals.generations > 0
        if has_results and (reason := stop.time_is_up(self._seconds)):
            self.show_open_generations(stop.evaluations)
        return reason

    def _progress(self, oldest: int) -> Progress:
        totals, needed = self._engine.totals, self._submitted[oldest]
        done = needed - self._waiting[oldest]
        generations, evaluations = (
            totals.generations + done / max(needed, 1),
            totals.evaluations + done,
        )
        share = self._stop.share_done(generations, evaluations, self._seconds)
        population = self._engine.size(oldest)
        workers = self._executor.workers
        return Progress(
            self.shown, evaluations, share, generations, population, workers, self._busy_seconds
        )

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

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
        if not self._has_success or not (outage := self._verifier.outage(self.shown, is_closing)):
            return
        for number, position in outage.individuals:
            if number in self._engine.open_generations:
                self._engine.forget(number, position)
        self._recorder.replace_told(map(self._engine.told, self._engine.open_generations))
        raise RunFailed(
            "The objective has stopped working, so the run has stopped to keep its budget. "
            f"Mend it, and continue the run.\nThe cause: {outage.cause}"
        )

    def _is_worth_looking(self) -> bool:
        if not (causes := self.shown.causes):  # `require` has let nobody through yet
            return True
        infinities = sum(causes[cause] for cause in causes if cause.endswith(f"inf{NOT_FINITE}"))
        if 2 * infinities > self.shown.failures:
            return self.shown.evaluations < MOST_INFINITIES
        has_nan = any(cause.endswith(NOT_FINITE) for cause in causes)
        return self.shown.evaluations < (MOST_NANS if has_nan else MOST_ERRORS)

    def _nothing_succeeded(self, latest: Generation) -> RunFailed:
        cause = self._first_cause or next(chain(_causes(latest), self.shown.causes), "")
        is_first = self.shown.generations <= 1
        who = "of the first generation" if is_first else f"of the {self.shown.evaluations:,} tried"
        return RunFailed(f"Every individual {who} failed.\nThe first: {cause}")


def _causes(generation: Generation) -> Iterator[str]:
    return (note["cause"] for note in generation.notes.values() if "cause" in note)
