"""CSV output."""

import csv
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TextIO

from evolve.evaluation import Worker
from evolve.ga.space import typed_values
from evolve.store.history import History
from evolve.store.records import Generation, Outcome

STATUS_NAMES = {outcome: outcome.name.lower() for outcome in Outcome}


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running the user's text as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(output: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(rows)


def blank_nan(values: list[float]) -> list[float | None]:
    return [None if value != value else value for value in values]


def write_history(output: TextIO, history: History, timings: bool) -> None:
    genes = [
        {**gene, "options": list(map(as_text, gene.get("options", ())))}
        for gene in history.layout["genes"]
    ]
    header = ["generation", "index", "status", "value", *(gene["name"] for gene in genes)]
    workers: dict[int, Worker] = {}

    def rows() -> Iterable[Sequence[Any]]:
        for generation in history.generations():
            outcomes = generation.outcomes
            columns = [
                [generation.number] * len(outcomes),
                outcomes["position"].tolist(),
                [STATUS_NAMES[status] for status in outcomes["status"].tolist()],
                blank_nan(outcomes["values"][:, 0].tolist()),
                *map(typed_values, genes, generation.genes.T),
            ]
            if timings:
                if outcomes["worker"].max() >= len(workers):
                    workers.update(history.workers())
                columns += zip(*_timings(generation, workers), strict=True)
            yield from zip(*columns, strict=True)

    write_csv(output, header + ["started", "seconds", "host", "pid"] * timings, rows())


def _timings(generation: Generation, workers: dict[int, Worker]) -> Iterable[Sequence[Any]]:
    fields = generation.outcomes[["status", "started", "seconds", "worker"]].tolist()
    for status, started, seconds, worker in fields:
        if status == Outcome.CACHED:
            yield None, None, None, None
        else:
            when = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
            yield when, f"{seconds:.4g}", as_text(workers[worker].host), workers[worker].pid
