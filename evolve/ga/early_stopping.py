"""Stopping a trial that is clearly losing, judged by the curves of the trials that finished.

Eager rules lose in the long run, because slow starters often win. So a trial is stopped only at a
few steps, and only if it is behind every one of the best finished curves there. Later in a
search, it must also be so far behind that no gain seen lately would make it the best. The cutoffs
are worked out when a generation is bred, and travel with it, so a worker needs no word from the
driver.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats, Indices
from evolve.ga.results import Generation, Note, Status

# Chosen with `benchmarks.early_stopping --development`.
LEADERS, RECENT = 4, 60  # finished curves that set the cutoffs, and the usual later gain
CHECKED_SHARES = 1 / 10, 1 / 4, 1 / 2  # of the leaders' steps
FIRST_CHECKED_STEP = 2
LEAST_AGREEMENT = 0.5  # Kendall's tau between the last steps and the scores
PATIENT_FROM = 20  # finished curves


@dataclass(frozen=True)
class Cutoffs:
    """All are costs, so lower is better."""

    steps: Indices  # counted from 1
    limits: Floats  # a trial is stopped at that step, unless it has been at least this good
    gains: Floats  # what the finished trials usually gained after that step
    floor: float  # a stopped trial is taken to end no better than this, so it is never the best

    def stops(self, step: int, lowest_cost: float) -> bool:
        return bool((lowest_cost > self.limits[self.steps == step]).any())

    def estimate(self, costs: Floats) -> float:
        """Where a trial that was stopped after these would have ended."""
        return max(self.floor, float(costs.min() - self.gains[self.steps == len(costs)][0]))


class _Finished(NamedTuple):
    cost: float
    last: float  # the cost at its last step, which differs if it had another answer
    lowest: Floats  # so far, at each step

    def at(self, steps: Indices) -> Floats:
        return self.lowest[np.minimum(steps, len(self.lowest)) - 1]


class FinishedCurves:
    """Of the closed generations' feasible individuals: the best few, and the latest."""

    def __init__(self) -> None:
        self._leaders: list[_Finished] = []
        self._recent: deque[_Finished] = deque(maxlen=RECENT)

    def add(self, generation: Generation) -> None:
        if not any("curve" in note for note in generation.notes.values()):
            return
        is_finished = np.isin(generation.outcomes["status"], (Status.OK, Status.IMPORTED))
        for index in np.flatnonzero(is_finished & (generation.scores.violations == 0)):
            note = generation.notes.get(int(generation.outcomes["position"][index]), {})
            if note.get("curve"):
                costs = costs_along(note, generation.signs[0])
                self._recent.append(
                    own := _Finished(
                        generation.scores.costs[index, 0], costs[-1], np.minimum.accumulate(costs)
                    )
                )
                self._leaders = sorted([*self._leaders, own], key=lambda one: one.cost)[:LEADERS]

    def cutoffs(self) -> Cutoffs | None:
        if len(self._leaders) < LEADERS or not self._steps_foretell_scores():
            return None
        length = np.median([len(leader.lowest) for leader in self._leaders])
        steps = np.unique(np.round(length * np.array(CHECKED_SHARES)).astype(np.intp))
        steps = steps[steps >= FIRST_CHECKED_STEP]
        limits = np.max([leader.at(steps) for leader in self._leaders], axis=0)
        gains = np.array([own.at(steps) - own.cost for own in self._recent])
        if len(gains) >= PATIENT_FROM:
            largest = np.where(np.isfinite(gains), gains, 0).max(axis=0)
            limits = np.maximum(limits, self._leaders[0].cost + largest)
        floor = math.nextafter(self._leaders[-1].cost, math.inf)
        return Cutoffs(steps, limits, np.median(gains, axis=0), floor)

    def _steps_foretell_scores(self) -> bool:
        """They may not: steps may report a loss, while an accuracy is maximised."""
        lasts, costs = np.array([(own.last, own.cost) for own in self._recent]).T
        ours, theirs = ((own > own[:, None]) * 1 - (own < own[:, None]) for own in (lasts, costs))
        return bool((ours * theirs).sum() >= LEAST_AGREEMENT * np.count_nonzero(theirs))


def last_measured(curve: Sequence[float | None]) -> float | None:
    return next((value for value in reversed(curve) if value is not None), None)


def costs_along(note: Note, sign: float) -> Floats:
    """A step that gave no finite number is the worst possible."""
    return np.nan_to_num(sign * np.array(note["curve"], np.float64), nan=np.inf)
