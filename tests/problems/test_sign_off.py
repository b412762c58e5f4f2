"""Intervals, forecasts, `evolve score` and `evolve explain`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import evolve
from tests.support import cli, printed_numbers, quick_fit, rows, status, write_table


def friedman(count, seed):
    """With a category, and noise that grows sevenfold along x4."""
    rng = np.random.default_rng(seed)
    table = (
        pd.DataFrame(x := rng.random((count, 8)))
        .add_prefix("x")
        .assign(coat=rng.choice(["oil", "wax"], count))
    )
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return table.assign(y=rng.normal(mean + (table.coat == "wax"), 0.3 + 1.7 * x[:, 4]))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    options = {"max_parameters": 150, "overrides": {"stop.generations": 2}, "executor": "inline"}
    return evolve.fit(friedman(800, 0), "y", tmp_path_factory.mktemp("friedman"), **options)


def test_a_result_has_its_model(result):
    assert repr(result.model).startswith("<Model of y from x0, x1") and len(repr(result.model)) < 80
    assert repr(pickle.loads(pickle.dumps(result)).model) == repr(result.model)
    assert "stopped" in {row["status"] for row in rows(result.directory)}


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_fresh_rows_and_follow_the_noise(result, level):
    fresh = friedman(4000, 1)
    _, low, high = result.model.predict(fresh, interval=level)
    is_covered, is_noisy = (low <= fresh.y) & (fresh.y <= high), fresh.x4 > 0.5
    assert [is_covered[own].mean() for own in (is_noisy, ~is_noisy)] == pytest.approx(
        [level] * 2, abs=0.09
    )
    assert (high - low)[is_noisy].mean() > 1.5 * (high - low)[~is_noisy].mean()


def test_an_interval_widens_away_from_the_data(result):
    near = friedman(20, 1)
    pd.concat([near, near.assign(x0=3)]).to_csv("new.csv", index=False)
    done = cli("predict", result.directory, "new.csv", "--interval=0.9")
    y, low, high = printed_numbers(done).T
    assert done.stdout.startswith("y,y_low,y_high\n") and (low < y).all() and (y < high).all()
    assert (high - low)[20:].min() > 5 * (high - low)[:20].max()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--interval=90", "such as 0.9"),
        ("--interval=0.9999", "too few rows"),
        ("--ahead=3", "--series"),
    ],
)
def test_what_cannot_be_given_is_refused(result, option, message):
    friedman(5, 1).to_csv("new.csv", index=False)
    done = cli("predict", result.directory, "new.csv", option)
    assert done.returncode == 2 and message in done.stderr


def test_score_matches_a_plain_calculation(result):
    fresh = friedman(300, 2)
    fresh.loc[3, "y"] = fresh.loc[5, "x0"] = np.nan
    fresh.to_csv("new.csv", index=False)
    found = json.loads(cli("score", result.directory, "new.csv", "--json").stdout)
    errors = (result.model.predict(fresh) - fresh.y).dropna()
    expected = {
        "rows": 298,
        "rmse": (errors**2).mean() ** 0.5,
        "mae": errors.abs().mean(),
        "bias": errors.mean(),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert 0.85 < found["coverage_90"] < 0.97
    fresh.drop(columns="y").to_csv("new.csv", index=False)
    assert "no column 'y'" in cli("score", result.directory, "new.csv").stderr


def test_explain_finds_the_formula(result):
    found = json.loads(cli("explain", result.directory, "--json").stdout)
    assert set(list(found["importances"])[:5]) == {f"x{i}" for i in range(5)}
    effects = {effect["input"]: effect for effect in found["effects"]}
    formulas = {
        "x0": lambda x: 10 * (1 - np.cos(np.pi * x)) / (np.pi * x),  # the mean over x1
        "x2": lambda x: 20 * (x - 0.5) ** 2,
        "x3": lambda x: 10 * x,
    }
    for name, formula in formulas.items():
        assert np.std(effects[name]["y"] - formula(np.array(effects[name]["x"]))) < 0.3
    assert effects["x3"]["importance"] == pytest.approx(10 / 12**0.5, rel=0.1)
    assert effects["coat"]["x"] == ["oil", "wax"] and np.diff(
        effects["coat"]["y"]
    ) == pytest.approx(1, abs=0.3)
    assert "oil -> " in cli("explain", result.directory).stdout


def test_a_forecast_goes_past_the_end_and_its_interval_widens():
    y = np.zeros(600)
    for k, shock in enumerate(np.random.default_rng(0).normal(size=599), 1):
        y[k] = 0.9 * y[k - 1] + shock
    quick_fit(write_table("t.csv", y=y), "--series")
    found = printed_numbers(cli("predict", "run", "t.csv", "--ahead=20", "--interval=0.9"))
    widths = (found[600:, 2] - found[600:, 1]) / (2 * 1.645)
    assert len(found) == 620 and found[600, 0] == pytest.approx(0.9 * y[-1], abs=0.5)
    assert widths[[0, 3, 19]] == pytest.approx(
        np.sqrt((1 - 0.81 ** np.array([1, 4, 20])) / 0.19), rel=0.3
    )
    assert evolve.load_model("run").predict(y, ahead=20)[600:] == pytest.approx(found[600:, 0])
    scores = json.loads(cli("score", "run", "t.csv", "--json").stdout)
    assert scores["one_step_rmse"] == pytest.approx(1, abs=0.1) and scores["rmse"] > 1.4


def test_a_skewed_target_gets_a_link():
    a, b, noise = np.random.default_rng(0).uniform(-1, 1, (3, 100))
    done = quick_fit(
        write_table("t.csv", a=a, b=b, y=np.exp(3 * a + b + noise / 50)), "--set=stop.generations=3"
    )
    assert status("run")["best"]["genes"]["link"] == "log", done.stdout
    assert evolve.load_model("run").predict([[-0.9, 0], [0.9, 0]]) == pytest.approx(
        np.exp([-2.7, 2.7]), rel=0.05
    )
