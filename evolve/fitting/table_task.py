"""Learning a table, whose rows are predicted each on its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.fitting.assessment import Assessment
from evolve.fitting.calibration import MOST_ERRORS, Unseen
from evolve.fitting.features import (
    ColumnGenes,
    compress_tail,
    input_features,
    rank_by_pilot,
    rank_linearly,
)
from evolve.fitting.refit import Finalist, Refitter, ensemble_of, size_of
from evolve.fitting.splits import Predictive, ScaledData, Spans, split_rows
from evolve.fitting.task import Ensembles, SizeCharge, Task
from evolve.fitting.teacher import Blend, Teacher, student_design
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble

# Backfitting lowered the test error by up to 7% on development splits.
# These are the steps in each round. The rounds end once the validation error is SETBACK times
# its lowest, or when a long round would take more than ROUND_WORK multiplications.
ROUNDS = (8, 8, 8, 16, 32, 64, 128, 256, 512)
ROUND_WORK, SETBACK = 1.5e10, 1.02
# With this many times the searched rows, the model gains from rounds that would overfit the folds.
MANY_MORE_ROWS = 4
# These were chosen with `benchmarks.table_quality --development`. Up to SMALL_ROWS, every design
# within WORST_MEMBER times the best is a member, and backfitting must gain SMALL_GAIN to be used.
SMALL_ROWS, WORST_MEMBER, SMALL_GAIN = 400, 1.3, 0.03
SHARE_POWER, LEAST_SHARE = 4, 0.15  # a teacher's share falls with this power of its error


def table_task(dataset: Dataset) -> "TableTask":
    data = ScaledData.of(dataset)
    return TableTask(dataset, data, split_rows(dataset, data))


class TableTask(Task):
    score_name = "validation RMSE"
    usual_members, finalists = 4, 10
    penalty_range, dilation_range = (0.02, 50), (0.5, 25)

    @property
    def model_rows(self) -> Floats:
        return self.dataset.whole.x

    def feature_genes(self, most: int) -> ColumnGenes:
        data, searched = self.data, self.splits.searched
        ranked = rank_linearly(input_features(self.dataset), data, searched, with_squares=True)
        ranked = rank_by_pilot(ranked, data, searched)[:most]
        return ColumnGenes(ranked, [compress_tail(feature, data, searched) for feature in ranked])

    def predict(self, ensemble: Predictive, span: range) -> Floats:
        return self.data.predict(ensemble, span)

    def score(self, validation_error: float, trained: Sequence[tuple[Ensemble, Spans]]) -> float:
        return validation_error

    def select_ensembles(
        self,
        refitter: Refitter,
        finalists: list[Finalist],
        spans: Spans,
        cap: int,
        charge: SizeCharge,
    ) -> Ensembles:
        """The mean of the best designs, trained together for as long as the folds gain."""
        is_small = len(self.splits.training) <= SMALL_ROWS and not self.dataset.is_signal
        teacher = self._teacher(finalists[0], cap // 2) if is_small else None
        cap -= teacher.design.structure.parameters if teacher else 0
        choose = self._all_good if is_small else self._best_together
        chosen = choose(refitter, finalists, cap, charge)
        rounds, by_fold = self._best_round(refitter, chosen, SMALL_GAIN if is_small else 0)
        if len(spans[0]) > MANY_MORE_ROWS * sum(map(len, self.splits.searched)):
            rounds = max(rounds, 2)
        refits = [
            refitter.afresh(finalist, spans, seed)
            if is_small and not rounds
            else refitter.refit(finalist, spans)
            for seed, finalist in enumerate(chosen)
        ]
        refitted = []
        for stage, span in enumerate(spans):
            networks = [refit[stage] for refit in refits]
            for steps in ROUNDS[:rounds]:
                networks = refitter.backfit(networks, [span], steps)
            refitted.append(ensemble_of(networks))
        found = Ensembles(self.validation_error(by_fold), refitted, by_fold)
        return self._with_student(found, teacher, spans) if teacher else found

    def _all_good(
        self, refitter: Refitter, finalists: list[Finalist], cap: int, charge: SizeCharge
    ) -> list[Finalist]:
        """With few rows, which of the good designs is best is mostly chance, so all are taken."""
        values = [charge(refitter.validation_error([own]), size_of(own)) for own in finalists]
        chosen: list[Finalist] = []
        for place in np.argsort(values, kind="stable"):
            is_good = values[place] <= WORST_MEMBER * min(values) and min(values) > 2 * charge(0, 1)
            if size_of(finalists[place]) <= cap and (is_good or not chosen):
                chosen.append(finalists[place])
                cap -= size_of(finalists[place])
        return chosen

    def _best_together(
        self, refitter: Refitter, finalists: list[Finalist], cap: int, charge: SizeCharge
    ) -> list[Finalist]:
        """Add whichever finalist lowers the error most, while one is worth its size."""

        def value(members: list[Finalist]) -> float:
            size = sum(map(size_of, members))
            return charge(refitter.validation_error(members), size) if size <= cap else math.inf

        chosen, others = list[Finalist](), list(finalists)
        while others:
            values = [value([*chosen, other]) for other in others]
            if chosen and min(values) >= value(chosen):
                break
            chosen.append(others.pop(values.index(min(values))))
        return chosen

    def _teacher(self, best: Finalist, room: int) -> Teacher | None:
        design, training = best[0].trainer.design, self.splits.training
        features = [compress_tail(f, self.data, [training]) for f in input_features(self.dataset)]
        design = design._replace(
            structure=replace(design.structure, limits=self.data.limits(training))
        )
        student = student_design(design, tuple(features), room if size_of(best) <= room else 0)
        return (
            Teacher.of(student, self.data, [training])
            if student and self.data.weights is None
            else None
        )

    def _with_student(self, found: Ensembles, teacher: Teacher, spans: Spans) -> Ensembles:
        """Its share of the mean follows from the two validation errors."""
        taught = [teacher.given(fold.train) for fold in self.splits.folds]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.divide(self.validation_error(taught), found.validation_error)
        if not (share := float(1 / (1 + ratio**SHARE_POWER))) >= LEAST_SHARE:
            return found
        share = min(share, 1 - LEAST_SHARE)
        teachers = [teacher, *(Teacher.of(teacher.design, self.data, [span]) for span in spans[1:])]
        students = [own.student(span) for own, span in zip(teachers, spans, strict=True)]
        refitted = [
            own.including(student, share)
            for own, student in zip(found.refitted, students, strict=True)
        ]
        by_fold = [
            Blend(own, other, share) for own, other in zip(found.by_fold, taught, strict=True)
        ]
        return Ensembles(self.validation_error(by_fold), refitted, by_fold)

    def unseen(self, ensemble: Predictive, span: range) -> Unseen:
        span = span[:MOST_ERRORS]
        return Unseen(np.array(span), self.predict(ensemble, span), np.ones(len(span), np.intp))

    def assess(self, model: Model) -> Assessment:
        return Assessment.of(model, self.dataset)

    def _best_round(
        self, refitter: Refitter, chosen: list[Finalist], least_gain: float
    ) -> tuple[int, list[Predictive]]:
        """After how many rounds of backfitting the folds' error is lowest, and their ensembles."""
        trained_on = [fold.train for fold in self.splits.folds]
        work = max(sum(map(finalist[0].trainer.design.work, trained_on)) for finalist in chosen)
        by_fold = [list(networks) for networks in zip(*chosen, strict=True)]
        tried: list[list[Predictive]] = [list(map(ensemble_of, by_fold))]
        errors = [(1 - least_gain) * self.validation_error(tried[0])]
        for steps in ROUNDS:
            is_too_long = steps > ROUNDS[0] and steps * work > ROUND_WORK
            if is_too_long or (len(errors) > 1 and errors[-1] > SETBACK * min(errors)):
                break
            pairs = zip(by_fold, trained_on, strict=True)
            by_fold = [refitter.backfit(networks, spans, steps) for networks, spans in pairs]
            tried.append(list(map(ensemble_of, by_fold)))
            errors.append(self.validation_error(tried[-1]))
        return (rounds := errors.index(min(errors))), tried[rounds]
