"""A search ends for the right reason, with all that it found."""

import io
import math
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

import evolve
from evolve import Float
from tests.support import are_gone, history, process, rows, status, wait_for

SQUARE = {"x": Float(-5, 5), "y": Float(-5, 5)}


def bowl(g):
    return (g["x"] - 3) ** 2 + (g["y"] - 3) ** 2


@pytest.mark.parametrize("outside", [math.inf, math.nan])
@pytest.mark.parametrize("seed", range(6))
def test_the_search_keeps_looking_for_a_small_allowed_region(seed, outside):
    def f(g):
        return bowl(g) if max(abs(g["x"] - 3), abs(g["y"] - 3)) < 1 else outside

    assert evolve.minimize(f, SQUARE, evaluations=600, seed=seed).value < 1e-3


@pytest.mark.parametrize("population", [None, 1])
def test_a_small_first_generation_may_fail_by_chance(population):
    calls = []

    def f(g):
        calls.append(g)
        assert len(calls) > 5
        return bowl(g)

    assert evolve.minimize(f, SQUARE, evaluations=12, population=population).failures == 5
    with pytest.raises(evolve.RunFailed, match=r"(?s)of the 1[0-2] tried failed.*Traceback"):
        evolve.minimize(lambda g: 1 / 0, SQUARE, population=population)


def test_a_search_that_finds_no_finite_value_fails_at_its_budget():
    with pytest.raises(evolve.RunFailed, match=r"(?s)of the 100 tried failed.*returned inf"):
        evolve.minimize(lambda g: math.inf, SQUARE, evaluations=100)


@pytest.mark.parametrize("overlap", [0, 1])
@pytest.mark.parametrize("last_good", [5, 23, 30, 99])
@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: math.nan], ids=["raises", "nan"])
def test_an_outage_stops_the_run_and_costs_no_budget(answer, last_good, overlap):
    calls, options = [], {"evaluations": 100, "overlap": overlap}

    def f(g):
        calls.append(g)
        return answer() if len(calls) > last_good else bowl(g)

    with pytest.raises(evolve.RunFailed, match="stopped working") as stop:
        evolve.minimize(f, SQUARE, out="run", **options)
    assert stop.value.result.value == min(map(bowl, calls[:last_good]))
    assert status("run")["state"] == "failed" and len(calls) < last_good + 30
    with pytest.raises(evolve.RunFailed, match="now fails"):
        evolve.minimize(f, SQUARE, out="run", **options)
    evolve.minimize(bowl, SQUARE, out="run", **options)
    evolve.minimize(bowl, SQUARE, out="straight", **options)
    assert history("run") == history("straight")


@pytest.mark.parametrize("rate", [0.2, 0.6])
def test_a_flaky_objective_is_no_outage(rate):
    rng = random.Random(0)
    result = evolve.minimize(lambda g: bowl(g) / (rng.random() > rate), SQUARE, evaluations=2000)
    assert result.failures == pytest.approx(2000 * rate, rel=0.15)


def test_only_true_from_a_callback_stops_and_the_result_says_why():
    log = io.StringIO()
    result = evolve.minimize(bowl, SQUARE, evaluations=99, callback=lambda r: log.write("text"))
    assert (result.evaluations, result.reason) == (99, "Reached stop.evaluations = 99.")
    result = evolve.minimize(bowl, SQUARE, callback=lambda r: np.int64(r.generations) == 2)
    assert (result.generations, result.reason) == (2, "The callback asked to stop.")


@pytest.mark.parametrize("population", [10, 1000])
def test_the_time_limit_keeps_every_finished_evaluation(population):
    calls, options = [], {"population": population, "recheck": False}

    def f(g):
        calls.append(time.sleep(0.02) or bowl(g))
        return calls[-1]

    result = evolve.minimize(f, SQUARE, seconds=0.5, out="run", **options)
    assert (result.value, result.evaluations) == (min(calls), len(calls))
    assert len(calls) < 1000 and sum(row["status"] == "ok" for row in rows("run")) == len(calls)
    for out in ("run", "straight"):
        evolve.minimize(bowl, SQUARE, evaluations=1100, out=out, **options)
    assert history("run") == history("straight")


def test_the_time_limit_keeps_results_that_arrived_out_of_order():
    def f(g):
        time.sleep(60 * (g["x"] == 0))
        return bowl(g)

    start = [{"x": 0, "y": 0}]
    result = evolve.minimize(f, SQUARE, start=start, seconds=1, workers=3, overlap=1, out="run")
    listed = rows("run", timings=True)
    assert len(listed) == result.evaluations > 0 and listed[0]["index"] != "0"
    assert result.value == min(float(row["value"]) for row in listed)


