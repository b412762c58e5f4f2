"""A quick check of a cluster's address. Ray itself retries a wrong one for minutes."""

import socket
from urllib.parse import urlsplit

from evolve.errors import InputError

TIMEOUT_SECONDS = 3
# Ray's head speaks gRPC, so it answers an HTTP/2 greeting with a frame of type SETTINGS.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS_FRAME = b"\x04"
MEND = "Give HOST:PORT as `ray start --head` printed it; the port is usually 6379."


def check_address(address: str) -> None:
    if address == "auto":  # Ray's word for the cluster that this host belongs to
        return
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname or not parts.port:
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), TIMEOUT_SECONDS) as head:
            head.sendall(HTTP2_GREETING)
            reply = head.recv(9)
    except ValueError:
        raise InputError(f"{address!r} is not the address of a Ray head. {MEND}") from None
    except OSError as error:
        reason = error.strerror or "it did not answer"
        raise InputError(f"Cannot reach a Ray head at {address}: {reason}. {MEND}") from None
    if reply[3:4] != SETTINGS_FRAME:
        raise InputError(f"What answers at {address} is not a Ray head. {MEND}")
