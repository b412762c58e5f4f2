"""Timing and printing, for every benchmark."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import evolve
from evolve.executors.worker import this_worker
from evolve.store.history import History
from evolve.store.records import Outcome

CONFIGS = Path(__file__).parent.parent / "configs"


def data_folder() -> Path:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    return parser.parse_args().data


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
    rows = [generation.outcomes for generation in History(directory).generations()]
    outcomes = np.concatenate(rows[skipped:])
    outcomes = outcomes[outcomes["status"] != Outcome.CACHED]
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
