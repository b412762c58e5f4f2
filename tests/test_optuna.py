import pickle

import numpy as np
import optuna
import pytest

import evolve

optuna.logging.set_verbosity(optuna.logging.ERROR)


def objective(trial):
    value = (np.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 3) ** 2
    value += abs(trial.suggest_int("width", 0, 100, step=5) - 35) / 50
    if trial.suggest_categorical("optimizer", ["adam", None, "sgd"]) == "sgd":
        value += (trial.suggest_float("momentum", 0, 1) - 0.8) ** 2
    else:
        value += 0.5
    for step in range(10):
        trial.report(value + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return value


def best_of(sampler, trials=50):
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, n_trials=trials)
    return study.best_value


def test_an_unchanged_study_with_conditions_and_a_pruner_does_better_than_with_tpe():
    ours = [best_of(evolve.optuna.Sampler(seed)) for seed in range(3)]
    theirs = [best_of(optuna.samplers.TPESampler(seed=seed)) for seed in range(3)]
    assert np.median(ours) < np.median(theirs)
    assert best_of(evolve.optuna.Sampler(0)) == ours[0]


def test_it_takes_up_a_study_with_queued_failed_and_abandoned_trials():
    def awkward(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.suggest_int("varying", 0, 1 + trial.number % 3)
        return np.nan if x < -4 else -((x - 1) ** 2)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(awkward, n_trials=5)
    study.sampler = pickle.loads(pickle.dumps(evolve.optuna.Sampler(seed=0)))
    study.enqueue_trial({"x": 2.5})
    study.optimize(awkward, n_trials=2)
    study.ask().suggest_float("x", -5, 5)
    study.optimize(awkward, n_trials=90, n_jobs=2)
    assert study.trials[5].params["x"] == 2.5 and study.best_value > -1e-4


try:
    from optuna.testing import pytest_samplers as theirs
except ImportError:  # older releases do not ship their tests
    theirs = None

if theirs:

    class TestOptunasOwn(
        theirs.BasicSamplerTestCase,
        theirs.MultiObjectiveSamplerTestCase,
        theirs.RelativeSamplerTestCase,
    ):
        @pytest.fixture
        def sampler(self):
            return evolve.optuna.Sampler
