"""Finding the table among a file's rows: below titles and a header, above totals and footnotes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from statistics import mode
from typing import NamedTuple

import numpy as np

from evolve.data.cells import is_missing, parse_number
from evolve.data.table import Texts

TEXT = np.dtypes.StringDType()
ROWS_AT_ONCE = 300  # few enough that Python's garbage collector seldom looks at them

SAMPLE_ROWS = 400
LOOKAHEAD = 4  # rows of numbers that are followed this soon by a header are only metadata

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,6}[/%°·^].{0,6}|-|[kMGmcµun]?(m|g|s|V|A|W|Wh|J|N|Pa|Hz|bar|mol|l|L)[23²³]?"
    r"|K|C|F|h|min|sec|days?|years?|deg[CF]?|rad|rpm|ppm|psi|dB|ohm|lbs?|ft|in|units?|USD|EUR"
)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|mean|average|avg|gesamt|합계)\W*", re.I)


class Line(NamedTuple):
    number: int
    cells: list[str]


class Grid:
    """A file's rows, of any lengths. A Python string for each cell would take 5x the memory."""

    def __init__(self, rows: Iterable[Line]) -> None:
        rows = iter(rows)
        parts: list[Texts] = [np.empty(0, TEXT)]
        lines: list[int] = []
        widths: list[int] = []
        while chunk := list(islice(rows, ROWS_AT_ONCE)):
            numbers, cells = zip(*chunk, strict=True)
            lines += numbers
            widths += map(len, cells)
            parts.append(np.array(list(chain.from_iterable(cells)), TEXT))
        self.lines, self.widths = np.array(lines, int), np.array(widths, int)
        self._cells, self._starts = np.concatenate(parts), self.widths.cumsum() - self.widths

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, row: int) -> list[str]:
        return self._cells[self._starts[row] :][: self.widths[row]].tolist()

    def column(self, place: int, rows: slice) -> Texts:
        """The cells at `place` in these rows, each of which must be long enough to have one."""
        starts, widths = self._starts[rows] + place, self.widths[rows]
        is_even = (widths == widths[0]).all()  # then a view will do
        return self._cells[slice(starts[0], starts[-1] + 1, widths[0]) if is_even else starts]


@dataclass(frozen=True)
class Layout:
    """Where a table starts in some rows, none of which is blank."""

    start: int
    width: int
    numeric: list[int]  # the columns that hold numbers
    names: list[str] | None
    other_names: list[str] | None  # a second header row: units, or groups of columns
    score: int  # how well this reading explains the file, to compare separators and sheets

    @property
    def header_rows(self) -> int:
        return (self.names is not None) + (self.other_names is not None)


def find_layout(rows: Grid) -> Layout | None:
    sample = _Sample(rows)
    if not sample.numeric:
        return None
    start = sample.start()
    names, other_names = _headers(rows, start, sample.width)
    score = sample.digits * (2 if names else 1)
    return Layout(start, sample.width, sample.numeric, names, other_names, score)


