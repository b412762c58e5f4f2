"""A run's history as CSV."""

from datetime import UTC, datetime
from itertools import groupby
from typing import Any, TextIO

import numpy as np

from evolve.evaluation import Worker
from evolve.ga.results import Note, Status
from evolve.report.csv_text import number_cells, number_rows, text_cell, write_columns, write_header
from evolve.report.history import column_names, columns_of, shown_pages
from evolve.store.run import Page, StoredRun

TIMING_COLUMNS = ["started", "seconds", "host", "pid", "cause"]


def write_history(output: TextIO, run: StoredRun, timings: bool) -> None:
    """The columns after the genes appear only in a run that has them."""
    write_header(output, column_names(run, TIMING_COLUMNS if timings else ()))
    genes, metrics = run.space.plain_genes.values(), run.totals.metric_names
    for shown in shown_pages(run):
        if not len(outcomes := shown.page.outcomes):
            continue
        columns = columns_of(run, shown)
        writers: list[Any] = [number_cells, number_cells, list, number_cells]
        writers += [_option_cells if gene.names else number_cells for gene in genes]
        writers += [number_cells] * (len(columns) - len(writers) - len(metrics))
        writers += [_metric_cells] * len(metrics)
        cells, pairs = [], zip(writers, columns, strict=True)
        for are_arrays, group in groupby(pairs, lambda pair: isinstance(pair[1], np.ndarray)):
            if are_arrays:  # neighbouring float genes, which are several times quicker together
                cells.append(number_rows(np.transpose([column for _, column in group])))
            else:
                cells += [write(column) for write, column in group]
        if timings:
            is_known = outcomes["worker"].max(initial=0) < len(run.workers)
            cells += _timings(shown.page, run.workers if is_known else StoredRun(run.store).workers)
        write_columns(output, cells)


def _metric_cells(metrics: list[Any]) -> list[str]:
    numbers = number_cells([None if isinstance(metric, str) else metric for metric in metrics])
    return [
        text_cell(m) if isinstance(m, str) else n for m, n in zip(metrics, numbers, strict=False)
    ]


def _option_cells(values: list[Any]) -> list[str]:
    return [text_cell(" ".join(map(str, v)) if isinstance(v, list) else v) for v in values]


def _timings(page: Page, workers: list[Worker]) -> list[list[str]]:
    def cells(outcome: tuple[int, float, float, int], note: Note) -> list[str]:
        status, started, seconds, worker = outcome
        if status in (Status.CACHED, Status.IMPORTED):
            return [""] * len(TIMING_COLUMNS)
        when = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
        host, pid, _ = workers[worker]
        return [when, f"{seconds:.4g}", text_cell(host), str(pid), text_cell(note.get("cause"))]

    outcomes = page.outcomes[["status", "started", "seconds", "worker"]].tolist()
    return list(map(list, zip(*map(cells, outcomes, page.notes), strict=True)))
