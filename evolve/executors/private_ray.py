"""A Ray for one run: on loopback only, behind a token of its own, and contacting nothing.

Its head is this module, run as a program. It has its own session, so a Ctrl-C
reaches the driver alone, and its own process, so the caller's Ray settings cannot open it up.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import threading

from evolve.sandbox.janitor import Janitor

LONGEST_TEMP_ROOT = 24  # Ray's sockets lie 80 characters below it, and a socket's path holds 104


class PrivateRay:
    def __init__(self, cpus: int) -> None:
        self.environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        root = tempfile.gettempdir()
        short_root = "/tmp" if len(root) > LONGEST_TEMP_ROOT and os.name == "posix" else root
        self._janitor = Janitor(short_root)
        self._log = self._janitor.directory / "head.log"
        with self._log.open("wb") as log:
            self._head = self._janitor.start(
                [sys.executable, "-P", "-m", __name__, self._janitor.directory, str(cpus)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def wait_for_address(self) -> str:
        for line in self._head.stdout or ():
            if line.startswith("address "):
                return line.split()[1]
        raise ConnectionError(self._log.read_text(errors="replace")[-2000:])

    def close(self) -> None:
        with self._head:
            self._janitor.close()


def _serve(directory: str, cpus: str) -> None:
    from unittest.mock import patch

    import ray
    from ray._private.node import Node

    with (
        patch.object(Node, "start_api_server"),  # it probes cloud metadata addresses
        patch.object(Node, "start_monitor"),  # an autoscaler, which one machine has no use for
    ):
        ray.init(
            address="local",  # without this, Ray joins any cluster on the host
            num_cpus=int(cpus),
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=directory,
        )
    print("address", ray.get_runtime_context().gcs_address, flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
