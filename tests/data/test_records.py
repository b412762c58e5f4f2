"""A series' clock: its order, its step, and where a new record starts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evolve.data.reader import read_table
from evolve.data.selection import Selection
from evolve.data.table import TableError
from evolve.fitting.series_task import find_season
from tests.support import write_table

Y = np.random.default_rng(0).normal(size=3000).round(6)


def select(*tables, **options):
    paths = [Path(write_table(f"{i}.csv", **own)) for i, own in enumerate(tables)]
    selection = Selection(list(map(read_table, paths)), ["y"], is_series=True, **options)
    return selection.dataset(0.2, np.random.default_rng(0))


HOURS = pd.date_range("2023-12-20", periods=3000, freq="h")
MONTHS = pd.date_range("2001-01-01", periods=120, freq="MS")
CLOCKS = {
    "t": ({"t": np.arange(3000) / 4}, 0.25),
    "ISO": ({"when": HOURS}, 3600),
    "zones": ({"when": HOURS.tz_localize("UTC").tz_convert("Europe/Paris")}, 3600),
    "day first": ({"when": HOURS.strftime("%d/%m/%Y %H:%M")}, 3600),
    "month first": ({"when": HOURS.strftime("%m/%d/%y %I:%M:%S %p")}, 3600),
    "two columns": ({"d": HOURS.strftime("%d.%m.%Y"), "h": HOURS.strftime("%H.%M.%S")}, 3600),
    "months": ({"when": MONTHS.strftime("%d/%m/%Y")}, 31 * 86_400),
    "named months": ({"when": MONTHS.strftime("%b-%y")}, 31 * 86_400),
    "digits": ({"date": MONTHS.strftime("%Y%m")}, 31 * 86_400),
}


@pytest.mark.parametrize("order", ["forward", "backward", "shuffled", "days backward", "late swap"])
@pytest.mark.parametrize(("clock", "step"), CLOCKS.values(), ids=CLOCKS)
def test_rows_are_sorted_by_the_whole_clock(clock, step, order):
    rows = np.arange(count := len(next(iter(clock.values()))))
    rows = {
        "forward": rows,
        "backward": rows[::-1],
        "shuffled": np.random.default_rng(1).permutation(count),
        "days backward": rows.reshape(-1, 24)[::-1].ravel(),
        "late swap": np.r_[rows[:-20], rows[-10:], rows[-20:-10]],
    }[order]
    dataset = select(
        {name: np.array(own, object)[rows] for name, own in clock.items()} | {"y": Y[rows]}
    )
    assert dataset.whole.d[:, 0].tolist() == Y[:count].tolist()
    assert dataset.step[0] == step and not dataset.input_names and len(dataset.records) == 1


def test_records_start_at_a_restart_a_jump_a_group_or_a_file():
    run, time, y = *np.divmod(np.arange(400), 40), Y[:400]
    files = [{"y": own} for own in y.reshape(10, 40)]
    mixed = np.argsort(time, kind="stable")
    for dataset in (
        select({"time": time, "y": y}),
        select({"seconds": time + 1000 * run, "y": y}),
        select({"oven": run[mixed], "t": time[mixed], "y": y[mixed]}, group="oven"),
        select(*files),
    ):
        assert dataset.records == list(range(0, 400, 40)) and len(dataset.train.d) == 320
        assert dataset.whole.d[:, 0].tolist() == y.tolist() and set(dataset.parts) < set(
            dataset.records
        )


def test_a_short_jump_is_a_gap_and_a_calendar_field_is_an_input():
    kept = np.delete(np.arange(60), [30, 31])
    dataset = select({"minute": kept, "hour": kept % 24, "T": Y[kept].round(1), "y": Y[kept]})
    assert dataset.input_names == ("hour", "T")
    assert np.flatnonzero(np.isnan(dataset.whole.d)).tolist() == [30, 31]


def test_midnight_is_no_restart():
    assert len(select({"at": HOURS[:99].strftime("%H:%M"), "y": Y[:99]}).records) == 1


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([{"time": np.random.default_rng(0).integers(20, size=60)}], "do not go forward"),
        ([{"time": np.random.default_rng(0).exponential(size=60).cumsum()}], "steps are uneven"),
        ([{"time": np.r_[0:60:2, 100:700:20]}], "steps are uneven"),
        ([{"time": np.arange(60)}, {"time": np.arange(60) * 10}], "10 in 'time' apart"),
        ([{"time": np.arange(60) // 3, "site": list("abc") * 20}], "--group 'site'"),
    ],
)
def test_a_clock_that_lags_cannot_follow_is_refused(tables, message):
    with pytest.raises(TableError, match=message):
        select(*(own | {"y": Y[:60]} for own in tables))


@pytest.mark.parametrize("period", [7, 12, 96])
def test_a_season_is_found_under_a_trend_and_noise(period):
    rows = np.arange(8 * period)
    values = Y[-period:][rows % period] + 0.3 * Y[rows] + rows / 9
    assert find_season(values, len(rows) // 3) == period
    assert find_season(Y[:300].cumsum(), 100) is None is find_season(Y[:300], 100)
