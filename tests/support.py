"""Ways to use evolve as its users do."""

import csv
import hashlib
import io
import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from evolve.cli.app import main
from evolve.report.history_csv import write_history
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun

ROOT = Path(__file__).parent.parent
CONFIGS = ROOT / "configs"
PAPER = CONFIGS / "wavelet-paper.toml"
SMALL = {
    "problem": {"kind": "wavelet", "trainer": "paper", "epochs": 5, "final_epochs": 20},
    "ga": {"method": "classic", "population": 20},
    "stop": {"generations": 4},
}


def small(**sections):
    """The small config, with some sections amended."""
    return SMALL | {name: SMALL.get(name, {}) | values for name, values in sections.items()}


def cli(*arguments):
    """Run the command in this process."""
    argv, out, err = ["evolve", *map(str, arguments)], io.StringIO(), io.StringIO()
    logger = logging.getLogger("evolve")
    with (
        patch.object(sys, "argv", argv),
        patch.multiple(logger, handlers=[], propagate=True),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return subprocess.CompletedProcess(argv, stop.code, out.getvalue(), err.getvalue())


@contextmanager
def process(*arguments, module="evolve", prefix=(), env=None, **options):
    """Run the command as a process, which does not outlive the block."""
    command = [*prefix, sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes | options) as started:
        try:
            yield started
        finally:
            started.kill()


def complete(*arguments, **options):
    with process(*arguments, **options) as started:
        stdout, stderr = started.communicate(timeout=200)
    return subprocess.CompletedProcess(arguments, started.returncode, stdout, stderr)


def stored(directory):
    return StoredRun(DirectoryStore(directory))


def history(directory, timings=False):
    output = io.StringIO()
    write_history(output, stored(directory), timings)
    return output.getvalue()


def rows(directory, timings=False):
    return list(csv.DictReader(io.StringIO(history(directory, timings))))


def status(directory):
    return stored(directory).as_json()


def generations(directory):
    return status(directory)["generations"] if Path(directory, "run.sqlite").exists() else 0


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def snapshot(directory):
    files = sorted(Path(directory).rglob("*"))
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in files}


def descendants(started):
    return psutil.Process(started.pid).children(recursive=True)


def are_gone(processes):
    def is_gone(one):
        try:
            return not one.is_running() or one.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def write_table(name, **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def quick_fit(table, *options, out="run"):
    """One generation of small models."""
    brief = "--max-parameters=80", "--set=stop.generations=1", "--executor=inline"
    return cli("fit", table, "--target=y", *brief, *options, "--out", out)


def printed_numbers(done):
    assert done.returncode == 0, done.stderr
    cells = list(csv.reader(io.StringIO(done.stdout)))[1:]
    return np.array([[float(cell or "nan") for cell in row] for row in cells]).squeeze()


def plant(rows, seed=0):
    """The input and output of a lagging, nonlinear system."""
    u, y = np.repeat(np.random.default_rng(seed).uniform(-1, 1, rows // 5), 5), np.zeros(rows)
    for k in range(3, rows):
        y[k] = 0.8 * y[k - 1] + np.tanh(2 * u[k - 3])
    return u, y
