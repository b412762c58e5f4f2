import pytest

from tests.cluster.namespaces import Cluster, why_unavailable, write_project


@pytest.fixture
def config(tmp_path):
    return write_project(tmp_path / "project")


@pytest.fixture
def cluster(config):
    if reason := why_unavailable():
        pytest.skip(reason)
    with Cluster(hidden=config.parent) as cluster:
        yield cluster
