"""The driver's connection to Ray: a private one, a cluster, or one that the caller already has."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from evolve.errors import InputError, RunFailed
from evolve.executors.environment import variables
from evolve.executors.private_ray import PrivateRay

log = logging.getLogger(__name__)

# Disconnecting takes a moment, or for ever if Ray's own processes have been stopped.
DISCONNECT_SECONDS = 20.0
HURRIED_DISCONNECT_SECONDS = 0.7
# Without these, a task on a node whose link is cut hangs for six minutes. Workers need them too,
# or they take the pings for abuse and drop any task that lasts a minute.
KEEPALIVE = {
    "RAY_grpc_client_keepalive_time_ms": "10000",
    "RAY_grpc_client_keepalive_timeout_ms": "10000",
}


@contextmanager
def ray_session(address: str | None, local_cpus: int) -> Iterator[bool]:
    """Yields whether it is a cluster, whose nodes may come and go and need the user's files."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        was_started_here = sys.modules["ray"]._private.worker._global_node.is_head()
        yield not was_started_here
        return
    with ExitStack() as cleanup:
        refusal, is_cluster = InputError if address else RunFailed, bool(address)
        try:
            address = address or _start_private(local_cpus, cleanup)
        except OSError as error:
            raise RunFailed(f"Ray did not start: {error}") from None
        debugger = "PYTHONBREAKPOINT"  # Ray points it at its own, for good
        cleanup.enter_context(variables({debugger: os.environ.get(debugger, "")}))
        if is_cluster:
            cleanup.enter_context(variables(KEEPALIVE))
            _reread_settings()
        cleanup.callback(_disconnect)
        try:
            _connect(address, {"env_vars": KEEPALIVE} if is_cluster else None)
        except Exception as error:
            raise refusal(_explain(address, error)) from None
        yield is_cluster


def _start_private(cpus: int, cleanup: ExitStack) -> str:
    log.info(f"Starting a private Ray with {cpus} CPU{'s' * (cpus > 1)}.")
    private = PrivateRay(cpus)
    cleanup.callback(private.close)
    from unittest.mock import patch

    from ray._private import ray_constants  # slow, so it is done while the head starts

    cleanup.callback(_reread_settings)
    cleanup.enter_context(variables(private.environment))
    _reread_settings()
    cleanup.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    return private.wait_for_address()


def _reread_settings() -> None:
    """Ray reads its settings and its token from the environment once in a process."""
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _connect(address: str, runtime_env: dict[str, Any] | None) -> None:
    from unittest.mock import patch

    import ray
    from ray._private import ray_constants

    with (
        # Ray would take SIGTERM over, both in Python and in its native code.
        patch("ray._private.utils.set_sigterm_handler"),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        # Under `uv run`, Ray would upload the working directory and build a second environment.
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        ray.init(
            address,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env=runtime_env,
        )


def _disconnect() -> None:
    import ray

    thread = threading.Thread(target=ray.shutdown, daemon=True)
    thread.start()
    thread.join(HURRIED_DISCONNECT_SECONDS if sys.exception() else DISCONNECT_SECONDS)


def _explain(address: str, error: Exception) -> str:
    from ray.exceptions import AuthenticationError

    if isinstance(error, AuthenticationError):
        return (
            f"The Ray cluster at {address} needs its token, and none or another was given. "
            "Set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH, as on its head."
        )
    return (
        f"Cannot join the Ray cluster at {address}: {str(error).strip()}\n"
        "Run evolve on one of the cluster's nodes, with the cluster's versions of Ray and Python."
    )
