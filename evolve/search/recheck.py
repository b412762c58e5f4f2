"""Scoring individuals again, outside the history, to learn whether the stored scores still hold.

No digest can see all that an objective depends on, so a change is noticed by its effect. The same
evidence shows that an objective is random, or that it has stopped working altogether.
"""

import itertools
import logging
import math
import time
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.evaluation import ALL_FILES, Batch, Evaluated
from evolve.executors.base import Executor
from evolve.ga.noise import standard_error
from evolve.ga.results import Best, Generation, Results, Status
from evolve.signals import check_signals

log = logging.getLogger(__name__)

REFERENCES = 40  # the run's first successes, which a thorough recheck tries after the best
QUICK_SECONDS = 0.25  # an objective this quick is always tried on two of them
THOROUGH_SECONDS = 5.0  # for which a thorough recheck goes on while all scores agree
FREE_SECONDS = 60.0  # a recheck may always take this long,
TIME_SHARE = 0.05  # or this share of the time searched since the last one
# Relative, and then absolute for scores of order 1. Another CPU, or another size of a vectorised
# call, rounds differently, perhaps in float32.
STRICT_TOLERANCE, LOOSE_TOLERANCE = (1e-9, 1e-14), (1e-4, 1e-9)
# A score has moved if it is this many times further from the stored one than from a second try.
# Noise alone does that to a quarter of the scores at most, and so to 8 of 9 once in 10,000 times.
MOVED_RATIO, MOVED_SCORES = 3, 8
MEAN_MOVED_DEVIATIONS = 8  # a best that is a mean has moved if every try is this far from it
STEADY_TRIES = 4  # that must agree, before a different score is taken for a change and not for luck
MEAN_REPEATS = 10
FALSE_OUTAGE_CHANCE = 1e-4
# An objective's seed comes from its generation. These are never bred, so they give unused seeds.
OTHER_SEED_GENERATION, FRESH_MEAN_GENERATION, MOVED_MEAN_GENERATION = -1, -2, -3
FIRST_UNUSED_GENERATION = -100


class Verdict(Enum):
    SAME = auto()
    RANDOM = auto()
    DOUBTFUL = auto()  # a few scores differ, steadily: a local change, or rare luck
    CHANGED = auto()
    FAILING = auto()


class Reference(NamedTuple):
    """An individual that was scored, with its values and then its violation."""

    generation: int
    position: int
    row: Floats
    scores: Floats

    @property
    def name(self) -> str:
        return f"individual {self.position} of generation {self.generation}"


class Finding(NamedTuple):
    verdict: Verdict
    evidence: str = ""


