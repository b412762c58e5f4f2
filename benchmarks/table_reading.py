"""Reading a table beside pandas and Polars, and files that are meant to exhaust the reader."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from benchmarks.common import friedman, print_table, time_process, write_table

READERS = {
    "evolve": ("from evolve.data.reader import read_table as read", "read(path)"),
    "pandas": ("from pandas import read_csv as read", "read(path)"),
    "pandas, one thread": (
        "from pandas import read_csv as read; pandas.set_option('mode.max_threads', 1)",
        "read(path)",
    ),
    "Polars": ("from polars import read_csv as read", "read(path)"),
}
MEASURE = """
import pathlib, sys, time
import pandas  # pyarrow imports it at its first use, if it is installed
{0}
path, started = pathlib.Path(sys.argv[1]), time.perf_counter()
{1}
seconds = time.perf_counter() - started
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")][0].split()[1]
pathlib.Path("cost").write_text(f"{{seconds}} {{int(peak) / 1000}}")
"""
MEMORY_CAP = "prlimit", f"--as={6 << 30}"


def cost(reader, path):
    """The median seconds of five cold processes, without imports, and their peak megabytes."""
    runs = []
    for _ in range(5):
        time_process([sys.executable, "-c", MEASURE.format(*READERS[reader]), path])
        runs.append(list(map(float, Path("cost").read_text().split())))
    seconds, megabytes = np.median(runs, axis=0)
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def hostile_files():
    Path("narrow.csv").write_text("y\n" + "1\n2\n" * 66_000_000)
    yield "264 MB of one narrow column", "inspect narrow.csv"
    Path("narrow.csv").write_text("y\n" + "1\n2\n" * 9_999_999)
    yield "20 million rows of one column", "inspect narrow.csv"
    for width in (4400, 19_000):
        write_table("wide.csv", np.random.default_rng(0).random((50, width)).round(4), np.ones(50))
        yield f"{width:,} inputs", "fit wide.csv --target y"
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["A2"], workbook.active["Z1048576"] = "y", 1, " "
    workbook.save("stray.xlsx")
    yield "a workbook with a space in Z1048576", "inspect stray.xlsx"


def main():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        rows = []
        for count in (10**5, 10**6, 4 * 10**6):
            write_table("t.csv", *friedman(count))
            rows.append([f"{count:,} x 11 numbers", *(cost(name, "t.csv") for name in READERS)])
        log = (
            pd.DataFrame(friedman(10**6)[0][:, :6])
            .add_prefix("x")
            .assign(kind=["on", "off"] * 500_000)
        )
        log.index = pd.date_range("2024", periods=len(log), freq="s", name="time")
        log.mask(np.random.default_rng(0).random(log.shape) < 0.01).to_csv(
            "t.csv", lineterminator="\r\n"
        )
        rows.append(
            ["1,000,000 rows with dates, text and gaps", *(cost(n, "t.csv") for n in READERS)]
        )
        print_table("Reading a CSV file", ["table", *READERS], rows)

        rows = []
        for label, words in hostile_files():
            script = f"evolve {words} >/dev/null 2>said; echo $? >code"
            seconds, megabytes = time_process([*MEMORY_CAP, "sh", "-c", script])
            outcome = {"0": "read", "2": "refused"}.get(Path("code").read_text().strip(), "crashed")
            rows.append([label, outcome, seconds, megabytes])
        print_table("Under a cap of 6 GB", ["file", "outcome", "s", "MB"], rows)


if __name__ == "__main__":
    main()
