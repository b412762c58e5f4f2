import io
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve.data.signals import piecewise
from evolve.problems.learning import load_dataset
from evolve.problems.wavelet.paper import PaperSettings
from tests.support import CONFIGS, PAPER, cli, rows, small


def write_table(name="table.csv", scale=1.0):
    x = np.random.default_rng(0).uniform(5000, 5100, 150)
    table = np.column_stack([x, scale * (900 + 50 * np.sin(x / 12)), 60 * np.cos(x / 20)])
    np.savetxt(name, table, delimiter=",", header="depth,force,tilt", comments="")
    return table


def on_table(**problem):
    defaults = {"data": "table.csv", "inputs": "depth", "targets": "force"}
    lengths = {"epochs": 50, "final_epochs": 1000}
    return small(problem=defaults | lengths | problem, stop={"generations": 60})


def test_the_signal_is_the_papers():
    x = np.array([-10, -2 - 1e-12, -2, 0, 5])
    assert piecewise(x) == pytest.approx([8.996, -8.492, -8.492, 0, -4.2276], abs=1e-4)


def test_every_centre_stays_in_the_range_of_the_data():
    problem = PaperSettings().build(0, {})
    genotypes = np.random.default_rng(0).integers(0, 256, (5000, 30)) / 255
    a, t = problem.wavelets(problem.space.decode(genotypes))
    assert set(a.flat) == {0.25, 0.5, 1, 2, 4, 8}
    assert (t == t.round()).all() and abs(t / a).max() == 10
    assert set(t[a == 8]) == set(range(-80, 81)) and set(t[a == 0.25]) == set(range(-2, 3))


def test_selection_is_on_equation_13():
    assert PaperSettings().build(0, {}).fitness(np.array([0, 3**0.5])) == pytest.approx([1, 0.5])


def test_the_papers_search_fits_its_signal():
    result = evolve.run(PAPER, executor="inline")
    assert result.metrics["test_rmse"] < 0.8 and result.generations == 200
    assert result.directory.parent == Path("runs")


def test_table_2_is_one_evaluation():
    result = evolve.run(CONFIGS / "wavelet-table2.toml")
    assert (result.evaluations, len(rows(result.directory))) == (1, 1)
    assert (result.genes["m2_5"], result.genes["t2_5"]) == (-2, 5)
    assert 0.9 < result.metrics["train_rmse"] < 1.3 < result.value


def test_a_table_is_fitted_and_predicted_in_its_own_units():
    table = write_table()
    result = evolve.run(on_table(), "run", executor="inline")
    assert result.metrics["test_rmse"] < result.metrics["linear_rmse"] / 3
    printed = cli("predict", "run", "table.csv").stdout
    assert printed.startswith("force\n")
    error = np.sqrt(np.mean((np.loadtxt(io.StringIO(printed), skiprows=1) - table[:, 1]) ** 2))
    overall = 0.8 * result.metrics["train_rmse"] ** 2 + 0.2 * result.metrics["test_rmse"] ** 2
    assert error == pytest.approx(overall**0.5)


def test_the_units_of_a_table_do_not_steer_the_search():
    write_table()
    write_table("small.csv", scale=2.0**-20)
    plain, tiny = (
        evolve.run(on_table(data=name), executor="inline") for name in ("table.csv", "small.csv")
    )
    assert tiny.genes == plain.genes and tiny.value == pytest.approx(plain.value * 2.0**-20)


def test_held_out_rows_do_not_reach_the_search():
    table = write_table()
    settings = PaperSettings(data="table.csv", inputs="depth", targets="force")
    table[np.isin(table[:, 0], load_dataset(settings, seed=0).test.x), 1] += 1000
    np.savetxt("spoiled.csv", table, delimiter=",", header="depth,force,tilt", comments="")
    plain, spoiled = (
        evolve.run(on_table(data=n), executor="inline") for n in ("table.csv", "spoiled.csv")
    )
    assert (spoiled.value, spoiled.genes) == (plain.value, plain.genes)
    assert spoiled.metrics["test_rmse"] > 900


def test_several_targets_and_a_hidden_gate():
    table = write_table()
    config = on_table(targets=["force", "tilt"], modules=2, units=9, gate_hidden=3)
    evolve.run(config, "run", executor="inline")
    errors = evolve.load_model("run").predict(table[:, 0]) - table[:, 1:]
    assert (errors.std(axis=0) < table[:, 1:].std(axis=0) / 3).all()


def test_a_first_generation_that_diverges_fails_the_run_which_can_then_start_over():
    done = cli("run", PAPER, "--out", "run", "--set", "problem.learning_rate=1e5")
    assert done.returncode == 1 and "learning rate is too high" in done.stderr
    assert "failed" in cli("status", "run").stdout
    again = cli(
        "resume", "run", "--set", "problem.learning_rate=0.001", "--set", "stop.generations=2"
    )
    assert again.returncode == 0
    assert {row["status"] for row in rows("run")} <= {"ok", "cached"}
