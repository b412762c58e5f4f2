from decimal import Decimal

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


def every_value(gene):
    return gene.decode((np.arange(gene.count) + 0.5) / gene.count, {}).tolist()


@given(st.integers(-9999, 9999), st.integers(1, 999), st.integers(0, 60), st.integers(-12, 6))
def test_steps_give_the_decimals_that_a_user_would_write(low, step, steps, exponent):
    wanted = [float(Decimal(low + i * step).scaleb(exponent)) for i in range(steps + 1)]
    gene = Float(wanted[0], wanted[-1], step=float(Decimal(step).scaleb(exponent)))
    assert every_value(gene) == wanted
    for value in wanted:
        coordinate, number = gene.encode(value)
        assert number == gene.decode(coordinate, {}) == value


def test_a_computed_step_reaches_high():
    for parts in range(1, 200):
        values = every_value(Float(0, 1, step=1 / parts))
        assert (len(values), values[-1]) == (parts + 1, 1)


def test_steps_stop_short_of_a_high_that_is_not_on_them():
    assert every_value(Float(0, 1, step=0.6)) == [0, 0.6]
    assert every_value(Int(1, 10, step=4)) == [1, 5, 9]
    for gene in (Float(0, 1, step=0.6), Int(1, 10, step=4)):
        with pytest.raises(ValueError):
            gene.encode(gene.high)


def test_huge_steps_do_not_overflow():
    assert every_value(Float(0, 1e308, step=5e307)) == [0, 5e307, 1e308]


def test_a_value_that_misses_its_step_by_rounding_is_taken():
    assert Float(0, 0.3, step=0.1).encode(0.1 + 0.2)[1] == 0.3


@given(st.integers(1, 1000), st.integers(0, 300))
def test_the_bits_of_a_log_integer_reach_every_value_and_no_other(low, span):
    gene, wanted = Int(low, low + span, log=True), np.arange(low, low + span + 1.0)
    codes = np.arange(2**gene.bits) / max(2**gene.bits - 1, 1)
    assert set(gene.decode(codes, {})) == set(wanted)
    assert (gene.decode(gene.coordinates(wanted), {}) == wanted).all()


def test_any_object_is_found_among_the_options():
    options = [(64,), np.zeros(2), None, len, lambda: 0, lambda: 0, 1, True]
    gene = Choice(options)
    assert all(gene.value(gene.encode(option)[1]) is option for option in options)
    assert gene.encode([0.0, 0.0])[1] == 1  # as an array in a start arrives


def test_a_condition_is_stored_as_a_list_in_one_order():
    for values in (["a", "b", "c"], ("a", "b", "c"), set("cba"), np.array(["a", "b", "c"])):
        assert Int(1, 2, when={"k": values}).to_config()["when"] == {"k": ["a", "b", "c"]}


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
        (lambda: Float(0, 1, step=0), "evolve.Float: step: should be above 0"),
        (lambda: Int(1, 9, step=0.5), "evolve.Int: step: should be a valid integer"),
        (lambda: Int(1, 9, log=True, step=2), "evolve.Int: give log or step, not both"),
        (lambda: Int(1, 9, when="sgd"), "evolve.Int: when: give a dict"),
        (lambda: Permutation(0), "evolve.Permutation: items: give from 1"),
    ],
)
def test_a_bad_argument_gets_one_sentence(make, message):
    with pytest.raises(InputError, match=message):
        make()
