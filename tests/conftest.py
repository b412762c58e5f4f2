import compileall
import os

import pytest
from hypothesis import settings
from matplotlib.figure import Figure

import evolve
from evolve.fitting.learner import STARTS
from tests.support import ROOT, SMALL

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ.pop("RAY_ADDRESS", None)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each of hundreds of processes would compile the package."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(ROOT / "evolve", quiet=1)


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def unrendered_pictures(request, monkeypatch):
    """Every run lays its pictures out. Rendering them is slow, so only some tests do that."""
    if request.path.name not in ("test_page.py", "test_output.py"):
        monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: file.write(b"unrendered"))


@pytest.fixture
def brief_fits(monkeypatch):
    """For tests that fit many times, and need no search to speak of."""
    monkeypatch.setattr("evolve.fitting.learner.STARTS", STARTS[:2])
    monkeypatch.setattr("evolve.fitting.table_task.TableTask.population", 2)


@pytest.fixture
def finished(tmp_path):
    """The directory of a small finished run."""
    return evolve.run(SMALL, tmp_path / "finished", executor="inline").directory
