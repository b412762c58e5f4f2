"""When a search rechecks its objective, and what it does about the verdict."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from evolve.errors import InputError, RunFailed
from evolve.evaluation import NOT_FINITE, Evaluated
from evolve.problems.base import Problem
from evolve.sandbox.files import digest_of
from evolve.search.recheck import FREE_SECONDS, TIME_SHARE, Finding, Recheck, Verdict
from evolve.search.scoring import with_mean
from evolve.store.records import Best, Tally

log = logging.getLogger(__name__)

LEAST_EVALUATIONS = 20  # since the last recheck, before the end of a slow search is worth another


@dataclass
class Trust:
    """What is known of a run's scores. It is stored as the fact `recheck`."""

    first_generation: int = 0  # scores from before it were kept on request
    seconds: float = 0.0  # searched at the last recheck
    evaluations: int = 0  # likewise
    is_mixed: bool = False  # the objective changed during a search, unnoticed until its end
    is_random: bool = False


class Verifier:
    def __init__(
        self,
        recheck: Recheck,
        problem: Problem,
        trust: Trust,
        is_enabled: bool,
        remedy: str,
        digests: dict[Path, str],
    ) -> None:
        self.recheck, self.trust, self._problem = recheck, trust, problem
        self._is_enabled = is_enabled and problem.is_foreign
        self._remedy, self._digests = remedy, digests
        self._stamps = {path: _stamp(path) for path in problem.files_read_in_place()}
        self.outputs: set[Path] = set()  # listed files that the objective itself writes to

    @property
    def facts(self) -> dict[str, Any]:
        return {"recheck": asdict(self.trust)}

    def before_resuming(self, shown: Tally, was_finished: bool, is_suspect: bool) -> None:
        """A slow objective is not rechecked at every requeue: only once that costs little."""
        if self.trust.is_mixed:
            raise InputError(
                "This run holds scores from two versions of its objective. "
                "Start a new run, or keep them all the same with --keep-scores (keep_scores=True)."
            )
        if not self._is_enabled:
            return
        seconds = max(FREE_SECONDS, TIME_SHARE * (shown.seconds - self.trust.seconds))
        if self.recheck.seconds > seconds and not was_finished and not is_suspect:
            log.warning(
                f"An evaluation takes {self.recheck.seconds:,.0f} s, so the stored scores are "
                "not rechecked now. They will be later, and at the end of the search."
            )
            return
        finding = self._compare(shown, seconds, is_suspect)
        is_doubtful = finding.verdict is Verdict.DOUBTFUL and not self.trust.is_random
        if finding.verdict is Verdict.CHANGED or is_doubtful:
            raise InputError(
                f"The objective has changed since the run was scored with it. {finding.evidence}\n"
                f"{self._remedy}"
            )
        if finding.verdict is Verdict.FAILING:
            raise RunFailed(
                "The objective now fails where it had worked, so the run was left as it is. "
                f"Mend it, and continue the run.\n{finding.evidence}"
            )

    def watch_files(self, shown: Tally) -> bool:
        """Call before recording results. Says whether a file has turned out to be an output."""
        touched = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        self._stamps |= {path: _stamp(path) for path in touched}
        changed = [p for p in touched if not p.is_file() or digest_of(p) != self._digests.get(p)]
        if not changed:
            return False
        if self._is_enabled:
            finding = self._compare(shown, FREE_SECONDS, is_thorough=True)
            if finding.verdict not in (Verdict.SAME, Verdict.RANDOM):
                raise RunFailed(
                    f"{changed[0]} changed during the search, and the scores with it. The results "
                    f"since then were dropped. Restore the file, and continue the run.\n"
                    f"{finding.evidence}"
                )
        for path in changed:
            del self._stamps[path]
        self.outputs.update(changed)
        return True

    def after_searching(self, shown: Tally, seconds_limit: float | None) -> Tally:
        """The totals to report: if the objective is random, with a value that luck did not pick."""
        best, recheck = shown.best, self.recheck
        if not self._is_enabled or not best:
            return shown
        seconds = FREE_SECONDS if seconds_limit is None else max(1.0, TIME_SHARE * seconds_limit)
        is_due = (
            seconds_limit is None
            and shown.evaluations - self.trust.evaluations >= LEAST_EVALUATIONS
        )
        if recheck.seconds > seconds and not is_due:
            log.warning("The best individual was not scored again, since that would take too long.")
            return shown
        finding = self._compare(shown, seconds, is_thorough=False)
        if finding.verdict is Verdict.CHANGED:
            self.trust.is_mixed = True
            raise RunFailed(
                f"The objective changed during the search, so its scores cannot be compared. "
                f"{finding.evidence}\nIf it is random, set noisy = true in a new run."
            )
        if finding.verdict is Verdict.FAILING:
            log.warning(f"The best individual could not be scored again. {finding.evidence}")
            return shown
        if self._problem.is_noisy:
            return shown if best.get("is_mean") else self._with_fresh_mean(shown, best, seconds)
        if (
            finding.verdict is Verdict.SAME
            and self._problem.takes_seed
            and recheck.seconds <= seconds
        ):
            finding = recheck.varies_with_seed(best)
        if finding.verdict is Verdict.SAME:
            return shown
        self.trust.is_random = True
        doubt = ", or has changed in part" if finding.verdict is Verdict.DOUBTFUL else ""
        is_single = self._problem.objectives == 1
        remedy = "set noisy = true (noisy=True in Python)" if is_single else "average inside it"
        log.warning(
            f"The objective is random{doubt}. {finding.evidence} A search favours lucky scores, so "
            f"the best value is its mean on fresh tries. For a better search, {remedy}."
        )
        return self._with_fresh_mean(shown, best, seconds)

    def _compare(self, shown: Tally, seconds: float, is_thorough: bool) -> Finding:
        self.recheck.score_label = shown.score_label
        rate = shown.failures / max(shown.evaluations, 1)
        finding = self.recheck.compare(
            shown.best, seconds, is_thorough, self._problem.is_noisy, rate
        )
        if finding.verdict is not Verdict.FAILING:
            self.trust.seconds, self.trust.evaluations = shown.seconds, shown.evaluations
        return finding

    def _with_fresh_mean(self, shown: Tally, best: Best, seconds: float) -> Tally:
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