class Recheck:
    def __init__(
        self,
        executor: Executor,
        is_vectorized: bool,
        first_generation: int,
        imported_tolerance: float = 0.0,
    ) -> None:
        """Scores from before `first_generation` were kept on request, and prove nothing.

        With an `imported_tolerance`, which is relative, the references were scored elsewhere.
        """
        self._executor, self._imported_tolerance = executor, imported_tolerance
        self._unused_generations = itertools.count(FIRST_UNUSED_GENERATION, -1)
        self._is_vectorized, self._first_generation = is_vectorized, first_generation
        self._references: list[Reference] = []
        self._seconds: list[float] = []
        self._first_try: Results | None = None
        self.platforms: set[str] = set()
        self.score_label: str | None = None
        self.held: list[Evaluated] = []  # the search's own results, which arrived meanwhile

    @property
    def wants_references(self) -> bool:
        return len(self._references) < REFERENCES

    @property
    def seconds(self) -> float:
        """What one evaluation takes."""
        return float(np.mean(self._seconds)) if self._seconds else 0.0

    def has_only_seen(self, best: Best) -> bool:
        """Whether many references all have this one's scores."""
        scores = _reference_to(best).scores
        is_same = [np.array_equal(other.scores, scores) for other in self._references]
        return len(is_same) >= MOVED_SCORES and all(is_same)

    def remember(self, generation: Generation) -> None:
        """Keep the first successes. Nothing chose them, so luck has not flattered their scores."""
        status = Status.IMPORTED if self._imported_tolerance else Status.OK
        is_ok = generation.outcomes["status"] == status
        for index in np.flatnonzero(is_ok)[: REFERENCES - len(self._references)]:
            outcome, row = generation.outcomes[index], generation.rows[index]
            scores = np.append(np.nan_to_num(outcome["values"]), outcome["violation"])
            self._references.append(
                Reference(generation.number, int(outcome["position"]), row, scores)
            )
            self._seconds.append(float(outcome["seconds"]))

    def compare(
        self,
        best: Best | None,
        seconds: float,
        is_thorough: bool,
        is_noisy: bool,
        failure_rate: float,
    ) -> Finding:
        """Score references again until the verdict is clear, for about `seconds` at most."""
        wanted = 2 if self.seconds <= QUICK_SECONDS else 1
        if self._imported_tolerance:  # they are led by the best at each objective
            wanted = max(wanted, len(self._references[0].scores) - 1)
        if is_thorough:
            wanted = max(2, int(self._tries_in(THOROUGH_SECONDS)))
        tries_left = max(2.0, self._tries_in(seconds))
        if best and tries_left > STEADY_TRIES and (evidence := self._moved_mean(best)):
            return Finding(Verdict.CHANGED, evidence)
        moved, steady, failed, varies, evidence = 0, 0, 0, False, ""
        for reference in self._with_best(best, is_noisy):
            is_settled = steady >= 2 if varies else steady >= wanted and not moved
            is_outvoted = moved + failed >= MOVED_SCORES or (moved and steady >= MOVED_SCORES)
            if is_settled or is_outvoted or tries_left < 1:
                break
            tries = min(_tries_to_rule_out_luck(failure_rate), int(tries_left))
            results = self._score_with_retries(reference, tries)
            tries_left -= tries if results.causes else 1
            if results.causes:
                failed += 1
                evidence = evidence or f"It now fails for {reference.name}: {results.causes[0]}"
                continue
            first = second = _scores(results)
            if self._agree(first, reference.scores):
                steady += 1
                continue
            for _ in range(int(min(1 if varies else STEADY_TRIES, max(1, tries_left)))):
                tries_left -= 1
                if not (again := self._score(self._batch(reference))).causes:
                    second = _scores(again)
                if not self._agree(first, second):
                    varies = True
                    break
            has_moved = abs(first - reference.scores) > MOVED_RATIO * abs(first - second)
            moved, steady = moved + bool(has_moved.any()), steady + (not has_moved.any())
            evidence = evidence or _contrast(reference, first)

        if failed and not moved and not steady:
            return Finding(Verdict.FAILING, evidence)
        if varies or is_noisy:
            is_changed = steady <= 1 and moved >= (MOVED_SCORES if varies else 3)
            otherwise = Verdict.RANDOM if varies else Verdict.SAME
            return Finding(Verdict.CHANGED if is_changed else otherwise, evidence)
        if moved > steady:
            return Finding(Verdict.CHANGED, evidence)
        return Finding(Verdict.DOUBTFUL if moved or failed else Verdict.SAME, evidence)

    def _moved_mean(self, best: Best) -> str | None:
        """A best whose value is a mean of several tries comes with the size of its noise."""
        if (error := standard_error(best)) is None or best["generation"] < self._first_generation:
            return None
        deviation = error * math.sqrt(float(best["metrics"]["repeats"]))
        reference, reach = _reference_to(best), MEAN_MOVED_DEVIATIONS * deviation
        for turn in range(STEADY_TRIES):
            results = self._score(self._batch(reference, MOVED_MEAN_GENERATION - turn))
            gap = abs(results.values[0, 0] - best["values"][0])
            if results.causes or gap <= reach or self._agree(_scores(results), reference.scores):
                return None
        return _contrast(reference, _scores(results))

    def varies_with_seed(self, best: Best) -> Finding:
        """An objective that draws from its `seed` repeats itself, but is random all the same."""
        reference = _reference_to(best)
        results = self._score(self._batch(reference, OTHER_SEED_GENERATION))
        if results.causes or self._agree(_scores(results), reference.scores):
            return Finding(Verdict.SAME)
        contrast = _contrast(reference, _scores(results)).removesuffix(".")
        return Finding(Verdict.RANDOM, f"{contrast} with another seed.")

    def fresh_scores(self, best: Best, seconds: float) -> Floats:
        """Of the best individual, with new seeds: a row for each try that succeeded."""
        count = int(np.clip(self._tries_in(seconds), 1, MEAN_REPEATS))
        once = self._batch(_reference_to(best), FRESH_MEAN_GENERATION)
        repeats = replace(once, positions=np.arange(count), rows=np.tile(once.rows, (count, 1)))
        results = self._score(repeats)
        rows = [_scores(results.one(row)) for row in range(count) if row not in results.causes]
        return np.reshape(rows, (len(rows), len(best["values"]) + 1))

    def files_of(self, best: Best) -> bytes | None:
        """What the objective writes for this individual, within the limits of any evaluation."""
        results = self._score(replace(self._batch(_reference_to(best)), wanted_files=ALL_FILES))
        if results.causes:
            log.warning(
                f"The winner failed when run again, so its files are missing: {results.causes[0]}"
            )
        return None if results.causes else results.files.get(0)

    def outage(self, best: Best | None, failure_rate: float) -> str | None:
        """Why the objective fails even where it had worked, if it does. It may just be flaky."""
        references = [*([_reference_to(best)] if best else []), *self._references]
        cause = None
        for turn in range(_tries_to_rule_out_luck(failure_rate) if references else 0):
            results = self._score(self._batch(references[turn % len(references)]))
            if not (cause := results.causes.get(0)):
                break
        return cause

    def try_first(self) -> Results:
        """It times references that came without a time, and serves as that one's next try."""
        started = time.monotonic()
        self._first_try = self._score(self._batch(self._references[0]))
        self._seconds = [time.monotonic() - started]
        return self._first_try

    def _tries_in(self, seconds: float) -> float:
        return seconds / max(self.seconds, 1e-9)

    def _with_best(self, best: Best | None, is_noisy: bool) -> list[Reference]:
        """The references, led by the best if one evaluation should give its score again."""
        is_exact = best and not is_noisy and not best.get("is_mean")
        if not best or not is_exact or best["generation"] < self._first_generation:
            return self._references
        leader = _reference_to(best)
        return [leader, *(other for other in self._references if other.name != leader.name)]

    def _agree(self, ours: Floats, theirs: Floats) -> bool:
        is_loose = self._is_vectorized or len(self.platforms) > 1
        relative, absolute = LOOSE_TOLERANCE if is_loose else STRICT_TOLERANCE
        usual = max((abs(other.scores).max() for other in self._references), default=0.0)
        if relative < self._imported_tolerance:
            relative, absolute = self._imported_tolerance, self._imported_tolerance**2
        return bool(np.allclose(ours, theirs, relative, absolute * min(1.0, usual)))

    def _batch(self, reference: Reference, generation: int | None = None) -> Batch:
        """Its own generation and position give it the seed that it had."""
        number = reference.generation if generation is None else generation
        if self._imported_tolerance:  # its seed is not known, so each try has another
            number = next(self._unused_generations)
        positions, rows = np.array([reference.position]), reference.row[None]
        return Batch(number, positions, rows, score_label=self.score_label, is_recheck=True)

    def _score_with_retries(self, reference: Reference, tries: int) -> Results:
        results, self._first_try = self._first_try or self._score(self._batch(reference)), None
        if results.causes and tries > 1:
            return self._score_with_retries(reference, tries - 1)
        return results

    def _score(self, batch: Batch) -> Results:
        self._executor.submit(batch)
        parts: list[Evaluated] = []
        while sum(len(part.batch) for part in parts) < len(batch):
            check_signals()
            for evaluated in self._executor.collect():
                (parts if evaluated.batch.is_recheck else self.held).append(evaluated)
                self.platforms.add(evaluated.worker.platform)
        parts.sort(key=lambda part: part.batch.positions[0])
        return Results.join([part.results for part in parts])


def _tries_to_rule_out_luck(failure_rate: float) -> int:
    return math.ceil(math.log(FALSE_OUTAGE_CHANCE) / math.log(min(max(failure_rate, 0.02), 0.8)))


def _reference_to(best: Best) -> Reference:
    scores = np.nan_to_num([*best["values"], best["violation"]])
    return Reference(best["generation"], best["index"], np.array(best["row"], np.float64), scores)


def _scores(results: Results) -> Floats:
    return np.append(np.nan_to_num(results.values[0]), results.violation(0))


def _contrast(reference: Reference, now: Floats) -> str:
    def shown(scores: Floats) -> str:
        *values, violation = scores
        listed = ", ".join(f"{value:.10g}" for value in values)
        return f"{listed} with a violation of {violation:.10g}" if violation else listed

    return f"It gave {shown(reference.scores)} for {reference.name}, and now gives {shown(now)}."
