"""Runs and models that a release saved open, whole. `make_runs.py` says how they were made."""

import csv
import io
import json
import runpy
import shutil
import sqlite3
import zipfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest

import evolve
from tests.support import cli, history, printed_numbers, rows, snapshot, status

SAVED = Path(__file__).with_name("format1")
RUNS = sorted(path.parent.name for path in SAVED.glob("*/run.sqlite"))
MODELS = sorted(path.parent.name for path in SAVED.glob("*/model.json"))


@pytest.fixture(autouse=True)
def copy(in_temporary_directory):
    shutil.copytree(SAVED, ".", dirs_exist_ok=True)


def assert_history_starts_as_saved(run):
    """The release left the metrics of a cached row empty."""
    saved = list(csv.DictReader(io.StringIO(Path(f"{run}.history.csv").read_text())))
    for then, now in zip(saved, rows(run)[: len(saved)], strict=True):
        known = {name: cell for name, cell in then.items() if cell or then["status"] != "cached"}
        assert known.items() <= now.items()
    return saved


@pytest.mark.parametrize("run", RUNS)
def test_a_run_and_its_model_in_format_2_read_as_they_did(run):
    shutil.copytree(SAVED.with_name("format2"), "format2")
    with chdir("format2"):
        assert len(assert_history_starts_as_saved(run)) == len(rows(run))
        assert json.loads(Path(f"{run}.status.json").read_text()).items() <= status(run).items()
        if run in MODELS:
            saved = np.genfromtxt(f"{run}.predicted.csv", skip_header=1)
            predicted = printed_numbers(cli("predict", run, "table.csv"))
            np.testing.assert_allclose(predicted, saved, rtol=1e-9)


def test_each_kind_is_there_finished_and_killed():
    assert (len(RUNS), len(MODELS)) == (18, 4)


@pytest.mark.parametrize("run", RUNS)
def test_a_run_reads_as_it_did_and_reading_changes_nothing(run):
    before = snapshot(run)
    assert len(assert_history_starts_as_saved(run)) == len(rows(run))
    assert json.loads(Path(f"{run}.status.json").read_text()).items() <= status(run).items()
    assert snapshot(run) == before
    assert cli("report", run).returncode == 0
    assert Path(run, "report.html").read_text().count("data:image/png") >= 2


@pytest.mark.parametrize("run", MODELS)
def test_a_model_predicts_as_it_did(run):
    saved = np.genfromtxt(f"{run}.predicted.csv", skip_header=1)
    for model in (run, shutil.copy(f"{run}/model.json", "alone.json")):
        predicted = printed_numbers(cli("predict", model, "table.csv"))
        np.testing.assert_allclose(predicted, saved, rtol=1e-9)


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_extended_and_keeps_its_history(run):
    kind, before = run.partition("-")[0], status(run)
    generations = before["generations"] + 2
    if kind == "callable":
        genes = {"x": evolve.Float(-5, 5), "n": evolve.Int(1, 9), "k": evolve.Choice(list("abc"))}
        bowl = runpy.run_path("objectives.py")["bowl"]
        evolve.minimize(bowl, genes, out=run, generations=generations)
    else:
        longer = f"--set=stop.generations={generations}"
        done = cli("run", f"{kind}.toml", "--out", run, "--executor=inline", longer)
        assert done.returncode == 0, done.stderr
    after = status(run)
    assert (after["state"], after["generations"]) == ("finished", generations)
    assert after["evaluations"] > before["evaluations"]
    assert_history_starts_as_saved(run)
    if f"{kind}-finished" in MODELS:
        assert np.isfinite(printed_numbers(cli("predict", run, "table.csv"))[5:]).all()
    extended = history(run)
    if kind != "callable":
        assert cli("resume", run, "--executor=inline").returncode == 0
    assert history(run) == extended


@pytest.mark.parametrize("kind", ["function", "noisy"])
def test_a_killed_run_keeps_its_history_and_goes_on_improving(kind):
    def excess(found):
        """Over the best that meets the constraint, without the noise."""
        genes, least = found["best"]["genes"], 2 if kind == "function" else 1
        return (genes["x"] - 1) ** 2 + genes["n"] + (genes["k"] != "b") - least

    run, before = f"{kind}-killed", status(f"{kind}-killed")
    budget = before["evaluations"] + 150
    longer = {"stop.generations": None, "stop.evaluations": budget}
    assert evolve.resume(run, overrides=longer, executor="inline").evaluations == budget
    assert_history_starts_as_saved(run)
    assert 0 <= excess(status(run)) < min(excess(before), 1e-4 if kind == "function" else 0.2)


def test_a_fit_is_explained_once_its_model_is_built_again():
    assert "--finish" in cli("explain", "table-finished").stderr
    assert "no intervals" in cli("predict", "table-finished", "table.csv", "--interval=0.9").stderr
    assert cli("resume", "table-finished", "--finish").returncode == 0
    assert "100%" in cli("explain", "table-finished").stdout
    assert cli("predict", "table-finished", "table.csv", "--interval=0.9").returncode == 0


def test_a_changed_digit_in_a_model_is_noticed_by_its_runs_digest():
    path = Path("table-finished/model.json")
    path.write_text(path.read_text().replace("0.1", "0.3", 1))
    for model in (path, path.parent):
        assert "is damaged" in cli("predict", model, "table.csv").stderr


def test_a_run_made_under_numpy_2_1_resumes():
    """There, `savez` took its argument `allow_pickle` for one more array."""
    with closing(sqlite3.connect("paper-finished/run.sqlite")) as database, database:
        (blob,) = database.execute("SELECT npz FROM arrays WHERE name = 'state'").fetchone()
        np.savez(buffer := io.BytesIO(), **np.load(io.BytesIO(blob)))
        with zipfile.ZipFile(buffer, "a") as archive, archive.open("allow_pickle.npy", "w") as file:
            np.save(file, False)
        database.execute("UPDATE arrays SET npz = ? WHERE name = 'state'", (buffer.getvalue(),))
    assert evolve.resume("paper-finished", overrides={"stop.generations": 5}).generations == 5
