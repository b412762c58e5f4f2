"""The rows of a text file or a spreadsheet, split into cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from evolve.data.cells import parse_number
from evolve.data.grid import Grid, Row
from evolve.data.layout import SAMPLE_ROWS, find_layout
from evolve.data.table import TableError

MAX_BYTES = 256 << 20
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
# A table has too few letters to tell all code pages apart: rare ones would win over Western.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
ENCODINGS += ["cp1252", "latin_1", "euc_kr", "cp932", "gb2312"]
SPACES = " "
ONE_COLUMN = "\x1f"  # a separator that no text holds
SEPARATORS = ("\t", ";", ",", "|", SPACES, ONE_COLUMN)  # of two that fit, the earlier wins


def read_rows(path: Path, sheet: str | None) -> tuple[Grid, str | None]:
    """The rows that are not blank, and the separator if the file is text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it, or take a sample.")
        content = path.read_bytes()
        if path.suffix.lower() in SPREADSHEETS:
            return _sheet_rows(
                path, CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet
            ), None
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
    def rows(separator: str) -> Iterator[Row]:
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


def _without_stray_quotes(rows: Iterable[Row], separator: str) -> Iterator[Row]:
    """A cell may span lines, but not swallow a row."""
    for row in rows:
        for cell in row.cells:
            if "\n" not in cell:
                continue
            pieces = re.split(f"[\n{re.escape(separator)}]", cell)
            if len(pieces) > len(row.cells) and sum(map(bool, map(parse_number, pieces))) > 1:
                line = row.line - cell.rstrip("\n").count("\n")
                raise csv.Error(f'a " near line {line} runs on into the next rows. Remove it')
        yield row


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        # A line of just "" is how a table of one column writes a missing value.
        if "".join(cells).strip() or (separator == ONE_COLUMN and cells == [""]):
            yield Row(reader.line_num, cells)


def _sheet_rows(path: Path, workbook: CalamineWorkbook, wanted: str | None) -> Grid:
    tables = {}
    for name in workbook.sheet_names:
        if wanted is None or name.casefold() == wanted.casefold():
            grid = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = (Row(line, list(map(str, cells))) for line, cells in enumerate(grid, 1))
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
