import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.data.signals import narendra_dataset
from evolve.networks.mlp import schedules
from evolve.networks.mlp.schedules import make_schedules
from evolve.networks.mlp.trainer import MlpTrainer
from evolve.networks.model import Scaling
from evolve.problems.learning import patterns
from tests.networks.finite_differences import assert_gradients_match
from tests.networks.mlp_reference import Reference

RECIPES = [
    {"schedule": "dynamic", "beta": 0.97, "P": 2, "Q": 3, "K": 0.5},
    {"schedule": "fixed", "rate": 0.03},
    {"schedule": "hsin", "rate": 0.05, "memory": 0.3},
    {"schedule": "bold", "rate": 0.02, "grow": 1.1, "shrink": 0.6},
    {"schedule": "cosine", "rate": 0.05, "warmup": 0.25},
]
EPOCHS = 12


def paper_trainer(has_momentum=False):
    inputs = Scaling(("k",), np.zeros(1), np.array([25]))
    rows = patterns(narendra_dataset(None).train, inputs, Scaling.identity(("y",)))
    return MlpTrainer(*rows, (20, 20), "sigmoid", has_momentum)


def deep_trainer():
    x = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    return MlpTrainer(x, np.sin(x[:, :2] + x[:, 2:]), (5, 7, 6), "tanh", has_momentum=True)


def starts_of(trainer, count):
    return trainer.draw_starts([np.random.default_rng(i) for i in range(count)], EPOCHS)


def reference_of(trainer, weights):
    parts = np.split(weights, trainer.layer_sizes.cumsum()[:-1])
    layers = [w.reshape(n, -1) for w, n in zip(parts, trainer.fan_ins, strict=True)]
    return Reference(layers, trainer.activation)


@pytest.mark.parametrize("trainer", [paper_trainer(), deep_trainer()], ids=["paper", "deep"])
def test_the_reference_gradients_match_finite_differences(trainer):
    network = reference_of(trainer, starts_of(trainer, 1).weights[0])
    x, d = trainer.x[3].astype(float), trainer.d[3]
    assert_gradients_match(lambda: network.loss(x, d), network.layers, network.gradients(x, d))


@pytest.mark.parametrize(
    ("trainer", "momentum"), [(paper_trainer(), 0), (deep_trainer(), 0.5)], ids=["paper", "deep"]
)
def test_the_kernel_matches_the_reference_under_every_schedule(trainer, momentum):
    recipes, starts = [r | {"momentum": momentum} for r in RECIPES], starts_of(trainer, 5)
    trained = trainer.train(make_schedules(recipes), starts, np.arange(5), trace=True)
    x, d = trainer.x.astype(float), trainer.d
    for lane, schedule in enumerate(make_schedules(recipes)):
        network, trace, last = reference_of(trainer, starts.weights[lane]), [], None
        untrained = np.array([network.forward(row)[1] for row in x])
        schedules.start(schedule, abs(d - untrained).max(), EPOCHS)
        for epoch, xi in enumerate(starts.draws[lane], 1):
            error, change = network.epoch(x, d, schedule["eta"], momentum)
            trace.append([error, schedule["eta"]])
            change /= np.linalg.norm(change)
            cosine, last = np.nan if last is None else change @ last, change
            schedules.advance(schedule, error, cosine, xi, epoch, EPOCHS)
        np.testing.assert_allclose(trained.trace[..., lane], trace, rtol=2e-3)
        expected = np.array([network.forward(row)[1] for row in x])
        np.testing.assert_allclose(trained.network(lane).predict(x), expected, atol=1e-3)
        errors = trained.mean_squared_errors(trainer.x, d)[lane]
        assert errors == pytest.approx(((expected - d) ** 2).mean(axis=0), rel=1e-3)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=16))
def test_no_bit_depends_on_batch_mates_even_if_they_diverge(chosen):
    trainer, plans = paper_trainer(), make_schedules([*RECIPES, {"schedule": "fixed", "rate": 50}])
    starts, rows = starts_of(trainer, 6), (trainer.x, trainer.d)
    together = trainer.train(plans, starts, np.arange(6)).mean_squared_errors(*rows)
    assert np.isfinite(together).ravel().tolist() == [True] * 5 + [False]
    again = trainer.train(plans[chosen], starts, np.array(chosen)).mean_squared_errors(*rows)
    np.testing.assert_array_equal(again, together[chosen])
