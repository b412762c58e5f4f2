"""scikit-learn's regressors, set up as their expert would: scaled, and tuned on training rows."""

import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

KERNEL_ROWS = 1200  # the kernel is tuned on this many rows, and then conditioned on all

warnings.filterwarnings("ignore", category=ConvergenceWarning)


def tuned(estimator, grid, x, y):
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(estimator, grid, cv=folds, scoring="neg_mean_squared_error", n_jobs=-1)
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


PEERS = {"boosting": boosting, "MLP": mlp, "Gaussian process": gaussian_process}
