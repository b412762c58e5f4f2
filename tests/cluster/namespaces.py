"""A real Ray cluster on one machine: each node in a network namespace, with no route out."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import process, wait_for

HEAD = 1
RAY = Path(sys.executable).with_name("ray")


def why_unavailable():
    if not shutil.which("ip") or os.geteuid() != 0:
        return "the test cluster needs root and iproute2, for its network namespaces"
    return None


def ip(*words):
    return subprocess.run(
        ["ip", *map(str, words)], check=True, capture_output=True, text=True
    ).stdout


class Cluster(ExitStack):
    """Nodes are numbered from the head, which has no CPUs. They use TLS, and don't see `hidden`."""

    def __init__(self, hidden):
        super().__init__()
        self._hidden, self._name, self._linked = hidden, f"ev{secrets.token_hex(3)}", set()
        # Ray looks through all processes for a head at its address, so each cluster has its own.
        self._subnet = f"10.{secrets.randbelow(256)}.{secrets.randbelow(256)}"
        self.address = f"{self.host(HEAD)}:6379"
        self.environment = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_timeout_ms": "3000",  # as in cluster/
            "RAY_gcs_rpc_server_reconnect_timeout_s": "5",  # till a headless driver ends
            "PATH": f"{RAY.parent}:{os.environ['PATH']}",
        }
        self._temporary = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        self.environment |= self._certificate()
        self._switch = self._add_namespace("switch")
        ip("-n", self._switch, "link", "add", "bridge", "up", "type", "bridge")

    def _certificate(self):
        key, certificate = (f"{self._temporary}/{name}.pem" for name in ("key", "certificate"))
        names = ",".join(
            ["DNS:localhost", "IP:127.0.0.1", *(f"IP:{self.host(n)}" for n in range(1, 60))]
        )
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        command += ["-addext", f"subjectAltName={names}", "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        files = {"SERVER_KEY": key, "SERVER_CERT": certificate, "CA_CERT": certificate}
        return {"RAY_USE_TLS": "1"} | {f"RAY_TLS_{name}": file for name, file in files.items()}

    def host(self, node):
        return f"{self._subnet}.{node}"

    def inside(self, node):
        return "ip", "netns", "exec", f"{self._name}-{node}"

    def start(self, node, *options, cpus=1, env=None):
        if node not in self._linked:
            self.link(node)
        role = [f"--address={self.address}", f"--num-cpus={cpus}"]
        if node == HEAD:
            role = ["--head", "--num-cpus=0", *(options or ["--include-dashboard=false"])]
        role += [f"--node-ip-address={self.host(node)}", "--object-store-memory=100000000"]
        role += [f"--temp-dir={self._temporary}/{node}"]
        hiding = "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self._hidden
        with Path(self._temporary, f"{node}.log").open("w+") as log:
            code = subprocess.call(
                [*self.inside(node), *hiding, RAY, "start", *role],
                env=os.environ | self.environment | (env or {}),
                cwd="/",
                stdout=log,
                stderr=log,
            )
            log.seek(0)
            assert code == 0, log.read()

    @contextmanager
    def driver(self, *arguments, **options):
        """`evolve`, on the head, where it alone can see the hidden files."""
        env = self.environment | {"RAY_ADDRESS": self.address} | options.pop("env", {})
        with process(*arguments, prefix=self.inside(HEAD), env=env, **options) as started:
            yield started

    def processes(self, node):
        found = []
        for pid in ip("netns", "pids", f"{self._name}-{node}").split():
            with suppress(psutil.Error):
                found.append(psutil.Process(int(pid)))
        return found

    def workers(self, node):
        found = []
        for member in self.processes(node):
            with suppress(psutil.Error, IndexError):
                if member.cmdline()[0].startswith("ray::") and "Agent" not in member.cmdline()[0]:
                    found.append(member)
        return found

    def kill(self, node, sparing=None):
        def sweep():
            doomed = [member for member in self.processes(node) if member.pid != sparing]
            for member in doomed:
                with suppress(psutil.Error):
                    member.send_signal(signal.SIGKILL)
            return not doomed

        wait_for(sweep)

    def set_link(self, node, state):
        ip("-n", self._switch, "link", "set", f"port{node}", state)

    def _add_namespace(self, suffix):
        name = f"{self._name}-{suffix}"
        ip("netns", "add", name)
        self.callback(ip, "netns", "delete", name)
        return name

    def link(self, node):
        name = self._add_namespace(node)
        self.callback(self.kill, node)
        self._linked.add(node)
        ip(
            "-n",
            self._switch,
            "link",
            "add",
            f"port{node}",
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            name,
        )
        ip("-n", self._switch, "link", "set", f"port{node}", "master", "bridge", "up")
        ip("-n", name, "address", "add", f"{self.host(node)}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            ip("-n", name, "link", "set", device, "up")


def write_project(folder, population=12):
    """An objective that needs a sibling module and a listed file."""
    files = {
        "sim.py": """
import os, time
def drag(genes, seed):
    from shapes import bowl
    if "RAY_RAYLET_PID" in os.environ:
        assert not os.path.exists("secret.txt"), "a file that was not named has been sent"
        time.sleep(0.05 + seed % 100 / 1000)
    return bowl(genes) + float(open("offset.txt").read())
""",
        "shapes.py": "def bowl(g):\n    return (g['x'] - 1) ** 2 + abs(g['n'] - 7)\n",
        "offset.txt": "0.25",
        "secret.txt": "",
        "search.toml": f"""
[problem]
kind = "function"
objective = "sim.py:drag"
files = ["offset.txt"]
[genes]
x = {{ type = "float", low = -5, high = 5 }}
n = {{ type = "int", low = 0, high = 99 }}
[ga]
overlap = 1
population = {population}
[stop]
generations = 1000000
""",
    }
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "search.toml"
