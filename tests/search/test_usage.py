import logging

import pytest

from evolve.ga.results import Totals
from evolve.report.progress import Progress
from evolve.search import listeners


@pytest.mark.parametrize(
    ("population", "busy", "seconds", "advice"),
    [
        (64, 0.95, 10, "16 workers were 95% busy."),
        (64, 0.6, 10, "With ga.overlap = 1"),
        (4, 0.25, 10, "ga.population = 16, or ga.overlap = 3"),
        (64, 0.3, 0.02, "need a larger ga.population"),
    ],
)
def test_the_advice_names_what_would_help(monkeypatch, caplog, population, busy, seconds, advice):
    clock = [1.0]
    monkeypatch.setattr(listeners.time, "monotonic", lambda: clock[0])
    watched = listeners.WorkerUsage(lanes=1, overlap=0)
    with caplog.at_level(logging.WARNING):
        for done in range(500):
            clock[0] += seconds
            watched(
                Progress(Totals(done), 0, None, done, population, 16, done * 16 * busy * seconds)
            )
    assert advice in watched.advice()
    assert caplog.text.count("Only 4 of 16 workers") == (population == 4)
