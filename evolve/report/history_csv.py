"""A run's history as CSV."""

from datetime import UTC, datetime
from typing import TextIO

import numpy as np

from evolve.evaluation import Worker
from evolve.ga.genes import Floats
from evolve.ga.space import Description, gene_columns
from evolve.report.csv_text import number_cells, text_cell, write_columns, write_header
from evolve.store.history import History, Page
from evolve.store.records import Note, Outcome

STATUS_NAMES = [outcome.name.lower() for outcome in Outcome]


def write_history(output: TextIO, history: History, timings: bool) -> None:
    """The columns after the genes appear only in a run that has them."""
    genes, tally = history.layout["genes"], history.tally
    header = ["generation", "index", "status", "value", *(gene["name"] for gene in genes)]
    header += [f"value{number}" for number in range(2, len(history.layout["signs"]) + 1)]
    header += ["violation"] * tally.has_violations + tally.metric_names
    write_header(output, header + ["started", "seconds", "host", "pid", "cause"] * timings)
    for page in history.pages():
        outcomes = page.outcomes
        values = [number_cells(column) for column in outcomes["values"].T.tolist()]
        columns = [
            number_cells(page.numbers),
            number_cells(outcomes["position"].tolist()),
            [STATUS_NAMES[status] for status in outcomes["status"].tolist()],
            values[0],
            *map(_gene_cells, genes, gene_columns(genes, page.genes)),
            *values[1:],
        ]
        if tally.has_violations:
            failed = np.isnan(outcomes["values"][:, 0])
            columns.append(number_cells(np.where(failed, np.nan, outcomes["violation"]).tolist()))
        for name in tally.metric_names:
            columns.append(number_cells([note.get("metrics", {}).get(name) for note in page.notes]))
        write_columns(output, columns + (_timings(page, history.workers()) if timings else []))


def _gene_cells(gene: Description, column: Floats) -> list[str]:
    """An inactive gene's cell is empty."""
    values, options = column.tolist(), gene.get("options", ())
    if gene["type"] == "permutation":
        return [text_cell(" ".join(str(options[int(i)]) for i in order)) for order in values]
    if gene["type"] == "choice":
        return ["" if value != value else text_cell(options[int(value)]) for value in values]
    if gene["type"] == "int":
        return number_cells([None if value != value else int(value) for value in values])
    return number_cells(values)


def _timings(page: Page, workers: dict[int, Worker]) -> list[list[str]]:
    def cells(outcome: tuple[int, float, float, int], note: Note) -> list[str]:
        status, started, seconds, worker = outcome
        if status == Outcome.CACHED:
            return [""] * 5
        when = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
        host, pid, _ = workers[worker]
        return [when, f"{seconds:.4g}", text_cell(host), str(pid), text_cell(note.get("cause"))]

    outcomes = page.outcomes[["status", "started", "seconds", "worker"]].tolist()
    return list(map(list, zip(*map(cells, outcomes, page.notes), strict=True)))
