"""Read a table as people save them: as text, perhaps compressed, a workbook, Parquet or Feather.

Whatever is skipped or reinterpreted goes into the table's notes.
"""

import lzma
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evolve.data.building import build_columns
from evolve.data.cells import DecimalMark
from evolve.data.encodings import guess_encoding, is_plain
from evolve.data.frames import from_arrow
from evolve.data.headers import Heading
from evolve.data.layout import HeaderLine, Layout, find_layout
from evolve.data.lines import Kind, Lines
from evolve.data.sheets import SEPARATOR, SPREADSHEETS, read_sheet
from evolve.data.summaries import summary_rows
from evolve.data.table import Cells, EmptyRows, Table, TableError, check_limits

MAX_BYTES = 512 << 20  # once unpacked
ARROW_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".feather": "feather",
    ".arrow": "feather",
}


@dataclass(frozen=True)
class Reading:
    """What the user says of a file. Each but `missing` is guessed if it is None."""

    missing: Collection[str] = ()  # further texts or numbers that stand for a missing value
    sheet: str | None = None
    header: HeaderLine = None
    table: int | None = None  # which of several, from 1
    encoding: str | None = None
    categories: Collection[str] = ()  # in lower case: a last row with one of these is no summary


def read_table(path: Path, reading: Reading | None = None) -> Table:
    reading, source, ending = reading or Reading(), str(path), path.suffix.lower()
    if reading.sheet is not None and ending not in SPREADSHEETS:
        raise TableError(f"{path} is not a spreadsheet, so it has no sheet {reading.sheet!r}.")
    try:
        path.open("rb").close()  # for the system's own words, if it cannot be read
        if ending in ARROW_FORMATS:
            return from_arrow(source, _read_arrow(path, ARROW_FORMATS[ending]), reading.missing)
        content = _unpacked(path, ending)
    except (OSError, EOFError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise TableError(f"Cannot read {path}: {cause}.") from None
    if ending in SPREADSHEETS:
        lines, separator = read_sheet(source, content, reading.sheet), SEPARATOR
    else:
        lines, separator = Lines.of(source, _as_utf8(source, content, reading.encoding)), None
    del content  # the lines may be a copy
    return _table(find_layout(lines, reading.header, reading.table, separator), reading)


def _read_arrow(path: Path, form: str) -> Any:
    if form == "feather":
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    import pyarrow.parquet  # slow to import

    stored = pyarrow.parquet.ParquetFile(path)
    check_limits(path, stored.metadata.num_rows, stored.metadata.num_columns)
    return stored.read()


def _unpacked(path: Path, ending: str) -> bytes:
    if ending == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX", name)]
            if len(names) != 1:
                raise TableError(f"{path} holds {len(names)} files. Unpack the table first.")
            stream: Any = archive.open(names[0])
    elif ending in (".gz", ".bz2", ".zst", ".lz4"):
        stream = pa.input_stream(path, {".gz": "gzip", ".zst": "zstd"}.get(ending, ending[1:]))
    elif ending == ".xz":
        stream = lzma.open(path)  # noqa: SIM115
    else:
        _check_size(path, path.stat().st_size)
        stream = path.open("rb")
    with stream:
        _check_size(path, len(content := stream.read(MAX_BYTES + 1)))
    return content


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it, or take a sample.")


def _as_utf8(source: str, content: bytes, encoding: str | None) -> bytes:
    if encoding or not is_plain(content):
        encoding = encoding or guess_encoding(content)
        try:
            content = content.decode(encoding or "latin-1").removeprefix("\ufeff").encode()
        except LookupError:
            raise TableError(f"--encoding {encoding}: there is no such encoding.") from None
        except UnicodeError:
            if b"\0" not in content:
                raise TableError(f"{source} is not in {encoding}. Give its --encoding.") from None
    if b"\0" in content:
        raise TableError(f"{source} is not text. Save it as CSV or xlsx, or give its --encoding.")
    return content


def _table(layout: Layout, reading: Reading) -> Table:
    is_filled, notes = layout.kinds > Kind.EMPTY, list(layout.notes)
    rows, marks = layout.body[is_filled], layout.shape.marks
    if not len(rows):
        raise TableError(f"Found no rows of numbers in {rows.source}.")
    cells = _parse(rows, layout, marks, notes)
    headings = (layout.headings or [])[: len(cells)]
    headings += [Heading("")] * (len(cells) - len(headings))
    numbers, is_doubtful = rows.numbers, layout.separator == ";"  # there, a point often groups
    columns, column_notes = build_columns(
        headings, cells, reading.missing, lambda row: f"line {numbers[row]}", marks, is_doubtful
    )
    if not columns:
        raise TableError(f"Found no rows of numbers in {rows.source}.")
    count = len(rows) - summary_rows(columns, len(rows), reading.categories)
    if count < len(rows):
        notes.append(f"Skipped the totals or means from line {numbers[count]} on.")
        columns = [column.head(count) for column in columns]

    places = np.flatnonzero(~is_filled)
    is_step = (layout.kinds[places] == Kind.EMPTY) | (layout.shape.width == 1)
    empty = EmptyRows(places - np.arange(len(places)), is_step)
    is_double_spaced = len(rows) > 3 and not (is_filled[1:] & is_filled[:-1]).any()
    is_kept = (layout.kinds[places] == Kind.EMPTY) | (not is_double_spaced)
    is_kept &= (empty.after < count) | (count == len(rows))
    empty = EmptyRows(empty.after[is_kept], empty.is_step[is_kept])
    restarts = np.unique(np.searchsorted(numbers, layout.restarts)).tolist()
    table = Table(rows.source, count, columns, layout.headings is not None, notes + column_notes)
    return replace(table, empty=empty, restarts=restarts)


def _parse(rows: Lines, layout: Layout, marks: set[DecimalMark], notes: list[str]) -> list[Cells]:
    """As floats where that is safe and works, which is quickest. Otherwise as texts."""
    (rows, separator), shape = rows.delimited(layout.separator), layout.shape
    mark: DecimalMark = "," if marks == {","} else "."
    if len(marks) == 1 or (not marks and separator != ";"):
        plain = {place for place, unit in shape.units.items() if not unit}
        with suppress(pa.ArrowInvalid):
            return rows.parse(separator, shape.width, plain, mark)

    widths, named = rows.widths(separator), len(layout.headings or ())
    is_wrong = (widths < shape.least_width) | (widths > 2 * shape.width + 10)
    width = max(int(widths[~is_wrong].max(initial=0)), shape.width)
    check_limits(rows.source, len(rows), width)
    if not is_wrong.any():
        try:
            cells = rows.padded(separator, width - widths).parse(separator, width)
        except pa.ArrowInvalid:
            raise TableError(f'{rows.source} has a " that is not closed. Remove it.') from None
        # A cell too many may have shifted the others, unless it is a word after the last number.
        may_follow = shape.least_width == shape.width
        for extra in cells[shape.width :]:
            pattern = r'^\s*[-+("]?[.,]?\d[\d.,eE+-]*[)"]?\s*$' if may_follow else r"\S"
            is_wrong |= pc.match_substring_regex(extra, pattern).to_numpy()
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise rows.fault(
            row,
            f"{widths[row]} cells, where the other rows have {shape.width}. Mend or remove that "
            "line. If the table starts elsewhere, give the line of its names as --header.",
        )
    kept = max(named, shape.width)
    if any(pc.any(pc.match_substring_regex(extra, r"\S")).as_py() for extra in cells[kept:]):
        line = rows.numbers[np.argmax(widths > kept)]
        notes.append(f"Skipped the words after the last column, as in line {line}.")
    return cells[:kept]
