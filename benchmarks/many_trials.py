"""Ten thousand trials that each print 2 kB and write a file of 1 MB: memory and disk."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import psutil

import evolve
from benchmarks.common import print_table

TRIALS = 10_000


def objective(genes, directory):
    (directory / "weights").write_bytes(bytes(1_000_000))
    print(f"{genes}\n" * 20)
    return sum((value - 1) ** 2 + (value * 7) % 1 for value in genes.values())


def main():
    genes, memory = {f"x{i}": evolve.Float(-5, 5) for i in range(4)}, {}

    def mark(result):
        memory.setdefault(
            result.evaluations * 10 // TRIALS, psutil.Process().memory_info().rss / 1e6
        )

    with tempfile.TemporaryDirectory() as out, Path(os.devnull).open("w") as nowhere:
        started = time.perf_counter()
        with contextlib.redirect_stdout(nowhere):
            evolve.minimize(objective, genes, evaluations=TRIALS, out=out, callback=mark)
        seconds, database = time.perf_counter() - started, Path(out, "run.sqlite").stat().st_size
        files = sum(path.stat().st_size for path in Path(out).rglob("weights"))
    header = ["MB in memory at 1,000", "at 5,000", "at 9,000", "run.sqlite, MB", "files, MB", "s"]
    row = [memory[1], memory[5], memory[9], database / 1e6, files / 1e6, seconds]
    print_table("Ten thousand trials", header, [row])


if __name__ == "__main__":
    main()
