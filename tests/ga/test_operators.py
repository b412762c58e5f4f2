import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.ga import operators

DRAWS = 100_000


@pytest.mark.parametrize(
    ("select", "odds"),
    [
        (
            lambda rng: operators.select_proportional(np.array([3, 0, 1, 4.0]), DRAWS, rng),
            [3, 0, 1, 4],
        ),
        (lambda rng: operators.select_proportional(np.zeros(4), DRAWS, rng), [1, 1, 1, 1]),
        (lambda rng: operators.select_by_rank(4, DRAWS, rng), [4, 3, 2, 1]),
        (lambda rng: operators.select_by_tournament(4, DRAWS, 2, rng), [7, 5, 3, 1]),
    ],
)
def test_selection_has_its_textbook_odds(select, odds):
    shares = np.bincount(select(np.random.default_rng(0)), minlength=4) / DRAWS
    assert shares == pytest.approx(np.divide(odds, sum(odds)), abs=0.006)


@given(st.integers(2, 40), st.integers(0, 99))
def test_point_crossover_cuts_as_often_as_it_says(length, seed):
    rng = np.random.default_rng(seed)
    one, two = (operators.point_crossover_mask(30, length, points, rng) for points in (1, 2))
    assert set(np.diff(one).sum(axis=1)) == {1}
    assert set(np.diff(two).sum(axis=1)) <= {0, 2}


@given(st.integers(1, 40), st.integers(0, 99))
def test_children_share_out_their_parents_bits(length, seed):
    rng = np.random.default_rng(seed)
    mothers, fathers = rng.random((2, 6, length)) < 0.5
    mask = operators.uniform_crossover_mask(6, length, rng)
    first, second = np.split(operators.swap_bits(mothers, fathers, mask), 2)
    assert (first == np.where(mask, fathers, mothers)).all()
    assert (second == np.where(mask, mothers, fathers)).all()


def test_mutation_flips_one_bit_in_its_share_of_strings():
    flips = operators.flip_one_bit(np.zeros((DRAWS, 9), bool), 0.7, np.random.default_rng(0))
    assert flips.sum(axis=1).max() == 1
    assert flips.mean(axis=0) == pytest.approx(0.7 / 9, abs=0.004)
