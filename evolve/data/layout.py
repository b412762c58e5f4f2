"""Finding the table among a file's rows: below titles and a header, above totals and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass

from evolve.data.cells import is_missing, parse_number
from evolve.data.grid import Grid

SAMPLE_ROWS = 400
LOOKAHEAD = 4  # rows of numbers that are followed this soon by a header are only metadata

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,6}[/%°·^].{0,6}|-|[kMGmcµun]?(m|g|s|V|A|W|Wh|J|N|Pa|Hz|bar|mol|l|L)[23²³]?"
    r"|K|C|F|h|min|sec|days?|years?|deg[CF]?|rad|rpm|ppm|psi|dB|ohm|lbs?|ft|in|units?|USD|EUR"
)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|mean|average|avg|gesamt|합계)\W*", re.I)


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
    sample = [rows.cells(row) for row in range(len(rows))[:SAMPLE_ROWS]]
    is_number = [[parse_number(cell) is not None for cell in cells] for cells in sample]
    widths = Counter(len(flags) for flags in reversed(is_number) if any(flags))
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    body = [i for i, flags in enumerate(is_number) if len(flags) == width and any(flags)]
    numeric = [
        column
        for column in range(width)
        if 2 * sum(is_number[i][column] for i in body)
        > sum(not is_missing(sample[i][column]) for i in body)
    ]
    if not numeric:
        return None

    def words(i: int) -> int:
        """How many of the numeric columns hold text in row i."""
        cells, flags = sample[i], is_number[i]
        return sum(c < len(cells) and not flags[c] and not is_missing(cells[c]) for c in numeric)

    def is_heading(i: int) -> bool:
        return len(sample[i]) == width and words(i) == len(numeric)

    def is_data(i: int) -> bool:
        return len(sample[i]) == width and 2 * words(i) <= len(numeric)

    def has_header(i: int) -> bool:
        return i > 0 and is_heading(i - 1)

    def starts_table(i: int) -> bool:
        ahead = range(i + 1, min(i + 1 + LOOKAHEAD, len(sample) - 1))
        clean = has_header(i) and not words(i)
        return is_data(i) and (clean or not any(map(is_heading, ahead)))

    start = next(filter(starts_table, range(len(sample))), body[0])
    if words(start) and not has_header(start) and start + 1 < len(sample):
        start += 1  # a header in which some names are numbers
    elif has_header(start) and {cell.strip() for cell in sample[start]} <= {"-", ""}:
        start += 1  # units, for columns that have none
    headers = _headers(rows, start, width)
    digits = sum(
        sum(map(str.isdigit, sample[i][c])) for i in body for c in numeric if is_number[i][c]
    )
    names, other_names, *_ = *headers, None, None
    return Layout(start, width, numeric, names, other_names, digits * (2 if names else 1))


def _headers(rows: Grid, start: int, width: int) -> list[list[str]]:
    """Up to two header rows from just above the data, the one with the names first."""
    lower = _fit_header(rows.cells(start - 1), width) if start else None
    if lower is None:
        return []
    adjacent = start > 1 and rows.lines[start - 2] + 1 == rows.lines[start - 1]
    upper = _fit_header(rows.cells(start - 2), width) if adjacent else None
    if upper is None or sum(map(bool, upper)) < min(2, width):
        return [lower]
    is_units = all(_UNIT.fullmatch(cell) for cell in lower if cell)
    return [upper, lower] if is_units else [lower, upper]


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
