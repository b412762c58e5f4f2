"""`evolve fit --series`: fit on one record, and run free on another. Also forecasts' intervals."""

import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import evolve
from benchmarks.common import data_folder, print_table
from benchmarks.series_problems import FORECASTS, SYSTEMS, record_of

WARMUP, TANK_SEEDS, SEEDS = 50, range(10), range(3)
FITTED_ROWS, AHEAD, FORECAST_SEEDS = 400, 12, range(6)


def fit(columns, seed):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        frame = pd.DataFrame(columns)
        return evolve.fit(frame, "y", folder, series=True, seed=seed, executor="inline").model


def free_run(data, name, seed):
    """Its RMSE, its interval's coverage, the parameters, and the fit's CPU seconds."""
    (train, test), started = record_of(data, name, seed), time.process_time()
    model = fit({"u": train[:, 0], "y": train[:, 1]}, seed)
    seconds = time.process_time() - started
    y, low, high = (
        np.array(model.simulate(test, WARMUP, interval=0.9))[:, WARMUP:] - test[WARMUP:, 1]
    )
    return np.sqrt(np.mean(y**2)), np.mean(low * high <= 0), model.network.parameters, seconds


def forecasts(name, seed):
    """The coverage at each lead, from every third one of the later rows."""
    y = FORECASTS[name](np.random.default_rng([seed, len(name)]), 2 * FITTED_ROWS)
    model, covered = fit({"y": y[:FITTED_ROWS]}, seed), []
    for end in range(FITTED_ROWS, len(y) - AHEAD, 3):
        _, low, high = (
            np.array(model.predict(y[:end], ahead=AHEAD, interval=0.9))[:, end:] - y[end:][:AHEAD]
        )
        covered.append(low * high <= 0)
    return np.mean(covered, axis=0)


def main(data):
    with ProcessPoolExecutor(2) as pool:
        rows = []
        for name in ("tanks", *SYSTEMS):
            seeds = TANK_SEEDS if name == "tanks" else SEEDS
            runs = np.array(list(pool.map(partial(free_run, data, name), seeds)))
            error, covered, *cost = np.median(runs, axis=0)
            spread = f"{error:.3g} ({runs[:, 0].min():.3g} to {runs[:, 0].max():.3g})"
            rows.append([name, len(seeds), spread, f"{covered:.0%}", *cost])
        header = ["system", "seeds", "free-run RMSE", "in the 90% interval", "parameters", "CPU s"]
        print_table("Free runs: medians", header, rows)

        rows = []
        for name in FORECASTS:
            covered = np.mean(list(pool.map(partial(forecasts, name), FORECAST_SEEDS)), axis=0)
            rows.append(
                [name, *(f"{own:.0%}" for own in (covered[0], covered[-1], covered.mean()))]
            )
        print_table(
            "Forecasts in the 90% interval", ["series", "1 ahead", "12 ahead", "1 to 12"], rows
        )


if __name__ == "__main__":
    main(data_folder())
