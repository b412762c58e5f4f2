"""The engine alone: no store, no executor and no clock."""

import copy
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.classic import ClassicSettings
from evolve.ga.dependent_genes import AtLeast, UpTo, When
from evolve.ga.engine import Engine, Individuals
from evolve.ga.genes import Choice, Float, Int, Permutation
from evolve.ga.method import ProblemSpec
from evolve.ga.results import Results
from evolve.ga.space import Space

SPACE = Space({"x": Float(-5, 5), "n": Int(0, 9)})
SETTINGS = [
    AdaptiveSettings(),
    AdaptiveSettings(population=6, overlap=2),
    ClassicSettings(overlap=1),
]


def bowl(rows):
    return Results(((rows - [1, 7]) ** 2).sum(axis=1, keepdims=True))


def step(engine, rng=None):
    """Close one generation. With `rng`, all that is pending is told one at a time, shuffled."""
    while engine.can_ask:
        engine.ask()
    numbers = engine.open_generations if rng else engine.open_generations[:1]
    parts = [engine.pending(number) for number in numbers]
    if rng:
        parts = [
            Individuals(part.generation, part.positions[[i]], part.rows[[i]])
            for part in parts
            for i in range(len(part.rows))
        ]
        rng.shuffle(parts)
    for part in parts:
        engine.tell(part, bowl(part.rows))
    return engine.close()


def as_bytes(history):
    return [(generation.rows.tobytes(), generation.outcomes.tobytes()) for generation in history]


@pytest.mark.parametrize("is_noisy", [False, True])
@pytest.mark.parametrize("settings", SETTINGS)
def test_neither_the_order_of_telling_nor_a_restore_changes_the_history(settings, is_noisy):
    def new_engine():
        return Engine(ProblemSpec(SPACE, is_noisy=is_noisy), settings, seed=3)

    engine, rng, history = new_engine(), random.Random(0), []
    straight = [step(engine) for _ in range(12)]
    engine = new_engine()
    for _ in range(12):
        history.append(step(engine, rng))
        snapshot, engine = copy.deepcopy(engine.snapshot()), new_engine()
        engine.restore(snapshot, history)
    assert as_bytes(history) == as_bytes(straight)


def test_it_knows_who_is_pending():
    engine = Engine(ProblemSpec(SPACE), AdaptiveSettings(population=6), seed=0)
    number, positions, rows = engine.ask()
    engine.tell(Individuals(number, positions[2:4], rows[2:4]), bowl(rows[2:4]))
    assert engine.pending(0).positions.tolist() == [0, 1, 4, 5]
    assert engine.pending(0, budget=5).positions.tolist() == [0, 1, 4]
    ((generation, totals),) = engine.preview()
    assert generation.outcomes["position"].tolist() == [2, 3] and totals.evaluations == 2
    engine.forget(0, 3)
    assert engine.pending(0).positions.tolist() == [0, 1, 3, 4, 5]


@pytest.mark.parametrize("is_noisy", [False, True])
@pytest.mark.parametrize("settings", SETTINGS)
def test_it_learns_from_results_that_it_never_asked_for(settings, is_noisy):
    rows = np.column_stack([np.random.default_rng(0).normal(1, 0.01, 40), np.full(40, 7.0)])
    # With no Gaussian process, which would rightly look away from so small a cluster.
    engine = Engine(ProblemSpec(SPACE, is_noisy=is_noisy, is_cheap=True), settings, seed=0)
    engine.tell_unasked(rows, bowl(rows))
    assert engine.close().rows.tolist() == rows.tolist()
    assert engine.totals.best["values"] == [bowl(rows).values.min()]
    assert np.median(bowl(step(engine).rows).values) < 2  # and about 25 for random individuals


@pytest.mark.parametrize("is_noisy", [False, True])
def test_results_that_it_never_asked_for_guide_its_first_children(is_noisy):
    rows = SPACE.decode(np.random.default_rng(0).random((20, SPACE.width)))
    engine = Engine(ProblemSpec(SPACE, is_noisy=is_noisy), AdaptiveSettings(), seed=0)
    engine.tell_unasked(rows, bowl(rows))
    engine.close()
    assert bowl(step(engine).rows).values.min() < bowl(rows).values.min() / 10


@given(st.integers(0, 999))
def test_rows_lead_back_to_genotypes_and_a_stored_space_reads_them_alike(seed):
    space = Space(
        {
            "k": Choice(["a", "b", "c"]),
            "rate": When("k", (1, 2), Float(1e-4, 1, log=True)),
            "p": Int(1, 9),
            "q": AtLeast("p", Int(1, 20)),
            "units": UpTo(0, lambda earlier: 3 * earlier["q"], at_limit=0.2),
            "order": Permutation(["x", "y", "z"]),
            "one": Permutation(1),
            "x": Float(-1, 1),
        }
    )
    rows = space.decode(np.random.default_rng(seed).random((20, space.width)))
    np.testing.assert_allclose(space.decode(space.genotypes_of(rows)), rows, atol=1e-14)
    stored = Space.from_stored(space.to_stored())
    assert list(map(stored.values, rows)) == list(map(space.values, rows))
