"""A bad evaluation costs only itself: real exceptions, crashes and hangs."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import evolve
from tests.support import ROOT, are_gone, cli, complete, process, rows, status, wait_for


def write_config(options, evaluation=""):
    starts = ", ".join(f'{{ how = "{option}" }}' for option in options)
    Path("run.toml").write_text(f"""
        [problem]
        kind = "function"
        objective = "{ROOT}/tests/objectives.py:misbehave"
        start = [{starts}]
        [genes]
        how = {{ type = "choice", options = {json.dumps(options)} }}
        [ga]
        population = {max(4, len(options))}
        [evaluation]
        {evaluation}
    """)


def child_is_gone():
    pid = int(Path("child").read_text())
    return not psutil.pid_exists(pid) or are_gone([psutil.Process(pid)])


def test_each_kind_of_failure_costs_its_individual_alone():
    causes = {
        "raise": "Unpicklable: no convergence",
        "exit": "SystemExit: 3",
        "segfault": "signal 11",
        "killed": "run out of memory",
        "hoard": "Ran out of memory",
        "none": "returned None",
        "text": "returned a str",
        "nan": "returned nan",
        "-inf": "returned -inf",
        **dict.fromkeys(["sleep", "spin", "native", "child"], "Timed out after 3 s"),
    }
    # "fine" comes first, so that it is the one to be tried again when failures mount.
    write_config(["fine", *causes, "crash once"], 'timeout = 3\nmemory = "300MB"\nrecheck = false')
    done = complete("run", "run.toml", "--out", "run", "--workers", 3)
    assert done.returncode == 0, done.stderr
    assert "chatter" in done.stderr and "chatter" not in done.stdout
    evaluated = {
        row["how"].lstrip("'"): row
        for row in rows("run", timings=True)
        if row["status"] != "cached"
    }
    for how, cause in causes.items():
        assert evaluated[how]["status"] == "failed" and cause in evaluated[how]["cause"], how
        assert cause in done.stdout
    assert "in misbehave" in evaluated["segfault"]["cause"]
    assert (evaluated["fine"]["value"], evaluated["crash once"]["value"]) == ("4.0", "10.0")
    assert (status("run")["failures"], status("run")["best"]["genes"]) == (13, {"how": "fine"})
    tries = Counter(Path("tries").read_text().splitlines())
    assert tries.pop("fine") <= 3  # it may be tried again, to rule out an outage
    del evaluated["fine"]
    assert tries == dict.fromkeys(evaluated, 1) | {"segfault": 3, "killed": 3, "crash once": 2}
    assert child_is_gone()


def test_time_in_the_queue_does_not_count_and_closures_lambdas_and_siblings_travel():
    Path("sibling.py").write_text("import time\ndef slow(x):\n    time.sleep(0.3)\n    return x\n")
    Path("script.py").write_text("""
import evolve
def shifted(genes):
    from sibling import slow
    return slow(genes["x"]) + 1
def scaled(factor):
    return lambda genes: factor * shifted(genes)
result = evolve.minimize(
    scaled(2), {"x": evolve.Float(0, 1)}, evaluations=12, workers=1, timeout=2, population=12
)
assert result.failures == 0 and result.value == 2 * (result.genes["x"] + 1), result
""")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_uses_the_callers_ray_and_leaves_it_running_with_no_child():
    program = """
import os, time, psutil, ray, evolve
from evolve.executors.ray.session import ray_session
with ray_session(None, 2):
    job = ray.get_runtime_context().get_job_id()
    for offset in (1, 2):
        def f(g):
            return g["x"] + offset, {"pid": os.getpid(), "on": os.environ["RAY_RAYLET_PID"]}
        found = evolve.minimize(f, {"x": evolve.Float(0, 1)}, evaluations=30, workers=2)
        assert found.metrics["pid"] != os.getpid() and found.value == found.genes["x"] + offset
        assert psutil.Process(int(found.metrics["on"])).name() == "raylet"
        deadline = time.monotonic() + 20
        while psutil.pid_exists(int(found.metrics["pid"])) or ray.util.list_named_actors():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert ray.get_runtime_context().get_job_id() == job and ray.get(ray.put(7)) == 7
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and "Relay" not in done.stdout + done.stderr, done.stderr


