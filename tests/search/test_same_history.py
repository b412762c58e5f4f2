"""Same seed, same history, and nothing finished is lost: one suite over every kind of problem."""

import json
import random
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.spy import read_log, spied
from tests.support import CONFIGS, ROOT, cli, complete, history, process, rows, status, wait_for


class Kind(NamedTuple):
    arguments: list
    delay: float  # for each vector, so that a generation takes about a second
    kills: int
    kills_in_finish: int


def arguments(config, *settings):
    return [CONFIGS / config, *(word for setting in settings for word in ("--set", setting))]


STEPPING = "echo $0 $1 > made; for step in 1 2 3 4 5 6; do echo at $0; done"
KINDS = {
    "wavelet": Kind(
        arguments(
            "wavelet-paper.toml",
            "ga.population=100",
            "stop.generations=14",
            "problem.epochs=10",
            "problem.final_epochs=80000",
        ),
        delay=0.15,
        kills=6,
        kills_in_finish=2,
    ),
    "gauss-newton": Kind(
        [
            f"--set={setting}"
            for setting in ("ga.population=20", "stop.generations=3", "problem.max_parameters=90")
        ],
        delay=0.06,
        kills=2,
        kills_in_finish=2,
    ),
    "schedule": Kind(
        arguments(
            "schedule-all.toml",
            "ga.population=30",
            "stop.evaluations=250",
            "problem.epochs=40",
            "problem.fresh_starts=8",
        ),
        delay=0.25,
        kills=3,
        kills_in_finish=1,
    ),
    "function": Kind(
        arguments(
            "function.toml",
            f"problem.objective={ROOT}/tests/objectives.py:noisy_sink",
            "problem.noisy=true",
            "ga.overlap=1",
            "stop.evaluations=200",
            "evaluation.timeout=none",
        ),
        delay=0.06,
        kills=4,
        kills_in_finish=0,
    ),
    "generator": Kind(
        arguments(
            "function.toml",
            f"problem.objective={ROOT}/tests/objectives.py:cooling",
            f"problem.require={ROOT}/tests/objectives.py:has_odd_fins",
            f"problem.warm_start={ROOT}/tests/search/known.csv",
            "ga.overlap=1",
            "stop.evaluations=100",
            "evaluation.timeout=none",
        ),
        delay=0.1,
        kills=3,
        kills_in_finish=0,
    ),
    "vectorised": Kind(
        arguments(
            "function.toml",
            f"problem.objective={ROOT}/tests/objectives.py:quadratic_form",
            "problem.vectorized=true",
            "problem.batch=5",
            "ga.population=25",
            "stop.evaluations=none",  # a batch that a budget splits is evaluated whole
            "stop.generations=8",
            "evaluation.timeout=none",
        ),
        delay=0.25,
        kills=2,
        kills_in_finish=0,
    ),
    "command": Kind(
        arguments(
            "command.toml",
            "problem.command=" + json.dumps(["sh", "-c", STEPPING, "{angle}", "{seed}"]),
            "problem.progress=at (.*)",
            "stop.evaluations=100",
            "evaluation.timeout=none",
        ),
        delay=0.12,
        kills=4,
        kills_in_finish=0,
    ),
}
LOSS_SECONDS = 1.0


def outcome(directory):
    found, made = (
        status(directory),
        [*Path(directory).glob("*.json"), *Path(directory).glob("best/*")],
    )
    del found["seconds"], found["usage"]
    return history(directory), found, {path.name: path.read_bytes() for path in made}


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    kind, directory = KINDS[request.param], tmp_path_factory.mktemp("inline")
    done = cli("run", *kind.arguments, "--out", directory, "--executor", "inline")
    assert done.returncode == 0, done.stderr
    return kind, outcome(directory)


@pytest.mark.parametrize(
    ("case", "executor", "workers"),
    [
        *((kind, "ray", 2) for kind in ("wavelet", "gauss-newton", "schedule", "generator")),
        *((kind, "auto", 2) for kind in ("vectorised", "command")),
        ("function", "auto", 1),
        ("function", "auto", 4),
    ],
    indirect=["case"],
)
def test_on_workers_with_random_delays(case, executor, workers):
    kind, expected = case
    options = "--out", "run", "--executor", executor, "--workers", workers
    done = complete("run", *kind.arguments, *options, **spied(log="log", delay=kind.delay / 20))
    assert done.returncode == 0, done.stderr
    assert outcome("run") == expected
    batches = [entry for entry in read_log("log") if "individuals" in entry]
    assert sum(len(batch["individuals"]) for batch in batches) == expected[1]["evaluations"]
    assert min(workers, 2) <= len({batch["pid"] for batch in batches})


def test_another_seed_gives_another_history(case):
    kind, expected = case
    brief = "--set=stop.generations=1", "--set=problem.final_epochs=10"
    options = "--out", "run", "--seed", 1, "--executor", "inline"
    done = cli("run", *kind.arguments, *options, *brief[: 1 + (kind is KINDS["wavelet"])])
    assert done.returncode == 0 and not expected[0].startswith(history("run"))


def test_killed_at_random_moments(case):
    kind, expected = case
    rng, kills = random.Random(0), []

    def run_and_kill(command, awaited, **delays):
        seen = len(read_log("log"))
        with process(*command, **spied(log=Path("log").resolve(), **delays)) as driver:
            wait_for(lambda: any(awaited in entry for entry in read_log("log")[seen:]))
            time.sleep(rng.uniform(0, 2))
            assert driver.poll() is None
            driver.kill()
            kills.append(time.time())
        assert status("run")["state"] == "interrupted"
        # Before its first generation ends, a run has only a header, which lacks the metrics.
        assert expected[0].startswith(history("run") if rows("run") else history("run").rstrip())

    rerun = ["run", *kind.arguments, "--out", "run"]
    for turn in range(kind.kills):
        command = ["resume", "run"] if turn % 2 else rerun
        workers = "ray" if kind is KINDS["wavelet"] else "auto"
        executor = ["--executor", workers if turn == 3 else "inline"]
        run_and_kill(command + executor, "individuals", delay=kind.delay)
    for _ in range(kind.kills_in_finish):
        run_and_kill(["resume", "run", "--executor", "inline"], "page", finish_delay=0.3)
    assert complete(*rerun, "--executor", "inline", **spied(log="log")).returncode == 0
    assert outcome("run") == expected

    finished_at = defaultdict(list)
    for entry in read_log("log"):
        for work in entry.get("individuals") or [entry["page"]]:
            finished_at[tuple(work)].append(entry["time"])
    assert sum(isinstance(work[0], int) for work in finished_at) == expected[1]["evaluations"]
    for work, times in finished_at.items():
        for lost in times[:-1]:
            assert any(abs(kill - lost) < LOSS_SECONDS for kill in kills), f"{work} was done again"
