"""`evolve fit --series`."""

import numpy as np
import pytest

import evolve
from tests.support import cli, history, plant, printed_numbers, quick_fit, status, write_table


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, (u, y) = tmp_path_factory.mktemp("series"), plant(400)
    table = write_table(folder / "t.csv", time=np.arange(400) / 10, u=u, y=y)
    done = quick_fit(table, "--series", out=folder / "run")
    assert "'time': it counts the time" in done.stderr
    return folder / "run"


def test_the_free_run_beats_a_linear_one(fitted):
    metrics = status(fitted)["metrics"]
    assert metrics["test_rmse"] < metrics["linear_rmse"] / 5


def test_a_simulation_echoes_its_warm_up_and_reads_no_later_output(fitted):
    u, y = plant(200, seed=1)
    options = "--simulate", "--warmup=50"
    seeing = printed_numbers(cli("predict", fitted, write_table("a.csv", u=u, y=y), *options))
    write_table("b.csv", u=u, y=[*y[:50], *[""] * 150])
    assert (printed_numbers(cli("predict", fitted, "b.csv", *options)) == seeing).all()
    assert (seeing[:50] == y[:50]).all() and seeing == pytest.approx(y, abs=0.3)
    assert (evolve.load_model(fitted).simulate(np.c_[u, y], 50) == seeing).all()


def test_a_prediction_reads_only_earlier_outputs(fitted):
    model, rows = evolve.load_model(fitted), np.column_stack(plant(200, seed=1))
    plain = model.predict(rows)
    assert np.isnan(plain).sum() == model.memory
    assert plain[model.memory :] == pytest.approx(rows[model.memory :, 1], abs=0.1)
    rows[100:, 1] += 1
    assert np.flatnonzero(abs(model.predict(rows) - plain) > 0)[0] == 101


def test_the_last_rows_are_the_ones_held_out(fitted):
    u, y = plant(400)
    y[320:] *= -1
    quick_fit(write_table("t.csv", u=u, y=y), "--series")
    assert history("run") == history(fitted) and status("run")["metrics"]["test_rmse"] > 1


def test_a_series_with_no_input_and_with_gaps_is_forecast():
    y = np.sin(np.arange(320) / 3)
    gappy = np.where(np.isin(np.arange(320), [40, 41, 170]), np.nan, y)
    assert (
        quick_fit(write_table("t.csv", year=range(300), y=gappy[:300]), "--series").returncode == 0
    )
    gappy[300:] = np.nan
    done = cli("predict", "run", write_table("new.csv", year=range(320), y=gappy))
    assert printed_numbers(done)[300:] == pytest.approx(y[300:], abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--warmup=5"], "goes with --simulate"), (["--simulate", "--warmup=99"], "all 50 rows")],
)
def test_a_bad_warm_up_is_refused(fitted, options, message):
    u, y = plant(50)
    done = cli("predict", fitted, write_table("t.csv", u=u, y=y), *options)
    assert done.returncode == 2 and message in done.stderr
