import os
import signal
import sqlite3
import time

import pytest

import evolve
from evolve.problems.wavelet.paper import PaperProblem
from tests.spy import read_log, spied
from tests.support import (
    PAPER,
    SMALL,
    are_gone,
    descendants,
    generations,
    process,
    status,
    wait_for,
)

ENDLESS = "run", PAPER, "--out", "run", "--set", "stop.generations=1000000"


@pytest.mark.parametrize("executor", ["inline", "ray"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_prints_the_resume_command_and_leaves_no_process(executor, number):
    with process(*ENDLESS, "--executor", executor, start_new_session=True) as driver:
        done = wait_for(lambda: generations("run"))
        children = descendants(driver)
        os.killpg(driver.pid, number)  # the whole group, as a terminal or Slurm does
        _, stderr = driver.communicate(timeout=30)
    assert driver.returncode == 128 + number
    assert stderr.endswith("evolve resume run\n") and "Traceback" not in stderr
    assert are_gone(children) and bool(children) == (executor == "ray")
    found = status("run")
    assert (found["state"], found["failures"]) == ("interrupted", 0) and number.name in found[
        "message"
    ]
    assert found["generations"] >= done


def test_a_signal_stops_the_final_training():
    options = "--set", "stop.generations=1", "--set", "problem.final_epochs=1000000000"
    with process("run", PAPER, "--out", "run", *options, **spied(log="log")) as driver:
        wait_for(lambda: any("page" in entry for entry in read_log("log")))
        driver.terminate()
        assert driver.wait(30) == 128 + signal.SIGTERM


def test_a_second_signal_exits_at_once():
    with process(*ENDLESS, "--executor", "inline") as driver:
        wait_for(lambda: generations("run"))
        holder = sqlite3.connect("run/run.sqlite", timeout=30)
        holder.execute("BEGIN EXCLUSIVE")  # so that the first signal's save has to wait
        driver.send_signal(signal.SIGINT)
        time.sleep(0.2)
        driver.send_signal(signal.SIGTERM)
        assert driver.wait(30) == 128 + signal.SIGTERM
        holder.close()


def test_a_library_caller_gets_its_handlers_back(monkeypatch):
    def handlers():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    before = handlers()
    evolve.run(SMALL, executor="inline")
    assert handlers() == before
    monkeypatch.setattr(PaperProblem, "evaluate", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        evolve.run(SMALL, "run", executor="inline")
    assert handlers() == before and status("run")["state"] == "interrupted"
