"""What the engine is told, and what it keeps of that.

A result has two shapes. `Results` is what evaluating some individuals gave. The engine writes it
into a `Generation`, which is also what a run stores. `Totals` adds the generations up.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import NotRequired, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Flags, Floats, Indices
from evolve.ga.ranking import Scores, best_first, most_spread, undominated

MAX_CAUSES, OTHER_CAUSES = 20, "other causes"
MAX_METRICS = 200
MAX_FRONT = 1000

Metrics = dict[str, float | str]
FrontPoint = tuple[list[float], list[float]]  # on the Pareto front: its values and its row
Outcomes = NDArray[np.void]  # of `outcome_type`, one for each individual


class Note(TypedDict, total=False):
    """The parts of a result that have no fixed size."""

    cause: str  # of a failure: a line to count it by, and then details
    metrics: Metrics
    constraints: list[float]
    score_label: str  # what a command printed before its score, until the run has settled on one
    curve: list[float | None]  # the first value at each step, or None where it was not finite
    is_stopped: bool  # early, after those steps
    log: str  # the end of what it printed
    origin: str  # of an imported individual: its id in the other run, or its row in the table


@dataclass(frozen=True)
class Results:
    """For some individuals, in their order. One that failed has NaN values and a `cause`.

    One that breaks the constraints may have NaN values too.
    """

    values: Floats  # individuals, objectives
    violations: Floats | None = None  # how far each breaks the constraints
    notes: dict[int, Note] = field(default_factory=dict)
    files: dict[int, bytes] = field(
        default_factory=dict
    )  # a zip of what it wrote, if that is wanted

    @classmethod
    def failure(cls, objectives: int, cause: str) -> Self:
        return cls(np.full((1, objectives), np.nan), notes={0: {"cause": cause}})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        violations, first = np.zeros(len(values)), 0
        joined = cls(values, violations)
        for part in parts:
            if part.violations is not None:
                violations[first : first + len(part.values)] = part.violations
            if part.notes or part.files:
                joined.notes.update({first + i: note for i, note in part.notes.items()})
                joined.files.update({first + i: files for i, files in part.files.items()})
            first += len(part.values)
        return joined

    @property
    def causes(self) -> dict[int, str]:
        return {index: note["cause"] for index, note in self.notes.items() if "cause" in note}

    def one(self, index: int) -> "Results":
        notes = {0: self.notes[index]} if index in self.notes else {}
        files = {0: self.files[index]} if index in self.files else {}
        return Results(self.values[[index]], np.array([self.violation(index)]), notes, files)

    def violation(self, index: int) -> float:
        return 0.0 if self.violations is None else float(self.violations[index])

    def sort_key(self, index: int, signs: Sequence[float]) -> tuple[float, ...]:
        """The lower is the better individual."""
        return self.violation(index), *_costs(self.values[index].tolist(), signs)


class Status(IntEnum):
    PENDING = 0
    OK = 1
    FAILED = 2
    CACHED = 3  # a repeat of an earlier individual, whose values it shares
    STOPPED = 4  # early. Its outcome's value is an estimate, and its curve has what was measured
    IMPORTED = 5  # it was scored elsewhere, and costs no budget


def is_evaluation(outcomes: Outcomes) -> Flags:
    """Which count against the budget."""
    return (outcomes["status"] != Status.CACHED) & (outcomes["status"] != Status.IMPORTED)


@cache
def outcome_type(objectives: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("position", "<u4"),
            ("status", "u1"),
            ("key", "<u8", (2,)),  # a digest of the row
            ("values", "<f8", (objectives,)),  # NaN after a failure
            ("violation", "<f8"),
            ("worker", "<u4"),
            ("started", "<f8"),
            ("seconds", "<f4"),
        ]
    )


class Best(TypedDict):
    values: list[float]
    violation: float
    row: list[float | None]  # None where a gene is inactive
    metrics: Metrics
    generation: int
    index: int
    is_mean: NotRequired[bool]  # of repeats, which its metrics then describe


def sort_key(best: Best, signs: Sequence[float]) -> tuple[float, ...]:
    return best["violation"], *_costs(best["values"], signs)


def _costs(values: Sequence[float], signs: Sequence[float]) -> list[float]:
    return [math.inf if math.isnan(v) else v * sign for v, sign in zip(values, signs, strict=True)]


def id_of(generation: int, position: int) -> str:
    """As users see it."""
    return f"{generation}.{position}"


def value_columns(names: Sequence[str], objectives: int) -> list[str]:
    """What tables call the objectives: the user's names, or else value, value2 and so on."""
    return list(names) or ["value", *(f"value{number}" for number in range(2, objectives + 1))]


class FrontNote(TypedDict):
    id: str
    metrics: Metrics


def headline(cause: str) -> str:
    """What failures are counted by."""
    return cause.partition("\n")[0][:200]


