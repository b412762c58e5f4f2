"""A workbook's table, as the text that it would be in a CSV file."""

import csv
import io
import re
import zipfile
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook

from evolve.data.layout import find_layout
from evolve.data.lines import Lines
from evolve.data.table import TableError

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATOR = ","
MAX_XML_BYTES = 512 << 20
# Calamine holds the whole rectangle between a sheet's furthest cells, filled or not.
LARGEST_SPARSE_AREA, LEAST_FILLED = 5_000_000, 0.2

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')


def read_sheet(source: str, content: bytes, wanted: str | None) -> Lines:
    try:
        _check_extent(source, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names, is_ods = workbook.sheet_names, source.lower().endswith(".ods")
        chosen = [name for name in names if wanted is None or name.casefold() == wanted.casefold()]
        sheets = {name: Lines.of(source, _as_csv(workbook, name, is_ods)) for name in chosen}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise TableError(f"Cannot read {source}: {error}.") from None
    if len(sheets) > 1:
        sheets = {name: lines for name, lines in sheets.items() if _has_numbers(lines)}
        if not sheets:
            raise TableError(f"Found no rows of numbers in {source}.")
    if len(sheets) != 1:
        listed = ", ".join(map(repr, sheets or names))
        problem = f"no sheet {wanted!r}" if wanted else f"{len(sheets)} sheets of numbers"
        raise TableError(f"{source} has {problem}. Give one of {listed} as --sheet.")
    return sheets.popitem()[1]


def _as_csv(workbook: CalamineWorkbook, name: str, is_ods: bool) -> bytes:
    # Calamine cannot read the merged cells of an ODS file.
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        # A cell that is merged down its column holds for each of those rows.
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        [
            int(cell) if isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 1e15 else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue().encode()


def _has_numbers(lines: Lines) -> bool:
    with suppress(TableError):
        layout = find_layout(lines, number=1, separator=SEPARATOR)
        return bool(layout.shape.units) and len(layout.body) > 1
    return False


def _check_extent(source: str, content: bytes) -> None:
    """Refuses an xlsx file in which a stray cell lies far from the table."""
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_XML_BYTES:
            raise TableError(f"{source} unpacks to over {MAX_XML_BYTES >> 20} MiB. Save it as CSV.")
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            count, lowest, widest = 0, (0, ""), (0, "", 0)
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters, row = cell[1].decode(), int(cell[2])
                count, lowest = count + 1, (row, letters)
                widest = max(widest, (len(letters), letters, row))
            width = sum(26**i * (ord(letter) - 64) for i, letter in enumerate(widest[1][::-1]))
            if width * lowest[0] > max(LARGEST_SPARSE_AREA, count / LEAST_FILLED):
                corners = dict.fromkeys([f"{lowest[1]}{lowest[0]}", f"{widest[1]}{widest[2]}"])
                raise TableError(
                    f"{source} has cells as far out as {' and '.join(corners)}, with little "
                    "between. Clear any stray cell, or save the table as CSV."
                )
