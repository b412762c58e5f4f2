"""A run as one HTML page, with no script and nothing to fetch."""

import base64
import time
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.figures import Panel
from evolve.report.importances import importances
from evolve.report.plots import CARD, MAX_PANELS, SMALL_CARD, render
from evolve.report.sample import HistorySample
from evolve.report.search_panels import (
    MAX_GENE_PANELS,
    curve_panels,
    diversity_panels,
    fitness_panel,
    gene_panels,
    importance_panels,
    result_figures,
)
from evolve.report.summary import counts, front_table, short
from evolve.store.base import REPORT_FILE, RunStore
from evolve.store.run import StoredRun, continuation

WATCH_SECONDS = 2
IDLE_SHARE = 4  # a watcher rests this many times as long as it works, to leave the CPU to the run
HEADLINES = {
    "test_rmse": "test RMSE",
    "linear_rmse": "test RMSE of a linear fit",
    "parameters": "parameters",
}


def write_report(store: RunStore, is_watched: bool = False) -> StoredRun:
    run = StoredRun(store)
    page = _page(run, is_watched and not _has_ended(run))
    store.write_files({REPORT_FILE: page.encode(errors="replace")})
    return run


def watch(shown: StoredRun) -> None:
    """Until the run finishes or fails. An interrupted one may well be resumed."""
    rest: float = WATCH_SECONDS
    while not _has_ended(shown):
        time.sleep(rest)
        if StoredRun(shown.store).as_json() != shown.as_json():
            started = time.monotonic()
            shown = write_report(shown.store, is_watched=True)
            rest = max(WATCH_SECONDS, IDLE_SHARE * (time.monotonic() - started))


def _has_ended(run: StoredRun) -> bool:
    return run.state in ("finished", "failed")


def _page(run: StoredRun, reloads: bool) -> str:
    sample, figures = HistorySample(run), result_figures(run)
    workers = StoredRun(run.store).workers  # with any that joined while the history was read
    return (
        _environment()
        .get_template("page.html.jinja")
        .render(
            name=Path(run.store.name).resolve().name,
            now=datetime.now().astimezone(),
            reload_seconds=2 * WATCH_SECONDS if reloads else None,
            run=run,
            counts=counts(run.totals),
            command=continuation(run.store),
            headlines=HEADLINES,
            table=run.table or front_table(run),
            result=[panel for panels in figures.values() for panel in panels[:MAX_PANELS]],
            progress=_progress_panels(run, sample) + diversity_panels(sample)
            if run.totals.best
            else [],
            importances=importance_panels(importances(run, sample)),
            genes=gene_panels(run, sample),
            most_genes=MAX_GENE_PANELS,
            sample=sample,
            workers=[
                (workers[number], spent) for number, spent in sorted(sample.worker_times.items())
            ],
        )
    )


def notebook_view(run: StoredRun) -> str:
    """The result as a table, with its main pictures."""
    sample = HistorySample(run)
    panels = [own[0] for own in result_figures(run).values() if own]
    panels += _progress_panels(run, sample) + importance_panels(importances(run, sample))
    template = _environment().get_template("notebook.html.jinja")
    return template.render(
        run=run, counts=counts(run.totals), panels=panels, front=front_table(run)
    )


def _progress_panels(run: StoredRun, sample: HistorySample) -> list[Panel]:
    return [fitness_panel(run), *curve_panels(run, sample)]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evolve.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short, "picture": _picture, "count": "{:,}".format}
    return environment


def _picture(panel: Panel, is_small: bool) -> str:
    png = render([panel], SMALL_CARD if is_small else CARD)
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
