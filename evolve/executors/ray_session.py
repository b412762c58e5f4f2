"""The connection to Ray: a private one on this machine, a cluster, or the caller's own."""

import logging
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader, Config

from evolve.errors import InputError, RunFailed
from evolve.executors import janitor

log = logging.getLogger(__name__)

LONGEST_TEMP_ROOT = 24  # Ray's sockets lie 80 characters below it, and a socket's path holds 104


class RaySession:
    def __init__(self, address: str | None, local_cpus: int) -> None:
        self._local_cpus = local_cpus
        self._cleanup = ExitStack()
        if address and not ray.is_initialized():
            try:
                self._connect(address=address)
            except Exception as error:
                self.close()
                raise InputError(_explain_refusal(address, error)) from None

    def start(self) -> None:
        if not ray.is_initialized():
            log.info(f"Starting a private Ray with {self._local_cpus} CPUs.")
            try:
                self._start_private()
            except Exception as error:
                raise RunFailed(f"Ray did not start: {error}") from error

    def close(self) -> None:
        self._cleanup.close()

    def _start_private(self) -> None:
        """Loopback only, behind a token of its own, and contacting nothing."""
        root = tempfile.gettempdir()
        short_root = "/tmp" if len(root) > LONGEST_TEMP_ROOT and os.name == "posix" else root
        directory = tempfile.mkdtemp(prefix="evolve", dir=short_root)
        sweeper = [sys.executable, "-P", janitor.__file__, directory]
        self._cleanup.enter_context(
            subprocess.Popen(sweeper, stdin=subprocess.PIPE, start_new_session=True)
        )
        self._cleanup.callback(_reread_authentication)
        private = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self._cleanup.enter_context(patch.dict(os.environ, private))
        self._cleanup.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        _reread_authentication()
        # Ray would wait a second for each of its processes to end gracefully.
        self._cleanup.enter_context(
            patch.object(Node, "_kill_process_type", _at_once(Node._kill_process_type))
        )
        with (
            patch.dict(os.environ, {janitor.MARK: directory, "SPT_NOENV": "1"}),
            patch.object(Node, "start_api_server"),  # it probes cloud metadata addresses
            patch.object(Node, "start_monitor"),  # an autoscaler, which one machine has no use for
        ):
            self._connect(
                address="local",  # without this, Ray joins any cluster on the host
                num_cpus=self._local_cpus,
                include_dashboard=False,
                _temp_dir=directory,
            )

    def _connect(self, **options: Any) -> None:
        self._cleanup.callback(ray.shutdown)
        with (
            patch("ray._private.utils.set_sigterm_handler"),  # the driver's handler must stay
            # Under `uv run`, Ray would upload the working directory and build a second environment.
            patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ):
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def _reread_authentication() -> None:
    """Ray reads the mode and the token from the environment once in a process."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _at_once(kill: Any) -> Any:
    return lambda *arguments, **options: kill(*arguments, **{**options, "allow_graceful": False})


def _explain_refusal(address: str, error: Exception) -> str:
    if isinstance(error, ray.exceptions.AuthenticationError):
        return (
            f"The Ray cluster at {address} needs its token, and none or another was given. "
            "Set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH, as on its head."
        )
    return (
        f"Cannot join the Ray cluster at {address}: {str(error).strip()}\n"
        "Run evolve on one of the cluster's nodes, with the cluster's versions of Ray and Python."
    )
