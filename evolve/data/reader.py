"""Read a table as people save them. Whatever is skipped or reinterpreted goes into its notes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from evolve.data.cells import DecimalMark, Number, is_missing, parse_number, proven_marks
from evolve.data.dataset import Floats
from evolve.data.layout import Row, find_end, find_layout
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
    skipped = {"above": rows[: layout.start - layout.header_rows], "below": rows[end:]}
    notes = [f"Skipped {_lines(part)} {side} the table." for side, part in skipped.items() if part]
    if layout.names is None:
        notes.append("Found no header, so the columns are named column1, column2 and so on.")
    if layout.other_names:
        notes.append(f"Read {_lines(rows[layout.start - 2 : layout.start])} as the header.")

    body = rows[layout.start : end]
    grid = [_fit(row, layout.width, path) for row in body]
    parsed = [_Cells(cells, missing) for cells in zip(*grid, strict=True)]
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
        values, fault = cells.numbers(marks, name, body)
        may_index = not columns and layout.names is not None and _INDEX_NAME.fullmatch(heading)
        is_index = bool(may_index) and _counts_rows(values)
        columns.append(Column(name, values, cells.written, aliases, is_index, fault))
        if cells.unit:
            notes.append(f"Read column {name!r} without its unit, {cells.unit!r}.")
    return Table(str(path), len(body), columns, layout.names is not None, notes)


def _lines(rows: Sequence[Row]) -> str:
    return f"lines {rows[0].line} to {rows[-1].line}" if len(rows) > 1 else f"line {rows[0].line}"


def _fit(row: Row, width: int, path: Path) -> list[str]:
    if len(row.cells) == width:
        return row.cells
    if len(row.cells) < width or any(cell.strip() for cell in row.cells[width:]):
        raise TableError(
            f"{path}, line {row.line}: {len(row.cells)} cells, where the other rows have {width}. "
            "Mend or remove that line."
        )
    return row.cells[:width]


def _counts_rows(values: Floats) -> bool:
    return bool((values == np.round(values)).all()) and len(np.unique(values)) == len(values)


class _Cells:
    """One column's cells. Plain numbers are read in bulk, and each other spelling once."""

    def __init__(self, cells: Sequence[str], missing: Collection[str]) -> None:
        self.written = cells
        self._codes = [number.with_point for number in map(parse_number, missing) if number]
        self._plain = _plain_numbers(cells)
        spellings = set(cells[:1000] if self._plain is not None else cells)
        self._absent = {cell for cell in spellings if is_missing(cell) or cell.strip() in missing}
        numbers = {cell: parse_number(cell) for cell in spellings - self._absent}
        self._numbers: dict[str, Number] = {cell: n for cell, n in numbers.items() if n}
        units = Counter(number.unit for number in self._numbers.values())
        self.unit = max(sorted(units), key=units.__getitem__, default="")
        if len(units) > 1:
            self._numbers = {cell: n for cell, n in self._numbers.items() if n.unit == self.unit}

        self.is_empty = not numbers and self._plain is None
        self.is_numeric = self._plain is not None or self._mostly_numbers()
        self.marks = proven_marks(self._numbers.values()) if self.is_numeric else set()

    def _mostly_numbers(self) -> bool:
        present = [cell in self._numbers for cell in self.written if cell not in self._absent]
        return 2 * sum(present) > len(present) or not present

    def texts(self) -> list[str]:
        return ["" if cell in self._absent else cell.strip() for cell in self.written]

    def numbers(
        self, table_marks: set[DecimalMark], name: str, rows: Sequence[Row]
    ) -> tuple[Floats, str]:
        """The values, and what is wrong with them if anything is."""
        marks = self.marks or table_marks
        mark: DecimalMark = "," if marks == {","} else "."
        doubtful = set()
        is_in_doubt = len(marks) > 1
        if self._plain is not None and mark == "." and not is_in_doubt:
            values, unread = self._plain, set()
        else:
            spellings = set(self.written) - self._absent
            known = (
                self._numbers if self._plain is None else {c: parse_number(c) for c in spellings}
            )
            read = {cell: number.read(mark) for cell, number in known.items() if number}
            values = np.array([read.get(cell) for cell in self.written], dtype=np.float64)
            unread = spellings - read.keys()
            if len(marks) != 1:
                ambiguous = (
                    cell for cell, number in known.items() if number and number.is_ambiguous
                )
                doubtful = {cell for cell in ambiguous if "," in cell or is_in_doubt}
        values[np.isin(values, np.array(self._codes, dtype=np.float64))] = np.nan

        for cells, complaint in (
            (unread, "is not a number like the others. Mend it, or declare it missing."),
            (doubtful, "is ambiguous: is that a decimal mark? Save it without thousands marks."),
        ):
            if cells:
                row = next(i for i, cell in enumerate(self.written) if cell in cells)
                return (
                    values,
                    f"line {rows[row].line}: {self.written[row]!r} in {name!r} {complaint}",
                )
        return values, ""


def _plain_numbers(cells: Sequence[str]) -> Floats | None:
    with suppress(ValueError):
        values = np.array([cell or "nan" for cell in cells], dtype=np.float64)
        if np.isfinite(values).any() and not np.isinf(values).any() and "_" not in "".join(cells):
            return values
    return None
