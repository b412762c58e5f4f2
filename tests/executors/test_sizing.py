import os
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.evaluation import Batch, Evaluated
from evolve.executors.base import LONGEST_SECONDS, Backlog, EvaluationSettings
from evolve.executors.choice import allocated_cpus
from evolve.executors.worker import evaluate
from evolve.ga.results import Results


@given(st.integers(1, 3000), st.sampled_from([1, 16]), st.integers(1, 9), st.floats(1e-6, 9))
def test_batches_are_whole_vectors_that_cover_the_generation(count, lanes, workers, seconds):
    backlog, batch = Backlog(lanes), Batch(0, np.arange(count), np.zeros((count, 1)))
    backlog.add(batch)
    backlog.learn(batch[:1], Evaluated(batch[:1], None, None, 0, seconds))
    taken = []
    while backlog:
        taken.append(backlog.take(workers).positions)
    assert np.concatenate(taken).tolist() == list(range(count))
    assert all(len(positions) % lanes == 0 for positions in taken[:-1])
    assert max(map(len, taken)) <= lanes * max(1, LONGEST_SECONDS / seconds)
    assert max(map(len, taken)) <= lanes * np.ceil(np.ceil(count / lanes) / workers)


@pytest.mark.parametrize(
    ("files", "slurm", "expected"),
    [
        ({}, None, 64),
        ({}, "6", 6),
        ({"cpu.max": "250000 100000"}, "6", 3),
        ({"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, None, 4),
        ({"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "100000"}, None, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None, 64),
    ],
)
def test_cgroups_and_slurm_limit_the_cpus(tmp_path, monkeypatch, files, slurm, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "3:cpu:/a\n2:memory:/\n0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm or "")
    assert allocated_cpus(tmp_path) == expected


def test_a_batch_of_designs_is_cut_short_when_they_prove_slow(monkeypatch):
    monkeypatch.setattr("evolve.executors.worker.OVERRUN_SECONDS", 0)
    problem = SimpleNamespace(lanes=1, runs_user_code=False, evaluate=lambda own: Results(own.rows))
    evaluated = evaluate(problem, Batch(0, np.arange(5), np.zeros((5, 1))), EvaluationSettings())
    assert evaluated.batch.positions.tolist() == [0]
