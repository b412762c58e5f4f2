"""Every use of Ray's private API. tests/executors/test_privacy.py checks that it still works.

Run as a program, this module is the head of a private Ray.
"""

import logging
import sys
import threading
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants

# A streaming task waits while the driver has this many of its items still to read.
STREAMING_OPTIONS: dict[str, Any] = {"_generator_backpressure_num_objects": 8}


def was_started_here() -> bool:
    """Whether the Ray that this process is connected to is one that it started itself."""
    return ray._private.worker._global_node.is_head()  # type: ignore[attr-defined]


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
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env=runtime_env)


def _serve_as_head(directory: str, cpus: str) -> None:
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
    _serve_as_head(*sys.argv[1:])
