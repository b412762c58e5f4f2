"""`evolve fit` on tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evolve
from evolve.problems.learning import load_dataset
from evolve.problems.wavelet.gauss_newton import WaveletSettings
from tests.support import cli, history, printed_numbers, quick_fit, snapshot, status, write_table


def surface(rows=150, seed=0):
    a, b, unrelated = np.random.default_rng(seed).uniform(-2, 2, (3, rows))
    return {"a": a, "b": b, "unrelated": unrelated, "y": np.sin(2 * a) + b**2}


def test_a_bare_run_fits_the_papers_signal_closely():
    metrics = evolve.run(executor="inline").metrics
    assert metrics["test_rmse"] < 0.01 and metrics["parameters"] <= 60


def test_a_fit_is_an_ordinary_run_whose_model_matches_columns_by_name():
    done = quick_fit(write_table("t.csv", **surface()))
    metrics, model = status("run")["metrics"], evolve.load_model("run")
    assert "linear_rmse" in done.stdout and metrics["test_rmse"] < metrics["linear_rmse"] / 10
    assert metrics["parameters"] == model.network.parameters <= 80
    assert cli("run", "run/config.toml", "--out", "again", "--executor=inline").returncode == 0
    assert history("again") == history("run")
    assert Path("again/model.json").read_bytes() == Path("run/model.json").read_bytes()
    assert cli("resume", "run", "--set=stop.generations=2").returncode == 0
    assert history("run").startswith(history("again"))

    new = surface(seed=1)
    new["a"][0] = 9
    done = cli(
        "predict",
        "again",
        write_table("new.csv", B=new["b"], **{"unrelated": new["unrelated"], " a": new["a"]}),
    )
    predicted = printed_numbers(done)
    assert predicted[1:] == pytest.approx(new["y"][1:], abs=0.5)
    assert predicted == pytest.approx(model.predict(pd.DataFrame(new).iloc[:, ::-1]))
    assert "of 150 rows lie outside" in done.stderr


def test_held_out_rows_reach_the_saved_model_but_not_the_search():
    table = surface()
    write_table("t.csv", **table)
    is_held = np.isin(
        table["a"], load_dataset(WaveletSettings(data="t.csv", targets="y"), 0).test.x
    )
    quick_fit("t.csv", out="plain")
    quick_fit(write_table("spoiled.csv", **table | {"y": table["y"] + is_held}), out="spoiled")
    assert history("plain") == history("spoiled")
    assert status("spoiled")["metrics"]["test_rmse"] == pytest.approx(1, abs=0.1)
    rows = pd.DataFrame(table)
    shift = evolve.load_model("spoiled").predict(rows) - evolve.load_model("plain").predict(rows)
    assert shift.mean() == pytest.approx(0.2, abs=0.1)


def test_categories_are_inputs_and_all_that_is_left_out_is_named():
    x, alloy = np.linspace(0, 1, 90), ["steel", "Brass", "oak"] * 30
    y = x + np.tile([0, 5, -2], 30)
    others = {"id": range(90), "day": [f"2020-01-{i % 28 + 1:02}" for i in range(90)]}
    others |= {"who": [f"n{i}" for i in range(90)], "rig": [7] * 90, "blank": [""] * 90}
    done = quick_fit(write_table("t.csv", **others, x=x, alloy=alloy, y=["", *y[1:]]))
    assert all(f"Left out column {name!r}" in done.stderr for name in others)
    assert "1 of 90 rows: missing" in done.stderr and "'alloy' as categories" in done.stderr
    done = cli("predict", "run", write_table("new.csv", alloy=["BRASS", "tin"], x=[0.5, 0.5]))
    assert printed_numbers(done) == pytest.approx([5.5, np.nan], abs=1e-3, nan_ok=True)
    assert "not seen 'tin'" in done.stderr


def test_a_code_for_missing_stops_the_fit_until_the_user_says_which_it_is():
    table = surface()
    table["b"][:4] = -999
    done = quick_fit(write_table("t.csv", **table))
    assert done.returncode == 2 and "--missing -999" in done.stderr and not Path("run").exists()
    assert "4 of 150 rows: missing" in quick_fit("t.csv", "--missing", "-999").stderr
    assert np.isnan(printed_numbers(cli("predict", "run", "t.csv"))).sum() == 4
    assert "120 rows to search" in quick_fit("t.csv", "--genuine", "-999", out="kept").stderr


def test_several_targets_count_alike_whatever_their_units():
    table = surface()
    table["force"] = 1e6 * table["a"] * table["b"]
    assert quick_fit(write_table("t.csv", **table), "--target=force").returncode == 0
    metrics = status("run")["metrics"]
    assert metrics["test_rmse[y]"] < 0.3 and metrics["test_rmse[force]"] < 0.3e6
    assert cli("predict", "run", "t.csv").stdout.startswith("y,force\n")


def test_a_target_that_saturates_is_predicted_to():
    x = np.linspace(-1, 1, 100)
    done = quick_fit(write_table("t.csv", x=x, y=np.maximum(3 * x, 0)))
    assert "'y' piles up at 0" in done.stderr
    assert evolve.load_model("run").predict([-5, -0.1, 0.5]) == pytest.approx([0, 0, 1.5], abs=1e-3)


X = np.linspace(0, 1, 40)
AWKWARD = {
    "tiny": {"x": X[::7], "y": 2 * X[::7]},
    "constant target": {"x": X, "y": 0 * X + 0.1},
    "duplicate rows": {"x": np.tile(X[::4], 9), "y": np.tile(2 * X[::4], 9)},
    "duplicate columns": {"x": X, "twin": X, "y": np.sin(5 * X)},
    "huge offsets": {"x": 1e12 + X, "y": 1e9 + np.sin(5 * X)},
    "minute units": {"x": 1e-30 * X, "y": 1e-30 * np.sin(5 * X)},
    "wider than long": {f"x{i}": X[:12] ** (1 + i / 30) for i in range(30)} | {"y": X[:12]},
}


@pytest.mark.parametrize("table", AWKWARD.values(), ids=AWKWARD)
def test_an_awkward_table_gives_a_sound_model(table):
    assert quick_fit(write_table("t.csv", **table)).returncode == 0
    predicted = printed_numbers(cli("predict", "run", "t.csv"))
    assert predicted == pytest.approx(table["y"], abs=0.02 * np.ptp(table["y"]), rel=1e-12)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": X[:3], "y": X[:3]}, [], "3 rows with every input and target; 5 are needed"),
        ({"x": [1, 2] * 9, "y": [3, 4] * 9}, [], "2 different rows"),
        ({"x": 0 * X, "y": X}, [], "no column to use as an input"),
        ({"x": X, "y": [""] * 40}, [], "is empty"),
        ({"x": X, "z": [""] * 40, "y": X}, ["--input=z"], "is empty"),
        ({"x": X, "y": ["a", "b"] * 20}, [], "holds text"),
        ({"lot": ["a", *[""] * 19, "b", *[""] * 19], "x": X, "y": X}, [], "fill it in"),
        ({"lot": [*"aaaa", "a Total"] * 8, "x": X, "y": X}, [], "subtotals"),
        ({"x": X * 1e200, "y": X}, [], "other units"),
        ({"x": X, "y": X}, ["--exclude=z"], "no column 'z'"),
        ({"x": X, "y": X}, ["--max-parameters=1"], "greater than or equal to 2"),
        ({"x": X[:20], "y": X[:20]}, ["--series"], "30 are needed"),
        (
            {"time": np.tile(-X[:20], 2)[::-1] * np.tile([1, -1], 20), "y": X},
            ["--series"],
            "oldest first",
        ),
    ],
)
def test_a_hopeless_table_is_refused(table, options, message):
    write_table("t.csv", **table)
    before = snapshot(".")
    done = quick_fit("t.csv", *options)
    assert done.returncode == 2 and message in done.stderr and snapshot(".") == before
