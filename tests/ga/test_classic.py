import numpy as np

from evolve.ga.classic import ClassicSettings
from evolve.ga.genes import Int
from evolve.ga.method import Task
from evolve.ga.ranking import Scores
from evolve.ga.space import Space

SPACE = Space({"a": Int(0, 7), "pinned": Int(3, 3), "b": Int(0, 255)})


def method(**settings):
    return ClassicSettings(**settings).build(Task(SPACE, 1, lambda costs: 1 / (1 + costs)))


def scores(*costs):
    return Scores(np.array(costs, float)[:, None], np.where(np.isinf(costs), np.inf, 0))


def test_strings_are_read_as_binary_numbers():
    brood = method().ask({}, np.random.default_rng(0))
    texts = ["".join(map(str, bits)) for bits in brood["strings"].astype(int)]
    expected = [[int(text[:3], 2), 3, int(text[3:], 2)] for text in texts]
    assert SPACE.decode(brood["genotypes"]).tolist() == expected


def test_elites_replace_the_worst_children():
    ga, rng = method(population=4, elites=2), np.random.default_rng(0)
    state = ga.tell({}, ga.ask({}, rng), scores(4, 1, 3, 2))
    state = ga.tell(state, ga.ask(state, rng), scores(9, 0.5, 8, 7))
    assert state["costs"].ravel().tolist() == [0.5, 1, 2, 7]


def test_a_failure_is_never_a_parent_on_the_wheel():
    ga, rng = method(population=4, mutation_rate=0), np.random.default_rng(0)
    brood = ga.ask({}, rng)
    state = ga.tell({}, brood, scores(np.inf, np.inf, 5, np.inf))
    assert (ga.ask(state, rng)["strings"] == brood["strings"][2]).all()
