"""CatBoost and scikit-learn's regressors, scaled and tuned as their expert would."""

import json
import time
import warnings
from pathlib import Path

import numpy as np
from catboost import CatBoostRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.table_problems import rows_of

CACHE = Path(__file__).parent.parent / ".benchmark_cache" / "tables"
KERNEL_ROWS = 1200  # the kernel is tuned on this many rows, and then conditioned on all

warnings.filterwarnings("ignore", category=ConvergenceWarning)


def tuned(estimator, grid, x, y):
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(estimator, grid, cv=folds, scoring="neg_mean_squared_error")
    return search.fit(x, y).best_estimator_


def boosting(x, y):
    """Each peer returns its fitted model, and how many numbers that holds."""
    booster = HistGradientBoostingRegressor(max_iter=600, early_stopping=False)
    grid = {"max_leaf_nodes": [6, 31], "min_samples_leaf": [3, 20], "learning_rate": [0.03, 0.1]}
    model = tuned(booster, grid, x, y)
    return model, sum(len(tree.nodes) for (tree,) in model._predictors)


def mlp(x, y):
    network = MLPRegressor(solver="lbfgs", max_iter=1000, random_state=0)
    scaled = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), network), transformer=StandardScaler()
    )
    options = {"activation": ["tanh", "relu"], "alpha": [1e-3, 0.03, 1], "hidden_layer_sizes": [50]}
    model = tuned(scaled, {f"regressor__mlpregressor__{k}": v for k, v in options.items()}, x, y)
    fitted = model.regressor_[-1]
    return model, sum(array.size for array in (*fitted.coefs_, *fitted.intercepts_))


def gaussian_process(x, y):
    """A length scale for each input, and the smoothness with the higher marginal likelihood."""
    some = np.random.default_rng(0).permutation(len(x))[:KERNEL_ROWS]
    scaled = StandardScaler().fit_transform(x)

    def likeliest(nu):
        kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=nu) + WhiteKernel(
            0.01, (1e-8, 1)
        )
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(scaled[some], y[some])

    best = max(map(likeliest, (1.5, 2.5)), key=lambda gp: gp.log_marginal_likelihood_value_)
    process = GaussianProcessRegressor(best.kernel_, optimizer=None, normalize_y=True)
    return make_pipeline(StandardScaler(), process).fit(x, y), x.size + len(x)


def catboost(x, y):
    """The depth and the number of trees are chosen on a fifth of the rows."""
    options = {"learning_rate": 0.05, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    x_train, x_held, y_train, y_held = train_test_split(x, y, test_size=0.2, random_state=0)
    tried = [
        CatBoostRegressor(3000, depth=depth, early_stopping_rounds=300, **options).fit(
            x_train, y_train, eval_set=(x_held, y_held)
        )
        for depth in (4, 7)
    ]
    best = min(tried, key=lambda model: model.best_score_["validation"]["RMSE"])
    depth, trees = best.get_param("depth"), max(200, round(1.25 * best.tree_count_))
    return CatBoostRegressor(trees, depth=depth, **options).fit(x, y), trees * 2**depth


def ridge(x, y):
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 30)))
    return model.fit(x, y), x.shape[1] + 1


PEERS = {
    "CatBoost": catboost,
    "boosting": boosting,
    "MLP": mlp,
    "Gaussian process": gaussian_process,
    "ridge": ridge,
}


def peer_figures(data, name, split, peer, is_conformal=False):
    """Its test RMSE, size and CPU seconds, on one core. Peers are slow, so these are cached.

    If `is_conformal`, the width and the coverage of a 90% split conformal interval instead, which
    is calibrated on a quarter of the training rows.
    """
    path = CACHE / f"{name}-{split}-{peer}{'-conformal' * is_conformal}.json"
    if not path.exists():
        train, test = rows_of(data, name, split)
        if is_conformal:
            train, held = train_test_split(train, test_size=0.25, random_state=0)
        with threadpool_limits(1):
            started = time.process_time()
            model, size = PEERS[peer](train[:, :-1], train[:, -1])
            seconds = time.process_time() - started
            errors = abs(model.predict(test[:, :-1]) - test[:, -1])
        figures = [np.sqrt(np.mean(errors**2)), size, seconds]
        if is_conformal:
            scores = np.sort(abs(model.predict(held[:, :-1]) - held[:, -1]))
            reach = scores[min(int(np.ceil(0.9 * (len(held) + 1))), len(held)) - 1]
            figures = [2 * reach, np.mean(errors <= reach)]
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(list(map(float, figures))))
    return json.loads(path.read_text())
