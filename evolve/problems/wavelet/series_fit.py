"""How well a model of a series fits its data, when it runs on its own outputs."""

from dataclasses import dataclass

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, rmse
from evolve.figures import Panel, series
from evolve.networks.ensemble import Ensemble, Member
from evolve.networks.model import Model
from evolve.networks.wavelet_jacobian import Structure
from evolve.networks.wavelet_start import linear_fit
from evolve.problems.fits import Fit
from evolve.problems.wavelet.folds import Folds

SHOWN_ROWS = 1500  # of the training rows and of the test rows, on either side of the cut


@dataclass(frozen=True)
class SeriesFit(Fit):
    folds: Folds

    @classmethod
    def run(cls, model: Model, dataset: Dataset, folds: Folds) -> "SeriesFit":
        assert isinstance(model.network, Ensemble)
        spans = folds.training, folds.test
        on_train, on_test = (folds.targets.undo(folds.predict(model.network, s)) for s in spans)
        echoed = dataset.train.d[: folds.reach]
        return cls(model, dataset, np.vstack([echoed, on_train]), on_test, folds)

    def _comparisons(self) -> dict[str, float]:
        """The linear model reads the same lags, and runs free as well."""
        folds, ensemble = self.folds, self.model.network
        assert isinstance(ensemble, Ensemble)
        taps = tuple(ensemble.taps)
        plane = linear_fit(*folds.patterns(taps, [folds.training]))
        linear = Member(taps, Structure(1, 0, len(taps), len(plane)).network(plane.ravel()))

        def error(ensemble: Ensemble, horizon: int | None = None) -> float:
            predicted = folds.targets.undo(folds.predict(ensemble, folds.test, horizon))
            return rmse(predicted, self.dataset.test.d)

        return {"linear_rmse": error(Ensemble((linear,))), "one_step_rmse": error(ensemble, 1)}

    def _abscissa(self, o: int) -> tuple[str, Floats, Floats]:
        rows = np.arange(1.0, len(self.folds.rows) + 1)
        return "row", rows[: len(self.on_train)], rows[len(self.on_train) :]

    def _fit_panel(self, o: int, is_signal: bool) -> Panel:
        label, before, after = self._abscissa(o)
        last, first = slice(-SHOWN_ROWS, None), slice(SHOWN_ROWS)
        measured = np.r_[self.dataset.train.d[last, o], self.dataset.test.d[first, o]]
        drawn = [
            series("measured", "line", np.r_[before[last], after[first]], measured),
            series("model, training rows", "dashes", before[last], self.on_train[last, o]),
            series("model, held-out rows", "dashes", after[first], self.on_test[first, o]),
        ]
        title = f"Free runs of up to {self.folds.horizon:,} rows"
        return self._panel(title, o, label, [line for line in drawn if line["x"]])
