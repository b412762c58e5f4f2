"""Runs in object storage, through kills, an outage and a frozen driver."""

import json
import signal
import time

import pytest

import evolve
from evolve.store import open_store
from evolve.store.bucket import Bucket
from evolve.store.run import StoredRun
from tests.support import CONFIGS, PAPER, cli, process, quick_fit, wait_for, write_table

ENDLESS = "--executor=inline", "--set=stop.generations=1000000"


def generations(url):
    store = open_store(url)
    return StoredRun(store).totals.generations if store.exists() else 0


def test_the_history_is_the_local_one_through_a_kill_an_outage_and_a_takeover(s3):
    def go_on():
        done = generations(url)
        wait_for(lambda: time.sleep(0.3) or generations(url) > done)

    url = s3.new_url()
    command = "run", PAPER, "--out", url, *ENDLESS, "--set=problem.epochs=400"
    with process(*command):
        go_on()
    assert json.loads(cli("status", url, "--json").stdout)["state"] == "interrupted"
    with process(*command) as first:
        go_on()
        assert "Another driver" in cli(*command).stderr
        s3.process.send_signal(signal.SIGSTOP)
        time.sleep(4)
        s3.process.send_signal(signal.SIGCONT)
        go_on()
        first.send_signal(signal.SIGSTOP)
        end = f"--set=stop.generations={generations(url) + 3}"
        assert cli("resume", url, "--executor=inline", end).returncode == 0
        taken_over = cli("history", url, "--timings").stdout
        first.send_signal(signal.SIGCONT)
        assert "has taken over" in first.communicate(timeout=60)[1]
    assert cli("history", url, "--timings").stdout == taken_over
    cli(*command, "--out=local", end)
    assert cli("history", url).stdout == cli("history", "local").stdout


def test_every_command_takes_the_url(s3, brief_fits):
    url, table = s3.new_url(), write_table("t.csv", x=range(30), y=[k % 7 + k for k in range(30)])
    assert url in quick_fit(table, out=url).stdout and not evolve.load_run(url).directory
    for words in (
        ["show", url, "best"],
        ["explain", url],
        ["report", url],
        ["predict", f"{url}/model.json", table],
        ["score", url, table],
        ["export", url, "--format=c", "--out=m.c", "--precision=float32"],
    ):
        assert cli(*words).returncode == 0, words
    assert {"model.json", "report.html"} <= set(open_store(url).list_files())

    url = s3.new_url()
    search = "run", CONFIGS / "command.toml", "--executor=inline", "--set=stop.evaluations=4"
    search += ("--set=evaluation.timeout=none",)
    assert cli(*search, "--out", url).returncode == 0
    assert cli("show", url, "best", "--files=best").returncode == 0
    assert f"results from {url}" in cli(*search, "--out=next", "--warm-start", url).stdout


def test_what_is_wrong_is_named(s3, monkeypatch):
    url = s3.new_url()
    assert "is not a run" in cli("status", url).stderr
    assert "a bucket and a prefix" in cli("status", "s3://runs").stderr
    assert "not at gs://" in cli("run", "--out=gs://bucket/a").stderr
    assert "holds other files (file)" in cli("run", "--out=s3://runs/first").stderr
    evolve.minimize(lambda genes: genes["x"], {"x": evolve.Float(0, 1)}, evaluations=3, out=url)
    bucket = Bucket(url)
    bucket.put(next(key for key in bucket.keys("run.log") if "manifest" not in key), b"other")
    assert "is damaged" in cli("status", url).stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(evolve.InputError, match="refused"):
        evolve.load_run(url)
