import numpy as np
import pytest


def assert_gradients_match(function, arrays, gradients):
    """Central differences of `function()`, which reads the arrays, in each of their entries."""
    for weights, gradient in zip(arrays, gradients, strict=True):
        for index in np.ndindex(weights.shape):
            weights[index] += 1e-6
            above = function()
            weights[index] -= 2e-6
            below = function()
            weights[index] += 1e-6
            assert gradient[index] == pytest.approx((above - below) / 2e-6, abs=1e-7)
