import numpy as np

from evolve.ga.classic import ClassicSettings
from evolve.ga.genes import Int
from evolve.ga.method import Context, ProblemSpec
from evolve.ga.ranking import Scores
from evolve.ga.space import Space

SPACE = Space({"a": Int(0, 7), "pinned": Int(3, 3), "b": Int(0, 255)})
CONTEXT = Context(0, np.empty((0, 3)), [], 0, lambda genotypes: np.ones(len(genotypes), bool))


def method(**settings):
    return ClassicSettings(**settings).build(
        ProblemSpec(SPACE, fitness=lambda costs: 1 / (1 + costs))
    )


def scores(*costs):
    return Scores(np.array(costs, float)[:, None], np.where(np.isinf(costs), np.inf, 0))


def test_strings_are_read_as_binary_numbers():
    offspring = method().ask(None, CONTEXT, np.random.default_rng(0))
    texts = ["".join(map(str, bits)) for bits in offspring.strings.astype(int)]
    expected = [[int(text[:3], 2), 3, int(text[3:], 2)] for text in texts]
    assert SPACE.decode(offspring.genotypes).tolist() == expected


def test_elites_replace_the_worst_children():
    ga, rng = method(population=4, elites=2), np.random.default_rng(0)
    state = ga.tell(None, ga.ask(None, CONTEXT, rng), scores(4, 1, 3, 2))
    state = ga.tell(state, ga.ask(state, CONTEXT, rng), scores(9, 0.5, 8, 7))
    assert state.costs.ravel().tolist() == [0.5, 1, 2, 7]


def test_a_failure_is_never_a_parent_on_the_wheel():
    ga, rng = method(population=4, mutation_rate=0), np.random.default_rng(0)
    offspring = ga.ask(None, CONTEXT, rng)
    state = ga.tell(None, offspring, scores(np.inf, np.inf, 5, np.inf))
    assert (ga.ask(state, CONTEXT, rng).strings == offspring.strings[2]).all()
