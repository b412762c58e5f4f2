"""CSV output."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np

from evolve.evaluation import Worker
from evolve.ga.genes import Floats
from evolve.ga.space import Description, gene_columns
from evolve.store.history import History
from evolve.store.records import Generation, Outcome

ROWS_A_WRITE = 200
STATUS_NAMES = {outcome: outcome.name.lower() for outcome in Outcome}


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running the user's text as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(output: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = chain([list(map(as_text, header))], rows)
    while chunk := list(islice(lines, ROWS_A_WRITE)):  # containers often leave output unbuffered
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(chunk)
        output.write(text.getvalue())


def blank_nan(values: list[float]) -> list[float | None]:
    return [None if value != value else value for value in values]


def write_history(output: TextIO, history: History, timings: bool) -> None:
    """The columns after the genes appear only in a run that has them."""
    genes, tally = history.layout["genes"], history.tally
    header = ["generation", "index", "status", "value", *(gene["name"] for gene in genes)]
    header += [f"value{number}" for number in range(2, len(history.layout["signs"]) + 1)]
    header += ["violation"] * tally.has_violations + tally.metric_names
    header += ["started", "seconds", "host", "pid", "cause"] * timings
    workers: dict[int, Worker] = {}

    def rows() -> Iterable[Sequence[Any]]:
        for generation in history.generations():
            outcomes, notes = generation.outcomes, generation.notes
            positions, values = outcomes["position"].tolist(), outcomes["values"].T.tolist()
            columns: list[Iterable[Any]] = [
                [generation.number] * len(outcomes),
                positions,
                [STATUS_NAMES[status] for status in outcomes["status"].tolist()],
                blank_nan(values[0]),
                *map(_cells, genes, gene_columns(genes, generation.genes)),
                *map(blank_nan, values[1:]),
            ]
            if tally.has_violations:
                failed = np.isnan(outcomes["values"][:, 0])
                columns.append(blank_nan(np.where(failed, np.nan, outcomes["violation"]).tolist()))
            for name in tally.metric_names:
                columns.append([notes.get(p, {}).get("metrics", {}).get(name) for p in positions])
            if timings:
                if outcomes["worker"].max() >= len(workers):
                    workers.update(history.workers())
                columns += zip(*_timings(generation, workers), strict=True)
            yield from zip(*columns, strict=True)

    write_csv(output, header, rows())


def _cells(gene: Description, column: Floats) -> list[Any]:
    """An inactive gene's cell is empty."""
    values, options = column.tolist(), gene.get("options", ())
    if gene["type"] == "permutation":
        return [as_text(" ".join(str(options[int(i)]) for i in order)) for order in values]
    if gene["type"] == "choice":
        return [None if value != value else as_text(options[int(value)]) for value in values]
    if gene["type"] == "int":
        return [None if value != value else int(value) for value in values]
    return blank_nan(values)


def _timings(generation: Generation, workers: dict[int, Worker]) -> Iterable[Sequence[Any]]:
    fields = generation.outcomes[["position", "status", "started", "seconds", "worker"]].tolist()
    for position, status, started, seconds, worker in fields:
        if status == Outcome.CACHED:
            yield (None,) * 5
        else:
            when = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
            host, pid, _ = workers[worker]
            cause = generation.notes.get(position, {}).get("cause")
            yield when, f"{seconds:.4g}", as_text(host), pid, as_text(cause)
