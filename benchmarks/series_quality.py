"""`evolve fit --series` on the cascaded tanks: fit on one record, and run free on the other."""

import tempfile
import time

import numpy as np

import evolve
from benchmarks.common import data_folder, print_table

WARMUP, SEEDS = 50, 10


def main(data):
    estimation, validation = (data / "clean" / f"cascaded_tanks_{p}.csv" for p in ("est", "val"))
    record, runs = np.loadtxt(validation, delimiter=",", skiprows=1), []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            evolve.fit(estimation, "level_V", folder, series=True, seed=seed)
            seconds, model = time.perf_counter() - started, evolve.load_model(folder)
        errors = (model.simulate(record, WARMUP) - record[:, 1])[WARMUP:]
        runs.append([np.sqrt(np.mean(errors**2)), model.network.parameters, seconds])
    rows = [
        [f"0 to {len(some) - 1}", *np.median(some, axis=0), some[:, 0].min(), some[:, 0].max()]
        for some in (np.array(runs[:3]), np.array(runs))
    ]
    header = ["seeds", "free-run RMSE, V", "parameters", "fit, s", "lowest RMSE", "highest RMSE"]
    print_table("Cascaded tanks, medians", header, rows)


if __name__ == "__main__":
    main(data_folder())
