"""Stop rules. They only cut the history short: nothing in the GA depends on them."""

import math
from dataclasses import dataclass
from enum import Enum

from pydantic import Field

from evolve.errors import InputError
from evolve.ga.engine import IDLE_GENERATIONS, Engine
from evolve.settings import Settings


class StopSettings(Settings):
    generations: int | None = Field(None, ge=1)
    """Stop after this many generations. With no rule: 200, but 6 or 12 for Gauss-Newton."""
    evaluations: int | None = Field(None, ge=1)
    """Stop after exactly this many evaluations. Repeats from the cache do not count."""
    steps: int | None = Field(None, ge=1)
    """Stop after the generation in which the trials have reported this many steps in all."""
    seconds: float | None = Field(None, gt=0)
    """Stop after searching this long, over all resumes."""
    value: float | None = None
    """Stop once the best value is this good."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many generations with no better best. Several small ones may count as one."""


class Stop(Enum):
    GENERATIONS = "Reached stop.generations = {}."
    EVALUATIONS = "Reached stop.evaluations = {}."
    STEPS = "Reached stop.steps = {}."
    SECONDS = "Reached stop.seconds = {:g}."
    VALUE = "Reached stop.value = {:g}."
    PATIENCE = "Reached stop.patience = {}."
    EXHAUSTED = "Every possible individual has been evaluated."
    IDLE = f"The last {IDLE_GENERATIONS} generations bred nothing new."
    CALLBACK = "The callback asked to stop."
    FINISH = "Asked to finish."


@dataclass(frozen=True)
class StopReason:
    kind: Stop
    limit: float | None = None  # the setting that was reached, if one was

    def __str__(self) -> str:
        return self.kind.value.format(self.limit)


class StopRules:
    def __init__(self, settings: StopSettings, engine: Engine, usual_generations: int) -> None:
        if engine.spec.objectives > 1 and (settings.value is not None or settings.patience):
            raise InputError("stop.value and stop.patience need a single objective.")
        self._settings, self._engine = settings, engine
        has_rule = any(rule is not None for rule in vars(settings).values())
        self._generations = settings.generations or (math.inf if has_rule else usual_generations)
        self._seconds, self._steps = settings.seconds or math.inf, settings.steps or math.inf
        self.evaluations = settings.evaluations or math.inf

    def budget(self, generation: int) -> float:
        """The evaluations that the search may have made by the end of this generation."""
        has_room = generation < self._generations and self._engine.totals.steps < self._steps
        return self.evaluations if has_room else 0

    def reason(self, evaluations: int) -> StopReason | None:
        """`evaluations` includes those of a generation that the budget has cut short."""
        rules, engine = self._settings, self._engine
        totals = engine.totals
        if engine.is_exhausted:
            return StopReason(Stop.EXHAUSTED)
        if rules.value is not None and engine.has_reached(rules.value):
            return StopReason(Stop.VALUE, rules.value)
        if totals.generations >= self._generations:
            return StopReason(Stop.GENERATIONS, self._generations)
        if evaluations >= self.evaluations:
            return StopReason(Stop.EVALUATIONS, self.evaluations)
        if rules.steps and totals.steps >= rules.steps:
            return StopReason(Stop.STEPS, rules.steps)
        if rules.steps and not totals.steps and totals.evaluations > totals.failures:
            raise InputError("stop.steps needs an objective that yields, or problem.progress.")
        if rules.patience and engine.has_stalled(rules.patience):
            return StopReason(Stop.PATIENCE, rules.patience)
        return StopReason(Stop.IDLE) if engine.is_idle else None

    def time_is_up(self, seconds: float) -> StopReason | None:
        return StopReason(Stop.SECONDS, self._seconds) if seconds >= self._seconds else None

    def share_done(self, generations: float, evaluations: int, seconds: float) -> float | None:
        """How near the first certain stop is, from 0 to 1. None if no stop is certain."""
        if min(self._generations, self.evaluations, self._seconds, self._steps) == math.inf:
            return None
        most_evaluations = min(self.evaluations, self._engine.possible_evaluations)
        shares = generations / self._generations, evaluations / most_evaluations
        return min(
            1.0, max(*shares, seconds / self._seconds, self._engine.totals.steps / self._steps)
        )
