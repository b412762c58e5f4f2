"""SeaweedFS as a real S3 server on loopback. The client gets its endpoint and its keys."""

import json
import secrets
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support import wait_for

PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in sockets]


@contextmanager
def s3_server():
    """Yields its process, the client's environment, and a maker of unused URLs."""
    ports, key = dict(zip(PORTS, free_ports(len(PORTS)), strict=True)), secrets.token_hex(8)
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_REGION": "us-east-1",
    }
    credentials = [{"accessKey": "tester", "secretKey": key}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = ["weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=500", "-volume.minFreeSpace=0"]
        command += ["-master.raftHashicorp", "-master.electionTimeout=1s"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        client = S3Store(
            "runs",
            endpoint=environment["AWS_ENDPOINT_URL"],
            access_key_id="tester",
            secret_access_key=key,
            client_options={"allow_http": True, "timeout": "3s"},
        )

        def is_ready():
            """The S3 port opens some time before it can store anything."""
            with suppress(OSError, BaseError):
                filer = f"http://127.0.0.1:{ports['filer.port']}/buckets/runs/first/file"
                urllib.request.urlopen(
                    urllib.request.Request(filer, bytes(3 << 20), method="PUT")
                ).close()
                client.put("ready", bytes(3 << 20))
                return True

        with subprocess.Popen(command, cwd=folder, **quiet) as server:
            try:
                wait_for(is_ready)
                yield SimpleNamespace(
                    process=server,
                    environment=environment,
                    new_url=lambda: f"s3://runs/{secrets.token_hex(4)}",
                )
            finally:
                server.kill()
