"""Stop rules. They only cut the history short: nothing in the GA depends on them."""

import math
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from evolve.errors import InputError
from evolve.ga.noise import LEAST_REPEATS
from evolve.problems.base import Problem
from evolve.settings import Settings
from evolve.store.records import Tally

IDLE_GENERATIONS = 1000


class StopSettings(Settings):
    generations: int | None = Field(None, ge=1)
    """Stop after this many generations. With no rule: 200, but 6 or 12 for Gauss-Newton."""
    evaluations: int | None = Field(None, ge=1)
    """Stop after exactly this many evaluations. Repeats from the cache do not count."""
    seconds: float | None = Field(None, gt=0)
    """Stop after searching this long, over all resumes."""
    value: float | None = None
    """Stop once the best value is this good."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many generations with no better best."""


@dataclass(frozen=True)
class StopRules:
    settings: StopSettings
    sign: float  # 1 to minimise, -1 to maximise
    possible_evaluations: float  # after this many, the space is exhausted
    is_noisy: bool
    usual_generations: int

    @classmethod
    def of(cls, settings: StopSettings, problem: Problem, retried: int) -> Self:
        if problem.objectives > 1 and (settings.value is not None or settings.patience):
            raise InputError("stop.value and stop.patience need a single objective.")
        possible = problem.possible_evaluations + retried
        return cls(settings, problem.signs[0], possible, problem.is_noisy, problem.generations)

    @property
    def generations(self) -> float:
        has_rule = any(rule is not None for rule in vars(self.settings).values())
        return self.settings.generations or (math.inf if has_rule else self.usual_generations)

    @property
    def evaluations(self) -> float:
        return self.settings.evaluations or math.inf

    def reason(self, tally: Tally, evaluations: int) -> str | None:
        """`tally` is of whole generations, and `evaluations` includes one that was cut short."""
        rules, best = self.settings, tally.best
        if tally.evaluations >= self.possible_evaluations:
            return "Every possible individual has been evaluated."
        cost = self.sign * best["values"][0] if best and best["violation"] == 0 else math.inf
        if best and self.is_noisy:
            is_repeated = best.get("is_mean") and float(best["metrics"]["repeats"]) >= LEAST_REPEATS
            cost += 2 * float(best["metrics"]["standard_error"]) if is_repeated else math.inf
        if rules.value is not None and cost <= self.sign * rules.value:
            return f"Reached stop.value = {rules.value:g}."
        if tally.generations >= self.generations:
            return f"Reached stop.generations = {self.generations}."
        if evaluations >= self.evaluations:
            return f"Reached stop.evaluations = {self.evaluations}."
        if best and rules.patience and tally.generations - best["generation"] > rules.patience:
            return f"Reached stop.patience = {rules.patience}."
        if tally.idle_generations >= IDLE_GENERATIONS:
            return f"The last {IDLE_GENERATIONS} generations bred nothing new."
        return None

    def time_is_up(self, seconds: float) -> str | None:
        limit = self.settings.seconds
        return f"Reached stop.seconds = {limit:g}." if limit and seconds >= limit else None

    def share_done(self, tally: Tally, seconds: float, under_way: tuple[int, int]) -> float | None:
        """How near the first certain stop is, from 0 to 1. None if no stop is certain.

        `under_way` is the evaluations done in the current generation, and the number it needs.
        """
        done, needed = under_way
        progress = [
            (tally.generations + done / max(needed, 1), self.generations),
            (tally.evaluations + done, min(self.evaluations, self.possible_evaluations)),
            (seconds, self.settings.seconds or math.inf),
        ]
        if min(self.generations, self.evaluations, self.settings.seconds or math.inf) == math.inf:
            return None
        return min(1.0, max(so_far / limit for so_far, limit in progress))
