"""cluster/slurm.sh under a real Slurm, whose nodes are namespaces of the test cluster."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.cluster.namespaces import HEAD, RAY
from tests.support import ROOT, cli, generations, history, rows, status, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs Slurm and munge")
NODES = HEAD, 2
SETTINGS = """
ClusterName=test
SlurmctldHost=node1({head})
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
NodeName=node[1-2] NodeAddr={head},{other} CPUs=2 RealMemory=4000 Gres=gpu:1
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(cluster):
    folder = Path(cluster.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    settings = SETTINGS.format(folder=folder, head=cluster.host(HEAD), other=cluster.host(2))
    (folder / "slurm.conf").write_text(settings)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # version 2 needs systemd
    (folder / "gres.conf").write_text(
        "Name=gpu File=/dev/zero Flags=nvidia_gpu_env\n"
    )  # a stand-in
    (folder / "key").write_bytes(os.urandom(64))
    hosts = "".join(f"{cluster.host(node)} node{node}\n" for node in NODES)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
    env = os.environ | {
        "SLURM_CONF": f"{folder}/slurm.conf",
        "PATH": f"{RAY.parent}:{os.environ['PATH']}",
    }

    def on(node, *command):
        setup = f'hostname node{node} && mount --bind {folder}/hosts /etc/hosts && exec "$@"'
        return [
            *cluster.inside(node),
            "unshare",
            "--uts",
            "sh",
            "-c",
            setup,
            "-",
            *map(str, command),
        ]

    for node in NODES:
        cluster.link(node)
    files = (f"--{option}-file={folder}/{option}" for option in ("key", "pid", "log", "seed"))
    subprocess.run(on(HEAD, "munged", "--force", f"--socket={folder}/munge", *files), check=True)
    for node, *daemon in ((HEAD, "slurmctld"), (HEAD, "slurmd"), (2, "slurmd")):
        started = subprocess.run(on(node, *daemon), env=env, stdin=subprocess.DEVNULL)
        assert started.returncode == 0, [log.read_text() for log in folder.glob("*.log")]
    return lambda *command: subprocess.check_output(on(HEAD, *command), env=env, text=True)


def test_a_job_stops_before_its_time_limit_is_requeued_and_reports_its_true_status(
    slurm, cluster, config
):
    def describe(job):
        return dict(
            word.partition("=")[::2] for word in slurm("scontrol", "show", "job", job).split()
        )

    # Under --export=NONE, the script itself has to activate evolve's environment.
    exports = "".join(f"export {n}='{os.environ.get(n, '')}'\n" for n in ("PATH", "PYTHONPATH"))
    text = (ROOT / "cluster/slurm.sh").read_text()
    activation = f"set -euo pipefail\n{exports}PATH={RAY.parent}:$PATH\n"
    Path("slurm.sh").write_text(text.replace("set -euo pipefail\n", activation))
    awkward = "--exclusive", "--mem=3000", "--export=NONE", "--gpus=2"
    script = "sbatch", "--parsable", "--nodes=2", "--output=log", *awkward, "slurm.sh"
    job = slurm(*script, config, "run").strip()
    wait_for(
        lambda: generations("run") and len({row["host"] for row in rows("run", True)} - {""}) == 2
    )
    raylet = next(own for own in cluster.processes(2) if own.name() == "raylet")
    assert raylet.environ()["RAY_USE_TLS"] == "1"
    assert raylet.environ()["CUDA_VISIBLE_DEVICES"] == "0"
    assert all(part in " ".join(raylet.cmdline()) for part in ("CPU,2", f"memory,{2400 << 20}"))
    slurm("scancel", "--batch", "--signal=USR1", job)  # as Slurm does ahead of the limit
    wait_for(lambda: describe(job)["JobState"] == "PENDING")
    assert status("run")["message"] == "Stopped by SIGTERM."
    end = f"--set=stop.generations={generations('run') + 3}"
    # A change made between two turns, which the requeued command must not undo.
    assert cli("resume", "run", "--finish", "--executor=inline", end).returncode == 0
    time.sleep(3)  # Slurm refuses a launch in the second in which it revoked the last one
    slurm("scontrol", "update", f"job={job}", "StartTime=now")
    wait_for(lambda: describe(job)["JobState"] in ("COMPLETED", "FAILED"), 200)
    assert (describe(job)["ExitCode"], describe(job)["Restarts"]) == ("0:0", "1"), Path(
        "log"
    ).read_text()
    cli("run", config, "--out", "inline", "--executor", "inline", end)
    assert history("run") == history("inline")
    assert not list(Path("/tmp").glob(f"evolve-{job}-*"))

    job = slurm(*script, "missing.toml", "other").strip()
    wait_for(lambda: describe(job)["JobState"] == "FAILED")
    assert describe(job)["ExitCode"] == "2:0"
