"""A local Ray listens on loopback only, behind a token, and contacts nothing."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import PAPER, complete, descendants, generations, process, wait_for

ON_RAY = "run", PAPER, "--out", "run", "--executor", "ray", "--set"


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_it_listens_on_loopback_only_and_wants_its_token():
    with process(*ON_RAY, "stop.generations=1000000") as driver:
        wait_for(lambda: generations("run"))
        family = [psutil.Process(driver.pid), *descendants(driver)]
        listening = [
            (member.name(), connection.laddr)
            for member in family
            for connection in member.net_connections()
            if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
        ]
        assert len(listening) >= 4 and all(is_loopback(address.ip) for _, address in listening)
        head = next(f"127.0.0.1:{at.port}" for name, at in listening if name == "gcs_server")
        stranger = complete(
            "run", "--out", "other", "--address", head, env={"RAY_AUTH_TOKEN": "a" * 64}
        )
        assert stranger.returncode == 2 and "token" in stranger.stderr
        assert not Path("other").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_it_attempts_no_outside_connection(tmp_path):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    tracer = "strace", "-f", "--seccomp-bpf", "-e", calls, "-o", "trace"
    done = complete(*ON_RAY, "stop.generations=100", prefix=tracer, env={"HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    pattern = r'port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    targets = set(re.findall(pattern, Path("trace").read_text()))
    assert len(targets) >= 4
    assert [(port, host) for port, host in targets if port == "53" or not is_loopback(host)] == []
    assert not (tmp_path / ".ray").exists()


def test_it_works_twice_in_a_process_that_imported_ray_and_restores_the_environment():
    program = """
import os, psutil, ray, evolve
from evolve.executors.ray.executor import RayExecutor
close = RayExecutor.close
def checked_close(session):
    for member in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        if member.status() != "zombie":
            hosts = {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
            assert all(host.endswith("127.0.0.1") for host in hosts), hosts
    close(session)
RayExecutor.close = checked_close
before = dict(os.environ)
for _ in range(2):
    evolve.run(overrides={"stop.evaluations": 1}, executor="ray", workers=1)
    assert not ray.is_initialized()
    assert dict(os.environ) == before, os.environ.items() ^ before.items()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=os.environ
    )
    assert done.returncode == 0, done.stderr
