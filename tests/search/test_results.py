"""Results in Python, and the Optimizer one trial at a time."""

import gc
import io
import pickle
import random
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import evolve
from evolve import Choice, Float, Int
from tests.support import cli, history, status

GENES = {"x": Float(-1, 1), "k": Choice(["<b>", "c"]), "n": Int(1, 9, when={"k": "c"})}


def cost(genes):
    if genes["x"] < -0.9:
        raise ValueError("too low")
    return {"value": genes["x"] ** 2 + genes.get("n", 0), "mass": 2 * genes["x"]}


def test_the_history_is_that_of_the_command_and_the_result_can_be_loaded():
    result = evolve.minimize(cost, GENES, evaluations=30, out="run")
    expected = pd.read_csv(io.StringIO(history("run")))
    loaded = evolve.load_run("run")
    assert loaded == result and loaded.importances == result.importances
    evolve.minimize(cost, GENES, evaluations=40, out="run")
    for own in (result, loaded):
        pd.testing.assert_frame_equal(pd.DataFrame(own.history), expected)
    page = result._repr_html_()
    assert page.count("<img") == 2 and "&lt;b&gt;" in page


def test_a_temporary_run_lasts_as_long_as_its_result(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = evolve.minimize(cost, GENES, evaluations=10)
    copy = pickle.loads(pickle.dumps(result))
    del result
    gc.collect()
    assert not list(tmp_path.iterdir()) and len(copy.history["x"]) == 10


@pytest.mark.parametrize("evaluations", [50, 600])
def test_importances_are_the_shares_of_the_variance(evaluations):
    genes = {name: Float(0, 1) for name in ("idle", "minor", "major")} | {
        "k": Choice(["a", "b", "c"])
    }
    result = evolve.minimize(
        lambda g: 2 * (g["major"] - 0.5) ** 2 + (g["minor"] - 0.5) ** 2,
        genes,
        evaluations=evaluations,
    )
    expected = {"major": 0.8, "minor": 0.2, "idle": 0, "k": 0}
    assert result.importances == pytest.approx(expected, abs=0.1)
    assert list(result.importances)[:2] == ["major", "minor"]


def bowl(genes):
    return genes["x"] ** 2 + genes.get("n", 0)


@pytest.mark.parametrize("overlap", [0, 2])
def test_one_at_a_time_it_asks_as_minimize_does_across_restarts(overlap):
    evolve.minimize(bowl, GENES, evaluations=30, overlap=overlap, out="whole")
    for _ in range(3):
        with evolve.Optimizer(GENES, overlap=overlap, out="run") as optimizer:
            for _ in range(10):
                trial = optimizer.ask_one()
                optimizer.tell_one(trial, bowl(trial.genes))
            optimizer.ask_one()  # which is never told
            with pytest.raises(evolve.InputError, match="Another driver"):
                evolve.Optimizer(GENES, overlap=overlap, out="run")
    assert history("whole").startswith(history("run")) and status("run")["evaluations"] == 30
    assert evolve.load_run("run").value == optimizer.result.value
    assert "Optimizer" in cli("resume", "run").stderr and cli("report", "run").returncode == 0
    with pytest.raises(evolve.InputError, match="another search"):
        evolve.Optimizer(GENES, seed=1, out="run")


def test_trials_may_be_told_in_any_order():
    optimizer, rng, told = evolve.Optimizer(GENES), random.Random(0), []
    running = [optimizer.ask_one() for _ in range(8)]
    for _ in range(50):
        trial = running.pop(rng.randrange(4))
        optimizer.tell_one(trial.id, bowl(trial.genes))
        told.append(trial)
        assert optimizer.result.value == min(bowl(own.genes) for own in told)
        running.append(optimizer.ask_one())
    assert len({str(own.genes) for own in told}) == 50 and optimizer.result.value < 1e-3
    assert optimizer.result.history["status"].count("ok") == 50
    with pytest.raises(evolve.InputError, match="awaits"):
        optimizer.tell_one(trial, 0.0)
    with pytest.raises(evolve.InputError, match="Nothing was told"):
        optimizer.tell_one(running[0], {"valeu": 1})
    optimizer.tell_one(running[0], None)


def test_a_small_space_runs_out_and_known_results_are_not_asked_for():
    optimizer = evolve.Optimizer({"n": Int(1, 6)})
    optimizer.tell_known([{"n": 2}, {"n": 5}], [2.0, 5.0])
    assert sorted(trial.genes["n"] for trial in iter(optimizer.ask_one, None)) == [1, 3, 4, 6]


def test_an_optimizer_can_be_pickled():
    optimizer = evolve.Optimizer(GENES)
    optimizer.tell([bowl(genes) for genes in optimizer.ask()])
    assert pickle.loads(pickle.dumps(optimizer)).ask() == optimizer.ask()
    assert not list(Path().iterdir())
