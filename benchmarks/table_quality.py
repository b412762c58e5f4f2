"""`evolve fit` beside scikit-learn on six public tables."""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np

import evolve
from benchmarks.common import best_seconds, data_folder, print_table, write_table
from benchmarks.table_peers import PEERS

TABLES = ["nist_hahn1", "nist_gauss3", "yacht", "energy", "concrete", "power_plant"]
SPLITS = 3
PREDICTED_ROWS = 20_000


def splits(data, name):
    """Training and test rows, with the target last. Energy's target is the heating load."""
    rows = np.loadtxt(data / "clean" / f"{name}.csv", delimiter=",", skiprows=1)
    rows = rows[:, :-1] if name == "energy" else rows
    standard = data / "splits" / f"{name}_test_rows.json"
    for split in range(SPLITS):
        seeded = np.random.default_rng(split).permutation(len(rows))[: round(len(rows) / 10)]
        test = json.loads(standard.read_text())[split] if standard.exists() else seeded
        yield np.delete(rows, test, axis=0), rows[test]


def command(x, y):
    """The whole process, with its defaults."""
    with tempfile.TemporaryDirectory() as folder:
        words = "fit", write_table(f"{folder}/t.csv", x, y), "--target=y", f"--out={folder}/run"
        subprocess.run([sys.executable, "-m", "evolve", *words], check=True, capture_output=True)
        model = evolve.load_model(f"{folder}/run")
    return model, model.network.parameters


def measure(fit, train, test):
    started = time.perf_counter()
    model, size = fit(train[:, :-1], train[:, -1])
    seconds = time.perf_counter() - started
    error = np.sqrt(np.mean((model.predict(test[:, :-1]) - test[:, -1]) ** 2))
    many = np.resize(test[:, :-1], (PREDICTED_ROWS, test.shape[1] - 1))
    return error, size, seconds, len(many) / best_seconds(lambda: model.predict(many), 0.2)


def main(data):
    fits, ratios = {"evolve": command, **PEERS}, []
    for name in TABLES:
        found = {
            label: np.array([measure(fit, *split) for split in splits(data, name)])
            for label, fit in fits.items()
        }
        errors = {label: runs[:, 0].mean() for label, runs in found.items()}
        best = min(errors[label] for label in PEERS)
        ratios.append([error / best for error in errors.values()])
        rows = [
            [label, f"{errors[label]:.4g}", ratio, *runs[:, 1:3].max(axis=0), runs[:, 3].mean()]
            for (label, runs), ratio in zip(found.items(), ratios[-1], strict=True)
        ]
        header = ["model", "test RMSE", "over best peer", "size", "fit, s", "predicted rows/s"]
        print_table(f"{name}: mean of three splits; the largest size and longest fit", header, rows)
    means = np.exp(np.log(ratios).mean(axis=0))
    print_table("Geometric mean of the ratios", list(fits), [[f"{mean:.3f}" for mean in means]])


if __name__ == "__main__":
    main(data_folder())
