import io
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve.data.signals import narendra_dataset
from evolve.ga.genes import Choice, Float, Int
from evolve.networks.mlp.schedules import CONSTANTS
from evolve.problems.schedule.problem import schedule_space
from tests.support import CONFIGS, cli, rows


def sample(space):
    genotypes = np.random.default_rng(0).integers(0, 101, (2000, len(space.genes))) / 100
    return [space.values(row) for row in space.decode(genotypes)]


def test_the_signal_is_the_papers():
    y = narendra_dataset(None).train.d.ravel()
    assert len(y) == 26 and y[:4] == pytest.approx([0, 0, 0.83648, 1.93470], abs=1e-5)


def test_only_the_chosen_schedules_constants_are_active():
    space = schedule_space({"schedule": Choice(tuple(CONSTANTS)), "momentum": Float(0, 0.999)})
    recipes = sample(space)
    assert {recipe["schedule"] for recipe in recipes} == set(CONSTANTS)
    for recipe in recipes:
        assert set(recipe) == {"schedule", "momentum", *CONSTANTS[recipe["schedule"]]}
        assert 0 <= recipe["momentum"] <= 0.999 and recipe.get("Q", 1) >= recipe.get("P", 1)


@pytest.mark.parametrize("genes", [{"Q": Int(20, 20)}, {"P": Int(30, 30)}, {"Q": Int(5, 9)}])
def test_q_is_never_below_p_and_both_keep_their_bounds(genes):
    ((name, gene),) = genes.items()
    for recipe in sample(schedule_space(genes)):
        assert recipe["Q"] >= recipe["P"] >= 1 and gene.low <= recipe[name] <= gene.high


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["genes.beta=1"], "genes.beta: must be between 0 and 1"),
        (["genes.P=1.5"], "genes.P: give an integer"),
        (["genes.P=9", "genes.Q=3"], "genes.Q: must reach P"),
        (["genes.rate=0.1"], "genes.rate: no such gene"),
        (["genes.schedule=adam"], "dynamic, fixed, hsin"),
        (["problem.modules=3"], "does not apply to this kind"),
        (["problem.hidden=[2000,2000]"], "weights at most"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    done = cli("run", CONFIGS / "schedule-paper.toml", *(f"--set={s}" for s in settings))
    assert done.returncode == 2 and message in done.stderr and not Path("runs").exists()


def test_the_published_constants_are_compared_with_tuned_rivals():
    shorter = {"problem.epochs": 1500, "problem.fresh_starts": 5}
    result = evolve.run(CONFIGS / "schedule-published.toml", "run", overrides=shorter)
    metrics = result.metrics
    assert result.evaluations == 1 and metrics["rmse"] == metrics["published_rmse"]
    assert metrics["fixed_rmse"] < metrics["rmse"] / 3 and "momentum_rmse" not in metrics
    assert {"fit", "error", "rate"} < {path.stem for path in Path("run").glob("*.png")}
    assert "after Hsin et al." in cli("status", "run").stdout
    k, y = narendra_dataset(None).train
    error = np.sqrt(np.mean((evolve.load_model("run").predict(k) - y.ravel()) ** 2))
    assert error == pytest.approx(metrics["test_rmse"]) and error <= metrics["rmse"]


def test_a_schedule_is_tuned_for_a_table_and_divergence_ranks_last():
    x = np.random.default_rng(0).uniform(100, 200, (300, 3))
    y = np.column_stack([x[:, 0] * x[:, 1], 5000 * np.sin(x[:, 2] / 15)])
    np.savetxt("t.csv", np.hstack([x, y]), delimiter=",", header="a,b,c,p,q", comments="")
    network = {"hidden": [5, 7, 6], "activation": "tanh", "epochs": 60, "fresh_starts": 3}
    config = {
        "problem": {"kind": "schedule", "data": "t.csv", "targets": ["p", "q"], **network},
        "genes": {"schedule": "cosine", "rate": Float(1e-3, 30, log=True), "momentum": 0.5},
        "stop": {"evaluations": 60},
    }
    result = evolve.run(config, "run", executor="inline")
    assert "failed" in {row["status"] for row in rows("run")} and result.genes["rate"] < 1
    assert result.metrics["rmse"] < result.metrics["linear_rmse"] / 3
    assert "momentum_rmse" in result.metrics
    predicted = np.loadtxt(
        io.StringIO(cli("predict", "run", "t.csv").stdout), delimiter=",", skiprows=1
    )
    assert ((predicted - y).std(axis=0) < y.std(axis=0) / 4).all()
