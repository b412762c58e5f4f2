"""The wavelet search as a scikit-learn regressor. Needs the extra: evolve-ga[sklearn]."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, Rows
from evolve.data.selection import SIZES
from evolve.executors.placement import Placement
from evolve.problems.wavelet.settings import WaveletSettings
from evolve.search.api import run_config
from evolve.search.config_file import make_config
from evolve.search.driver import Options
from evolve.seeds import Stream, generator
from evolve.store.models import load_model


class WaveletRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A compact modular wavelet network, designed by a genetic search. It needs no scaled inputs.

        model = WaveletRegressor(max_parameters=200).fit(X, y)

    `max_parameters` caps the model's size, and `generations` is the length of the search. It runs
    in this process, unless `workers` asks for Ray.

    After `fit`, `model_` is the model, as from `evolve.load_model`, and `metrics_` has its
    `parameters` and its `validation_rmse`.
    """

    def __init__(
        self,
        max_parameters: int = 2000,
        generations: int | None = None,
        workers: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.max_parameters = max_parameters
        self.generations = generations
        self.workers = workers
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, d = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, multi_output=True, ensure_min_samples=3
        )
        d, seed = np.asarray(d, np.float64), self.random_state
        if (size := max(abs(x).max(), abs(d).max())) > SIZES[1]:
            raise ValueError(f"The data reach {size:.3g}. Give them in other units.")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        overrides = {
            "seed": int(seed),
            "problem.max_parameters": self.max_parameters,
            "stop.generations": self.generations,
        }
        config = make_config({}, overrides, Path())
        checked: dict[str, Any] = vars(config.problem) | {"signal": None}
        settings = _ArraySettings.model_construct(**checked)
        settings._rows = Rows(x, d.reshape(len(d), -1))
        settings._names = getattr(self, "feature_names_in_", None)
        placement = Placement("inline" if self.workers is None else "ray", self.workers, None)
        with tempfile.TemporaryDirectory() as directory:
            self.metrics_ = run_config(
                config.model_copy(update={"problem": settings}),
                Path(directory),
                Options(placement, is_temporary=True),
            ).metrics
            self.model_ = load_model(directory)
        self._target_shape = d.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return self.model_.predict_table(x).reshape(-1, *self._target_shape)


class _ArraySettings(WaveletSettings):
    """Rows in memory, none of which is kept back: the caller does the testing."""

    _rows: Rows = PrivateAttr()
    _names: Any = PrivateAttr()

    def dataset(self, seed: int) -> Dataset:
        x, d = self._rows
        inputs = [f"x{i}" for i in range(x.shape[1])] if self._names is None else self._names
        targets = (f"y{o}" for o in range(d.shape[1]))
        rows = self._rows.shuffled(generator(seed, Stream.DATA))
        return Dataset(tuple(inputs), tuple(targets), *rows.split(0))