@dataclass(frozen=True)
class Generation:
    """The individuals of one generation, or some of them. An id is (number, position)."""

    number: int
    rows: Floats
    outcomes: Outcomes
    notes: dict[int, Note]  # by position
    signs: Sequence[float]  # for each objective, 1 to minimise and -1 to maximise

    @cached_property
    def scores(self) -> Scores:
        values = self.outcomes["values"]
        costs, violations = values * self.signs, self.outcomes["violation"].copy()
        if (has_no_value := np.isnan(values[:, 0])).any():
            costs[has_no_value] = np.inf
            has_failed = ~(violations > 0) | (self.outcomes["status"] == Status.FAILED)
            violations[has_no_value & has_failed] = np.inf
        return Scores(costs, violations, self._constraints() if self.notes else None)

    @cached_property
    def ranking(self) -> Indices:
        """Those that have not failed, the best first."""
        return best_first(self.scores)[: np.count_nonzero(np.isfinite(self.scores.violations))]

    def individual(self, index: int) -> Best:
        position = int(self.outcomes["position"][index])
        return Best(
            values=self.outcomes["values"][index].tolist(),
            violation=float(self.scores.violations[index]),
            row=[None if math.isnan(number) else number for number in self.rows[index].tolist()],
            metrics=self.notes.get(position, {}).get("metrics", {}),
            generation=self.number,
            index=position,
        )

    def better_of(self, best: Best | None) -> Best | None:
        """This generation's best individual, unless the earlier `best` is as good."""
        if not len(self.ranking):
            return best
        index = int(self.ranking[0])
        ours = self.scores.violations[index], *self.scores.costs[index]
        return best if best and sort_key(best, self.signs) <= ours else self.individual(index)

    def _constraints(self) -> Floats | None:
        """A row for each individual, with 0 where it gave none."""
        positions = self.outcomes["position"].tolist()
        lists = [self.notes.get(position, {}).get("constraints", ()) for position in positions]
        if not (width := max(map(len, lists), default=0)):
            return None
        return np.array([[*own, *[0.0] * (width - len(own))] for own in lists])


@dataclass(frozen=True)
class Totals:
    """Running totals, so that neither `status` nor a stop rule reads the history."""

    generations: int = 0
    evaluations: int = 0
    failures: int = 0
    stopped: int = 0
    imported: int = 0
    steps: int = 0  # that the evaluations reported
    idle_generations: int = 0  # the latest generations in a row that held nothing new
    seconds: float = 0.0
    best: Best | None = None
    evaluations_at_best: int = 0  # as of the generation in which it became the best
    causes: dict[str, int] = field(default_factory=dict)
    front: list[FrontPoint] = field(default_factory=list)
    front_notes: list[FrontNote | None] = field(default_factory=list)  # format 1 has none
    metric_names: list[str] = field(default_factory=list)
    has_violations: bool = False
    score_label: str | None = None

    def including(self, generation: Generation, best: Best | None, is_closed: bool) -> "Totals":
        counts = np.bincount(generation.outcomes["status"], minlength=len(Status)).tolist()
        evaluations = counts[Status.OK] + counts[Status.FAILED] + counts[Status.STOPPED]
        notes = generation.notes.values()
        steps = sum(len(note.get("curve", ())) for note in notes if "origin" not in note)
        front, front_notes = self._front_with(generation) if len(generation.signs) > 1 else ([], [])
        metric_names = (name for note in notes for name in note.get("metrics", ()))
        labels = (note["score_label"] for note in notes if "score_label" in note)
        violations = generation.scores.violations[generation.ranking]
        return replace(
            self,
            generations=self.generations + is_closed,
            evaluations=self.evaluations + evaluations,
            failures=self.failures + counts[Status.FAILED],
            stopped=self.stopped + counts[Status.STOPPED],
            imported=self.imported + counts[Status.IMPORTED],
            steps=self.steps + steps,
            idle_generations=0 if evaluations else self.idle_generations + 1,
            best=best,
            evaluations_at_best=(
                self.evaluations_at_best if best == self.best else self.evaluations + evaluations
            ),
            causes=self._causes_with(generation) if counts[Status.FAILED] else self.causes,
            front=front,
            front_notes=front_notes,
            metric_names=list(dict.fromkeys((*self.metric_names, *metric_names)))[:MAX_METRICS],
            has_violations=self.has_violations or bool(violations.any()),
            score_label=next(labels, self.score_label),
        )

    @property
    def noted_front(self) -> list[tuple[FrontPoint, FrontNote | None]]:
        return list(zip(self.front, self.front_notes or [None] * len(self.front), strict=True))

    def _front_with(
        self, generation: Generation
    ) -> tuple[list[FrontPoint], list[FrontNote | None]]:
        """The feasible individuals that none dominates, by their first value; thinned if many."""
        earlier, feasible = self.noted_front, np.flatnonzero(generation.scores.violations == 0)
        if not len(feasible):
            return self.front, self.front_notes
        values = generation.outcomes["values"]
        costs = (
            np.array([*(own for own, _ in self.front), *values[feasible].tolist()])
            * generation.signs
        )
        kept = undominated(costs)
        if len(kept) > MAX_FRONT:
            kept = kept[most_spread(costs[kept], MAX_FRONT * 4 // 5)]

        def noted(index: int) -> tuple[FrontPoint, FrontNote]:
            position = int(generation.outcomes["position"][index])
            metrics = generation.notes.get(position, {}).get("metrics", {})
            point = values[index].tolist(), generation.rows[index].tolist()
            return point, {"id": id_of(generation.number, position), "metrics": metrics}

        points = [
            earlier[i] if i < len(earlier) else noted(feasible[i - len(earlier)])
            for i in kept[np.argsort(costs[kept, 0], kind="stable")].tolist()
        ]
        return [point for point, _ in points], [note for _, note in points]

    def _causes_with(self, generation: Generation) -> dict[str, int]:
        causes = Counter(self.causes)
        for note in generation.notes.values():
            if "cause" in note:
                cause = headline(note["cause"])
                causes[cause if cause in causes or len(causes) < MAX_CAUSES else OTHER_CAUSES] += 1
        return dict(causes)
