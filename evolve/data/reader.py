"""Read a table as people save them. Whatever is skipped or reinterpreted goes into its notes."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.data.columns import Cells
from evolve.data.grid import Grid
from evolve.data.layout import find_end, find_layout
from evolve.data.sources import read_rows
from evolve.data.table import Column, Table, TableError

_INDEX_NAME = re.compile(r"|unnamed: 0|index|idx|id|row|rownames|no\.?|#", re.I)


def read_table(path: Path, missing: Collection[str] = (), sheet: str | None = None) -> Table:
    """`missing` lists further texts or numbers that stand for a missing value."""
    rows, separator = read_rows(path, sheet)
    layout = find_layout(rows)
    if layout is None:
        raise TableError(f"Found no rows of numbers in {path}.")
    end = find_end(rows, layout)
    lines, body = rows.lines, slice(layout.start, end)
    skipped = {"above": lines[: layout.start - layout.header_rows], "below": lines[end:]}
    notes = [f"Skipped {_lines(at)} {side} the table." for side, at in skipped.items() if len(at)]
    if layout.names is None:
        notes.append("Found no header, so the columns are named column1, column2 and so on.")
    elif layout.other_names or any(map(str.isdigit, layout.names)):
        header = lines[layout.start - layout.header_rows : layout.start]
        notes.append(f"Read {_lines(header)} as the header.")

    if empty := _empty_lines(rows, body):
        notes.append(f"Skipped {empty:,} empty row{'s' * (empty > 1)} inside the table.")
    _check_widths(rows, body, layout.width, path)
    parsed = [Cells(rows.column(place, body), missing) for place in range(layout.width)]
    marks = {mark for cells in parsed for mark in cells.marks}
    if not marks and separator == ";":  # such files often mark thousands with a point
        marks = {".", ","}
    columns = []
    for place, cells in enumerate(parsed):
        heading = layout.names[place] if layout.names else ""
        if not heading and cells.is_empty:
            continue
        other = layout.other_names[place] if layout.other_names else ""
        name = heading or other or f"column{place + 1}"
        aliases = (other, f"{heading} {other}", f"{other} {heading}") if other else ()
        if not cells.is_numeric:
            columns.append(Column(name, None, cells.texts(), aliases))
            continue
        values, fault = cells.numbers(marks, name, lines[body])
        may_index = not columns and layout.names is not None and _INDEX_NAME.fullmatch(heading)
        is_index = bool(may_index) and _counts_rows(values)
        columns.append(Column(name, values, cells.written, aliases, is_index, fault))
        if cells.unit:
            notes.append(f"Read column {name!r} without its unit, {cells.unit!r}.")
    return Table(str(path), end - layout.start, columns, layout.names is not None, notes)


def _lines(lines: NDArray[np.intp]) -> str:
    return f"lines {lines[0]} to {lines[-1]}" if len(lines) > 1 else f"line {lines[0]}"


def _empty_lines(rows: Grid, body: slice) -> int:
    gaps = np.diff(rows.lines[body]) - 1
    after = body.start + 1 + np.flatnonzero(gaps)
    return max(0, int(gaps.sum()) - sum("".join(rows.cells(row)).count("\n") for row in after))


def _check_widths(rows: Grid, body: slice, width: int, path: Path) -> None:
    for row in body.start + np.flatnonzero(rows.widths[body] != width):
        cells = rows.cells(row)
        if len(cells) < width or "".join(cells[width:]).strip():
            raise TableError(
                f"{path}, line {rows.lines[row]}: {len(cells)} cells, where the other rows have "
                f"{width}. Mend or remove that line."
            )


def _counts_rows(values: Floats) -> bool:
    return bool((values == np.round(values)).all()) and len(np.unique(values)) == len(values)
