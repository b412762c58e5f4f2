"""`evolve fit` beside CatBoost and scikit-learn: its errors, its intervals and its time."""

import argparse
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import evolve
from benchmarks import table_problems as problems
from benchmarks.common import print_table, write_table
from benchmarks.table_peers import PEERS, peer_figures


def measure(data, name, split):
    """The whole command in one process: test RMSE, size, CPU seconds, width and coverage."""
    train, test = problems.rows_of(data, name, split)
    with tempfile.TemporaryDirectory() as folder:
        table = write_table(f"{folder}/t.csv", train[:, :-1], train[:, -1])
        words = "fit", table, "--target=y", f"--seed={split}", "--executor=inline"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "evolve", *words, f"--out={folder}/run"]
        subprocess.run(command, check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        model = evolve.load_model(f"{folder}/run")
    actual, (predicted, low, high) = test[:, -1], model.predict(test[:, :-1], interval=0.9)
    error, is_covered = (
        np.sqrt(np.mean((predicted - actual) ** 2)),
        (low <= actual) & (actual <= high),
    )
    return error, model.network.parameters, seconds, np.mean(high - low), is_covered.mean()


def compare(data, names, splits, pool):
    rows, intervals, ratios = [], [], []
    for name in names:
        ours = np.array(list(pool.map(partial(measure, data, name), splits)))
        theirs = {p: np.array([peer_figures(data, name, s, p) for s in splits]) for p in PEERS}
        best = min(theirs, key=lambda peer: theirs[peer][:, 0].mean())
        (error, size, seconds, width, coverage), peer = ours.mean(axis=0), theirs[best].mean(axis=0)
        ratios.append(error / peer[0])
        by_split = ours[:, 0] / theirs[best][:, 0]
        ratio = f"{ratios[-1]:.2f} ({by_split.min():.2f} to {by_split.max():.2f})"
        rows.append(
            [name, f"{error:.4g}", best, f"{peer[0]:.4g}", ratio, size, peer[1], seconds, peer[2]]
        )
        conformal = np.mean([peer_figures(data, name, s, best, True) for s in splits], axis=0)
        intervals.append([name, f"{coverage:.1%}", f"{conformal[1]:.1%}", width / conformal[0]])
    header = [
        "table",
        "test RMSE",
        "best peer",
        "its RMSE",
        "ratio",
        "size",
        "its size",
        "CPU s",
        "its CPU s",
    ]
    print_table(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}", header, rows)
    header = ["table", "covered", "by the peer's", "width, over the peer's"]
    print_table(
        "90% intervals, beside split conformal ones around the best peer", header, intervals
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--development", action="store_true", help="where defaults are chosen")
    options = parser.parse_args()
    small, splits = problems.SMALL, problems.REPORTED_SPLITS
    if options.development:
        small, splits = problems.SMALL_DEVELOPMENT, problems.DEVELOPMENT_SPLITS
    with ProcessPoolExecutor(2) as pool:
        for names in (problems.PUBLIC, small):
            compare(options.data, names, splits, pool)


if __name__ == "__main__":
    main()
