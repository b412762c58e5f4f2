"""Whole processes, as a user waits for them: on the usual inputs, and on far larger ones."""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.common import CONFIGS, friedman, print_table, time_process, write_table

SMALL = "evolve.minimize(lambda g: g['x'] ** 2, {'x': evolve.Float(-5, 5)}, evaluations=3000)"
PAPER = "evolve run configs/wavelet-paper.toml"
# Those with an --out run once, and leave what later ones read.
COMMANDS = [
    "evolve --help",
    "evolve run --out signal",
    f"{PAPER} --out paper",
    f"{PAPER} --executor ray",
    "evolve run configs/function.toml",
    "evolve run configs/function.toml --set evaluation.timeout=none --executor inline",
    "evolve run configs/function.toml --executor ray",
    "evolve fit small.csv --target y --workers 1 --out table",
    "evolve fit small.csv --target y --workers 2 --out on-two",
    "evolve fit small.csv --target y --executor ray --out on-ray",
    "evolve resume table",
    *(
        f"evolve {command} {run}"
        for command in ("status", "history", "report")
        for run in ("paper", "million")
    ),
    *(
        f"evolve {command} {table}.csv"
        for command in ("inspect", "predict table")
        for table in ("small", "large")
    ),
    "evolve export table --format c --out model.c",
    "evolve export table --format onnx --out model.onnx",
]
PYTHON = {
    "`minimize`, 3,000 evaluations": f"import evolve; {SMALL}",
    "`load_model` and `predict`": "import evolve; evolve.load_model('signal').predict([0])",
    "pandas' `read_csv` of large.csv": "import pandas; pandas.read_csv('large.csv')",
}


def million(out):
    """A program that makes a run of a million evaluations."""
    return (
        "import evolve; evolve.minimize(lambda g: sum(x * x for x in g.values()), "
        "{f'x{i}': evolve.Float(-5, 5) for i in range(30)}, "
        f"vectorized=True, population=200, evaluations=10**6, out={out!r})"
    )


def row(label, words, repeats):
    return [label, *np.median([time_process(words) for _ in range(repeats)], axis=0)]


def main():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        shutil.copytree(CONFIGS, "configs")
        write_table("small.csv", *friedman(1000))
        write_table("large.csv", *friedman(10**6))
        time_process([sys.executable, "-c", million("million")])
        rows = [[f"`{PAPER}`, cold", *time_process(PAPER.split(), NUMBA_CACHE_DIR="cache")]]
        time_process(PAPER.split())  # so that the usual cache is warm
        for command in COMMANDS:
            rows.append(row(f"`{command}`", command.split(), 1 if "--out" in command else 3))
        rows += [row(label, [sys.executable, "-c", code], 3) for label, code in PYTHON.items()]
        page = Path("million/report.html").stat().st_size / 1e6
    print_table(f"Commands; the million's report has {page:.1f} MB", ["command", "s", "MB"], rows)


if __name__ == "__main__":
    main()
