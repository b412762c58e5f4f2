import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import evolve
from evolve.sklearn import SearchCV, WaveletRegressor


@parametrize_with_checks(
    [WaveletRegressor(max_parameters=30, generations=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a weight is not a count of rows"
    },
)
def test_scikit_learns_checks(estimator, check, brief_fits):
    check(estimator)


def test_it_learns_a_nonlinear_function_within_its_size():
    x, y = make_friedman1(500, random_state=0)
    model = evolve.sklearn.WaveletRegressor(max_parameters=100, generations=1).fit(x[:300], y[:300])
    assert model.score(x[300:], y[300:]) > 0.99
    assert model.metrics_["parameters"] == model.model_.network.parameters <= 100


def test_a_bad_parameter_is_named():
    with pytest.raises(ValueError, match="max_parameters"):
        WaveletRegressor(max_parameters=0).fit(np.eye(5), np.ones(5))


@parametrize_with_checks(
    [SearchCV(Ridge(), {"alpha": evolve.Float(0.1, 1)}, evaluations=2, cv=2, error_score="raise")],
    expected_failed_checks=lambda _: {"check_supervised_y_2d": "as for RandomizedSearchCV"},
)
def test_scikit_learns_checks_of_the_search(estimator, check):
    check(estimator)


def test_the_search_has_the_usual_results_on_one_set_of_splits():
    x, y = make_friedman1(60, noise=3, random_state=0)
    genes = {"alpha": evolve.Float(1e-3, 1e3, log=True)}
    shuffled = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    scoring = {"r2": "r2", "error": "neg_mean_absolute_error"}
    search = SearchCV(Ridge(), genes, evaluations=15, cv=shuffled, scoring=scoring, refit="r2").fit(
        x, y
    )
    first_splits = KFold(3, shuffle=True, random_state=0)
    expected = [
        cross_val_score(Ridge(**own), x, y, cv=first_splits).mean()
        for own in search.cv_results_["params"]
    ]
    np.testing.assert_allclose(search.cv_results_["mean_test_r2"], expected)
    grid = [
        cross_val_score(Ridge(alpha), x, y, cv=first_splits).mean()
        for alpha in np.logspace(-3, 3, 25)
    ]
    assert len(expected) == 15 and search.best_score_ > max(grid) - 1e-3
    assert search.best_estimator_.alpha == search.best_params_["alpha"]


@pytest.mark.filterwarnings("ignore")
def test_the_search_goes_on_past_candidates_that_cannot_be_fitted():
    x, y = make_friedman1(40, random_state=0)
    search = SearchCV(LogisticRegression(), {"C": evolve.Float(-9, 1)}, evaluations=25, cv=2)
    assert search.fit(x, y > 14).best_params_["C"] > 0
    with pytest.raises(ValueError, match="fits failed"):
        search.set_params(genes={"C": evolve.Float(-9, -1)}).fit(x, y > 14)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_regressor_takes_a_frame_with_categories(library, brief_fits):
    x, kinds = np.random.default_rng(0).random(60), ["tin", "oak", "ash"] * 20
    frame, y = (
        pytest.importorskip(library).DataFrame({"kind": kinds, "x": x}),
        x + np.arange(60) % 3,
    )
    regressor = WaveletRegressor(max_parameters=30, generations=1).fit(frame, y)
    assert regressor.predict(frame[5:]) == pytest.approx(y[5:], abs=1e-3)
    assert regressor.model_.predict(frame) == pytest.approx(y, abs=1e-3)


def test_weights_pull_the_fit_as_they_do_a_least_squares_line(brief_fits):
    x, is_heavy = np.random.default_rng(0).random((200, 1)), np.arange(200) % 2 == 0
    y, weights = x[:, 0] - is_heavy, np.where(is_heavy, 9.0, 1.0)
    regressor = WaveletRegressor(max_parameters=2, generations=1).fit(x, y, sample_weight=weights)
    line = np.polyfit(x[:, 0], y, 1, w=weights**0.5)
    assert regressor.predict(x) == pytest.approx(np.polyval(line, x[:, 0]), abs=0.02)