class OutageWatch:
    """Tells an objective that has stopped working from individuals that fail on their own.

    A failure is in doubt until an individual after it succeeds. One that had succeeded is tried
    again if the doubtful grow many, or if their generation would close on a cause not seen before.
    """

    FIRST_LIMIT = 8
    LONGEST_STREAK = 40  # with a new cause; the user's own cache may answer for old individuals

    def __init__(self, find_outage: Callable[[float], str | None], earlier: Tally) -> None:
        self._find_outage, self._known_causes = find_outage, set(map(_kind, earlier.causes))
        self._usual_causes, self._streak = set(self._known_causes), 0
        self._limit, self._last_success = self.FIRST_LIMIT, (-1, -1)
        self._seen, self._failed = earlier.evaluations, earlier.failures
        self.doubtful: dict[tuple[int, int], str] = {}  # their causes, by generation and position

    def add(self, evaluated: Evaluated) -> None:
        batch, causes = evaluated.batch, evaluated.results.causes
        self._seen, self._failed = self._seen + len(batch), self._failed + len(causes)
        last_row = len(batch) - 1
        while last_row in causes:
            last_row -= 1
        if last_row >= 0:
            place = batch.generation, int(batch.positions[last_row])
            self._last_success = max(self._last_success, place)
        if last_row >= 0:
            self._usual_causes |= self._known_causes
            self._streak = 0
        self._streak += sum(self._is_unusual(c) for row, c in causes.items() if row > last_row)
        if causes or self.doubtful:
            found = {(batch.generation, int(batch.positions[r])): c for r, c in causes.items()}
            found |= self.doubtful
            self.doubtful = {p: cause for p, cause in found.items() if p > self._last_success}
            self._known_causes |= {_kind(c) for p, c in found.items() if p < self._last_success}

    def outage(self, is_closing: bool) -> str | None:
        if self._streak >= self.LONGEST_STREAK:
            return next(iter(self.doubtful.values()))
        kinds = set(map(_kind, self.doubtful.values()))
        is_many = len(self.doubtful) >= self._limit
        if not is_many and not (is_closing and kinds - self._known_causes):
            return None
        earlier = self._seen - len(self.doubtful)
        if cause := self._find_outage((self._failed - len(self.doubtful) + 1) / (earlier + 2)):
            return cause
        self._limit *= 2 if is_many else 1
        self._known_causes |= kinds
        self.doubtful = {}
        return None

    def _is_unusual(self, cause: str) -> bool:
        return _kind(cause) not in self._usual_causes and not cause.endswith(f"inf{NOT_FINITE}")


def _kind(cause: str) -> str:
    """Its first words, without the numbers that differ from one individual to the next."""
    return "".join(letter for letter in cause.partition("\n")[0] if letter.isalpha())[:60]
