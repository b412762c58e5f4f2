"""Learning a series. Its models read earlier rows, and are judged on free runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, Samples
from evolve.errors import InputError
from evolve.figures import Panel, series
from evolve.fitting.assessment import Assessment, rmse
from evolve.fitting.calibration import MOST_ERRORS, Unseen
from evolve.fitting.features import LagGenes, input_features, rank_linearly
from evolve.fitting.predictor import usual_horizon
from evolve.fitting.refit import Finalist, Refitter, ensemble_of, size_of
from evolve.fitting.splits import Predictive, ScaledData, Spans, split_rows
from evolve.fitting.task import Ensembles, SizeCharge, Task
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble, Feature, Member, fill_gaps
from evolve.networks.wavelet.initialization import linear_fit
from evolve.networks.wavelet.network import Structure

USUAL_MAX_LAG, LONGEST_SEASON = 48, 400
LEAST_SEASONAL, SEASON_ROWS = 0.5, 20_000  # an autocorrelation, and the rows that it is taken from
LONGEST_FORECAST = 64  # rows for which intervals and stability are checked, at least
MOST_CANDIDATE_LAGS, MOST_PICKED_LAGS = 3000, 16
FEWEST_FINALISTS, MOST_FINALISTS = 7, 60
REFITTED_VALUES = 300_000  # target values, over all the finalists
MOST_MEMBERS = 11
WORST_MEMBER = 3.0  # no member may score worse than this many times the best
# The stability test amplifies the inputs by STRESS. A model fails it if its output goes LEEWAY
# standard deviations past any measured one, and its score is then multiplied by UNSTABLE_CHARGE.
STRESS, STRESS_ROWS, LEEWAY, UNSTABLE_CHARGE = 1.3, 2000, 4, 4
SHOWN_ROWS = 1500  # of the training rows and of the test rows, on either side of the cut


def series_task(dataset: Dataset, max_lag: int | None, horizon: int | None) -> "SeriesTask":
    rows = len(dataset.train.x)
    starts = [start for start in dataset.records if start < rows]
    lengths = np.diff([*starts, rows])
    usual = int(np.median(np.repeat(lengths, lengths)))  # of the record that a row is in
    longest = starts[lengths.argmax()]
    season = find_season(
        dataset.train.d[longest:, 0][: lengths.max()], min(usual // 3, LONGEST_SEASON)
    )
    max_lag = max_lag or max(min(USUAL_MAX_LAG, usual // 10), 2, season + 1 if season else 0)
    if 2 * max_lag > lengths.max():
        raise InputError(
            f"problem.max_lag: {lengths.max()} training rows in a record allow "
            f"{lengths.max() // 2} at most."
        )
    horizon = horizon or usual_horizon(bool(dataset.input_names))
    data = ScaledData.of(dataset, max_lag)
    splits = split_rows(dataset, data)
    if splits.test and not data.count([splits.test]):
        raise InputError(f"The test rows are too few for lags of {max_lag}. Lower problem.max_lag.")
    return SeriesTask(
        dataset, data, splits, horizon, season if season and season <= max_lag else None
    )


def find_season(values: Floats, longest: int) -> int | None:
    """The period at which a series repeats itself, if it does.

    That is a peak of the autocorrelation, after it has been negative. The changes from row to row
    are tried too, since a trend hides a season, just as noise hides it in the changes.
    """
    values = fill_gaps(values[:SEASON_ROWS, None])[:, 0]
    for own in (values, np.diff(values)):
        places = np.arange(len(own))
        own = own - np.polyval(np.polyfit(places, own, 1), places)
        sums = np.fft.irfft(abs(np.fft.rfft(own, 2 * len(own))) ** 2)[: longest + 2]
        if longest < 2 or not sums[0] > 0:
            return None
        alike = sums / (len(own) - np.arange(len(sums))) / (sums[0] / len(own))
        is_peak = (alike[1:-1] > alike[:-2]) & (alike[1:-1] >= alike[2:])
        peaks = np.where(is_peak & (np.minimum.accumulate(alike[:-2]) < 0), alike[1:-1], 0)
        if peaks.max() >= LEAST_SEASONAL:
            return 1 + int(np.argmax(peaks >= 0.85 * peaks.max()))  # not one of its multiples
    return None


@dataclass(frozen=True)
class SeriesTask(Task):
    horizon: int  # rows in each free run
    season: int | None  # rows in a period

    score_name = "free-run score"
    population, usual_members = 16, 16
    penalty_range, dilation_range = (0.3, 1000), (0.3, 8)

    @property
    def finalists(self) -> int:
        return min(max(REFITTED_VALUES // self.data.d.size, FEWEST_FINALISTS), MOST_FINALISTS)

    @property
    def model_rows(self) -> Floats:
        return np.hstack(self.dataset.whole)

    @property
    def explained_rows(self) -> Floats:
        return max(np.split(self.model_rows, self.dataset.records[1:]), key=len)

    @property
    def model_settings(self) -> dict[str, Any]:
        return {**super().model_settings, "horizon": self.horizon}

    def feature_genes(self, most: int) -> LagGenes:
        data, inputs = self.data, input_features(self.dataset)
        outputs = [Feature(len(data.inputs.names) + o) for o in range(data.d.shape[1])]
        candidates = [  # a row's own inputs may be read, but only earlier outputs
            replace(feature, lag=lag + 1 if feature in outputs else lag)
            for lag, feature in product(range(data.max_lag), outputs + inputs)
        ][:MOST_CANDIDATE_LAGS]
        picked = rank_linearly(candidates, data, self.splits.searched, MOST_PICKED_LAGS)
        return LagGenes(inputs, outputs, picked, data.max_lag, self.horizon, most)

    def predict(self, ensemble: Predictive, span: range) -> Floats:
        assert isinstance(ensemble, Ensemble)
        return _free_runs(ensemble, self.data, span, self.horizon)

    def score(self, validation_error: float, trained: Sequence[tuple[Ensemble, Spans]]) -> float:
        """A geometric mean of the validation and the training error, raised for instability.

        A series holds few distinct events. On validation alone, the hardest of them would decide,
        and would favour a model that hardly responds to anything. But the training error says
        nothing of a network that has nearly a parameter for each value.
        """
        training_error = self.error([(model, span) for model, spans in trained for span in spans])
        unstable = float(np.mean([self._is_unstable(model) for model, _ in trained]))
        model, spans = trained[0]
        weight = min(max(1.5 * model.parameters / self.data.count(spans), 1 / 3), 1)
        return validation_error**weight * training_error ** (1 - weight) * UNSTABLE_CHARGE**unstable

    def select_ensembles(
        self,
        refitter: Refitter,
        finalists: list[Finalist],
        spans: Spans,
        cap: int,
        charge: SizeCharge,
    ) -> Ensembles:
        """Take many of the best: free runs vary widely, and a trimmed mean drops the outliers."""
        refits = [refitter.refit(finalist, spans) for finalist in finalists]
        errors = [refitter.validation_error([finalist]) for finalist in finalists]
        sizes = list(map(size_of, finalists))

        def choose(stage: int) -> list[int]:
            """The members of the ensemble that is refitted on `spans[stage]`."""
            values = [
                charge(self.score(error, [(ensemble_of([refit[stage]]), [spans[stage]])]), size)
                for error, refit, size in zip(errors, refits, sizes, strict=True)
            ]
            members, room = [], cap
            for i in sorted(range(len(values)), key=values.__getitem__):
                if sizes[i] <= room and values[i] <= WORST_MEMBER * min(values):
                    members.append(i)
                    room -= sizes[i]
            return members[:MOST_MEMBERS]

        chosen = [choose(stage) for stage in range(len(spans))]
        ensembles = [
            ensemble_of([refits[i][s] for i in members]) for s, members in enumerate(chosen)
        ]
        by_fold = [ensemble_of(own) for own in zip(*(finalists[i] for i in chosen[0]), strict=True)]
        return Ensembles(self.validation_error(by_fold), ensembles, by_fold)

    def unseen(self, ensemble: Predictive, span: range) -> Unseen:
        """From free runs of several lengths, since a long one has few rows with a short lead."""
        assert isinstance(ensemble, Ensemble)
        span, parts = span[:MOST_ERRORS], []
        longest = min(max(self.horizon, LONGEST_FORECAST), len(span))
        for horizon in sorted({min(4**power, longest) for power in range(8)}):
            for late in sorted({0, horizon // 3, 2 * horizon // 3}):
                own = span[late:]
                outputs = _free_runs(ensemble, self.data, own, horizon)
                parts.append((np.array(own), outputs, self.data.ages(own, horizon) + 1))
        return Unseen(*map(np.concatenate, zip(*parts, strict=True)))

    def assess(self, model: Model) -> Assessment:
        assert isinstance(model.network, Ensemble)
        on_train = model.targets.undo(self.predict(model.network, self.splits.training))
        on_test = model.targets.undo(self.predict(model.network, self.splits.test))
        warmup = self.dataset.train.d[: self.data.max_lag]
        whole = self.dataset.whole
        scored = Samples(whole.x, np.where(np.isnan(self.data.d), np.nan, whole.d))
        train, test = scored.split(self.splits.training.stop)
        dataset = replace(self.dataset, train=train, test=test)
        return SeriesAssessment(model, dataset, np.vstack([warmup, on_train]), on_test, self)

    def _is_unstable(self, model: Ensemble) -> bool:
        """Whether it runs away on a long run, with any inputs played backwards, and amplified."""
        data, categories = self.data, self.dataset.categories
        numeric = [i for i, name in enumerate(data.inputs.names) if name not in categories]
        span = self.splits.training[:STRESS_ROWS]
        rows = data.rows[: span.stop].copy()
        rows[span.start :, numeric] = STRESS * rows[span.start :, numeric][::-1]
        outputs = _free_runs(
            model, replace(data, rows=rows), span, max(self.horizon, LONGEST_FORECAST)
        )
        furthest = np.nanmax(abs(data.d[: self.splits.training.stop]))
        return not (abs(outputs) < furthest + LEEWAY).all()


def _free_runs(ensemble: Ensemble, data: ScaledData, span: range, horizon: int) -> Floats:
    """Each member runs on its own outputs, and restarts from measured ones every `horizon` rows."""
    from evolve.networks.wavelet.free_run import run_free  # Numba is slow to import

    runs = []
    for member in ensemble.members:
        feedback = data.feedback(member.features, span, horizon)
        runs.append(run_free(member.network, data.read(member.features, span).T.copy(), feedback))
    return ensemble.trimmed_mean(runs)


@dataclass(frozen=True)
class SeriesAssessment(Assessment):
    task: SeriesTask

    def _comparisons(self) -> dict[str, float]:
        """The linear model reads the same lags, and runs free as well."""
        data, splits, ensemble = self.task.data, self.task.splits, self.model.network
        assert isinstance(ensemble, Ensemble)
        features = tuple(ensemble.features)
        plane = linear_fit(*data.patterns(features, [splits.training]))
        linear = Member(features, Structure(1, 0, len(features), len(plane)).network(plane.ravel()))

        def error(ensemble: Ensemble, horizon: int) -> float:
            predicted = data.targets.undo(_free_runs(ensemble, data, splits.test, horizon))
            return rmse(predicted, self.dataset.test.d)

        return {
            "linear_rmse": error(Ensemble((linear,)), self.task.horizon),
            "mean_rmse": self._mean_rmse,
            "repeat_rmse": min(map(self._repeat_rmse, {1, self.task.season or 1})),
            "one_step_rmse": error(ensemble, 1),
        }

    def _repeat_rmse(self, period: int) -> float:
        """Of repeating the last period that was measured before each free run."""
        data, test = self.task.data, self.task.splits.test
        back = period * (1 + data.ages(test, self.task.horizon) // period)
        repeated = data.rows[np.array(test) - back, len(data.inputs.names) :]
        return rmse(data.targets.undo(repeated), self.dataset.test.d)

    def _abscissa(self, o: int) -> tuple[str, Floats, Floats]:
        rows = np.arange(1.0, len(self.task.data.rows) + 1)
        return "row", rows[: len(self.on_train)], rows[len(self.on_train) :]

    def _fit_panel(self, o: int) -> Panel:
        label, before, after = self._abscissa(o)
        last, first = slice(-SHOWN_ROWS, None), slice(SHOWN_ROWS)
        measured = np.r_[self.task.dataset.train.d[last, o], self.task.dataset.test.d[first, o]]
        on_train, on_test = (
            np.where(np.isnan(rows.d[:, o]), np.nan, predicted[:, o])
            for rows, predicted in (
                (self.dataset.train, self.on_train),
                (self.dataset.test, self.on_test),
            )
        )
        drawn = [
            series("measured", "line", np.r_[before[last], after[first]], measured),
            series("model, training rows", "dashes", before[last], on_train[last]),
            series("model, held-out rows", "dashes", after[first], on_test[first]),
        ]
        title = f"Free runs of up to {self.task.horizon:,} rows"
        return self._panel(title, o, label, [line for line in drawn if line["x"]])
