"""What was understood of a table."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from evolve.data.missing_codes import find_code
from evolve.data.reader import read_table
from evolve.data.roles import categories_of, why_no_input
from evolve.data.table import Column, TableError
from evolve.errors import as_input_error
from evolve.report.summary import aligned


def inspect_table(path: Path, missing: Collection[str], sheet: str | None) -> dict[str, Any]:
    with as_input_error(TableError):
        table = read_table(path, missing, sheet)
    notes = list(table.notes)
    for column in table.columns:
        if column.fault:
            notes.append(column.fault[0].upper() + column.fault[1:])
        elif column.values is not None and (suspect := find_code(column.values)):
            notes.append(suspect.describe(column.name))
    return {"rows": table.rows, "columns": list(map(_facts, table.columns)), "notes": notes}


def _facts(column: Column) -> dict[str, Any]:
    known = np.empty(0) if column.values is None or column.fault else column.values
    known = known[~np.isnan(known)]
    figures = [known.mean(), known.min(), known.max()] if len(known) else [None] * 3
    if column.fault:
        role = "refused: see below"
    elif reason := why_no_input(column):
        role = f"no: {reason}"
    else:
        role = (
            f"yes, as {len(categories_of(column))} categories" if column.values is None else "yes"
        )
    return {
        "name": column.name,
        "numeric": column.values is not None,
        "missing": column.missing,
        **dict(zip(("mean", "lowest", "highest"), figures, strict=True)),
        "input": role,
    }


def describe(found: dict[str, Any]) -> str:
    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.8g}" if isinstance(value, float) else "" if value is None else str(value)

    columns = found["columns"]
    table = [list(columns[0]), *([shown(value) for value in facts.values()] for facts in columns)]
    size = f"{found['rows']:,} rows, {len(columns):,} columns"
    return "\n\n".join(filter(None, [size, "\n".join(aligned(table)), "\n".join(found["notes"])]))
