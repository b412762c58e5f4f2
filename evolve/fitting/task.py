"""What differs between learning a table and learning a series."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.fitting.assessment import Assessment, rmse
from evolve.fitting.calibration import Unseen
from evolve.fitting.features import FeatureGenes
from evolve.fitting.splits import Predictive, ScaledData, Spans, Splits
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble

if TYPE_CHECKING:
    from evolve.fitting.refit import Finalist, Refitter

SizeCharge = Callable[[float, int], float]  # raises an error for a number of parameters


class Ensembles(NamedTuple):
    """What was made of the finalists."""

    validation_error: float
    refitted: list[Ensemble]  # on each span of rows that was asked for
    by_fold: Sequence[Predictive]  # the same, as trained on each fold


@dataclass(frozen=True)
class Task(ABC):
    dataset: Dataset
    data: ScaledData
    splits: Splits

    score_name: ClassVar[str]
    population: ClassVar[int]  # of the search, by default
    usual_members: ClassVar[int]  # share the size cap, since several networks beat one large one
    penalty_range: ClassVar[tuple[float, float]]
    dilation_range: ClassVar[tuple[float, float]]

    @property
    @abstractmethod
    def finalists(self) -> int:
        """How many of the best designs the ensemble is selected from."""

    @property
    @abstractmethod
    def model_rows(self) -> Floats:
        """The whole dataset as a model takes it, with a column for each of `Model.columns`."""

    @property
    def explained_rows(self) -> Floats:
        """Those of `model_rows` on which the inputs' effects are measured."""
        return self.model_rows

    @property
    def model_settings(self) -> dict[str, Any]:
        return self.dataset.conventions

    @abstractmethod
    def feature_genes(self, most: int) -> FeatureGenes:
        """Study the searched rows, and offer up to `most` features to each network."""

    @abstractmethod
    def predict(self, ensemble: Predictive, span: range) -> Floats:
        """The scaled targets of these rows, predicted as the model will be judged."""

    @abstractmethod
    def score(self, validation_error: float, trained: Sequence[tuple[Ensemble, Spans]]) -> float:
        """A design's score, given its networks and the rows that each was trained on."""

    @abstractmethod
    def select_ensembles(
        self,
        refitter: "Refitter",
        finalists: list["Finalist"],
        spans: Spans,
        cap: int,
        charge: SizeCharge,
    ) -> Ensembles:
        """Each of up to `cap` parameters."""

    @abstractmethod
    def unseen(self, ensemble: Predictive, span: range) -> Unseen:
        """Its predictions for rows that it was not trained on, to calibrate intervals with."""

    @abstractmethod
    def assess(self, model: Model) -> Assessment: ...

    def error(self, cases: Sequence[tuple[Predictive, range]]) -> float:
        """The RMSE of each ensemble on its rows, pooled, in the data's units.

        Several targets count alike, each relative to its own spread.
        """
        with np.errstate(all="ignore"):
            predicted = np.vstack([self.predict(ensemble, span) for ensemble, span in cases])
            actual = np.vstack([self.data.d[span.start : span.stop] for _, span in cases])
            weights = self.data.weights_in([span for _, span in cases])
            error = rmse(predicted, actual, weights) * self.data.spread
        return error if math.isfinite(error) else math.inf

    def validation_error(self, by_fold: Sequence[Predictive]) -> float:
        pairs = zip(by_fold, self.splits.folds, strict=True)
        return self.error([(ensemble, fold.validation) for ensemble, fold in pairs])
