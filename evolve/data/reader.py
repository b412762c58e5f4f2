"""Read a table as people save them, from a text file or a spreadsheet.

Whatever is skipped or reinterpreted goes into the table's notes.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from evolve.arrays import Floats
from evolve.data.cells import ColumnParser, parse_number
from evolve.data.layout import SAMPLE_ROWS, Grid, Line, find_end, find_layout
from evolve.data.table import Column, Table, TableError

_INDEX_NAME = re.compile(r"|unnamed: 0|index|idx|id|row|rownames|no\.?|#", re.I)

MAX_BYTES = 256 << 20
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
# Only common encodings are tried: on a table's few letters, rare ones would often be guessed.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
ENCODINGS += ["cp1252", "latin_1", "euc_kr", "cp932", "gb2312"]
SPACES = " "
ONE_COLUMN = "\x1f"  # a separator that no text holds
SEPARATORS = ("\t", ";", ",", "|", SPACES, ONE_COLUMN)  # of two that fit, the earlier wins


def read_table(path: Path, missing: Collection[str] = (), sheet: str | None = None) -> Table:
    """`missing` lists further texts or numbers that stand for a missing value."""
    rows, separator = _read_rows(path, sheet)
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
        notes.append(f"Skipped {empty:,} empty {'rows' if empty > 1 else 'row'} inside the table.")
    _check_widths(rows, body, layout.width, path)
    parsed = [ColumnParser(rows.column(place, body), missing) for place in range(layout.width)]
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


def _read_rows(path: Path, sheet: str | None) -> tuple[Grid, str | None]:
    """The rows that are not blank, and the separator if the file is text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it, or take a sample.")
        content = path.read_bytes()
        if path.suffix.lower() in SPREADSHEETS:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
            return _sheet_rows(path, workbook, sheet), None
        if sheet is not None:
            raise TableError(f"{path} is not a spreadsheet, so it has no sheet {sheet!r}.")
        matches = charset_normalizer.from_bytes(content, threshold=100, cp_isolation=ENCODINGS)
        if "\0" in (text := str(matches.best())):
            raise TableError(f"{path} is not text. Save it as CSV or xlsx.")
        return _text_rows(text.encode())
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None
    except (CalamineError, csv.Error) as error:
        raise TableError(f"Cannot read {path}: {error}.") from None


def _text_rows(utf8: bytes) -> tuple[Grid, str]:
    def rows(separator: str) -> Iterator[Line]:
        return _split(io.TextIOWrapper(io.BytesIO(utf8), "utf-8"), separator)

    def score(separator: str) -> int:
        try:
            layout = find_layout(Grid(islice(rows(separator), SAMPLE_ROWS)))
        except csv.Error:
            return 0
        if layout is None or (layout.width == 1) != (separator == ONE_COLUMN):
            return 0
        has_several_names = layout.names and re.search(r"\w[,;\t]\w", layout.names[0])
        return 0 if layout.width == 1 and has_several_names else layout.score

    separator = max(SEPARATORS, key=score)
    whole = rows(separator)
    return Grid(_without_stray_quotes(whole, separator) if b'"' in utf8 else whole), separator


def _without_stray_quotes(rows: Iterable[Line], separator: str) -> Iterator[Line]:
    """Refuse a quoted cell that holds whole rows of numbers: its closing quote is missing."""
    for row in rows:
        for cell in row.cells:
            if "\n" not in cell:
                continue
            pieces = re.split(f"[\n{re.escape(separator)}]", cell)
            if len(pieces) > len(row.cells) and sum(map(bool, map(parse_number, pieces))) > 1:
                line = row.number - cell.rstrip("\n").count("\n")
                raise csv.Error(f'a " near line {line} runs on into the next rows. Remove it')
        yield row


def _split(lines: Iterable[str], separator: str) -> Iterator[Line]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        # A line of just "" is how a table of one column writes a missing value.
        if "".join(cells).strip() or (separator == ONE_COLUMN and cells == [""]):
            yield Line(reader.line_num, cells)


def _sheet_rows(path: Path, workbook: CalamineWorkbook, wanted: str | None) -> Grid:
    tables = {}
    for name in workbook.sheet_names:
        if wanted is None or name.casefold() == wanted.casefold():
            grid = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = (Line(line, list(map(str, cells))) for line, cells in enumerate(grid, 1))
            filled = Grid(row for row in rows if "".join(row.cells).strip())
            if wanted or (len(filled) > 2 and find_layout(filled)):
                tables[name] = filled
    if not tables and wanted is None:
        return Grid(())
    if len(tables) != 1:
        names = ", ".join(map(repr, tables or workbook.sheet_names))
        problem = f"no sheet {wanted!r}" if wanted else f"{len(tables)} sheets of numbers"
        raise TableError(f"{path} has {problem}. Name one of {names} as the sheet.")
    return tables.popitem()[1]
