"""Whole processes, as a user waits for them: on the usual inputs, and on far larger ones."""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.common import CONFIGS, friedman, print_table, time_process, write_table

SMALL = (
    "import evolve; genes = dict.fromkeys('abcde', evolve.Float(-5, 5)); "
    "f = lambda g: sum(abs(x - 1) for x in g.values())"
)
REPEATS = 3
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
    "evolve explain table",
    "evolve show million best",
    *(
        f"evolve {command} {run}"
        for command in ("status", "history", "report")
        for run in ("paper", "million")
    ),
    *(
        f"evolve {command} {table}.csv"
        for command in ("inspect", "predict table", "score table")
        for table in ("small", "large")
    ),
    "evolve predict table large.csv --interval 0.9",
    "evolve export table --format c --precision float32 --out model.c",
    "evolve export table --format onnx --out model.onnx",
]
PYTHON = {
    "`minimize`, 100 evaluations": f"{SMALL}; evolve.minimize(f, genes, evaluations=100)",
    "the same, `workers=2`": f"{SMALL}; evolve.minimize(f, genes, evaluations=100, workers=2)",
    "`minimize`, 3,000 evaluations": f"{SMALL}; evolve.minimize(f, genes, evaluations=3000)",
    "`Optimizer`, 1,000 trials": f"{SMALL}; o = evolve.Optimizer(genes)\n"
    "for _ in range(1000): t = o.ask_one(); o.tell_one(t, f(t.genes))",
    "`load_run('million').history`": "import evolve; evolve.load_run('million').history",
    "`load_run('million').importances`": "import evolve; evolve.load_run('million').importances",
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
            rows.append(
                row(f"`{command}`", command.split(), REPEATS if "--out" not in command else 1)
            )
        rows += [
            row(label, [sys.executable, "-c", code], REPEATS) for label, code in PYTHON.items()
        ]
        page = Path("million/report.html").stat().st_size / 1e6
    print_table(f"Commands; the million's report has {page:.1f} MB", ["command", "s", "MB"], rows)


if __name__ == "__main__":
    main()
