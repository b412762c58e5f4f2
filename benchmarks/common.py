"""Timing and printing, for every benchmark."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

import evolve
from evolve.executors.worker import this_worker
from evolve.ga.results import is_evaluation
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun

CONFIGS = Path(__file__).parent.parent / "configs"


def data_folder() -> Path:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    return parser.parse_args().data


def friedman(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first problem: ten inputs, of which five matter, and noise of deviation 1."""
    rng = np.random.default_rng(rows)
    x = rng.random((rows, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x.round(6), rng.normal(y).round(6)


def write_table(path: str, x: np.ndarray, y: np.ndarray) -> str:
    names = ",".join([*(f"x{i}" for i in range(x.shape[1])), "y"])
    np.savetxt(path, np.c_[x, y], "%.12g", ",", header=names, comments="")
    return path


def time_process(words: Sequence[str], **environment: str) -> tuple[float, float]:
    """Its seconds, and the peak megabytes of it and all its children, shared pages counted once."""
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, ThreadPoolExecutor() as pool:
        process = psutil.Popen(
            words, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=log
        )
        ending = pool.submit(lambda: (os.waitpid(process.pid, 0)[1], time.perf_counter()))
        while not wait([ending], min(0.02 + (time.perf_counter() - started) / 20, 0.5)).done:
            with suppress(psutil.Error):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
        status, ended = ending.result()
        if status:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return ended - started, peak / 1e6


def use_one_core() -> None:
    """Call before importing JAX, which sizes its thread pool from the affinity."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def best_seconds(work: Callable[[], object], budget: float = 1.5) -> float:
    """The quickest of at least three calls, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@contextmanager
def temporary_run(config: object, **options: object) -> Iterator[evolve.Result]:
    with tempfile.TemporaryDirectory() as directory:
        yield evolve.run(config, directory, **options)


def steady_rate(directory: Path, skipped: int = 1) -> float:
    """Real evaluations a second from the history's clock, after the first few generations."""
    rows = [
        generation.outcomes for generation in StoredRun(DirectoryStore(directory)).generations()
    ]
    outcomes = np.concatenate(rows[skipped:])
    outcomes = outcomes[is_evaluation(outcomes)]
    # The members of a batch share its start, and split its time.
    batches, members = np.unique(outcomes[["started", "seconds"]], return_counts=True)
    ends = batches["started"] + batches["seconds"].astype(float) * members
    return len(outcomes) / (ends.max() - batches["started"].min())


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n({this_worker().platform})\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(_cell, cells)), "|", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


@contextmanager
def without_operators(*names):
    """With none left, the adaptive method draws each generation at random."""
    from evolve.ga.adaptive import OPERATORS

    with ExitStack() as patches:
        for name in names:
            patches.enter_context(patch.object(OPERATORS[name], "suits", lambda _: False))
        yield
