import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from evolve.networks.lanes import exp2, gather, spread, tanh, view


@njit
def apply(memory, powers, tangents):
    x, p, t = (
        view(memory, (len(memory),)),
        view(powers, (len(memory),)),
        view(tangents, (len(memory),)),
    )
    for i in range(len(x)):
        p[i], t[i] = exp2(x[i]), tanh(x[i])


def test_elementary_functions_match_numpy():
    x = np.linspace(-43, 100, 20_001).astype(np.float32).astype(float)
    powers, tangents = spread(x), spread(x)
    apply(spread(x), powers, tangents)
    np.testing.assert_allclose(gather(powers, len(x)), np.exp2(x), rtol=3.2e-6)
    np.testing.assert_allclose(gather(tangents, len(x)), np.tanh(x), atol=3e-6)


@given(st.integers(1, 70), st.lists(st.integers(1, 4), max_size=2))
def test_gather_undoes_spread(count, shape):
    individuals = np.random.default_rng(count).integers(99, size=(count, *shape))
    memory = spread(individuals)
    assert memory.ctypes.data % 64 == 0
    np.testing.assert_array_equal(gather(memory, count), individuals)
