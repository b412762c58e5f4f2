from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from evolve import Choice, Float, InputError, Int, Permutation
from evolve.ga.space import Space

# Each with its values, written out so that the tests do not rest on `decode`.
KINDS = [
    (lambda when: Choice(["a", None, (1, 2)], when=when), ["a", None, (1, 2)]),
    (lambda when: Int(2, 9, step=3, when=when), [2, 5, 8]),
    (lambda when: Int(1, 3, log=True, when=when), [1, 2, 3]),
    (lambda when: Float(0.1, 0.3, step=0.1, when=when), [0.1, 0.2, 0.3]),
]


@st.composite
def spaces(draw):
    """A small conditional space in any order, and its individuals as found by brute force."""
    genes, values = {}, {}
    for name in "abcd":
        parents = draw(st.lists(st.sampled_from(list(genes)), max_size=2)) if genes else []
        when = {p: draw(st.lists(st.sampled_from(values[p]), min_size=1)) for p in parents}
        make, values[name] = draw(st.sampled_from(KINDS))
        genes[name] = make(when)
    individuals = set()
    for combination in product(*values.values()):
        active = {}
        for (name, gene), value in zip(genes.items(), combination, strict=True):
            if all(p in active and active[p] in wanted for p, wanted in gene.when.items()):
                active[name] = value
        individuals.add(frozenset(active.items()))
    try:
        return Space({name: genes[name] for name in draw(st.permutations("abcd"))}), individuals
    except InputError:
        assert {name for individual in individuals for name, _ in individual} != genes.keys()
        reject()


@given(spaces())
def test_each_individual_is_listed_once(drawn):
    space, individuals = drawn
    listed = [frozenset(space.values(row).items()) for row in space.every_row()]
    assert len(listed) == len(individuals) and set(listed) == individuals


@given(spaces())
def test_an_individual_has_one_row_whichever_way_it_is_reached(drawn):
    space, _ = drawn
    rows = space.decode(np.random.default_rng(0).random((30, space.width)))
    assert {row.tobytes() for row in rows} <= {row.tobytes() for row in space.every_row()}
    genotypes, encoded = space.encode([space.values(row) for row in rows])
    for again in (encoded, space.decode(genotypes), space.decode(space.genotypes_of(rows))):
        assert again.tobytes() == rows.tobytes()


def test_many_branches_are_listed_although_their_product_is_huge():
    branches = {f"n{i}": Int(1, 5, when={"k": i}) for i in range(20)}
    assert len(Space({"k": Choice(range(20)), **branches}).every_row()) == 100


def test_orders_are_listed_and_reals_are_not():
    space = Space({"p": Permutation(3)})
    assert [tuple(space.values(row)["p"]) for row in space.every_row()] == [*permutations(range(3))]
    assert Space({"k": Int(0, 1), "x": Float(0, 1, when={"k": 1})}).every_row() is None


@pytest.mark.parametrize("blank", [{}, {"n": None}, {"n": float("nan")}, {"n": 2}])
def test_a_start_needs_no_value_for_an_inactive_gene(blank):
    space = Space({"k": Choice(["a", "b"]), "n": Int(1, 3, when={"k": "a"})})
    assert space.values(space.encode([{"k": "b", **blank}])[1][0]) == {"k": "b"}
    with pytest.raises(ValueError, match="gene n: it needs a value"):
        space.encode([{"k": "a", "n": None}])


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"z": 1}, "genes.n.when: there is no gene 'z'"),
        ({"k": "z"}, "for k, 'z' is not one of"),
        ({"k": ["a", "z"]}, "for k, 'z' is not one of"),
        ({"k": []}, "give at least one value"),
        ({"x": 0.5}, "'x' is not a choice, an integer or a stepped float"),
        ({"n": 1}, "circle: n needs n"),
        ({"k": "b", "m": 1}, "can never hold, since 'm' is active only for other values of 'k'"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(when, message):
    genes = {"k": Choice(["a", "b"]), "x": Float(0, 1), "m": Int(1, 2, when={"k": "a"})}
    with pytest.raises(InputError, match=message):
        Space(genes | {"n": Int(1, 2, when=when)})
