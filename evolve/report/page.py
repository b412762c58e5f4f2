"""A run as one HTML page, with no script and nothing to fetch."""

import base64
import time
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.figures import Panel
from evolve.report.census import Census
from evolve.report.plots import CARD, MAX_PANELS, SMALL_CARD, render
from evolve.report.search_panels import (
    MAX_GENE_PANELS,
    diversity_panels,
    fitness_panel,
    gene_panels,
    result_figures,
)
from evolve.report.summary import counts, front_table, short
from evolve.store.files import REPORT_NAME, write_whole
from evolve.store.history import History
from evolve.store.status import Status, continuation, read_status

WATCH_SECONDS = 2
IDLE_SHARE = 4  # a watcher rests this many times as long as it works, to leave the CPU to the run
HEADLINES = {
    "test_rmse": "test RMSE",
    "linear_rmse": "test RMSE of a linear fit",
    "parameters": "parameters",
}


def write_report(directory: Path, is_watched: bool = False) -> Status:
    status = read_status(directory)
    page = _page(directory, status, is_watched and not _has_ended(status))
    write_whole(directory / REPORT_NAME, page.encode(errors="replace"))
    return status


def watch(directory: Path, shown: Status) -> None:
    """Until the run finishes or fails. An interrupted one may well be resumed."""
    rest: float = WATCH_SECONDS
    while not _has_ended(shown):
        time.sleep(rest)
        if read_status(directory) != shown:
            started = time.monotonic()
            shown = write_report(directory, is_watched=True)
            rest = max(WATCH_SECONDS, IDLE_SHARE * (time.monotonic() - started))


def _has_ended(status: Status) -> bool:
    return status.state in ("finished", "failed")


def _page(directory: Path, status: Status, reloads: bool) -> str:
    history = History(directory)
    census, workers = Census(history), history.workers()
    figures = result_figures(history)
    if not status.has_product:  # any others are of an earlier winner
        figures = {name: panels for name, panels in figures.items() if name == "front"}
    environment = Environment(
        loader=PackageLoader("evolve.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short, "picture": _picture, "count": "{:,}".format}
    return environment.get_template("page.html.jinja").render(
        name=directory.resolve().name,
        now=datetime.now().astimezone(),
        reload_seconds=2 * WATCH_SECONDS * reloads,
        status=status,
        counts=counts(status.tally),
        command=continuation(directory),
        headlines=HEADLINES,
        table=status.table or front_table(status),
        result=[panel for panels in figures.values() for panel in panels[:MAX_PANELS]],
        progress=[fitness_panel(history), *diversity_panels(census)] if history.tally.best else [],
        genes=gene_panels(history, census),
        most_genes=MAX_GENE_PANELS,
        census=census,
        shifts=[(workers[number], shift) for number, shift in sorted(census.shifts.items())],
    )


def _picture(panel: Panel, is_small: bool) -> str:
    png = render([panel], SMALL_CARD if is_small else CARD)
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
