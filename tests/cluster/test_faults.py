"""On a head and its workers, with the user's files hidden from them, through real faults."""

import shutil
from pathlib import Path

import evolve
from tests.cluster.namespaces import HEAD
from tests.support import ROOT, cli, generations, history, rows, status, wait_for


def go_on(count=2, seconds=90):
    """Wait for generations that cannot have been in flight yet."""
    done = generations("run")
    wait_for(lambda: generations("run") > done + count, seconds)


def has_worked(cluster, node):
    return {str(w.pid) for w in cluster.workers(node)} & {row["pid"] for row in rows("run", True)}


def test_the_history_is_the_inline_one_through_every_fault(cluster, config):
    command = "run", config, "--out", "run"
    cli(*command, "--executor", "inline", "--set", "stop.generations=2")  # it begins on a laptop
    for node in (HEAD, 2, 3):
        cluster.start(node)
    with cluster.driver(*command) as driver:
        wait_for(lambda: has_worked(cluster, 2) and has_worked(cluster, 3))
        for worker in cluster.workers(2):
            worker.kill()
        go_on()
        cluster.kill(3)
        go_on()
        cluster.start(4)
        wait_for(lambda: has_worked(cluster, 4))
        cluster.set_link(2, "down")
        go_on(seconds=60)
        assert driver.poll() is None
    assert status("run")["state"] == "interrupted"
    with cluster.driver(*command) as driver:
        go_on()
        cluster.kill(HEAD, sparing=driver.pid)
        assert driver.wait(120) != 0
    for node in (2, 4):
        cluster.kill(node)
    for node in (HEAD, 3):
        cluster.start(node)
    with cluster.driver(*command):
        go_on()
    end = f"stop.generations={generations('run') + 2}"
    cli("resume", "run", "--executor", "inline", "--set", end)  # and it ends on one
    cli("run", config, "--out", "inline", "--executor", "inline", "--set", end)
    assert history("run") == history("inline") and status("run")["failures"] == 0


def test_every_kind_of_objective_reaches_a_node_that_joins_late(cluster, config):
    project = config.parent
    (project / "solver").write_text("#!/bin/sh\ncp offset.txt copy; echo $1\n")
    (project / "solver").chmod(0o755)
    (project / "script.py").write_text("""
import evolve, shapes
def main_function(genes):
    import sim
    beside = open(__file__.replace("script.py", "offset.txt")).read()
    return shapes.bowl(genes) + float(open("offset.txt").read()) + float(beside)
def closure(scale):
    def steps(genes, directory):
        yield from (scale * main_function(genes) + 1 / step for step in range(1, 7))
    return steps
genes = {"x": evolve.Float(-5, 5), "n": 7}
evolve.minimize(closure(2), genes, evaluations=4, out="known")
steered = {"warm_start": "known", "require": lambda genes: genes["x"] < 4}
for f, more in ((closure(2), steered), (shapes.bowl, {})):
    options = {"evaluations": 20, "files": ["offset.txt"], **more}
    remote, local = (evolve.minimize(f, genes, workers=n, **options) for n in (2, None))
    assert remote == local and remote.history == local.history
    assert ("stopped" in remote.history["status"]) == bool(more)
""")
    cluster.start(HEAD)
    solver = '["./solver", "{x}"]'
    settings = "kind=command", "objective=none", "progress=.+", f"command={solver}"
    options = [f"--set=problem.{setting}" for setting in settings]
    with cluster.driver(
        "run", config, "--out", "run", "--set=stop.generations=2", *options
    ) as driver:
        assert any("Waiting for a node" in line for line in driver.stderr)
        cluster.start(2, cpus=2)
        assert driver.wait(120) == 0
    assert Path("run/best/copy").read_text() == "0.25"
    with cluster.driver(module="script", cwd=project) as script:
        assert script.wait(120) == 0, script.stderr.read()
    with cluster.driver("run", "--out", "wavelet", "--set=stop.generations=2") as driver:
        assert driver.wait(120) == 0
    evolve.run(None, "inline", overrides={"stop.generations": 2}, executor="inline")
    assert history("wavelet") == history("inline")


def test_a_node_with_another_evolve_or_none_is_named(cluster, config, tmp_path):
    shutil.copytree(ROOT / "evolve", "other/evolve", ignore=shutil.ignore_patterns("__pycache__"))
    with Path("other/evolve/seeds.py").open("a") as file:
        file.write("# another build\n")
    Path("none").mkdir()
    Path("none/evolve.py").write_text("raise ImportError('not installed')")
    cluster.start(HEAD)
    for node, folder, message in ((2, "other", "has evolve 0."), (3, "none", "no working evolve")):
        cluster.start(node, env={"PYTHONPATH": str(tmp_path / folder)})
        with cluster.driver("run", config, "--out", "run") as driver:
            _, stderr = driver.communicate(timeout=120)
        assert driver.returncode == 1 and message in stderr and cluster.host(node) in stderr
        assert "Traceback" not in stderr
        cluster.kill(node)


def test_a_long_evaluation_outlasts_the_pings_that_detect_a_cut_link(cluster, config):
    (config.parent / "sim.py").write_text(f"""
import time
def drag(genes):
    with open({str(Path("tries").resolve())!r}, "a") as log:
        log.write("x")
    return time.sleep(70) or 1
""")
    for node in (HEAD, 2):
        cluster.start(node)
    with cluster.driver("run", config, "--out", "run", "--set=stop.evaluations=1") as driver:
        assert driver.wait(150) == 0
    assert Path("tries").read_text() == "x"


def test_an_individual_that_kills_its_node_fails_before_it_has_killed_them_all(cluster, config):
    (config.parent / "sim.py").write_text("""
import os, signal, time
def drag(genes):
    if genes["n"] == 1:
        os.kill(int(os.environ["RAY_RAYLET_PID"]), signal.SIGKILL)
        time.sleep(100)
    return genes["n"]
""")
    quick = {"RAY_health_check_period_ms": "500", "RAY_health_check_failure_threshold": "2"}
    cluster.start(HEAD, env=quick | {"RAY_health_check_initial_delay_ms": "0"})
    for node in (2, 3, 4, 5):
        cluster.start(node)
    genes = "--set=genes.x=0", "--set=genes.n.high=1"
    with cluster.driver("run", config, "--out", "run", *genes) as driver:
        assert driver.wait(150) == 0
    assert status("run")["causes"] == {"Its node died on every try.": 1}


def test_a_sick_node_is_left_out_and_ends_the_run_only_if_it_is_the_last(cluster, config, tmp_path):
    Path("sitecustomize.py").write_text("""
import sys
if any(word.endswith("runtime_env/agent/main.py") for word in sys.orig_argv):
    from ray._private.runtime_env.context import RuntimeEnvContext
    def fail(self, **_):
        raise OSError(28, "No space left on device")
    RuntimeEnvContext.__init__ = fail
""")
    cluster.start(HEAD)
    cluster.start(2, cpus=4, env={"PYTHONPATH": str(tmp_path)})
    command = "run", config, "--out", "run", "--set=stop.generations=3"
    with cluster.driver(*command) as driver:
        stderr = driver.communicate(timeout=120)[1]
    assert driver.returncode == 1 and "on any node" in stderr and "No space left" in stderr, stderr
    cluster.start(3)
    with cluster.driver(*command) as driver:
        stderr = driver.communicate(timeout=120)[1]
    assert driver.returncode == 0 and status("run")["failures"] == 0, stderr
    assert f"({cluster.host(2)}) cannot run tasks" in stderr
