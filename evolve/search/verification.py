"""When a search rechecks its objective, and what it does about the verdict."""

import logging
import math
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from evolve.errors import InputError, RunFailed
from evolve.evaluation import NOT_FINITE, Evaluated, Worker
from evolve.executors.base import Executor
from evolve.ga.engine import Engine
from evolve.ga.noise import with_mean
from evolve.ga.results import Best, Generation, Status, Totals
from evolve.problems.base import Problem
from evolve.sandbox.files import digest_of
from evolve.search.plan import Plan
from evolve.search.recheck import FREE_SECONDS, TIME_SHARE, Finding, Recheck, Verdict
from evolve.search.stopping import Stop, StopReason
from evolve.search.warm_start import WarmStart
from evolve.store.recorder import Recorder

log = logging.getLogger(__name__)

LEAST_EVALUATIONS = 20  # since the last recheck, before the end of a slow search is worth another
# Of imported scores, which another CPU may have made, or someone may have rounded to three digits.
RUN_TOLERANCE, TABLE_TOLERANCE = 1e-4, 1e-2
FIRST_DOUBTFUL_LIMIT = 8  # failures in a row; it doubles after each false alarm
LONGEST_STREAK = 40  # of failures with a new cause: a user's cache may answer for old individuals

Id = tuple[int, int]  # an individual's generation and position


@dataclass
class RecheckState:
    """What is known of a run's scores: the fact `recheck`."""

    first_generation: int = 0  # scores from before it were kept on request
    seconds: float = 0.0  # searched at the last recheck
    evaluations: int = 0  # likewise
    is_mixed: bool = False  # the objective changed during a search, unnoticed until its end
    is_random: bool = False


class Outage(NamedTuple):
    cause: str
    individuals: list[Id]  # whose failures are no fault of theirs


