"""The adaptive method's models against plain references, and what each operator is there for."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import evolve
from evolve.ga import gaussian_process, quasi_newton
from evolve.ga.gaussian_process import NOISY, GaussianProcess, Kernel
from evolve.ga.links import LinkCosts, links_of
from evolve.ga.quadratic import Quadratic

seeds = st.integers(0, 2**32 - 1)
quick = settings(max_examples=15, deadline=None, derandomize=True)


def reals(count, low=-5, high=5):
    return {f"x{i}": evolve.Float(low, high) for i in range(count)}


def search(function, genes, evaluations, **more):
    def objective(chosen):
        return function(np.array(list(chosen.values())))

    return evolve.minimize(objective, genes, evaluations=evaluations, seed=1, **more)


def test_a_gaussian_process_predicts_as_scikit_learn_does():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    points, others = rng.random((2, 25, 3))
    values = np.sin(5 * points[:, 0]) + points[:, 1] + 0.1 * rng.normal(size=25)
    model = GaussianProcess.fit(points, Kernel(np.arange(3), np.array([0])), values, None, NOISY)
    *lengths, a, b, signal, noise = np.exp(model.parameters)
    predicted = model.predict(others)
    for own in (points, others):
        u = 0.005 + 0.99 * own[:, 0]
        own[:, 0] = 0.7 * (1 - (1 - u**a) ** b) + 0.3 * u
    kernel = signal * kernels.Matern(lengths, nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None, normalize_y=True)
    expected = peer.fit(points, values).predict(others, return_std=True)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


@quick
@given(seeds)
def test_the_likelihood_has_the_slopes_of_finite_differences(seed):
    rng = np.random.default_rng(seed)
    data = (
        rng.random((12, 4)),
        Kernel(np.array([0, 1, 1, 2]), np.array([0, 3])),
        rng.normal(size=12),
    )
    parameters = rng.normal(size=9) / 2 - 2 * np.eye(9)[-1]

    def likelihood(at):
        return gaussian_process._negative_log_likelihood(at, *data)

    expected = optimize.approx_fprime(parameters, lambda at: likelihood(at)[0], 1e-6)
    np.testing.assert_allclose(likelihood(parameters)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("mean", [-3.0, 0.0, 1.0, 9.0])
def test_the_expected_improvement_is_its_integral(mean):
    density = stats.norm(mean, 2).pdf
    expected, _ = integrate.quad(lambda y: -y * density(y), -40, 0, epsabs=0)
    found = gaussian_process.log_expected_improvement(np.array([mean]), np.array([2.0]), 0)
    assert np.exp(found[0]) == pytest.approx(expected, rel=1e-6)


@quick
@given(seeds)
def test_a_quadratic_finds_an_exact_minimum_in_any_coordinates(seed):
    rng = np.random.default_rng(seed)
    points, centre, origin = rng.normal(size=(40, 3)), rng.normal(size=3), rng.normal(size=3)
    mixing, axes = 3 * np.eye(3) + rng.uniform(-1, 1, (2, 3, 3))
    model = Quadratic.fit(points, (((points - centre) @ mixing) ** 2).sum(axis=1))
    np.testing.assert_allclose(model.minimum(), centre, atol=1e-6)
    moved = model.substituted(origin, axes).minimum()
    np.testing.assert_allclose(origin + moved @ axes, centre, atol=1e-6)


@quick
@given(seeds)
def test_the_quadratic_program_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    root, slopes, room = rng.normal(size=(4, 4)), rng.normal(size=(3, 4)), rng.random(2) / 10
    hessian, x = root @ root.T + np.eye(4), rng.random(4)
    step, _ = quasi_newton._quadratic_program(hessian, slopes, -room, x, np.zeros(2, bool), -room)
    expected = optimize.minimize(
        lambda d: slopes[0] @ d + d @ hessian @ d / 2,
        np.zeros(4),
        method="SLSQP",
        bounds=optimize.Bounds(-x, 1 - x),
        constraints=optimize.LinearConstraint(slopes[1:], ub=room),
        tol=1e-14,
    )
    np.testing.assert_allclose(step, expected.x, atol=1e-5)


def test_forty_evaluations_find_the_minimum_of_branin():
    def branin(x):
        valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
        return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10

    genes = {"a": evolve.Float(-5, 10), "b": evolve.Float(0, 15)}
    assert search(branin, genes, 40).value < 5 / (4 * np.pi) + 0.02


def test_a_curved_valley_is_followed_to_its_end():
    assert search(optimize.rosen, reals(3, -3, 2), 700).value < 1e-8


def test_an_equality_is_met_at_the_optimum():
    def on_the_sphere(x):
        return {"value": x.sum(), "constraints": [abs(x @ x - 4) - 1e-6]}

    result = search(on_the_sphere, reals(4), 600)
    assert result.feasible
    assert result.value == pytest.approx(-4, abs=1e-3)


@pytest.mark.parametrize("rounded", [np.float32, lambda value: f"{value:.6g}"])
def test_rounded_scores_still_follow_an_equality(rounded):
    def on_the_sphere(x):
        value, radius = (float(rounded(own)) for own in (((x - 1.3) ** 2).sum(), x @ x))
        return {"value": value, "constraints": [abs(radius - 4) - 1e-3]}

    result = search(on_the_sphere, reals(4), 1500)
    assert result.feasible
    assert result.value == pytest.approx(0.36, abs=0.01)


def test_patience_outlasts_a_start_that_is_hard_to_beat():
    assert search(optimize.rosen, reals(5), 1500, patience=10).value < 0.1  # the centre has 4


@pytest.mark.filterwarnings("error")
def test_values_near_the_largest_float_raise_no_warning():
    result = search(lambda x: 1e305 * ((x - 1) ** 2).sum(), reals(2), 120)
    assert result.genes == pytest.approx({"x0": 1, "x1": 1}, abs=0.01)


def test_many_genes_of_unequal_scale_converge():
    weights = np.geomspace(1, 100, 110)
    assert search(lambda x: weights @ abs(x - 1) ** 2.5, reals(110), 8000).value < 0.1


def test_a_tour_of_a_circle_goes_round_it():
    places = np.exp(2j * np.pi * np.random.default_rng(0).permutation(25) / 25)
    result = search(
        lambda x: abs(places[x[0]] - places[np.roll(x[0], 1)]).sum(),
        {"order": evolve.Permutation(25)},
        2500,
    )
    assert result.value == pytest.approx(50 * np.sin(np.pi / 25))


def test_the_best_few_of_many_bits_are_found():
    worth = np.random.default_rng(0).random(40)
    genes = {f"b{i}": evolve.Int(0, 1) for i in range(40)}
    result = search(lambda x: {"value": -worth @ x, "constraints": [x.sum() - 5]}, genes, 1500)
    assert result.value == pytest.approx(-np.sort(worth)[-5:].sum())


def test_the_costs_of_links_are_learned_from_moves_alone():
    rng, orders = np.random.default_rng(0), [slice(0, 8)]
    places, estimate = rng.random((8, 2)) @ [1, 1j], LinkCosts.unknown(8)

    def lengths(keys):
        tours = places[keys.argsort(axis=1)]
        return abs(tours - np.roll(tours, 1, axis=1)).sum(axis=1)

    for keys in rng.random((400, 4, 8)):
        links = links_of(keys, orders)
        estimate = estimate.updated(links[0], links[1:], lengths(keys[1:]) - lengths(keys[:1]))
    keys = rng.random((30, 8))
    predicted = estimate.means[links_of(keys, orders)].sum(axis=1)
    np.testing.assert_allclose(
        predicted - predicted[0], lengths(keys) - lengths(keys[:1]), atol=0.01
    )


def test_a_branch_that_starts_badly_is_still_tuned():
    genes = {
        "kind": evolve.Choice(["easy", "hard"]),
        "a": evolve.Float(0, 1, when={"kind": "easy"}),
    }
    genes |= {name: evolve.Float(0, 1, when={"kind": "hard"}) for name in "bcd"}

    def loss(g):
        if g["kind"] == "easy":
            return 1 + (g["a"] - 0.3) ** 2
        return 0.5 + 15 * math.dist([g[name] for name in "bcd"], [0.2, 0.8, 0.7]) ** 1.2

    found = [evolve.minimize(loss, genes, evaluations=100, seed=seed).value for seed in range(6)]
    assert sum(value < 1 for value in found) >= 3  # with no such care, none does


def test_an_integer_moves_where_the_reals_must_follow():
    genes = {"teeth": evolve.Int(0, 30), "belts": evolve.Int(0, 9), "size": evolve.Float(0, 40)}

    def cost(x):
        return 1e4 * (x[2] - x[0] - 0.7 * x[1]) ** 2 + (x[0] - 4) ** 2 + abs(x[1] - 7)

    assert search(cost, genes, 700).value < 1e-6


def test_pending_points_narrow_a_gaussian_process_as_measured_ones_would():
    rng, features = np.random.default_rng(0), np.arange(3)
    x, candidates, kernel = rng.random((40, 3)), rng.random((50, 3)), Kernel(features, features)
    model = GaussianProcess.fit(x[:25], kernel, np.sin(5 * x[:25]).sum(axis=1), None, NOISY)
    pending = model.with_pending(x[25:39]).with_pending(x[39:])
    measured = GaussianProcess.given(x, kernel, rng.random(40), model.parameters)
    np.testing.assert_allclose(
        pending.predict(candidates)[1] / pending.deviation,
        measured.predict(candidates)[1] / measured.deviation,
        rtol=1e-6,
    )