@pytest.mark.parametrize("executor", ["auto", "ray"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_evaluation_goes_with_its_driver(number, executor):
    write_config(["child", "native"])
    with process(
        "run", "run.toml", "--out", "run", "--workers", 2, "--executor", executor
    ) as driver:
        wait_for(lambda: Path("child").exists() and "native" in Path("tries").read_text())
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(number)
        wait_for(lambda: are_gone(family) and child_is_gone(), seconds=20)


def test_what_cannot_work_is_refused_once_and_clearly():
    write_config(["fine", "also fine"], "timeout = 5")
    done = cli("run", "run.toml", "--executor", "inline")
    assert done.returncode == 2 and "need a worker process" in done.stderr
    lock = threading.Lock()
    with pytest.raises(evolve.InputError, match="cannot be sent"):
        evolve.minimize(lambda genes: lock.locked(), {"x": 1}, workers=1)
    assert not Path("runs").exists()
    done = complete("run", "run.toml", "--set", "evaluation.gpus=99")
    assert done.returncode == 1 and "needs 1 CPU and 99 GPU, but the most" in done.stderr


@pytest.mark.parametrize("executor", ["auto", "ray"])
def test_every_printed_line_arrives_once_and_while_the_evaluation_runs(executor):
    Path("talker.py").write_text("""
import ctypes, pathlib, sys, time
def f(genes):
    for line in range(2):
        print("same line")
        print("own line", genes["n"], line, file=sys.stderr)
    ctypes.CDLL(None).puts(b"native line")
    if genes["n"] == 7:
        print("waiting")
        while not pathlib.Path("heard").exists():
            time.sleep(0.05)
        print(("x" * 999 + "\\n") * 20_000, end="")
    return 1
""")
    Path("run.toml").write_text(
        '[problem]\nkind = "function"\nobjective = "talker.py:f"\n[evaluation]\nrecheck = false\n'
        '[genes]\nn = { type = "int", low = 1, high = 20 }\n'
    )
    lines = Counter()
    with process("run", "run.toml", "--workers", 2, "--executor", executor) as driver:
        for line in driver.stderr:
            lines[line.rstrip()] += 1
            if line == "waiting\n":
                Path("heard").touch()
    assert (lines["same line"], lines["native line"], lines["x" * 999]) == (40, 20, 20_000)
    assert all(lines[f"own line {n} {line}"] == 1 for n in range(1, 21) for line in range(2))


def test_memory_that_forked_children_share_counts_once():
    def f(genes):
        shared = b"x" * 200_000_000
        with multiprocessing.get_context("fork").Pool(4):
            time.sleep(1)
        return len(shared)

    assert evolve.minimize(f, {"x": 1}, memory="600MB", recheck=False).value == 200_000_000


def test_the_rerun_of_a_noisy_winner_has_the_timeout_too(caplog):
    script = (
        f"echo >> {Path.cwd()}/calls; test $(wc -l < {Path.cwd()}/calls) -gt 1 && sleep 999; echo 1"
    )
    problem = {"kind": "command", "command": ["sh", "-c", script], "noisy": True}
    config = {"problem": problem, "genes": {"x": 1}, "evaluation": {"timeout": 2, "recheck": False}}
    assert evolve.run(config, "run").value == 1 and "Timed out" in caplog.text


def test_a_fork_of_the_driver_does_not_hold_up_a_timeout():
    def f(genes):
        return time.sleep(1000) if genes["n"] == 9 else genes["n"]

    with ExitStack() as pools:

        def fork(_):
            pools.enter_context(multiprocessing.get_context("fork").Pool(1))

        starts = [{"n": 0}, {"n": 9}]
        options = {"population": 2, "start": starts, "generations": 2, "recheck": False}
        result = evolve.minimize(
            f, {"n": evolve.Int(0, 9)}, workers=2, timeout=1, callback=fork, **options
        )
    assert (result.failures, result.value) == (1, 0)


def test_a_busy_driver_does_not_time_out_a_trial_that_prints_much():
    def f(genes):
        time.sleep(0.3)
        print(("x" * 999 + "\n") * 2000)
        return genes["x"]

    options = {"population": 1, "overlap": 1, "evaluations": 2, "recheck": False, "timeout": 3}
    pauses = iter([5])
    result = evolve.minimize(
        f,
        {"x": evolve.Float(0, 1)},
        workers=1,
        callback=lambda _: time.sleep(next(pauses, 0)),
        **options,
    )
    assert result.failures == 0


def test_a_machine_that_cannot_start_a_worker_blames_no_individual(monkeypatch):
    def no_space(**_):
        raise OSError(28, "No space left on device")

    def fill_the_disk(_):
        monkeypatch.setattr("evolve.sandbox.janitor.tempfile", SimpleNamespace(mkdtemp=no_space))

    def f(genes):
        return os.abort() if genes["n"] not in (0, 1) else genes["n"]

    options = {"population": 2, "start": [{"n": 0}, {"n": 1}], "callback": fill_the_disk}
    with pytest.raises(evolve.RunFailed, match=r"cannot start a worker.*No space") as failure:
        evolve.minimize(f, {"n": evolve.Int(0, 9)}, workers=1, **options)
    assert failure.value.result.failures == 0


def test_workers_see_the_command_line_and_the_globals_that_the_script_has_set():
    Path("lib.py").write_text("""
import os, sys
SHIFT = float(sys.argv[1])
TARGET = 0.0
WEIGHTS = None
SETTINGS: dict = {"scale": 1}
PID = os.getpid()
def f(g):
    assert PID == os.getpid()
    return SETTINGS["scale"] * (g["x"] - TARGET - SHIFT) ** 2 + WEIGHTS.sum()
""")
    Path("script.py").write_text("""
import evolve, lib, numpy
lib.TARGET, lib.WEIGHTS, lib.SETTINGS["scale"] = 3.0, numpy.ones(4), 2
genes = {"x": evolve.Float(-5, 5)}
remote, local = (evolve.minimize(lib.f, genes, evaluations=9, workers=n) for n in (1, None))
assert remote.history == local.history and remote.failures == 0
""")
    done = subprocess.run([sys.executable, "script.py", "0.5"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_fork_that_returns_from_the_objective_does_not_answer_for_another_individual():
    def f(genes):
        os.fork()
        return genes["x"]

    history = evolve.minimize(f, {"x": evolve.Float(0, 1)}, evaluations=9, workers=1).history
    assert history["value"] == history["x"]


def test_an_objective_that_closes_the_workers_pipes_fails_without_a_hang():
    options = {"workers": 1, "retries": 0, "recheck": False}
    with pytest.raises(evolve.RunFailed, match="Every individual"):
        evolve.minimize(lambda _: os.closerange(3, 256) or 1, {"x": 1}, **options)
