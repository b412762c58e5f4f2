"""Learning a table, whose rows are predicted each on its own."""

import math
from collections.abc import Sequence

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.fitting.assessment import Assessment
from evolve.fitting.features import (
    ColumnGenes,
    compress_tail,
    input_features,
    rank_by_pilot,
    rank_linearly,
)
from evolve.fitting.refit import Finalist, Refitter, ensemble_of, size_of
from evolve.fitting.splits import ScaledData, Spans, split_rows
from evolve.fitting.task import SizeCharge, Task
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble

# Backfitting lowered the test error by up to 7% on development splits.
# These are the steps in each round. The rounds end once the validation error is SETBACK times
# its lowest, or when a long round would take more than ROUND_WORK multiplications.
ROUNDS = (8, 8, 8, 16, 32, 64, 128, 256, 512)
ROUND_WORK, SETBACK = 1.5e10, 1.02
# With this many times the searched rows, the model gains from rounds that would overfit the folds.
MANY_MORE_ROWS = 4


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

    def predict(self, ensemble: Ensemble, span: range) -> Floats:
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
    ) -> tuple[float, list[Ensemble]]:
        """Add whichever finalist lowers the error most, while one is worth its size. Backfit."""

        def value(members: list[Finalist]) -> float:
            size = sum(map(size_of, members))
            return charge(refitter.validation_error(members), size) if size <= cap else math.inf

        chosen, others = finalists[:1], finalists[1:]
        while others:
            values = [value([*chosen, other]) for other in others]
            if min(values) >= value(chosen):
                break
            chosen.append(others.pop(values.index(min(values))))
        error, rounds = self._best_round(refitter, chosen)
        if len(spans[0]) > MANY_MORE_ROWS * sum(map(len, self.splits.searched)):
            rounds = max(rounds, 2)
        refits, ensembles = [refitter.refit(finalist, spans) for finalist in chosen], []
        for stage, span in enumerate(spans):
            networks = [refit[stage] for refit in refits]
            for steps in ROUNDS[:rounds]:
                networks = refitter.backfit(networks, [span], steps)
            ensembles.append(ensemble_of(networks))
        return error, ensembles

    def assess(self, model: Model) -> Assessment:
        return Assessment.of(model, self.dataset)

    def _best_round(self, refitter: Refitter, chosen: list[Finalist]) -> tuple[float, int]:
        """The lowest validation error that backfitting reaches, and after how many rounds."""
        trained_on = [fold.train for fold in self.splits.folds]
        work = max(sum(map(finalist[0].trainer.design.work, trained_on)) for finalist in chosen)
        by_fold = [list(networks) for networks in zip(*chosen, strict=True)]
        errors = [refitter.validation_error(chosen)]
        for steps in ROUNDS:
            is_too_long = steps > ROUNDS[0] and steps * work > ROUND_WORK
            if is_too_long or errors[-1] > SETBACK * min(errors):
                break
            pairs = zip(by_fold, trained_on, strict=True)
            by_fold = [refitter.backfit(networks, spans, steps) for networks, spans in pairs]
            errors.append(self.validation_error(list(map(ensemble_of, by_fold))))
        return min(errors), errors.index(min(errors))
