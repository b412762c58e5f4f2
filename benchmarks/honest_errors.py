"""`test_rmse` beside the error on fresh data, where a random split would flatter."""

import logging
import tempfile

import numpy as np
import pandas as pd

import evolve
from benchmarks.common import print_table

SEEDS = range(100, 107)


def slow_log(rng):
    """Three inputs and a target that each wander on their own. The fresh rows come next."""
    rows = pd.DataFrame(rng.normal(0, 0.1, (1500, 4)).cumsum(axis=0), columns=[*"abcy"])
    return rows[:1000], rows[1000:]


def replicates(rng):
    rows = pd.DataFrame(np.repeat(rng.normal(size=(240, 4)), 10, axis=0), columns=[*"abcy"])
    rows["y"] += rng.normal(0, 0.02, len(rows))
    return rows[:400], rows[400:]


def growth_curves(rng):
    animal, week = np.divmod(np.arange(240 * 12), 12)
    size, rate = rng.normal(300, 45, 240)[animal], rng.normal(0.6, 0.08, 240)[animal]
    weight = size / (1 + 9 * np.exp(-rate * week)) + rng.normal(0, 4, len(week))
    rows = pd.DataFrame({"calf": animal + 1, "week": week, "y": weight})
    return rows[:480], rows[480:]


def oven_runs(rng):
    """Ten runs of 80 rows, with noise of 0.2."""
    power = np.repeat(rng.uniform(0, 100, (10, 8)), 10, axis=1)
    y = np.tile(rng.uniform(20, 60, (10, 1)), 80)
    for k in range(1, 80):
        y[:, k] = 0.93 * y[:, k - 1] + 1.4 + 0.14 * power[:, k - 1]
    columns = {"time": np.tile(np.arange(80) * 2, 10), "power": power.ravel()}
    return pd.DataFrame(columns | {"y": rng.normal(y, 0.2).ravel()})


def monthly(rng):
    months = np.arange(120)
    level = (100 + months) * (1 + rng.normal(0, 0.15, 12)[months % 12])
    dates = pd.date_range("2010", periods=120, freq="MS")
    return pd.DataFrame({"month": dates, "y": level * rng.lognormal(0, 0.03, 120)})


def fit(rows, seed, **options):
    with tempfile.TemporaryDirectory() as folder:
        result = evolve.fit(rows, "y", folder, seed=seed, executor="inline", **options)
        return result.metrics, evolve.load_model(folder)


def spread(values):
    return f"{np.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def main():
    logging.disable(logging.WARNING)
    table = []
    for make in (slow_log, replicates, growth_curves):
        runs = []
        for seed in SEEDS:
            rows, fresh = make(np.random.default_rng(seed))
            metrics, model = fit(rows, seed)
            error = np.sqrt(np.mean((model.predict(fresh) - fresh.y) ** 2))
            runs.append([metrics["test_rmse"], error, metrics["test_rmse"] / error])
        table.append([make.__name__.replace("_", " "), *map(spread, np.transpose(runs))])
    print_table("Tables: median and range", ["data", "test_rmse", "fresh data", "ratio"], table)

    table = []
    for make in (oven_runs, monthly):
        found = [fit(make(np.random.default_rng(s)), s, series=True)[0] for s in SEEDS]
        figures = ([metrics[key] for metrics in found] for key in ("test_rmse", "repeat_rmse"))
        table.append([make.__name__.replace("_", " "), *map(spread, figures)])
    print_table("Series: median and range", ["data", "test_rmse", "repeat_rmse"], table)


if __name__ == "__main__":
    main()
