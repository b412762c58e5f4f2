"""For scikit-learn: a regressor, and a search. Needs the extra: evolve-ga[sklearn]."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV  # which its docstring says to subclass
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evolve.arrays import Floats
from evolve.data.categories import categories_of, encode
from evolve.data.dataset import Samples
from evolve.data.frames import arrow_table, from_arrow
from evolve.data.selection import dataset_of_arrays
from evolve.data.table import MAX_CATEGORIES, Column
from evolve.executors.choice import ExecutorChoice
from evolve.fitting.predictor import Predictor
from evolve.networks.model_file import from_json
from evolve.problems.wavelet.gauss_newton import WaveletSettings, wavelet_problem
from evolve.search.api import run_config
from evolve.search.config import make_config
from evolve.search.driver import Options
from evolve.search.optimizer import Optimizer
from evolve.seeds import Stream, generator
from evolve.store.base import MODEL_FILE
from evolve.store.memory import MemoryStore


class WaveletRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A compact modular wavelet network, designed by a genetic search. It needs no scaled inputs.

        model = evolve.sklearn.WaveletRegressor(max_parameters=30, generations=2).fit(X, y)

    `max_parameters` caps the model's size, and `generations` is the length of the search. It runs
    in this process, unless `workers` asks for more. A data frame may have columns of categories.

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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` multiplies each row's squared error. Only its ratios count."""
        self._categories = _categories_in(X)
        x, d = validate_data(
            self,
            self._encoded(X),
            y,
            dtype=np.float64,
            y_numeric=True,
            multi_output=True,
            ensure_min_samples=3,
        )
        self._target_shape = d.shape[1:]
        overrides = {
            "seed": _seed_of(self.random_state),
            "problem.max_parameters": self.max_parameters,
            "stop.generations": self.generations,
        }
        config = make_config({}, overrides, Path())
        assert isinstance(config.problem, WaveletSettings)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(x.shape[1])])
        categories = {names[place]: own for place, own in self._categories.items()}
        rows = Samples(x, np.asarray(d, np.float64).reshape(len(x), -1))
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(x))
        if weights is not None:
            rows, weights = rows.take(np.flatnonzero(weights)), weights[weights > 0]
        dataset = dataset_of_arrays(
            rows, names, categories, weights, generator(config.seed, Stream.DATA)
        )
        executor = ExecutorChoice("inline" if self.workers is None else "auto", self.workers)
        build = partial(wavelet_problem, config.problem, dataset, {}, config.seed)
        store, options = MemoryStore(), Options(executor, is_temporary=True, build_problem=build)
        self.metrics_ = run_config(config, store, options).metrics
        self.model_ = Predictor.of(from_json(store.read_file(MODEL_FILE) or b"", MODEL_FILE))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, self._encoded(X), dtype=np.float64, reset=False)
        return self.model_.predict_table(x).reshape(-1, *self._target_shape)

    def _encoded(self, X: Any) -> Any:
        """A data frame of the same kind, with numbers in place of its categories."""
        if not self._categories:
            return X
        if not hasattr(X, "columns") or len(X.columns) <= max(self._categories):
            raise ValueError("X must be a data frame with the columns that were fitted on.")
        encoded = X.copy() if hasattr(X, "index") else X.clone()
        for place, categories in self._categories.items():
            column = _column(X, place)
            if np.isnan(codes := encode(column, categories)).any():
                text = column.text(int(np.isnan(codes).argmax()))
                raise ValueError(f"{column.name!r} holds {text!r}, which was not seen in `fit`.")
            if hasattr(X, "index"):
                encoded.isetitem(place, codes)
            else:
                encoded = encoded.with_columns(**{X.columns[place]: codes})
        return encoded