class Verifier:
    """Stands between the executor and the search. Built-in problems need none of its checks."""

    def __init__(self, plan: Plan, problem: Problem, engine: Engine, executor: Executor) -> None:
        self._plan, self._problem, self._executor = plan, problem, executor
        self._is_enabled = plan.config.evaluation.recheck and problem.runs_user_code
        self._state, earlier = RecheckState(**plan.facts.get("recheck", {})), plan.continued
        if earlier and plan.request.keep_scores:
            first_new, totals = engine.open_generations.stop, earlier.totals
            self._state = RecheckState(first_new, totals.seconds, totals.evaluations)
        first = self._state.first_generation
        self.recheck = Recheck(executor, problem.is_vectorized, first)
        self._failures = _FailureWatch(engine.totals)
        self._stamps = {path: _stamp(path) for path in problem.files_read_in_place()}
        sources = plan.config.problem.sources() if self._stamps else {}
        self._labels = {path: label for label, path in sources.items()}
        self._outputs = set(plan.stored.outputs)
        if earlier and problem.runs_user_code:
            self.recheck.platforms.update(earlier.platforms)
            closed = islice(earlier.generations(first), max(0, engine.totals.generations - first))
            still_open = (engine.told(n) for n in engine.open_generations if n >= first)
            for generation in chain(closed, still_open):
                if not self.recheck.wants_references:
                    break
                self.recheck.remember(generation)

    @property
    def facts(self) -> dict[str, Any]:
        return {"recheck": asdict(self._state)}

    def before_searching(self) -> None:
        """A slow objective is not rechecked at every requeue: only once that costs little."""
        plan, state = self._plan, self._state
        if state.is_mixed:
            raise InputError(
                "This run holds scores from two versions of its objective. "
                "Start a new run, or keep them all the same with --keep-scores (keep_scores=True)."
            )
        if not self._is_enabled or not plan.continued:
            return
        shown = plan.continued.totals
        seconds = max(FREE_SECONDS, TIME_SHARE * (shown.seconds - state.seconds))
        if self.recheck.seconds > seconds and not plan.was_finished and not plan.has_changes:
            log.warning(
                f"An evaluation takes {self.recheck.seconds:,.0f} s, so the stored scores are "
                "not rechecked now. They will be later, and at the end of the search."
            )
            return
        verdict, evidence = self._compare(shown, seconds, is_thorough=plan.has_changes)
        if verdict is Verdict.CHANGED or (verdict is Verdict.DOUBTFUL and not state.is_random):
            raise InputError(
                f"The objective has changed since the run was scored with it. {evidence}\n"
                f"{plan.remedy}"
            )
        if verdict is Verdict.FAILING and not plan.request.finish:
            raise RunFailed(
                "The objective now fails where it had worked, so the run was left as it is. "
                f"Mend it, and continue the run.\n{evidence}"
            )

    def before_importing(self, imported: Generation, known: WarmStart) -> None:
        """Known scores are checked once. Later rechecks rest on the run's own."""
        self._state.first_generation = imported.number + 1
        self.recheck = Recheck(self._executor, self._problem.is_vectorized, imported.number + 1)
        if not self._is_enabled:
            return
        tolerance = TABLE_TOLERANCE if known.is_rounded else RUN_TOLERANCE
        recheck = Recheck(self._executor, self._problem.is_vectorized, 0, tolerance)
        recheck.remember(imported)
        first = recheck.try_first()
        count = len(first.notes.get(0, {}).get("constraints", ()))
        if not first.causes and known.constraints not in (None, count):
            advice = " Give the table a column `violation`." if known.is_rounded else ""
            raise InputError(
                f"The objective has {count} constraints, and the results in {known.source} have "
                f"{known.constraints}, so it is not known which are feasible.{advice}"
            )
        verdict, evidence = recheck.compare(None, FREE_SECONDS, False, self._problem.is_noisy, 0)
        if verdict not in (Verdict.SAME, Verdict.RANDOM):
            raise InputError(
                f"The objective does not give the scores that are in {known.source}. {evidence}\n"
                "Start without them. To take them all the same, set evaluation.recheck = false "
                "(recheck=False in Python)."
            )

    def collect(self, shown: Totals, recorder: Recorder) -> list[Evaluated]:
        """The executor's next results, unless a file that they rest on was edited meanwhile."""
        held = self.recheck.held  # which grows during a recheck
        if not held:
            held += self._executor.collect()
        if held and (changed := self._changed_files()):
            verdict, evidence = Finding(Verdict.SAME)
            if self._is_enabled:
                verdict, evidence = self._compare(shown, FREE_SECONDS, is_thorough=True)
            if verdict not in (Verdict.SAME, Verdict.RANDOM):
                raise RunFailed(
                    f"{changed[0]} changed during the search, and the scores with it. The results "
                    f"since then were dropped. Restore the file, and continue the run.\n{evidence}"
                )
            # The scores do not depend on these files, so the objective must be writing them.
            self._stamps = {path: s for path, s in self._stamps.items() if path not in changed}
            self._outputs.update(self._labels[path] for path in changed if path in self._labels)
            stored = self._plan.stored.model_copy(update={"outputs": sorted(self._outputs)})
            recorder.save_facts(plan=stored.model_dump(mode="json"))
        self.recheck.held = []
        return held

    def observe(self, told: Generation, worker: Worker) -> None:
        if self._problem.runs_user_code:
            self._failures.add(told)
            self.recheck.platforms.add(worker.platform)
            if self.recheck.wants_references:
                self.recheck.remember(told)

    def outage(self, shown: Totals, is_closing: bool) -> Outage | None:
        """Tries an individual that had succeeded, if the latest failures are suspicious."""
        failures = self._failures
        if not failures.doubtful:
            return None
        cause = failures.endless_cause
        if not cause and failures.are_suspicious(is_closing):
            self.recheck.score_label = shown.score_label
            if not (cause := self.recheck.outage(shown.best, failures.usual_rate)):
                failures.accept()
        return Outage(cause, list(failures.doubtful)) if cause else None

    def after_searching(self, shown: Totals, reason: StopReason, recorder: Recorder) -> Totals:
        """The totals to report: if the objective is random, with a value that luck did not pick."""
        if not self._is_enabled or not shown.best:
            return shown
        seconds = FREE_SECONDS
        is_due = shown.evaluations - self._state.evaluations >= LEAST_EVALUATIONS
        if reason.kind is Stop.SECONDS and reason.limit:  # the user is waiting for that moment
            seconds, is_due = max(1.0, TIME_SHARE * reason.limit), False
        if self.recheck.seconds > seconds and not is_due:
            log.warning("The best individual was not scored again, since that would take too long.")
            return shown
        try:
            if self._needs_mean(shown, shown.best, seconds):
                shown = self._with_fresh_mean(shown, shown.best, seconds)
        finally:
            recorder.save_facts(tally=vars(shown), **self.facts)
        return shown

    def _needs_mean(self, shown: Totals, best: Best, seconds: float) -> bool:
        problem = self._problem
        verdict, evidence = self._compare(shown, seconds, is_thorough=False)
        if verdict is Verdict.CHANGED:
            self._state.is_mixed = True
            raise RunFailed(
                f"The objective changed during the search, so its scores cannot be compared. "
                f"{evidence}\nIf it is random, set noisy = true in a new run."
            )
        if verdict is Verdict.FAILING:
            log.warning(f"The best individual could not be scored again. {evidence}")
            return False
        if problem.is_noisy:
            return not best.get("is_mean")
        if verdict is Verdict.SAME and problem.takes_seed and self.recheck.seconds <= seconds:
            verdict, evidence = self.recheck.varies_with_seed(best)
        if verdict is Verdict.SAME:
            return False
        self._state.is_random = True
        doubt = ", or has changed in part" if verdict is Verdict.DOUBTFUL else ""
        is_single = problem.objectives == 1
        remedy = "set noisy = true (noisy=True in Python)" if is_single else "average inside it"
        log.warning(
            f"The objective is random{doubt}. {evidence} A search favours lucky scores, so "
            f"the best value is its mean on fresh tries. For a better search, {remedy}."
        )
        return True

    def _changed_files(self) -> list[Path]:
        """A file that was saved again with the same content has not changed."""
        touched = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        self._stamps |= {path: _stamp(path) for path in touched}
        digests = self._plan.stored.digests
        known = {path: digests.get(self._labels.get(path, "")) for path in touched}
        return [path for path in touched if not path.is_file() or digest_of(path) != known[path]]

    def _compare(self, shown: Totals, seconds: float, is_thorough: bool) -> Finding:
        self.recheck.score_label = shown.score_label
        rate, is_noisy = shown.failures / max(shown.evaluations, 1), self._problem.is_noisy
        finding = self.recheck.compare(shown.best, seconds, is_thorough, is_noisy, rate)
        if finding.verdict is not Verdict.FAILING:
            self._state.seconds, self._state.evaluations = shown.seconds, shown.evaluations
        return finding

    def _with_fresh_mean(self, shown: Totals, best: Best, seconds: float) -> Totals:
        scores = self.recheck.fresh_scores(best, seconds)
        if not (count := len(scores)):
            return shown
        *values, violation = scores.mean(axis=0).tolist()
        # With one try, its distance from the stored score is all that is known of the noise.
        spread = scores[:, 0].std(ddof=1) if count > 1 else abs(values[0] - best["values"][0])
        error = float(spread / math.sqrt(count))
        return replace(shown, best=with_mean(best, values, violation, count, error))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_mtime_ns, stat.st_size
    return None


