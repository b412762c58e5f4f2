"""The wavelet search as a scikit-learn regressor. Needs the extra: evolve-ga[sklearn]."""

from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.executors.choice import ExecutorChoice
from evolve.networks.model_file import from_json
from evolve.problems.wavelet.gauss_newton import WaveletSettings, wavelet_problem
from evolve.search.api import run_config
from evolve.search.config import make_config
from evolve.search.driver import Options
from evolve.seeds import Stream, generator
from evolve.store.base import MODEL_FILE
from evolve.store.memory import MemoryStore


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
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        overrides = {
            "seed": int(seed),
            "problem.max_parameters": self.max_parameters,
            "stop.generations": self.generations,
        }
        config = make_config({}, overrides, Path())
        assert isinstance(config.problem, WaveletSettings)
        names = getattr(self, "feature_names_in_", None)
        dataset = Dataset.from_arrays(x, d, generator(config.seed, Stream.DATA), names)
        executor = ExecutorChoice("inline" if self.workers is None else "ray", self.workers)
        build = partial(wavelet_problem, config.problem, dataset, {}, config.seed)
        store, options = MemoryStore(), Options(executor, is_temporary=True, build_problem=build)
        self.metrics_ = run_config(config, store, options).metrics
        self.model_ = from_json(store.read_file(MODEL_FILE) or b"", MODEL_FILE)
        self._target_shape = d.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return self.model_.predict_table(x).reshape(-1, *self._target_shape)
