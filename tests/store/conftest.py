import shutil

import pytest

from tests.s3_server import s3_server


@pytest.fixture(scope="session")
def server():
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    with s3_server() as started:
        yield started


@pytest.fixture
def s3(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server
