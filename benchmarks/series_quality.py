"""`evolve fit --series` on the cascaded tanks: fit on one record, and run free on the other."""

import tempfile
import time

import numpy as np

import evolve
from benchmarks.common import data_folder, print_table

WARMUP = 50


def main(data):
    estimation, validation = (data / "clean" / f"cascaded_tanks_{p}.csv" for p in ("est", "val"))
    record, rows = np.loadtxt(validation, delimiter=",", skiprows=1), []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            evolve.fit(estimation, "level_V", folder, series=True, seed=seed)
            seconds, model = time.perf_counter() - started, evolve.load_model(folder)
        errors = (model.simulate(record, WARMUP) - record[:, 1])[WARMUP:]
        rows.append([seed, np.sqrt(np.mean(errors**2)), model.network.parameters, seconds])
    rows.append(["median", *np.median(rows, axis=0)[1:]])
    print_table("Cascaded tanks", ["seed", "free-run RMSE, V", "parameters", "fit, s"], rows)


if __name__ == "__main__":
    main(data_folder())
