from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.networks.wavelet import paper_trainer
from evolve.networks.wavelet.paper_trainer import Shape, WaveletTrainer
from tests.networks.finite_differences import assert_gradients_match
from tests.networks.wavelet_reference import Reference

PAPER_SHAPE = Shape(3, 5, 1, 0)


def setting(shape, population, rows=60, eta=0.01, sigma=1.0, temperature=1.0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, rows).astype(np.float32)
    d = np.stack([4 * np.sin(x / (1 + o)) for o in range(shape.targets)], axis=1)
    hidden = rng.uniform(-0.5, 0.5, (shape.gate_hidden, 2))
    a = 2.0 ** rng.integers(-2, 4, (population, shape.modules, shape.units))
    t = np.round(a * rng.uniform(-10, 10, a.shape))
    return WaveletTrainer(x, d, shape, eta, sigma, temperature, hidden), a, t


@pytest.mark.parametrize("hidden", [0, 3])
def test_the_reference_gradients_match_finite_differences(hidden):
    rng = np.random.default_rng(1)
    a, t = rng.uniform(0.3, 1, (2, 3, 4))
    network = Reference(a, t, 2, rng.normal(size=(hidden, 2)), sigma=1.3, temperature=0.7)
    network.w, network.v = rng.normal(size=network.w.shape), rng.normal(size=network.v.shape)
    x, d = 0.6, np.array([0.5, -1.0])
    arrays = network.w, network.v, network.u
    assert_gradients_match(lambda: network.log_likelihood(x, d), arrays, network.gradients(x, d))


@pytest.mark.parametrize(
    ("shape", "sigma", "temperature"),
    [
        (PAPER_SHAPE, 1, 1),
        (PAPER_SHAPE, 1.5, 3),
        (Shape(1, 15, 1, 0), 1, 1),
        (Shape(2, 9, 2, 3), 2, 0.5),
    ],
)
def test_the_kernel_matches_the_reference(shape, sigma, temperature):
    trainer, a, t = setting(shape, 3, sigma=sigma, temperature=temperature)
    x, grid = trainer.x.astype(float), np.linspace(-10, 10, 50)
    errors = trainer.mean_squared_errors(a, t, epochs=8)
    for i in range(3):
        reference = Reference(a[i], t[i], shape.targets, trainer.first_hidden, sigma, temperature)
        reference.train(x, trainer.d, 8, trainer.learning_rate)
        expected = ((reference.predict(x) - trainer.d) ** 2).mean(axis=0)
        assert errors[i] == pytest.approx(expected, rel=1e-4)
        network = trainer.train(a[i], t[i], epochs=8)
        assert network.predict(grid[:, None]) == pytest.approx(reference.predict(grid), abs=1e-3)


@given(st.lists(st.integers(0, 39), min_size=1, max_size=50))
def test_no_bit_depends_on_lane_or_batch_mates(chosen):
    trainer, a, t = setting(PAPER_SHAPE, 40)
    a[7] = np.nan
    together = trainer.mean_squared_errors(a, t, 3)
    assert np.flatnonzero(np.isnan(together)).tolist() == [7]
    np.testing.assert_array_equal(
        trainer.mean_squared_errors(a[chosen], t[chosen], 3), together[chosen]
    )


@pytest.mark.parametrize("shape", [PAPER_SHAPE, Shape(2, 9, 2, 3)])
def test_no_bit_depends_on_the_width(shape, monkeypatch):
    trainer, a, t = setting(shape, 60)
    monkeypatch.setattr(paper_trainer, "register_floats", lambda: 8)
    narrow = trainer.mean_squared_errors(a, t, 5)
    monkeypatch.setattr(paper_trainer, "register_floats", lambda: 16)
    for count in (3, 30, 40, 60):
        wide = trainer.mean_squared_errors(a[:count], t[:count], 5)
        np.testing.assert_array_equal(wide, narrow[:count])


def test_a_table_too_long_to_keep_its_basis_trains_to_the_same_bits(monkeypatch):
    trainer, a, t = setting(PAPER_SHAPE, 2, rows=9000)
    kept = trainer.mean_squared_errors(a, t, 2)
    monkeypatch.setattr(paper_trainer, "BASIS_VALUES", 80_000)
    np.testing.assert_array_equal(trainer.mean_squared_errors(a, t, 2), kept)


def test_training_continued_from_a_save_equals_straight_training(monkeypatch):
    trainer, a, t = setting(PAPER_SHAPE, 1)
    straight, saves = trainer.train(a[0], t[0], 30), []
    monkeypatch.setattr(paper_trainer, "CALL_SIZE", 8000)
    trainer.train(a[0], t[0], 30, save=saves.append)
    assert 0 < saves[1]["steps"] < 30
    continued = trainer.train(a[0], t[0], 30, saved=saves[1])
    np.testing.assert_array_equal(continued.weights, straight.weights)
    np.testing.assert_array_equal(continued.gate, straight.gate)


def test_divergence_shows_as_a_non_finite_error():
    trainer, a, t = setting(PAPER_SHAPE, 4)
    assert not np.isfinite(replace(trainer, learning_rate=1e4).mean_squared_errors(a, t, 9)).any()