class _FailureWatch:
    """A failure is doubtful until an individual after it succeeds: it may be part of an outage."""

    def __init__(self, earlier: Totals) -> None:
        self.doubtful: dict[Id, str] = {}  # with their causes
        self._seen, self._failed = earlier.evaluations, earlier.failures
        self._usual_kinds = set(map(_kind, earlier.causes))  # after which something succeeded
        self._accepted_kinds: set[str] = set()
        self._limit, self._last_success, self._streak = FIRST_DOUBTFUL_LIMIT, (-1, -1), 0

    def add(self, told: Generation) -> None:
        succeeded = told.outcomes["position"][told.outcomes["status"] != Status.FAILED]
        failed = {(told.number, p): n["cause"] for p, n in told.notes.items() if "cause" in n}
        self._seen, self._failed = self._seen + len(told.rows), self._failed + len(failed)
        if len(succeeded):
            self._last_success = max(self._last_success, (told.number, int(succeeded[-1])))
            self._usual_kinds |= self._accepted_kinds
            self._streak = 0
        for place, cause in (self.doubtful | failed).items():
            if place < self._last_success:
                self._usual_kinds.add(_kind(cause))
                self.doubtful.pop(place, None)
            elif place in failed:
                self.doubtful[place] = cause
                is_infinite = cause.endswith(f"inf{NOT_FINITE}")
                self._streak += not is_infinite and _kind(cause) not in self._usual_kinds

    @property
    def usual_rate(self) -> float:
        """Of failure, before the doubtful ones, by Laplace's rule of succession."""
        return (self._failed - len(self.doubtful) + 1) / (self._seen - len(self.doubtful) + 2)

    @property
    def endless_cause(self) -> str | None:
        return next(iter(self.doubtful.values())) if self._streak >= LONGEST_STREAK else None

    def are_suspicious(self, is_closing: bool) -> bool:
        """They are many, or their generation is about to close on a cause not seen before."""
        kinds = set(map(_kind, self.doubtful.values()))
        new_kinds = kinds - self._usual_kinds - self._accepted_kinds
        return len(self.doubtful) >= self._limit or (is_closing and bool(new_kinds))

    def accept(self) -> None:
        """The objective still works, so they failed on their own."""
        if len(self.doubtful) >= self._limit:
            self._limit *= 2
        self._accepted_kinds.update(map(_kind, self.doubtful.values()))
        self.doubtful = {}


def _kind(cause: str) -> str:
    """Its first words, without the numbers that differ from one individual to the next."""
    return "".join(letter for letter in cause.partition("\n")[0] if letter.isalpha())[:60]
