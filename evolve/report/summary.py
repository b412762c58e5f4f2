"""A run's status in a few lines."""

import re
import textwrap

from rich.cells import cell_len, set_cell_size

from evolve.figures import TextTable
from evolve.ga.results import Totals
from evolve.store.base import MODEL_FILE, REPORT_FILE, TRIALS_FOLDER, WINNER_FOLDER
from evolve.store.run import StoredRun, continuation

MAX_GENES = 60
FRONT_ROWS = 9
WRAPPED = "genes", "split", "doubt", "warning"
CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # which a terminal would act on


def summarize(run: StoredRun) -> str:
    totals, best = run.totals, run.totals.best
    headline = (run.message or "").partition("\n")[0]
    rows = [
        ("state", f"{run.state}. {headline}" if headline else run.state),
        ("search", counts(totals)),
    ]
    rows += [("failed", f"{count:,} x {cause}") for cause, count in totals.causes.items()]
    if source := run.facts.get("warm_start"):
        rows.append(("warm start", f"{totals.imported:,} results from {source}"))
    if best:
        found = f"{run.value_name}, in generation {best['generation']}"
        rows.append(("best", f"{', '.join(map(short, best['values']))} ({found})"))
        if best["violation"]:
            miss = f"none meets the constraints; this misses by {best['violation']:.6g}"
            rows.append(("infeasible", miss))
        genes = [f"{name}={short(value)}" for name, value in run.best_genes.items()]
        more = " ... (all in --json)" if len(genes) > MAX_GENES else ""
        rows.append(("genes", " ".join(genes[:MAX_GENES]) + more))
    rows += [(name, short(value)) for name, value in run.metrics.items()]
    rows += run.notes.items()
    if run.usage:
        rows.append(("workers", run.usage))
    if len(run.platforms) > 1:
        rows += [("ran on", platform) for platform in run.platforms]
    made = ", ".join(filter(_is_artifact, run.store.list_files())) if run.artifacts else ""
    rows.append(("directory", f"{run.store.name} ({made})" if made else run.store.name))
    if run.state == "interrupted":
        rows.append(("continue", continuation(run.store)))
    width = max(len(label) for label, _ in rows) + 2
    table = run.table or front_table(run)
    lines = [label.ljust(width) + _wrapped(label, text, width) for label, text in rows]
    return printable("\n".join(lines + (["", *aligned(table)] if table else [])))


def printable(text: str) -> str:
    return CONTROL_CODES.sub("?", text)


def counts(totals: Totals) -> str:
    numbers = {
        "generation": totals.generations,
        "evaluation": totals.evaluations,
        "failure": totals.failures,
    }
    listed = (f"{total:,} {noun if total == 1 else noun + 's'}" for noun, total in numbers.items())
    steps = f"{totals.stopped:,} stopped early, {totals.steps:,} steps, " if totals.steps else ""
    return f"{', '.join(listed)}, {steps}{totals.seconds:,.1f} s"


def front_table(run: StoredRun) -> TextTable:
    front = run.front
    if not front:
        return []
    shown = sorted({round(i * (len(front) - 1) / (FRONT_ROWS - 1)) for i in range(FRONT_ROWS)})
    names = run.value_columns
    rows = [["id", *names, f"genes (front: {len(shown)} of {len(front)}; all in status --json)"]]
    for point in (front[i] for i in shown):
        listed = " ".join(f"{name}={short(value)}" for name, value in point["genes"].items())
        shortened = textwrap.shorten(listed, 70, placeholder=" ...")
        rows.append([point.get("id", ""), *map(short, point["values"]), shortened])
    return rows


def aligned(table: TextTable) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in table]


def _is_artifact(name: str) -> bool:
    return name.endswith(".png") or name in (MODEL_FILE, REPORT_FILE, WINNER_FOLDER, TRIALS_FOLDER)


def _wrapped(label: str, text: str, indent: int) -> str:
    return ("\n" + " " * indent).join(textwrap.wrap(text, 76)) if label in WRAPPED else text


def short(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(short, value))
    if value != value:  # an infeasible individual need not have a value
        return "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
