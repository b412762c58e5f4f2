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
# These were chosen with `benchmarks.table_quality --development`. A member's error is within
# WORST_MEMBER times the best. Up to SMALL_ROWS, backfitting must gain SMALL_GAIN to be used.
SMALL_ROWS, WORST_MEMBER, SMALL_GAIN = 400, 1.3, 0.03
CLEAN = 0.01  # a validation error below this share of the target's spread
RACE, RACE_WORK = ((24, 12), (60, 4), (300, 1)), 5e6  # steps, and the networks that stay in
MANY_VALUES = 2500  # from which the folds can tell the good designs apart
SHARE_POWER, LEAST_SHARE = 4, 0.15  # a teacher's share falls with this power of its error


def table_task(dataset: Dataset) -> "TableTask":
    data = ScaledData.of(dataset)
    return TableTask(dataset, data, split_rows(dataset, data))


class TableTask(Task):
    score_name = "validation RMSE"
    population, usual_members, finalists = 6, 4, 10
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
        is_small = self._is_small
        teacher = self._teacher(finalists[0], cap // 2) if is_small else None
        cap -= teacher.design.structure.parameters if teacher else 0
        chosen = self._members(refitter, finalists, cap, charge)
        rounds, by_fold = self._best_round(refitter, chosen, SMALL_GAIN if is_small else 0)
        if len(spans[0]) > MANY_MORE_ROWS * sum(map(len, self.splits.searched)):
            rounds = max(rounds, 2)
        elif rounds and not is_small:  # with more rows than a fold has, it can train for longer
            rounds += 1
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
        size = size_of(chosen[0])
        is_clean = found.validation_error < CLEAN * self.data.spread
        if is_clean and 2 * size > cap and self.data.count(spans[:1]) >= 3 * size and not teacher:
            found = found._replace(refitted=self._race(refitter, finalists, spans, refitted))
        return self._with_student(found, teacher, spans) if teacher else found

    def _members(
        self, refitter: Refitter, finalists: list[Finalist], cap: int, charge: SizeCharge
    ) -> list[Finalist]:
        """With many rows, each that lowers the error most joins, while one is worth its size.

        With fewer, which of the good designs is best is mostly chance, so all that fit are taken.
        """

        def value(members: list[Finalist]) -> float:
            size = sum(map(size_of, members))
            return charge(refitter.validation_error(members), size) if size <= cap else math.inf

        best, *others = sorted(finalists, key=lambda own: value([own]))
        chosen, best_value = [best], value([best])
        is_exact = best_value < 2 * charge(0, 1)
        if is_exact or self.data.count(self.splits.searched) >= MANY_VALUES:
            while others:
                values = [value([*chosen, other]) for other in others]
                if min(values) >= value(chosen):
                    break
                chosen.append(others.pop(values.index(min(values))))
            return chosen
        for other in others:
            has_room = sum(map(size_of, [*chosen, other])) <= cap
            if has_room and value([other]) <= WORST_MEMBER * best_value:
                chosen.append(other)
        return chosen

    @property
    def _is_small(self) -> bool:
        return len(self.splits.training) <= SMALL_ROWS and not self.dataset.is_signal

    def _race(
        self, refitter: Refitter, finalists: list[Finalist], spans: Spans, usual: list[Ensemble]
    ) -> list[Ensemble]:
        """For clean data and room for one network, where all depends on the local minimum.

        Every fold's network trains on, and the worse ones drop out. With several values for each
        parameter and no noise, the training error is a fair judge.
        """
        networks = [network for finalist in finalists for network in finalist]
        if networks[0].trainer.design.work(spans[:1]) > RACE_WORK:
            return usual
        for steps, kept in RACE:
            networks = [refitter.backfit([own], spans[:1], steps)[0] for own in networks]
            networks.sort(key=lambda own: self.error([(ensemble_of([own]), spans[0])]))
            networks = networks[:kept]
        later = (refitter.backfit(networks, [span], RACE[0][0]) for span in spans[1:])
        raced = [ensemble_of(own) for own in (networks, *later)]
        return min(usual, raced, key=lambda own: self.error([(own[0], spans[0])]))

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
