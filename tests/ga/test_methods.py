"""One suite for every method."""

import copy
import io

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.cache import Cache, keys_of
from evolve.ga.classic import ClassicSettings
from evolve.ga.genes import Choice, Float, Int, Permutation
from evolve.ga.method import Context, ProblemSpec, to_arrays
from evolve.ga.noise import Resampling
from evolve.ga.ranking import Scores
from evolve.ga.space import Space

SPACE = Space(
    {
        "x": Float(-5, 5),
        "rate": Float(1e-4, 1, log=True),
        "n": Int(-20, 20),
        "k": Choice(["a", "b", "c"]),
        "pinned": Float(2, 2),
    }
)
METHODS = [
    AdaptiveSettings(),
    AdaptiveSettings(population=1),
    AdaptiveSettings(population=5),
    ClassicSettings(),
    ClassicSettings(selection="rank", crossover="two-point", population=31),
    ClassicSettings(selection="tournament", crossover="uniform", elites=3),
]
GENES = [
    Float(-1, 1),
    Float(3, 3),
    Float(1e-9, 1, log=True),
    Int(0, 1),
    Int(-(10**12), 10**12),
    Choice([1, "a", 2.5]),
    Permutation(1),
    Permutation(["x", "y", "z", "w"]),
]
pytestmark = pytest.mark.parametrize("settings", METHODS)


def bowl(genes):
    x, rate, n, k, _ = genes.T
    return (x - 1) ** 2 + (np.log10(rate) + 2) ** 2 + (n - 7) ** 2 / 10 + (k != 1)


def build(settings, space, **spec):
    return settings.build(ProblemSpec(space, fitness=lambda costs: 1 / (1 + costs), **spec))


def ask(method, state, space, cache, generation, in_flight=(), seed=0):
    """As the engine does: an individual is wanted until it has been bred."""

    def is_wanted(genotypes):
        return cache.is_new(keys_of(space.decode(genotypes)))

    context = Context(generation, np.empty((0, space.width)), in_flight, 0, is_wanted)
    offspring = method.ask(state, context, np.random.default_rng([seed, generation]))
    cache.look_up(keys_of(space.decode(offspring.genotypes)))
    return offspring


def through_a_file(saved):
    np.savez(file := io.BytesIO(), **to_arrays(saved))
    return dict(np.load(io.BytesIO(file.getvalue())))


def search(settings, objective, generations, is_saved=False, seed=0, is_cheap=False):
    method, state, seen, cache = build(settings, SPACE, is_cheap=is_cheap), None, [], Cache(1)
    for generation in range(generations):
        before = copy.deepcopy(to_arrays(state))
        offspring = ask(method, state, SPACE, cache, generation, seed=seed)
        offspring = method.load_offspring(through_a_file(offspring)) if is_saved else offspring
        seen.append(SPACE.decode(offspring.genotypes))
        costs = objective(seen[-1])
        scores = Scores(costs[:, None], np.where(np.isinf(costs), np.inf, 0))
        state, earlier = method.tell(state, offspring, scores), state
        np.testing.assert_equal(to_arrays(earlier), before)
        state = method.load_state(through_a_file(state)) if is_saved else state
    return np.concatenate(seen)


def test_it_beats_random_search(settings):
    seeds = range(9 if settings.method == "classic" else 3)  # which wins by less, and is quicker
    runs = [search(settings, bowl, 60, seed=seed) for seed in seeds]
    chance = [SPACE.decode(np.random.default_rng(seed).random(runs[seed].shape)) for seed in seeds]
    ours, theirs = (np.median([bowl(genes).min() for genes in tries]) for tries in (runs, chance))
    assert ours < theirs / 2


@given(
    st.lists(st.sampled_from(GENES), min_size=1, max_size=4),
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
)
@hypothesis.settings(max_examples=15)
def test_any_space_is_bred_with_generations_in_flight(settings, genes, overlap, is_noisy, is_cheap):
    space = Space(dict(zip("abcd", genes, strict=False)))
    method = build(settings, space, is_noisy=is_noisy, is_cheap=is_cheap)
    state, in_flight, cache = None, [], Cache(1, is_enabled=not is_noisy)
    method = Resampling(method) if is_noisy else method
    for generation in range(50 if is_cheap or settings.method == "classic" else 12):
        in_flight.append(ask(method, state, space, cache, generation, in_flight))
        genotypes = in_flight[-1].genotypes
        assert ((genotypes >= 0) & (genotypes <= 1)).all()
        space.encode([space.values(row) for row in space.decode(genotypes)])
        if len(in_flight) > overlap:
            offspring = in_flight.pop(0)
            costs = np.round(abs(offspring.genotypes - 0.3).sum(axis=1, keepdims=True), 1)
            state = method.tell(state, offspring, Scores(costs, np.zeros(len(costs))))


def test_genes_keep_their_bounds_and_types(settings):
    x, rate, n, k, pinned = search(settings, lambda genes: 30 - genes[:, :3].sum(axis=1), 40).T
    assert abs(x).max() <= 5 and rate.min() >= 1e-4 and rate.max() <= 1
    assert set(n) <= set(range(-20, 21)) and set(k) <= {0, 1, 2} and set(pinned) == {2}


@pytest.mark.parametrize(
    "objective",
    [
        bowl,
        lambda genes: np.ones(len(genes)),
        lambda genes: np.where(genes[:, 0] > 4.5, bowl(genes), np.inf),
        lambda genes: np.full(len(genes), np.inf),
    ],
    ids=["smooth", "all tied", "mostly failed", "all failed"],
)
@pytest.mark.parametrize("is_cheap", [False, True])
def test_saving_the_state_changes_nothing(settings, objective, is_cheap):
    straight = search(settings, objective, 25, is_cheap=is_cheap)
    assert np.isfinite(straight).all()
    saved = search(settings, objective, 25, is_saved=True, is_cheap=is_cheap)
    np.testing.assert_array_equal(saved, straight)
