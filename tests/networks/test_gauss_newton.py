from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve.networks.wavelet.ensemble import Ensemble, Feature, Member, read_features
from evolve.networks.wavelet.free_run import Feedback, run_series
from evolve.networks.wavelet.gauss_newton import (
    FreeRunBlock,
    GaussNewton,
    Prior,
    RowBlock,
    TrainingState,
    Whitening,
)
from evolve.networks.wavelet.initialization import ForwardSelection
from evolve.networks.wavelet.network import Structure
from tests.networks.finite_differences import assert_gradients_match
from tests.networks.wavelet_reference import softmax

sizes = st.integers(1, 3)
structures = st.builds(Structure, sizes, st.integers(0, 2), sizes, sizes)
seeds = st.integers(0, 2**32)


def plain_output(network, x):
    z = network.dilations @ x - network.translations
    experts = np.einsum("ik,iko->io", z * np.exp(-(z**2) / 2), network.weights)
    experts += network.affine @ [*x, 1]
    output = softmax(network.gate[0] @ [*x, 1] if network.gate else np.zeros(1)) @ experts
    return output if network.limits is None else output.clip(*network.limits)


def plain_series(member, x, d):
    """One row at a time, with the prediction written into each gap."""
    rows, outputs = np.hstack([x, d]), []
    for n, row in enumerate(rows):
        features = [rows[max(n - feature.lag, 0), feature.column] for feature in member.features]
        outputs.append(plain_output(member.network, np.array(features)))
        row[x.shape[1] :] = np.where(np.isnan(d[n]), outputs[-1], d[n])
    return np.array(outputs)


def drawn(structure, seed, is_limited):
    rng = np.random.default_rng(seed)
    if is_limited:
        structure = replace(structure, limits=np.tile([[-0.3], [0.4]], structure.targets))
    return structure, 0.4 * rng.normal(size=structure.parameters), rng


def assert_jacobian_matches(block, structure, vector, rng):
    errors, jacobian = block.linearised(structure.network(vector), structure)
    mix = rng.normal(size=len(errors))
    assert_gradients_match(
        lambda: -block.errors(structure.network(vector)) @ mix, [vector], [jacobian @ mix]
    )


@given(structures, seeds, st.booleans())
def test_outputs_and_their_jacobian(structure, seed, is_limited):
    structure, vector, rng = drawn(structure, seed, is_limited)
    x, d = rng.normal(size=(structure.inputs, 7)), rng.normal(size=(structure.targets, 7))
    network = structure.network(vector)
    assert network.parameters == len(vector)
    assert network.predict(x.T) == pytest.approx(np.array([plain_output(network, r) for r in x.T]))
    assert_jacobian_matches(RowBlock(x, d), structure, vector, rng)


@settings(max_examples=15)
@given(structures, seeds, st.booleans(), st.sampled_from([1, 4, 20]))
def test_a_free_run_and_its_jacobian(structure, seed, is_limited, horizon):
    features = (Feature(0), Feature(0, 2), Feature(1, 1), Feature(structure.targets, 3))
    structure, vector, rng = drawn(replace(structure, inputs=len(features)), seed, is_limited)
    x, measured = rng.normal(size=(20, 1)), rng.normal(size=(20, structure.targets))
    d = measured.copy()
    d[[5, 6, 11], 0] = d[15:] = np.nan
    member = Member(features, structure.network(vector))
    assert run_series(Ensemble((member,)), x, d, np.zeros(20, int)) == pytest.approx(
        plain_series(member, x, d)
    )
    read = read_features(features, np.hstack([x, measured]))
    stretch = FreeRunBlock(
        read.T.copy(),
        d,
        Whitening.of(features, read),
        Feedback.of(features, 1, np.isnan(d), np.arange(20) % horizon),
    )
    assert_jacobian_matches(stretch, structure, vector, rng)


def test_a_series_model_ignores_a_member_that_runs_away():
    def member(gain):
        return Member((Feature(0, 1),), Structure(1, 0, 1, 1).network(np.array([gain, 0])))

    d = np.r_[1, [np.nan] * 30][:, None]
    outputs = run_series(
        Ensemble(tuple(map(member, (0.8, 3, 0.9)))), np.empty((31, 0)), d, np.zeros(31, int)
    )
    assert outputs[1:, 0] == pytest.approx(0.9 ** np.arange(1, 31))


def trainer(structure, x, d, pieces=1):
    ones = np.ones(structure.parameters)
    blocks = list(map(RowBlock, *(np.array_split(a, pieces, axis=1) for a in (x, d))))
    return GaussNewton(structure, Prior(0 * ones, ones, np.full(len(ones), -1), 1e-9), blocks)


def test_a_plane_is_trained_to_the_least_squares_solution():
    x, d = np.split(np.random.default_rng(0).normal(size=(5, 90)), [3])
    *_, last = trainer(Structure(1, 0, 3, 2), x, d, pieces=3).train(TrainingState(np.zeros(8)), 30)
    expected = np.linalg.lstsq(np.c_[x.T, np.ones(90)], d.T)[0].T
    assert last.vector == pytest.approx(expected.ravel(), abs=1e-7)


def test_training_recovers_a_network_and_can_be_interrupted():
    structure, truth, rng = drawn(Structure(2, 2, 2, 1), 1, False)
    x = 2 * rng.normal(size=(2, 300))
    d = structure.network(truth).trace(x).outputs
    training, start = (
        trainer(structure, x, d),
        TrainingState(truth + 0.1 * rng.normal(size=len(truth))),
    )
    steps = list(training.train(start, 200))
    assert structure.network(steps[-1].vector).trace(x).outputs == pytest.approx(d, abs=1e-6)
    *_, resumed = training.train(steps[6], 200)
    assert (resumed.vector == steps[-1].vector).all()


@given(seeds)
def test_forward_selection_agrees_with_refitting_every_candidate(seed):
    candidates, d = np.split(np.random.default_rng(seed).normal(size=(8, 40)), [6])
    chosen = []
    while others := [i for i in range(6) if i not in chosen]:
        errors = [np.linalg.lstsq(candidates[[*chosen, i]].T, d.T)[1].sum() for i in others]
        chosen.append(others[np.argmin(errors)])
    assert list(ForwardSelection(candidates, d)) == chosen
