"""The driver's connection to Ray: a private one, a cluster, or one that the caller already has."""

import logging
import os
import secrets
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from evolve.errors import InputError, RunFailed
from evolve.sandbox.environment import variables
from evolve.sandbox.janitor import Janitor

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
ANSWER_SECONDS = 3
# Ray's head speaks gRPC, so it answers an HTTP/2 greeting with a frame of type SETTINGS.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS_FRAME = b"\x04"
TLS_FILES = "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT"
ADDRESS_ADVICE = "Give HOST:PORT as `ray start --head` printed it; the port is usually 6379."
LONGEST_TEMP_ROOT = 24  # Ray's sockets lie 80 characters below it, and a socket's path holds 104


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_session(address: str | None, local_cpus: int) -> Iterator[bool]:
    """Yields whether it is a cluster, whose nodes may come and go and need the user's files."""
    if is_connected():
        from evolve.executors.ray import internals

        if internals.is_client():
            raise InputError(
                "This process is connected to Ray through ray://, which cannot carry a search. "
                "Run it on one of the cluster's nodes, or send it with `evolve submit`."
            )
        yield not internals.was_started_here()
        return
    with ExitStack() as cleanup:
        is_cluster = bool(address)
        try:
            address = address or _start_private(local_cpus, cleanup)
        except OSError as error:
            raise RunFailed(f"Ray did not start: {error}") from None
        from evolve.executors.ray import internals

        debugger = "PYTHONBREAKPOINT"  # Ray points it at its own, for good
        cleanup.enter_context(variables({debugger: os.environ.get(debugger, "")}))
        if is_cluster:
            cleanup.enter_context(variables(KEEPALIVE))
            internals.reread_settings()
        cleanup.callback(_disconnect)
        try:
            internals.connect(address, {"env_vars": KEEPALIVE} if is_cluster else None)
        except Exception as error:
            raise (InputError if is_cluster else RunFailed)(_explain(address, error)) from None
        yield is_cluster


def check_address(address: str) -> None:
    """A quick check, since Ray itself retries a wrong address for minutes."""
    if address == "auto":  # Ray's word for the cluster that this host belongs to
        return
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname or not parts.port:
            raise ValueError(address)
        plain = socket.create_connection((parts.hostname, parts.port), ANSWER_SECONDS)
        with plain, _secured(plain, parts.hostname) as head:
            head.sendall(HTTP2_GREETING)
            reply = head.recv(9)
    except InputError:
        raise
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", None) or error.reason
        raise InputError(
            f"TLS with {address} failed: {reason}. Set RAY_USE_TLS and RAY_TLS_* as on the head."
        ) from None
    except ValueError:
        raise InputError(
            f"{address!r} is not the address of a Ray head. {ADDRESS_ADVICE}"
        ) from None
    except OSError as error:
        reason = error.strerror or "it did not answer"
        raise InputError(
            f"Cannot reach a Ray head at {address}: {reason}. {ADDRESS_ADVICE}"
        ) from None
    if reply[3:4] != SETTINGS_FRAME:
        raise InputError(
            f"What answers at {address} is not a Ray head, or one that wants RAY_USE_TLS. "
            f"{ADDRESS_ADVICE}"
        )


def _secured(plain: socket.socket, host: str) -> socket.socket:
    """With RAY_USE_TLS, each side of a connection shows a certificate."""
    if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
        return plain
    files = [os.environ.get(name, "") for name in TLS_FILES]
    for name, file in zip(TLS_FILES, files, strict=True):
        if not Path(file).is_file():
            raise InputError(f"RAY_USE_TLS is set, so {name} must name a file.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(files[2])
    context.load_cert_chain(*files[:2])
    context.set_alpn_protocols(["h2"])
    return context.wrap_socket(plain, server_hostname=host)


class PrivateRay:
    """A Ray for one run: on loopback only, behind a token of its own, and contacting nothing.

    Its head has a session of its own, so that a Ctrl-C reaches the driver alone, and a process of
    its own, so that the caller's Ray settings cannot open it up.
    """

    def __init__(self, cpus: int) -> None:
        self.environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_USE_TLS": "0",  # a cluster's certificate would not name this machine
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        root = tempfile.gettempdir()
        short_root = "/tmp" if len(root) > LONGEST_TEMP_ROOT and os.name == "posix" else root
        self._janitor = Janitor(short_root)
        self._log = self._janitor.directory / "head.log"
        program = [sys.executable, "-P", "-m", "evolve.executors.ray.internals"]
        with self._log.open("wb") as log:
            self._head = self._janitor.start(
                [*program, self._janitor.directory, str(cpus)],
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


def _start_private(cpus: int, cleanup: ExitStack) -> str:
    log.info(f"Starting a private Ray with {cpus} {'CPU' if cpus == 1 else 'CPUs'}.")
    private = PrivateRay(cpus)
    cleanup.callback(private.close)
    from evolve.executors.ray import internals  # slow, so it is done while the head starts

    cleanup.callback(internals.reread_settings)
    cleanup.enter_context(variables(private.environment))
    internals.reread_settings()
    cleanup.enter_context(internals.loopback_only())
    return private.wait_for_address()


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
