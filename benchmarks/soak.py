"""A search on the test cluster through 100 random faults. Needs root.

Its objective is a generator that writes files. It must end with the inline history and files, and
with every evaluation counted once.
"""

import contextlib
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from tests.cluster.namespaces import HEAD, Cluster, write_project
from tests.support import cli, generations, history, rows, status, wait_for

FAULTS = {"worker killed": 50, "node killed": 15, "node added": 10, "driver killed": 20}
FAULTS |= {"link cut": 3, "head killed": 2}
OBJECTIVE = """
import os, time
from shapes import bowl
def drag(genes, directory):
    for step in range(1, 13):
        time.sleep(0.008 * ("RAY_RAYLET_PID" in os.environ))
        (directory / "state").write_text(f"{genes} {step}")
        yield bowl(genes) + 5 / step
"""


class Soak:
    def __init__(self, cluster, config):
        self.cluster, self.config, self.rng = cluster, config, random.Random(0)
        self.nodes, self.next_node, self.driving = [], 2, contextlib.ExitStack()
        self.start_everything()

    def start_everything(self):
        self.cluster.start(HEAD)
        self.node_added()
        self.node_added()
        self.driver_killed()

    def worker_killed(self):
        workers = wait_for(lambda: [w for node in self.nodes for w in self.cluster.workers(node)])
        with contextlib.suppress(Exception):
            self.rng.choice(workers).kill()

    def node_added(self):
        if len(self.nodes) == 3:
            self.node_killed()
        self.cluster.start(self.next_node)
        self.nodes.append(self.next_node)
        self.next_node += 1

    def node_killed(self):
        self.cluster.kill(self.take_node())

    def link_cut(self):
        node = self.take_node()
        self.cluster.set_link(node, "down")
        self.go_on()
        self.cluster.kill(node)

    def driver_killed(self):
        self.driving.close()
        command = self.cluster.driver("run", self.config, "--out", "run", stderr=subprocess.DEVNULL)
        self.driver = self.driving.enter_context(command)

    def head_killed(self):
        self.cluster.kill(HEAD, sparing=self.driver.pid)
        self.driver.wait(120)
        while self.nodes:
            self.cluster.kill(self.nodes.pop())
        self.start_everything()

    def take_node(self):
        if len(self.nodes) == 1:
            self.node_added()
        return self.nodes.pop(self.rng.randrange(len(self.nodes)))

    def go_on(self):
        """Wait until what was in flight at the fault has been done."""
        done = generations("run")
        wait_for(lambda: generations("run") > done + 1, seconds=120)


def kept_files(run):
    return {path.relative_to(run): path.read_text() for path in Path(run).glob("trials/*/state")}


def main():
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        config = write_project(Path(directory, "project"), population=6)
        (config.parent / "sim.py").write_text(OBJECTIVE)
        config.write_text(config.read_text() + '[evaluation]\nkeep = "all"\n')
        with Cluster(hidden=config.parent) as cluster:
            soak = Soak(cluster, config)
            with soak.driving:
                soak.go_on()
                for fault in soak.rng.sample(list(FAULTS), 100, counts=FAULTS.values()):
                    started = time.perf_counter()
                    getattr(soak, fault.replace(" ", "_"))()
                    soak.go_on()
                    seconds[fault].append(time.perf_counter() - started)
        end = f"stop.generations={generations('run')}"
        cli("run", config, "--out", "inline", "--executor", "inline", "--set", end)
        found = status("run")
        assert history("run") == history("inline") and found["failures"] == 0
        assert found["evaluations"] == status("inline")["evaluations"]
        files = kept_files("inline")
        assert files.items() <= kept_files("run").items()
        stopped = sum(row["status"] == "stopped" for row in rows("run"))
    print_table(
        f"The same history, of {found['evaluations']:,} evaluations ({stopped:,} rows stopped "
        f"early), and the same {len(files):,} files. Seconds to recover",
        ["fault", "times", "median", "longest"],
        [[fault, len(times), np.median(times), max(times)] for fault, times in seconds.items()],
    )


if __name__ == "__main__":
    main()
