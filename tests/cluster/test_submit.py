import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cluster.namespaces import HEAD, RAY
from tests.support import cli, generations, history, status, wait_for

URL = "http://127.0.0.1:8265"


@pytest.mark.parametrize("out", ["runs/a", "/tmp/ray/session_latest/a"])
def test_an_out_that_would_vanish_is_refused(config, out):
    done = cli("submit", config, "--address", URL, "--out", out)
    assert done.returncode == 2 and "would vanish with the job" in done.stderr


@pytest.mark.skipif(not find_spec("aiohttp_cors"), reason='needs the extra "cluster"')
def test_a_job_is_submitted_stopped_and_continued_and_a_wrong_token_is_refused(cluster, config):
    def submit(*options, **env):
        command = "submit", config, "--address", URL, "--out", Path("run").resolve(), *options
        with cluster.driver(*command, env=env) as client:
            return *client.communicate(timeout=120), client.returncode

    cluster.start(HEAD, "--include-dashboard=true")
    cluster.start(2, cpus=2)
    _, stderr, code = submit(RAY_AUTH_TOKEN="0" * 64)
    assert code == 2 and "refused the token" in stderr and "Traceback" not in stderr
    _, stderr, code = submit()
    assert code == 0, stderr
    wait_for(lambda: generations("run") > 1)
    stop = stderr.rpartition("Stop it:")[2].split()
    subprocess.run([*cluster.inside(HEAD), RAY, *stop[1:]], env=cluster.environment, check=True)
    assert wait_for(lambda: status("run")["message"]) == "Stopped by SIGTERM."
    end = f"--set=stop.generations={generations('run') + 2}"
    assert submit(end)[2] == 0
    wait_for(lambda: status("run")["state"] == "finished")
    cli("run", config, "--out", "inline", "--executor", "inline", end)
    assert history("run") == history("inline") and status("run")["failures"] == 0
