"""A run's history as CSV."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, TextIO

import numpy as np

from evolve.arrays import Floats
from evolve.evaluation import Worker
from evolve.ga.genes import Float, PlainGene
from evolve.ga.results import Metrics, Note, Status
from evolve.report.csv_text import number_cells, text_cell, write_columns, write_header
from evolve.store.run import Page, StoredRun

STATUS_NAMES = [status.name.lower() for status in Status]
TIMING_COLUMNS = ["started", "seconds", "host", "pid", "cause"]


def write_history(output: TextIO, run: StoredRun, timings: bool) -> None:
    """The columns after the genes appear only in a run that has them."""
    totals = run.totals
    write_header(output, _header(run, timings))
    cached = _CachedMetrics(run)
    for page in run.pages():
        outcomes = page.outcomes
        values = [number_cells(column) for column in outcomes["values"].T.tolist()]
        columns = [
            number_cells(page.generation_numbers),
            number_cells(outcomes["position"].tolist()),
            [STATUS_NAMES[status] for status in outcomes["status"].tolist()],
            values[0],
            *(_gene_cells(gene, column) for _, gene, column in run.space.split(page.rows)),
            *values[1:],
        ]
        if totals.has_violations:
            failed = np.isnan(outcomes["values"][:, 0])
            columns.append(number_cells(np.where(failed, np.nan, outcomes["violation"]).tolist()))
        metrics = cached.filled(page) if totals.metric_names else []
        for name in totals.metric_names:
            columns.append(_metric_cells([own.get(name) for own in metrics]))
        if timings:
            is_known = outcomes["worker"].max(initial=0) < len(run.workers)
            columns += _timings(page, run.workers if is_known else StoredRun(run.store).workers)
        if len(outcomes):
            write_columns(output, columns)


def _header(run: StoredRun, timings: bool) -> list[str]:
    """A gene or a metric whose name is taken gets `genes.` or `metrics.` in front."""
    first = ["generation", "index", "status", "value"]
    later = [f"value{number}" for number in range(2, len(run.signs) + 1)]
    later += ["violation"] if run.totals.has_violations else []
    last = TIMING_COLUMNS if timings else []
    taken = {*first, *later, *last}

    def free(prefix: str, names: Iterable[str]) -> list[str]:
        found = []
        for name in names:
            while name in taken:
                name = f"{prefix}.{name}"
            taken.add(name)
            found.append(name)
        return found

    genes = free("genes", run.space.genes)
    return [*first, *genes, *later, *free("metrics", run.totals.metric_names), *last]


class _CachedMetrics:
    """A cached individual has the metrics of its evaluation. Only those that recur are held."""

    def __init__(self, run: StoredRun) -> None:
        self._metrics: dict[bytes, Metrics] = {}
        for page in run.pages() if run.totals.metric_names else ():
            cached = page.outcomes[page.outcomes["status"] == Status.CACHED]
            self._metrics |= {key.tobytes(): {} for key in cached["key"]}

    def filled(self, page: Page) -> list[Metrics]:
        metrics = [note.get("metrics", {}) for note in page.notes]
        if self._metrics:
            statuses = page.outcomes["status"].tolist()
            for row, key in enumerate(map(np.ndarray.tobytes, page.outcomes["key"])):
                if statuses[row] == Status.CACHED:
                    metrics[row] = self._metrics.get(key, {})
                elif key in self._metrics:
                    self._metrics[key] = metrics[row]
        return metrics


def _metric_cells(metrics: list[Any]) -> list[str]:
    numbers = number_cells([None if isinstance(metric, str) else metric for metric in metrics])
    return [
        text_cell(m) if isinstance(m, str) else n for m, n in zip(metrics, numbers, strict=False)
    ]


def _gene_cells(gene: PlainGene, column: Floats) -> list[str]:
    """An inactive gene's cell is empty."""
    numbers = column.tolist()
    if type(gene) is Float:  # the commonest, and its values are its numbers
        return number_cells(numbers)
    values = [gene.value(number) if number == number else None for number in numbers]
    if not gene.names:
        return number_cells(values)
    return [text_cell(" ".join(map(str, v)) if isinstance(v, list) else v) for v in values]


def _timings(page: Page, workers: list[Worker]) -> list[list[str]]:
    def cells(outcome: tuple[int, float, float, int], note: Note) -> list[str]:
        status, started, seconds, worker = outcome
        if status == Status.CACHED:
            return [""] * len(TIMING_COLUMNS)
        when = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
        host, pid, _ = workers[worker]
        return [when, f"{seconds:.4g}", text_cell(host), str(pid), text_cell(note.get("cause"))]

    outcomes = page.outcomes[["status", "started", "seconds", "worker"]].tolist()
    return list(map(list, zip(*map(cells, outcomes, page.notes), strict=True)))