def test_ctrl_c_without_out_gives_the_best_so_far(caplog):
    values = []

    def f(g):
        if len(values) == 30:
            signal.raise_signal(signal.SIGINT)
        values.append(bowl(g))
        return values[-1]

    with pytest.raises(evolve.Interrupted) as stop:
        evolve.minimize(f, SQUARE)
    assert (stop.value.result.value, stop.value.result.evaluations) == (min(values), 30)
    assert repr(min(values)) in caplog.text


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("evaluations=60", "fork"),
        ("evaluations=4, workers=1", "fork"),
        ("evaluations=1, workers=1", "spawn"),
    ],
)
def test_an_objective_may_map_a_function_of_its_script_on_a_pool(options, method):
    Path("script.py").write_text(f"""
import multiprocessing, evolve
def square(x):
    return x * x
def f(genes):
    with multiprocessing.get_context({method!r}).Pool(3) as pool:
        return sum(pool.map(square, [genes["x"], 1]))
if __name__ == "__main__":
    result = evolve.minimize(f, dict(x=evolve.Float(0, 1)), {options})
    assert result.failures == 0 and result.value == result.genes["x"] * result.genes["x"] + 1
""")
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=150
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_an_objective_may_change_the_working_directory(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    result = evolve.minimize(
        lambda g: os.chdir(tmp_path / "elsewhere") or bowl(g), SQUARE, evaluations=30, out="run"
    )
    assert result.directory == tmp_path / "run" and (tmp_path / "run/fitness.png").exists()
    assert not list(Path().iterdir())


def test_searches_in_threads_leave_no_limit_behind():
    def limits():
        threads = {(pool["filepath"], pool["num_threads"]) for pool in threadpool_info()}
        return threads, os.environ.get("OMP_NUM_THREADS")

    evolve.minimize(bowl, SQUARE, evaluations=30)  # so that every library is loaded
    before, first_runs, second_runs = limits(), threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:

        def search(f):
            return pool.submit(evolve.minimize, f, SQUARE, evaluations=3)

        first = search(lambda g: first_runs.set() or float(second_runs.wait()))
        first_runs.wait()
        second = search(lambda g: second_runs.set() or first.result().value * int(limits()[1]))
        assert second.result().value == 1
    assert limits() == before


def test_inline_sigterm_ends_a_commands_children():
    script = f"cd {Path.cwd()}; (sleep 1000 & echo $! > new; mv new pid); sleep 1000"
    Path("run.toml").write_text(
        f'[problem]\nkind = "command"\ncommand = ["sh", "-c", "{script}"]\n[genes]\nx = 1\n'
    )
    with process("run", "run.toml", "--executor", "inline") as driver:
        wait_for(Path("pid").exists)
        family = psutil.Process(driver.pid).children(recursive=True)
        family.append(psutil.Process(int(Path("pid").read_text())))
        driver.terminate()
        assert driver.wait(30) == 128 + signal.SIGTERM
    assert are_gone(family)


def test_a_budget_does_not_change_a_vectorised_history():
    a = np.random.default_rng(0).normal(size=(30, 30))
    genes = {f"x{i}": Float(-1, 1) for i in range(30)}

    def f(g):
        return ((np.column_stack(list(g.values())) @ a) ** 2) @ a[0]

    evolve.minimize(f, genes, vectorized=True, evaluations=200, out="straight")
    for budget in (1, 47, 85, 200):
        result = evolve.minimize(f, genes, vectorized=True, evaluations=budget, out="run")
        assert result.evaluations == budget == len(rows("run"))
    assert history("run") == history("straight")


def test_retries_cover_the_nan_rows_of_a_vectorised_call():
    seen = set()

    def f(g):
        is_first = np.array([x not in seen and x < 0 for x in g["x"]])
        seen.update(g["x"])
        return np.where(is_first, np.nan, g["y"])

    assert evolve.minimize(f, SQUARE, vectorized=True, retries=1, evaluations=99).failures == 0


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_with_overlap_a_start_is_evaluated_once(method):
    start = [{"x": 0.1, "y": 0.7}]
    evolve.minimize(bowl, SQUARE, start=start, overlap=2, generations=3, method=method, out="run")
    assert sum(abs(float(row["x"]) - 0.1) < 1e-4 for row in rows("run")) == 1


def test_an_outage_behind_the_users_own_cache_stops_the_run():
    answers = {}

    def f(g):
        assert repr(g) in answers or len(answers) < 60, "the server is down"
        return answers.setdefault(repr(g), bowl(g))

    with pytest.raises(evolve.RunFailed, match="stopped working") as stop:
        evolve.minimize(f, SQUARE, evaluations=600)
    assert stop.value.result.evaluations <= 110


def test_what_an_objective_returns_after_swallowing_ctrl_c_is_no_score():
    calls = []

    def f(g):
        calls.append(g)
        try:
            return signal.raise_signal(signal.SIGINT) if len(calls) == 20 else bowl(g)
        except BaseException:
            return -1

    with pytest.raises(evolve.Interrupted) as stop:
        evolve.minimize(f, SQUARE)
    assert stop.value.result.value == min(map(bowl, calls[:19]))


@pytest.mark.parametrize("seed", range(4))
def test_with_overlap_a_budget_only_cuts_the_history_short(seed):
    genes, options = {"x": evolve.Int(0, 7), "y": evolve.Int(0, 7)}, {"seed": seed, "overlap": 1}
    for out, budget in (("short", 17), ("long", 50)):
        evolve.minimize(
            bowl, genes, evaluations=budget, out=out, method="classic", population=8, **options
        )
    assert history("long").startswith(history("short"))
