"""`evolve.fit`'s search beside random search, with the same starts, budget and final training."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import evolve
from benchmarks.common import print_table, without_operators, write_table
from benchmarks.table_problems import REPORTED_SPLITS, rows_of
from evolve.ga.adaptive import OPERATORS


def fit(train, test, seed):
    """The search's own score, and the test RMSE."""
    with tempfile.TemporaryDirectory() as folder:
        table = write_table(f"{folder}/t.csv", train[:, :-1], train[:, -1])
        result = evolve.fit(table, "y", f"{folder}/run", seed=seed, executor="inline")
        errors = evolve.load_model(f"{folder}/run").predict(test[:, :-1]) - test[:, -1]
    return result.value, np.sqrt(np.mean(errors**2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--tables", nargs="+", default=["nist_hahn1", "nist_gauss3", "yacht", "energy", "concrete"]
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORTED_SPLITS)
    options, rows = parser.parse_args(), []
    for name in options.tables:
        ratios = []
        for seed in options.seeds:
            split = rows_of(options.data, name, seed)
            with without_operators(*OPERATORS):
                at_random = fit(*split, seed)
            ratios.append(np.divide(fit(*split, seed), at_random))
        cells = [
            f"{np.exp(np.log(own).mean()):.3f} ({own.min():.3f} to {own.max():.3f})"
            for own in np.transpose(ratios)
        ]
        rows.append([name, *cells])
    print_table("Over random search's: geometric mean", ["table", "own score", "test RMSE"], rows)


if __name__ == "__main__":
    main()
