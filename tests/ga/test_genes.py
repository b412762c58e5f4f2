import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve import InputError
from evolve.ga.genes import Choice, Float, Int, Permutation
from evolve.ga.space import Space

UNITS = np.array([0, 1e-17, 0.1, 0.5, 0.9, 1 - 1e-16, 1])
bounds = lambda numbers: st.lists(numbers, min_size=2, max_size=2).map(sorted)  # noqa: E731


@given(bounds(st.floats(-1e308, 1e308)), bounds(st.floats(1e-300, 1e300)))
def test_floats_stay_in_their_bounds_and_reach_them(plain, positive):
    for gene in (Float(*plain), Float(*positive, log=True), Float(plain[0], plain[0])):
        values = gene.decode(UNITS, {})
        assert (values.min(), values.max()) == (gene.low, gene.high)


def test_a_log_gene_gives_each_decade_an_equal_share():
    assert Float(1e-4, 1, log=True).decode(np.array([0.25, 0.5]), {}) == pytest.approx([1e-3, 1e-2])


@given(st.integers(-50, 50), st.integers(0, 300))
def test_the_bits_of_an_integer_reach_every_value_and_no_other(low, span):
    gene = Int(low, low + span)
    codes = np.arange(2**gene.bits) / max(2**gene.bits - 1, 1)
    assert set(gene.decode(codes, {})) == set(range(low, low + span + 1))


def test_values_come_back_in_the_users_types():
    space = Space({"x": Float(0, 2), "n": Int(1, 9), "k": Choice(["a", True, 1.5])})
    named = space.values(space.decode(np.array([[0.5, 1.0, 0.5]]))[0])
    assert repr(named) == "{'x': 1.0, 'n': 9, 'k': True}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Float(2, 1),
        lambda: Float(0, 1, log=True),
        lambda: Float(0, float("inf")),
        lambda: Int(0.5, 3),
        lambda: Choice([]),
        lambda: Choice(["a", "a"]),
    ],
)
def test_impossible_genes_are_refused(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(1, 10, 1), "evolve.Float: log: it is true or false, not 1"),
        (lambda: Float(2, 1), r"evolve.Float: low \(2.0\) is above high"),
        (lambda: Float("a", 1), "evolve.Float: low: should be a valid number"),
        (lambda: Float(1), "evolve.Float: high: must be given"),
        (lambda: Float(0, 1, size=3), "evolve.Float: it takes only low, high, log"),
        (lambda: Int(1, 2.5), "evolve.Int: high: should be a valid integer"),
        (lambda: Choice("abc"), "evolve.Choice: options: give a list of options, not 'abc'"),
        (lambda: Choice("a", "b"), "evolve.Choice: "),
        (lambda: Permutation(0), "evolve.Permutation: items: give from 1"),
    ],
)
def test_a_bad_argument_gets_one_sentence(make, message):
    with pytest.raises(InputError, match=message):
        make()