def _checked_weights(given: ArrayLike, rows: int) -> Floats:
    weights = check_array(
        given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, and X has {rows} rows.")
    if np.count_nonzero(weights) < 3:
        raise ValueError("At least 3 rows need a weight that is not zero.")
    return weights


def _column(frame: Any, place: int) -> Column:
    part = (
        frame.iloc[:, [place]].reset_index(drop=True)
        if hasattr(frame, "index")
        else frame[:, [place]]
    )
    return from_arrow("X", arrow_table(part)).columns[0]


def _categories_in(X: Any) -> dict[int, tuple[str, ...]]:
    """By the place of each column of a data frame that holds categories or texts."""
    found = {}
    for place in range(len(getattr(X, "columns", ()))):
        if (column := _column(X, place)).values is None:
            found[place] = categories_of(column)
            if len(found[place]) > MAX_CATEGORIES:
                raise ValueError(f"{column.name!r} has over {MAX_CATEGORIES} categories.")
    return found


class SearchCV(BaseSearchCV):
    """Like `RandomizedSearchCV`, with evolve choosing the candidates.

        genes = {"C": evolve.Float(1e-3, 1e3, log=True)}
        search = evolve.sklearn.SearchCV(SVC(), genes, evaluations=10, cv=3)
        search.fit(X, y).best_params_

    `genes` is the search space, as for `evolve.minimize`, and `evaluations` is the number of
    candidates. `population` is how many are chosen at a time, which `n_jobs` can then fit side by
    side; by default it is 2 or 3 at first. With several metrics, `refit` names the one to maximise.
    The other arguments, and the attributes after `fit`, are those of `RandomizedSearchCV`.
    """

    def __init__(
        self,
        estimator: Any,
        genes: Mapping[str, Any],
        *,
        evaluations: int = 50,
        population: int | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = 0,
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.genes = genes
        self.evaluations = evaluations
        self.population = population
        self.random_state = random_state

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]], **_: Any) -> None:
        if not isinstance(self.evaluations, int | np.integer) or self.evaluations < 1:
            raise ValueError(
                f"evaluations must be a whole number above 0, not {self.evaluations!r}."
            )
        # A generator of splits has been used up, and the base repeats those by itself.
        is_listed = isinstance(self.cv, Iterator)
        splits = None if is_listed else _SameSplits(self.cv, is_classifier(self.estimator))
        seed, left = _seed_of(self.random_state), self.evaluations
        optimizer = Optimizer(
            deepcopy(self.genes), seed=seed, direction="maximize", population=self.population
        )
        results, failure = None, None
        while left and (candidates := optimizer.ask()):
            scores: list[float | None] = [None] * len(candidates)
            count = min(left, len(candidates))
            left -= count
            try:
                results = evaluate_candidates(candidates[:count], cv=splits)
                scores[:count] = results[self._score_column(results)][-count:].tolist()
            except ValueError as error:
                # It refuses a batch in which every fit failed, which a small one may be by chance.
                if "fits failed" not in str(error):
                    raise
                failure = failure or error
            optimizer.tell(scores)
        if failure and not results:
            raise failure

    def _score_column(self, results: dict[str, Any]) -> str:
        for name in ("mean_test_score", f"mean_test_{self.refit}"):
            if name in results:
                return name
        raise ValueError("With several metrics, `refit` must name the one to maximise.")


class _SameSplits:
    """A shuffling splitter would give each batch of candidates other splits."""

    def __init__(self, cv: Any, is_for_classes: bool) -> None:
        self._cv, self._is_for_classes = cv, is_for_classes
        self._splits: list[Any] = []

    def split(self, X: Any, y: Any, **params: Any) -> Iterator[Any]:
        if not self._splits:
            splitter = check_cv(self._cv, y, classifier=self._is_for_classes)
            self._splits = list(splitter.split(X, y, **params))
        return iter(self._splits)


def _seed_of(random_state: int | np.random.RandomState | None) -> int:
    is_number = isinstance(random_state, int | np.integer)
    return int(random_state if is_number else check_random_state(random_state).randint(2**31))  # type: ignore[arg-type]