class _Sample:
    """The first rows. The table is as wide as most of those that hold a number."""

    def __init__(self, rows: Grid) -> None:
        self._rows = [rows.cells(row) for row in range(len(rows))[:SAMPLE_ROWS]]
        self._is_number = [[bool(parse_number(cell)) for cell in cells] for cells in self._rows]
        widths = {i: len(flags) for i, flags in enumerate(self._is_number) if any(flags)}
        self.width = mode(reversed(widths.values())) if widths else 0
        self._body = [i for i, width in widths.items() if width == self.width]
        self.numeric = [
            column
            for column in range(self.width)
            if 2 * sum(self._is_number[i][column] for i in self._body)
            > sum(not is_missing(self._rows[i][column]) for i in self._body)
        ]

    @property
    def digits(self) -> int:
        numbers = (cell for i in self._body for cell in self._numbers(i))
        return sum(map(str.isdigit, "".join(numbers)))

    def start(self) -> int:
        """The first row of data."""
        start = next(filter(self._starts_table, range(len(self._rows))), self._body[0])
        if self._has_header(start):
            is_blank_units_row = {cell.strip() for cell in self._rows[start]} <= {"-", ""}
            return start + 1 if is_blank_units_row else start
        if start and self._has_header(start - 1) and self._is_flawed_data(start - 1):
            return start - 1
        is_header = self._words(start) or self._counts_columns(start)  # some names are numbers
        return start + 1 if is_header and start + 1 < len(self._rows) else start

    def _starts_table(self, i: int) -> bool:
        ahead = range(i + 1, min(i + 1 + LOOKAHEAD, len(self._rows) - 1))
        is_data = len(self._rows[i]) == self.width and 2 * self._words(i) <= len(self.numeric)
        is_clean = self._has_header(i) and not self._words(i)
        return is_data and (is_clean or not any(map(self._is_heading, ahead)))

    def _has_header(self, i: int) -> bool:
        return i > 0 and self._is_heading(i - 1)

    def _is_heading(self, i: int) -> bool:
        return len(self._rows[i]) == self.width and self._words(i) == len(self.numeric)

    def _is_flawed_data(self, i: int) -> bool:
        """Whether the row holds a number. A 1 does not count: in a row of units it means "none"."""
        return bool(set(self._numbers(i)) - {"1"})

    def _counts_columns(self, i: int) -> bool:
        """Whether the row is a header such as 0, 1, 2 or 2019, 2020, 2021, unlike the data."""
        cells, later = self._numbers(i), [c for j in self._body if j > i for c in self._numbers(j)]
        if len(cells) < 3 or not re.fullmatch(r"0|(19|20)\d\d", cells[0]):
            return False
        unlike = sum(len(cell) != len(cells[0]) or not cell.isdigit() for cell in later)
        consecutive = [str(int(cells[0]) + k) for k in range(len(cells))]
        return 2 * unlike > len(later) and cells == consecutive

    def _numbers(self, i: int) -> list[str]:
        cells, flags = self._rows[i], self._is_number[i]
        return [cells[c] for c in self.numeric if c < len(cells) and flags[c]]

    def _words(self, i: int) -> int:
        """How many of the numeric columns hold text in row i."""
        cells = [self._rows[i][c] for c in self.numeric if c < len(self._rows[i])]
        return sum(not is_missing(cell) for cell in cells) - len(self._numbers(i))


def _headers(rows: Grid, start: int, width: int) -> tuple[list[str] | None, list[str] | None]:
    """The row of names just above the data, and a second header row. Either may be absent."""
    lower = _fit_header(_padded(rows, start), width) if start else None
    if lower is None:
        return None, None
    adjacent = start > 1 and rows.lines[start - 2] + 1 == rows.lines[start - 1]
    upper = _fit_header(rows.cells(start - 2), width) if adjacent else None
    if upper is None or sum(map(bool, upper)) < min(2, width):
        return lower, None
    is_units = all(_UNIT.fullmatch(cell) for cell in lower if cell)
    return (upper, lower) if is_units else (lower, upper)


def _padded(rows: Grid, start: int) -> list[str]:
    """The row above the data. It may lack a name for an empty last column, or for R's row names."""
    names, data = rows.cells(start - 1), [rows.cells(row) for row in range(len(rows))[start:][:9]]
    if len(names) + 1 != len(data[0]) or len(names) < 2 or any(map(parse_number, names)):
        return names
    if not any(cells[-1].strip() for cells in data):
        return [*names, ""]
    firsts = [cells[0] for cells in data]
    is_counter = any(firsts == [str(k + i) for i in range(len(data))] for k in (0, 1))
    return ["", *names] if is_counter or not any(map(parse_number, firsts)) else names


def _fit_header(cells: list[str], width: int) -> list[str] | None:
    names = [cell.strip() for cell in cells]
    if len(names) == width + 1 and (names[0] == "#" or names[0].endswith(":")):
        names = names[1:]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) != width:
        return None
    return [names[0].removeprefix("# ").strip(), *names[1:]]


def find_end(rows: Grid, layout: Layout) -> int:
    """The row after the last of the table."""
    end = len(rows)
    while end > layout.start + 1 and _is_footer(rows.cells(end - 1), layout):
        end -= 1
    return end


def _is_footer(cells: list[str], layout: Layout) -> bool:
    filled = {place: cell.strip() for place, cell in enumerate(cells) if not is_missing(cell)}
    if not filled:
        return False
    place, first = next(iter(filled.items()))
    could_be_data = len(cells) == layout.width and place not in layout.numeric
    is_remark = first.startswith("#") or (layout.width > 1 and len(filled) == 1)
    return bool(_TOTAL.fullmatch(first)) or (
        is_remark and not could_be_data and not parse_number(first)
    )
