"""A run in S3 through 20 kills, an outage and a takeover, and the time to read a large one.

The server is SeaweedFS on loopback, so `weed` must be installed.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict

import numpy as np

from benchmarks.commands import million
from benchmarks.common import print_table, time_process
from evolve.store import open_store
from evolve.store.run import StoredRun
from tests.s3_server import s3_server
from tests.spy import read_log, spied
from tests.support import PAPER, cli, process, wait_for

KILLS, OUTAGE_SECONDS = 20, 30


def generations(url):
    return StoredRun(open_store(url)).totals.generations


def go_on(url):
    done = generations(url)
    wait_for(lambda: time.sleep(0.3) or generations(url) > done)


def kill_often(command):
    """Returns the age, at a kill, of the oldest finished evaluation that had to be done again."""
    rng, kills = random.Random(0), []
    for _ in range(KILLS + 1):  # the last driver only shows what the one before it lost
        seen = len(read_log("log"))
        with process(*command, **spied(log="log", delay=0.1)) as driver:
            wait_for(lambda seen=seen: len(read_log("log")) > seen)
            time.sleep(rng.uniform(1, 8))
            assert driver.poll() is None
            kills.append(time.time())
    finished_at = defaultdict(list)
    for entry in read_log("log"):
        for individual in entry["individuals"]:
            finished_at[tuple(individual)].append(entry["time"])
    lost = np.array([moment for moments in finished_at.values() for moment in moments[:-1]])
    return max(np.array(kills)[np.searchsorted(kills, lost - 0.05)] - lost)


def outage_and_takeover(server, url, command):
    with process(*command, **spied(delay=0.1)) as first:
        go_on(url)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(OUTAGE_SECONDS)
        server.process.send_signal(signal.SIGCONT)
        go_on(url)
        first.send_signal(signal.SIGSTOP)
        end = f"--set=stop.generations={generations(url) + 50}"
        assert cli("resume", url, "--executor=inline", end).returncode == 0
        first.send_signal(signal.SIGCONT)
        assert "has taken over" in first.communicate(timeout=60)[1]
    return end


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), s3_server() as server:
        os.environ.update(server.environment)
        url, large = server.new_url(), server.new_url()
        command = "run", PAPER, "--out", url, "--executor=inline", "--set=stop.generations=1000000"
        lost = kill_often(command)
        cli(*command, "--out=local", outage_and_takeover(server, url, command))
        assert cli("history", url).stdout == cli("history", "local").stdout
        time_process([sys.executable, "-c", million(large)])
        status = np.median([time_process(["evolve", "status", large])[0] for _ in range(3)])
        rows = [["most finished work lost to a kill", lost], ["`status`, a million", status]]
        print_table(f"The local history, of {generations(url)} generations", ["measure", "s"], rows)


if __name__ == "__main__":
    main()
