"""A run's status in a few lines."""

import textwrap
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from evolve.figures import Table
from evolve.store.files import BEST_FILES_NAME, MODEL_NAME, REPORT_NAME
from evolve.store.records import Tally
from evolve.store.status import Status, continuation

MAX_GENES = 60
FRONT_ROWS = 9


def summarize(status: Status, directory: Path) -> str:
    tally, best = status.tally, status.tally.best
    headline = (status.message or "").partition("\n")[0]
    rows = [
        ("state", f"{status.state}. {headline}" if headline else status.state),
        ("search", counts(tally)),
    ]
    rows += [("failed", f"{count:,} x {cause}") for cause, count in tally.causes.items()]
    if best:
        found = f"{status.layout['value_name']}, in generation {best['generation']}"
        rows.append(("best", f"{', '.join(map(short, best['values']))} ({found})"))
        if best["violation"]:
            rows.append(
                (
                    "infeasible",
                    f"none meets the constraints; this misses by {best['violation']:.6g}",
                )
            )
        genes = [f"{name}={short(value)}" for name, value in best["genes"].items()]
        more = " ... (all in --json)" if len(genes) > MAX_GENES else ""
        rows.append(("genes", " ".join(genes[:MAX_GENES]) + more))
    rows += [(name, short(value)) for name, value in status.metrics.items()]
    if status.usage:
        rows.append(("workers", status.usage))
    if len(status.platforms) > 1:
        rows += [("ran on", platform) for platform in status.platforms]
    made = sorted(path.name for path in directory.iterdir() if _is_product(path))
    rows.append(
        (
            "directory",
            f"{directory} ({', '.join(made)})" if made and status.has_product else str(directory),
        )
    )
    if status.state == "interrupted":
        rows.append(("continue", continuation(directory)))
    width = max(len(label) for label, _ in rows) + 2
    table = status.table or front_table(status)
    lines = [label.ljust(width) + _wrapped(label, text, width) for label, text in rows]
    return "\n".join(lines + (["", *aligned(table)] if table else []))


def counts(tally: Tally) -> str:
    totals = {
        "generation": tally.generations,
        "evaluation": tally.evaluations,
        "failure": tally.failures,
    }
    listed = (f"{total:,} {noun}{'s' * (total != 1)}" for noun, total in totals.items())
    return f"{', '.join(listed)}, {tally.seconds:,.1f} s"


def front_table(status: Status) -> Table:
    front = status.front
    if not front:
        return []
    shown = sorted({round(i * (len(front) - 1) / (FRONT_ROWS - 1)) for i in range(FRONT_ROWS)})
    rows = [[f"front: {len(shown)} of {len(front)} (all in status --json)", "genes"]]
    for values, genes in (front[i] for i in shown):
        listed = " ".join(f"{name}={short(value)}" for name, value in genes.items())
        rows.append(
            [", ".join(map(short, values)), textwrap.shorten(listed, 70, placeholder=" ...")]
        )
    return rows


def aligned(table: Table) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in table]


def _is_product(path: Path) -> bool:
    return path.suffix == ".png" or path.name in (MODEL_NAME, REPORT_NAME, BEST_FILES_NAME)


def _wrapped(label: str, text: str, indent: int) -> str:
    return ("\n" + " " * indent).join(textwrap.wrap(text, 76)) if label == "genes" else text


def short(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(short, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
