"""The default wavelet search: the GA designs the model, and Gauss-Newton steps train it."""

import logging
import math
from collections.abc import Mapping

import numpy as np

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import Dataset, range_of
from evolve.data.saturation import saturation
from evolve.errors import InputError, RunFailed
from evolve.evaluation import Batch, Failure, Metrics, Results
from evolve.ga.genes import Gene
from evolve.networks.model import Model
from evolve.problems.base import Problem, Product
from evolve.problems.fits import Fit
from evolve.problems.wavelet.anatomy import expert_panels, members_table
from evolve.problems.wavelet.designs import Designs
from evolve.problems.wavelet.final import Final
from evolve.problems.wavelet.folds import Folds
from evolve.problems.wavelet.series_fit import SeriesFit
from evolve.problems.wavelet.series_score import series_score
from evolve.problems.wavelet.settings import WaveletSettings
from evolve.problems.wavelet.teams import average, committee, finalist_count
from evolve.problems.wavelet.training import Training

log = logging.getLogger(__name__)

TABLE_PARAMETERS, SIGNAL_PARAMETERS = 2000, 60
LONGEST_LAG, DRIVEN_HORIZON, FORECAST_HORIZON = 48, 1000, 10
QUICK_PARAMETERS = 100  # networks this small train quickly, so the search is longer
MAX_INPUTS, MAX_TARGETS = 1000, 32
# Below this share of the target's spread, errors are alike, and the smaller model wins.
EXACT = 1e-7


class WaveletProblem(Problem):
    def __init__(
        self, settings: WaveletSettings, dataset: Dataset, genes: Mapping[str, Gene], seed: int
    ) -> None:
        if len(dataset.input_names) > MAX_INPUTS or len(dataset.target_names) > MAX_TARGETS:
            raise InputError(
                f"A model takes at most {MAX_INPUTS:,} inputs and {MAX_TARGETS} targets."
            )
        self._settings, self._dataset = settings, dataset
        usual_cap = SIGNAL_PARAMETERS if settings.signal else TABLE_PARAMETERS
        self._cap = settings.max_parameters or usual_cap
        self._folds = self._series_folds() if settings.series else Folds(dataset)
        score = "free-run score" if settings.series else "validation RMSE"
        self.value_name = f"{score}, with a charge for size"
        for name, limits in zip(dataset.target_names, saturation(dataset.whole.d).T, strict=True):
            for limit in filter(math.isfinite, limits):
                log.warning(
                    f"{name!r} piles up at {limit:.6g}, so the model will not go past that."
                )
        self.finalists = finalist_count(self._folds)
        self._designs = Designs(dataset, self._folds, self._cap, genes, seed)
        self.generations = 12 if self._designs.most_parameters <= QUICK_PARAMETERS else 6
        self.space, self.starts = self._designs.space, self._designs.starts

    def _series_folds(self) -> Folds:
        dataset, rows = self._dataset, len(self._dataset.train.x)
        reach = self._settings.max_lag or min(LONGEST_LAG, max(1, rows // 10))
        if 2 * reach > rows:
            raise InputError(f"problem.max_lag: {rows} training rows allow {rows // 2} at most.")
        usual = DRIVEN_HORIZON if dataset.input_names else FORECAST_HORIZON
        return Folds(dataset, reach, self._settings.horizon or usual)

    def evaluate(self, batch: Batch) -> Results:
        epochs, folds, values = self._settings.epochs, self._folds, []
        metrics: dict[int, Metrics] = {}
        for row, genes in enumerate(batch.genes):
            training = self._training(genes)
            size = training.design.structure.parameters
            trials = [(training.alone(training.trained(f.train, epochs)), f) for f in folds.folds]
            score = error = folds.error([(model, fold.validation) for model, fold in trials])
            if folds.reach:
                fits = [(model, span) for model, fold in trials for span in fold.train]
                score = series_score(folds, error, fits, [model for model, _ in trials])
            # A free run may blow up, which is a poor score and no failure of the evaluation.
            score, error = (min(value, 1e6 * folds.spread) for value in (score, error))
            values.append([self._charged(score, size)])
            metrics[row] = {"validation_rmse": error, "parameters": size}
        return Results(np.array(values), metrics=metrics)

    def fitness(self, costs: Floats) -> Floats:
        return 1 / costs

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Product:
        folds, dataset = self._folds, self._dataset
        final = Final(folds, self._settings.epochs, checkpoints)
        is_signal = bool(self._settings.signal)  # whose test points are no data to learn from
        spans = [folds.training, *[folds.everything] * bool(folds.test and not is_signal)]
        finalists = [final.finalist(str(i), self._training(row)) for i, row in enumerate(winners)]
        choose = committee if folds.reach else average
        error, ensembles = choose(final, finalists, spans, self._cap, self._charged)
        table = np.hstack(dataset.whole) if folds.reach else dataset.whole.x
        facts = range_of(table), self._settings.missing, dataset.categories
        tested, saved = (Model(folds.inputs, folds.targets, ensembles[i], *facts) for i in (0, -1))
        with np.errstate(all="ignore"):
            fit = SeriesFit.run(tested, dataset, folds) if folds.reach else Fit.of(tested, dataset)
            metrics = {"validation_rmse": error, **fit.metrics()}
            metrics["parameters"] = saved.network.parameters
            figures = fit.figures(is_signal) | {"experts": expert_panels(saved, table)}
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        if "train_rmse" not in finite or (folds.test and "test_rmse" not in finite):
            raise RunFailed("The model's free run blows up. Try a new run with another --seed.")
        return Product(finite, figures, saved, members_table(saved))

    def _training(self, genes: Floats) -> Training:
        design = self._designs.design(genes)
        if design.structure.parameters > self._cap:
            raise Failure(f"[genes] gives a design above problem.max_parameters = {self._cap}.")
        return Training(design, self._folds, self._settings.epochs)

    def _charged(self, error: float, parameters: int) -> float:
        error = math.hypot(error, EXACT * self._folds.spread)
        return error * (1 + self._settings.parsimony) ** math.log2(parameters)
