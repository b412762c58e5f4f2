"""`evolve predict` lines up with its input, and reads it as the fit did."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evolve
from tests.support import cli, printed_numbers, quick_fit, snapshot, status, write_table

GRADES = {"good": 0, "poor": 10, "average": 5}
QUICK = {"max_parameters": 40, "overrides": {"stop.generations": 1}, "executor": "inline"}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("graded"), np.random.default_rng(0)
    power, grades = rng.integers(100, 900, 60), list(GRADES) * 20
    y = power / 100 + [GRADES[grade] for grade in grades]
    table = write_table(folder / "t.csv", grade=grades, power=[f"{p} kW" for p in power], y=y)
    assert quick_fit(table, out=folder / "run").returncode == 0
    return folder / "run"


@pytest.fixture(scope="module")
def oven(tmp_path_factory):
    """Ten runs of a first-order oven, each of which starts cold."""
    folder, rng = tmp_path_factory.mktemp("oven"), np.random.default_rng(0)
    u, y = np.repeat(rng.uniform(0, 100, (10, 8)), 10, axis=1), np.full((10, 80), 20.0)
    for k in range(1, 80):
        y[:, k] = 0.9 * y[:, k - 1] + 2 + 0.2 * u[:, k - 1]
    y += rng.normal(0, 0.2, y.shape)
    columns = {"time": np.tile(np.arange(80) * 2, 10), "u": u.ravel(), "y": y.ravel()}
    assert (
        quick_fit(
            write_table(folder / "t.csv", **columns), "--series", out=folder / "run"
        ).returncode
        == 0
    )
    return folder / "run", pd.DataFrame(columns)


def predicted(model, text, *options):
    Path("new.csv").write_text(text)
    return printed_numbers(cli("predict", model, "new.csv", *options))


def test_each_row_has_its_line(graded):
    text = "grade,power\ngood,100\n,\npoor,300\n\naverage,200\n"
    expected = [1, np.nan, 13, np.nan, 7]
    assert predicted(graded, text) == pytest.approx(expected, abs=0.01, nan_ok=True)


def test_another_unit_is_refused(graded):
    assert predicted(graded, "grade,power\ngood,500kW\n") == pytest.approx(5, abs=0.01)
    for text in ("grade,power\ngood,500 W\n", "grade,power\n-,MW\ngood,500\n"):
        Path("new.csv").write_text(text)
        assert "and not in 'kW'" in cli("predict", graded, "new.csv").stderr


def test_a_code_for_missing_is_not_predicted_from(graded):
    Path("new.csv").write_text("grade,power\ngood,-9999\ngood,200\n")
    assert "--missing -9999" in cli("predict", graded, "new.csv").stderr


def test_numbered_categories_of_a_frame_stay_categories(brief_fits):
    frame = pd.DataFrame({"n": pd.Categorical([1, 2, 3] * 20), "x": np.arange(60) % 17})
    model = evolve.fit(frame.assign(y=frame.x + (frame.n == 2)), "y", **QUICK).model
    assert model.predict(frame) == pytest.approx(frame.x + (frame.n == 2), abs=1e-3)


def test_stacked_runs_each_have_their_own_lags(oven):
    run, frame = oven
    assert (
        status(run)["metrics"]["test_rmse"] < 0.3 and "10 records" in status(run)["notes"]["split"]
    )
    simulated = predicted(run, frame.to_csv(index=False), "--simulate")
    assert simulated == pytest.approx(frame.y, abs=1.2)
    backward = frame[:80][::-1]
    assert evolve.load_model(run).simulate(backward)[::-1] == pytest.approx(simulated[:80])


def test_another_step_is_refused(oven):
    run, frame = oven
    slow = frame[:80].assign(time=frame.time * 10)
    slow.to_csv("slow.csv", index=False)
    assert "20 in 'time' apart, and not 2" in cli("predict", run, "slow.csv", "--simulate").stderr
    with pytest.raises(evolve.InputError, match="resample"):
        evolve.load_model(run).predict(slow)


def test_empty_rows_of_a_series_are_steps(oven):
    run, frame = oven
    lines = frame[:40].to_csv(index=False).splitlines()
    found = predicted(run, "\n".join([*lines[:25], ",,", *lines[26:], ",,", ",,"]))
    assert found[20:41] == pytest.approx(frame.y[20:41], abs=1.2) and len(found) == 42


def test_an_unknown_category_stops_a_series():
    mode = np.repeat(np.random.default_rng(0).choice(["eco", "boost"], 30), 4)
    y = np.convolve(mode == "eco", 0.7 ** np.arange(20))[:120]
    quick_fit(write_table("t.csv", mode=mode, y=y), "--series")
    done = cli("predict", "run", write_table("new.csv", mode=["turbo"] * 30, y=y[:30]))
    assert done.returncode == 2 and "not seen 'turbo'" in done.stderr


def test_a_season_beats_repeating_last_year():
    rng, months = np.random.default_rng(0), np.arange(120)
    y = rng.normal(0, 10, 12)[months % 12] + months / 2 + rng.normal(size=120)
    quick_fit(write_table("t.csv", y=y), "--series")
    metrics = status("run")["metrics"]
    assert metrics["repeat_rmse"] == pytest.approx(np.sqrt(np.mean((y[96:] - y[84:108]) ** 2)))
    assert metrics["test_rmse"] < metrics["repeat_rmse"] / 2


def test_a_model_that_learned_nothing_says_so():
    rng = np.random.default_rng(0)
    a, b, y = np.repeat(rng.normal(size=(3, 40)), 10, axis=1)
    done = quick_fit(write_table("t.csv", a=a, b=b, y=y + rng.normal(0, 0.01, 400)))
    assert status("run")["metrics"]["test_rmse"] > 0.5
    assert "no better than the mean" in done.stdout and "40 settings" in done.stdout


@pytest.mark.parametrize("library", [pd, pl])
def test_a_data_frame_is_fitted_and_kept_with_its_run(library, brief_fits):
    x, kind = np.random.default_rng(0).random(60), ["a", "b", "c"] * 20
    frame = library.DataFrame({"x": x, "kind": kind, "y": x + np.arange(60) % 3})
    with pytest.raises(evolve.InputError, match="no column 'z'"):
        evolve.fit(frame, "z", "run", **QUICK)
    assert not Path("run").exists()
    evolve.fit(frame, "y", "run", **QUICK)
    assert evolve.load_model("run").predict(frame) == pytest.approx(list(frame["y"]), abs=1e-3)
    before = snapshot("run")
    with pytest.raises(evolve.InputError, match="has changed"):
        evolve.fit(frame[1:], "y", "run", **QUICK)
    assert snapshot("run") == before
    Path("run").rename("moved")
    assert evolve.resume("moved", overrides={"stop.generations": 2}).generations == 2
