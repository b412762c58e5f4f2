import re
import signal
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve.report.sample import HistorySample
from evolve.report.search_panels import diversity_panels, gene_panels
from evolve.store import sqlite
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun
from tests.report.browser import chromium, visit
from tests.support import (
    CONFIGS,
    PAPER,
    SMALL,
    cli,
    generations,
    plant,
    process,
    quick_fit,
    rows,
    status,
    wait_for,
    write_table,
)

MARKUP = '"><img src=x onerror=alert(1)></pre><script>alert(2)</script>{{ 7*7 }}$\\x$'
GENES = {
    MARKUP: evolve.Float(-5, 5),
    "rate": evolve.Float(1e-4, 1, log=True),
    "kind": evolve.Choice([MARKUP, None]),
    "order": evolve.Permutation(4),
    "pinned": 3,
}


def troubled(genes):
    if genes[MARKUP] > 2:
        raise ValueError(MARKUP)
    return {"value": genes[MARKUP] ** 2, "constraints": [genes["rate"] - 0.1], MARKUP: 1}


def stop_here(result):
    raise KeyboardInterrupt


def make_table():
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 60))
    table = write_table("t.csv", **{MARKUP: a, "b": b, "y": abs(a) + b**2})
    quick_fit(table, "--set=genes.modules=2", "--set=genes.units=2")


def make_series():
    u, y = plant(100)
    quick_fit(write_table("t.csv", u=u, y=y), "--series", "--set=problem.epochs=3")


def make_schedule():
    brief = {"problem.epochs": 30, "problem.fresh_starts": 2}
    evolve.run(CONFIGS / "schedule-published.toml", "run", overrides=brief)


def make_front():
    evolve.run(CONFIGS / "two-objectives.toml", "run", executor="inline")


def make_interrupted():
    with pytest.raises(KeyboardInterrupt):
        evolve.minimize(troubled, GENES, out="run", callback=stop_here)


def make_failed():
    with pytest.raises(evolve.RunFailed):
        evolve.minimize(lambda genes: troubled({MARKUP: 3}), GENES, out="run", population=12)


# How to make each kind of run, and what its page must say or picture.
KINDS = {
    "paper": (lambda: evolve.run(SMALL, "run"), ["test RMSE", "Gates", "against t3_5"]),
    "table": (make_table, ["Residuals", "Effect of", "Diversity", MARKUP]),
    "series": (make_series, ["Free runs", "one_step_rmse", "y (lags"]),
    "schedule": (make_schedule, ["Rate by epoch", "fixed rate, tuned"]),
    "front": (make_front, ["Pareto front", "against alloy"]),
    "failures": (
        lambda: evolve.minimize(troubled, GENES, out="run", evaluations=200),
        [f"ValueError: {MARKUP}", "Traceback", f"against {MARKUP}", "process"],
    ),
    "interrupted": (make_interrupted, ["Best so far", "evolve resume run"]),
    "failed": (make_failed, ["Every individual of the first generation failed", MARKUP]),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def shown(browser):
    """The page's text, and that of its pictures, once it has proved sound at both widths."""
    for width in (1280, 390):
        assert visit(browser, Path("run/report.html"), width) == []
        assert browser.get_log("browser") == []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.execute_script("return document.scripts.length") == 0
        assert browser.execute_script("return [...document.images].every(i => i.naturalWidth)")
    script = "return document.body.textContent + [...document.images].map(i => i.alt)"
    return browser.execute_script(script)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_page_opens_offline_and_keeps_text_as_text(browser, kind):
    make, expected = KINDS[kind]
    make()
    assert cli("report", "run").stdout == "run/report.html\n"
    text, found = shown(browser), status("run")
    assert [words for words in (*expected, found["state"]) if words not in text] == []
    assert not found["best"] or f"{found['best']['value']:.6g}" in text


def test_watching_follows_a_run_through_a_kill_to_its_end(browser):
    def page():
        return (
            Path("run/report.html").read_text("utf-8") if Path("run/report.html").exists() else ""
        )

    tiny = "problem.modules=1", "problem.units=1", "problem.epochs=9000", "stop.generations=9999"
    with process(
        "run", PAPER, "--out=run", "--executor=inline", *(f"--set={s}" for s in tiny)
    ) as run:
        wait_for(lambda: generations("run"))
        with process("report", "run", "--watch") as watcher:
            wait_for(lambda: "<title>run: running" in page())
            assert "Best so far" in shown(browser) and "refresh" in page()
            run.kill()
            wait_for(lambda: "<title>run: interrupted" in page())
            cli("resume", "run", "--finish")
            assert watcher.wait(60) == 0
    assert "<title>run: finished" in page() and "refresh" not in page()


def test_a_watcher_ends_quietly_on_ctrl_c():
    make_interrupted()
    with process("report", "run", "--watch") as watcher:
        watcher.stdout.readline()
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(30) == 130 and "Traceback" not in watcher.stderr.read()


def test_the_sample_agrees_with_the_history_across_pages(monkeypatch):
    monkeypatch.setattr(sqlite, "PAGE_BYTES", 5000)
    genes = {"x": evolve.Int(0, 999), "y": evolve.Int(0, 999), "k": evolve.Choice(["a", "b"])}
    evolve.minimize(lambda g: g["x"] + g["y"] / 1000, genes, out="run", evaluations=2500)
    history, listed = StoredRun(DirectoryStore("run")), rows("run", timings=True)
    sample = HistorySample(history)
    assert len({tuple(row) for row, _ in sample.individuals}) == 2000
    assert all(outcome["values"][0] == x + y / 1000 for (x, y, _), outcome in sample.individuals)
    (shift,) = sample.worker_times.values()
    assert shift.evaluations == 2500
    assert shift.busy == pytest.approx(sum(float(row["seconds"] or 0) for row in listed), rel=1e-3)
    spread = diversity_panels(sample)[0]["series"][0]["y"]
    assert spread[0] > 0.5 > 2 * min(spread)
    assert gene_panels(history, sample)[0]["series"][-1]["x"] == [0]


def test_the_pictures_of_an_earlier_winner_are_left_out():
    evolve.run(SMALL | {"stop": {"generations": 1}}, "run")
    with process("resume", "run", "--set=stop.generations=99999", "--executor=inline"):
        wait_for(lambda: "test_rmse" not in status("run")["metrics"])
    cli("report", "run")
    assert not re.search("Residuals|test RMSE", Path("run/report.html").read_text("utf-8"))
