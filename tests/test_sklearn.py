import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

import evolve
from evolve.sklearn import WaveletRegressor


@parametrize_with_checks([WaveletRegressor(max_parameters=30, generations=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_a_nonlinear_function_within_its_size():
    x, y = make_friedman1(500, random_state=0)
    model = evolve.sklearn.WaveletRegressor(max_parameters=100, generations=1).fit(x[:300], y[:300])
    assert model.score(x[300:], y[300:]) > 0.99
    assert model.metrics_["parameters"] == model.model_.network.parameters <= 100


def test_a_bad_parameter_is_named():
    with pytest.raises(ValueError, match="max_parameters"):
        WaveletRegressor(max_parameters=0).fit(np.eye(5), np.ones(5))
