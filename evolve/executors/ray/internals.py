"""Every use of Ray's private API. tests/executors/test_privacy.py checks that it still works.

Run as a program, this module is the head of a private Ray.
"""

import logging
import re
import sys
import threading
import warnings
from contextlib import AbstractContextManager, suppress
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import ray_constants


def was_started_here() -> bool:
    """Whether the Ray that this process is connected to is one that it started itself."""
    return ray._private.worker._global_node.is_head()  # type: ignore[attr-defined]


def is_client() -> bool:
    """Whether this process is connected through ray://."""
    return ray._private.worker._global_node is None


def reread_settings() -> None:
    """Ray reads its settings and its token from the environment once in a process."""
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def loopback_only() -> AbstractContextManager[Any]:
    return patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def connect(address: str, runtime_env: dict[str, Any] | None) -> None:
    with (
        # Ray would take SIGTERM over, both in Python and in its native code.
        patch("ray._private.utils.set_sigterm_handler"),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        # Under `uv run`, Ray would upload the working directory and build a second environment.
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        warnings.catch_warnings(action="ignore", category=FutureWarning),  # tips for its own users
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env=runtime_env)


def _check_privacy() -> None:
    """Another version of Ray may ignore the settings that keep it private."""
    for member in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            hosts = {c.laddr.ip for c in member.net_connections() if c.status == psutil.CONN_LISTEN}
            if exposed := {
                host for host in hosts if not re.fullmatch(r"(::ffff:)?127\..*|::1", host)
            }:
                sys.exit(f"Ray {ray.__version__} listens on {min(exposed)}, so it is not private.")


def _serve_as_head(directory: str, cpus: str) -> None:
    from ray._private.node import Node

    with (
        patch.object(Node, "start_api_server"),  # it probes cloud metadata addresses
        patch.object(Node, "start_log_monitor"),  # output reaches the driver by the relay
        patch.object(Node, "start_monitor"),  # an autoscaler, which one machine has no use for
    ):
        ray.init(
            address="local",  # without this, Ray joins any cluster on the host
            num_cpus=int(cpus),
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=directory,
        )
    _check_privacy()
    print("address", ray.get_runtime_context().gcs_address, flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    _serve_as_head(*sys.argv[1:])
