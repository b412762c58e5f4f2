"""The default trainer on the paper's signal, on ever larger tables, and its models' speed."""

import tempfile
from contextlib import chdir

import numpy as np

import evolve
from benchmarks.common import (
    CONFIGS,
    best_seconds,
    friedman,
    print_table,
    temporary_run,
    time_process,
    write_table,
)
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun


def command(words):
    """Its test RMSE and parameters, its seconds and megabytes, and its model."""
    with tempfile.TemporaryDirectory(dir=".") as run:
        cost = time_process(["evolve", *words.split(), "--out", run])
        metrics = StoredRun(DirectoryStore(run)).metrics
        return [metrics["test_rmse"], metrics["parameters"], *cost], evolve.load_model(run)


def rate(model):
    x = np.random.default_rng(0).uniform(*model.input_range, (200_000, len(model.columns)))
    return len(x) / best_seconds(lambda: model.predict(x), 0.5)


def main():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        runs, models = zip(*(command(f"run --seed {seed}") for seed in range(5)), strict=True)
        rows = [["the signal, median of five seeds", *np.median(runs, axis=0), rate(models[0])]]
        for count in (10**4, 10**5, 10**6):
            write_table("t.csv", *friedman(count))
            figures, model = command("fit t.csv --target y")
            rows.append([f"{count:,} rows", *figures, rate(model)])
    with temporary_run(CONFIGS / "wavelet-table2.toml") as result:
        paper = evolve.load_model(result.directory)
    rows.append(["the paper's 3 x 5", "", paper.network.parameters, "", "", rate(paper)])
    header = ["data", "test RMSE", "parameters", "fit, s", "MB", "predicted rows/s"]
    print_table("Whole commands, with their defaults", header, rows)


if __name__ == "__main__":
    main()
