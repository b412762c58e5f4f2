import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from evolve.sandbox.janitor import MARK_PREFIX
from tests.spy import read_log, spied
from tests.support import (
    PAPER,
    are_gone,
    cli,
    complete,
    descendants,
    generations,
    history,
    process,
    rows,
    status,
    wait_for,
)


def search(out, count, *options):
    return "run", PAPER, "--out", out, "--set", f"stop.generations={count}", *options


def head_of(driver):
    return next(member for member in descendants(driver) if member.name() == "gcs_server")


@pytest.mark.parametrize("option", ["--executor=ray", "--set=evaluation.timeout=100"])
def test_killed_workers_cost_nothing(option):
    cli(*search("inline", 10))
    with process(*search("run", 10, option), **spied(log="log", delay=0.2)) as driver:
        worker = psutil.Process(wait_for(lambda: read_log("log"))[0]["pid"])
        for member in descendants(driver):
            with suppress(psutil.NoSuchProcess):
                if member == worker or "ray::Relay" in " ".join(member.cmdline()):
                    member.kill()
        assert driver.wait(120) == 0
    assert history("run") == history("inline")


def test_an_individual_that_always_crashes_fails_alone_after_bounded_retries():
    options = "--executor", "ray", "--workers", 1
    assert complete(*search("run", 2, *options), **spied(log="log", crash=[1, 3])).returncode == 0
    failed = [(row["generation"], row["index"]) for row in rows("run") if row["status"] == "failed"]
    assert failed == [("1", "3")]
    assert sum(entry.get("crashed") == [[1, 3]] for entry in read_log("log")) == 6
    assert status("run")["causes"] == {"Its worker died on every try.": 1}


def test_two_runs_share_a_host_and_killing_one_removes_only_its_own_ray():
    endless = 10**6, "--executor", "ray", "--workers", 1
    with process(*search("a", *endless)) as first, process(*search("b", *endless)):
        wait_for(lambda: generations("a") and generations("b"))
        family, temporary = (
            descendants(first),
            Path(next(v for k, v in head_of(first).environ().items() if k.startswith(MARK_PREFIX))),
        )
        first.kill()
        wait_for(lambda: are_gone(family) and not temporary.exists(), seconds=20)
        done = generations("b")
        wait_for(lambda: generations("b") > done + 5)


def test_joining_a_cluster_gives_the_same_history_and_leaves_the_cluster_running():
    cli(*search("inline", 5))
    with process(*search("host", 10**6, "--executor", "ray", "--workers", 2)) as host:
        wait_for(lambda: generations("host"))
        head = head_of(host)
        port = next(c.laddr.port for c in head.net_connections() if c.status == psutil.CONN_LISTEN)
        names = "RAY_AUTH_TOKEN", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
        access = {name: head.environ()[name] for name in names}
        done = complete(*search("run", 5), env=access | {"RAY_ADDRESS": f"127.0.0.1:{port}"})
        assert done.returncode == 0, done.stderr
        assert history("run") == history("inline")
        workers = {int(row["pid"]) for row in rows("run", timings=True) if row["pid"]}
        assert "private" not in done.stderr and len(workers) >= 1 and head.is_running()


def test_auto_starts_workers_only_when_there_is_enough_work():
    cli(*search("short", 20, "--workers", 2))
    assert {row["pid"] for row in rows("short", timings=True)} <= {"", str(os.getpid())}
    with process(*search("long", 1000, "--workers", 2), **spied(log="log", delay=0.1)) as driver:
        wait_for(lambda: len({entry["pid"] for entry in read_log("log")}) == 3)
        assert read_log("log")[0]["pid"] == driver.pid
        wait_for(lambda: generations("long") >= 20)
    assert history("long").startswith(history("short"))


def test_under_taskset_the_workers_match_the_allocation():
    def one_cpu():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    done = complete(*search("run", 3, "--executor", "ray"), preexec_fn=one_cpu)
    assert "with 1 CPU" in done.stderr
    assert len({row["pid"] for row in rows("run", timings=True) if row["pid"]}) == 1


@pytest.fixture
def web_server():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_wrong_address_is_named_and_nothing_is_written(web_server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, message in (
            (f"127.0.0.1:{unused.getsockname()[1]}", "Cannot reach a Ray head"),
            (web_server, "is not a Ray head"),
            (f"http://{web_server}", "HOST:PORT"),
            ("localhost", "HOST:PORT"),
        ):
            done = cli("run", "--address", address)
            assert done.returncode == 2 and message in done.stderr
    assert not list(Path().iterdir())


def test_a_jobs_url_in_the_environment_is_no_cluster_and_odd_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert cli(*search("run", 1)).returncode == 0
    assert "a whole number" in cli(*search("other", 1), "--set=evaluation.gpus=1.5").stderr
