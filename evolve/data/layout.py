"""Finding the table among a file's lines: below titles and a header, above totals and footnotes.

The separator and the shape come from a sample. Every line is looked at only in bulk.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evolve.arrays import Indices
from evolve.data import headers
from evolve.data.cells import parse_number
from evolve.data.header_lines import find_header, given_header
from evolve.data.headers import MOST_HEADER_LINES, Heading
from evolve.data.lines import ONE_COLUMN, SPACES, Kind, Lines, split
from evolve.data.shape import Shape
from evolve.data.skipped_lines import comments, end_of_table, repeated_header
from evolve.data.split_lines import FEWEST_SAMPLE_LINES, SAMPLE_LINES, SplitLines, sample_of
from evolve.data.table import TableError, check_limits

HeaderLine = int | Literal["none"] | None

SEPARATORS = ("\t", ";", ",", "|", SPACES, ONE_COLUMN)  # of two that fit, the earlier wins
MOST_BLOCKS, MOST_HEADINGS = 20_000, 500  # that are tried as further tables
# A block with a header is a table if it has this many rows. Settings have one column of numbers.
FEWEST_ROWS, FEWEST_ROWS_OF_ONE_NUMBER = 3, 30


@dataclass(frozen=True)
class Layout:
    separator: str
    shape: Shape
    headings: list[Heading] | None
    body: Lines  # without comments or repeated headers
    kinds: Any  # of those lines
    restarts: Indices  # the numbers of the lines that repeat the header
    notes: list[str]


def find_layout(
    lines: Lines, header: HeaderLine = None, number: int | None = None, separator: str | None = None
) -> Layout:
    """`header` is the line with the names, and `number` says which of several tables to take."""
    notes = []
    if isinstance(header, int):
        first = int(np.searchsorted(lines.numbers, header))
        if first + 1 >= len(lines) or not lines.text(first).strip():
            raise TableError(f"{lines.source} has no line {header} with names, and rows below it.")
        notes, lines, number = _skipped(lines[:first], "above"), lines[first:], number or 1
    separator = separator or _separator(lines)
    text = _one_table(SplitLines(lines, lines.kinds(separator), separator), number)
    shape = _shape(text)
    check_limits(lines.source, len(text.filled), shape.width)
    found: list[Heading] | None
    if isinstance(header, int) and number == 1:
        top, start, found = given_header(text, shape)
    else:
        top, start, found = find_header(text, shape, is_wanted=header != "none")
    filled = text.filled
    if not len(filled) or start > filled[-1]:
        raise TableError(f"Found no rows of numbers in {lines.source}.")
    end = end_of_table(text, shape, start)
    notes += _skipped(text.lines[:top][text.kinds[:top] > Kind.EMPTY], "above")
    notes += _skipped(text.lines[end:][text.kinds[end:] > Kind.EMPTY], "below")
    if found is None and header != "none":
        notes.append(
            "Found no header, so the columns are named column1, column2 and so on. "
            "If there is one, give its line as --header."
        )
    elif found and (start - top > 1 or any(parse_number(own.name) for own in found)):
        named = text.lines[top:start][text.kinds[top:start] > Kind.EMPTY]
        if len(named) > 1 or start - top == 1:
            notes.append(f"Read {_span(named)} as the header.")

    body = text.part(start, end)
    is_repeat, restarts = repeated_header(body, text.part(0, start), top, shape)
    is_skipped = is_repeat | comments(body, shape)
    if count := np.count_nonzero(is_skipped & (body.kinds > Kind.EMPTY)):
        first = body.lines.numbers[is_skipped.argmax()]
        notes.append(
            f"Skipped comments or repeated headers from line {first} on, {count:,} in all."
        )
    kept = body.lines[~is_skipped], body.kinds[~is_skipped]
    return Layout(separator, shape, found, *kept, restarts, notes)


def _shape(text: SplitLines) -> Shape:
    with_digits = np.flatnonzero(text.kinds == Kind.DIGITS)
    for places in (with_digits, with_digits[-SAMPLE_LINES:], text.filled):
        shape = Shape.of([split(line, text.separator) for line in sample_of(text.lines, places)])
        if shape.units:
            break
    return shape


def _separator(lines: Lines) -> str:
    """The one that puts most digits into columns of numbers, with a header above them."""
    sample = [line for line in sample_of(lines, np.arange(len(lines))) if line.strip()]
    sample += [lines.text(place) for place in range(len(lines))[:2] if len(lines) > SAMPLE_LINES]
    if len(sample) < FEWEST_SAMPLE_LINES < len(lines):
        sample = sample_of(lines, np.flatnonzero(lines.matches(r"\S")))
    check_limits(lines.source, 1, max(map(len, (line.split(",") for line in sample)), default=0))
    top = lines[:SAMPLE_LINES]

    def score(separator: str) -> tuple[float, int]:
        shape = Shape.of([split(line, separator) for line in sample])
        if (shape.width == 1) != (separator == ONE_COLUMN):
            return 0, 0
        digits = sum(map(str.isdigit, "".join(c for row in shape.rows for c in shape.numbers(row))))
        is_even = len(shape.rows) == len(sample) and separator != SPACES
        if not digits:  # a table of texts alone
            return 0, len(shape.rows) + is_even
        found = find_header(SplitLines(top, top.kinds(separator), separator), shape, True)[2]
        if found and shape.width == 1 and re.search(r"\w[,;\t]\w", found[0].name):
            return 0, 0
        return digits * (2 if found else 1), 0

    return max(SEPARATORS, key=score)


def _one_table(text: SplitLines, number: int | None) -> SplitLines:
    """The lines of the only table, or of the one that is asked for."""
    tables, source = list(_tables(text)), text.lines.source
    if number is None and len(tables) > 1:
        listed = [
            f"--table {n} for the one at line {text.lines.numbers[names]} "
            f"({', '.join(text.cells(names)[:4])})"
            for n, (_, names) in enumerate(tables[:5], 1)
        ]
        raise TableError(f"{source} holds {len(tables)} tables. Give {', or '.join(listed)}.")
    if number and number > max(1, len(tables)):
        raise TableError(f"{source} has no table {number}: it holds {max(1, len(tables))}.")
    starts = [0, *(start for start, _ in tables[1:]), len(text.lines)]
    return text.part(*starts[(number or 1) - 1 :][:2])


def _tables(text: SplitLines) -> Iterator[tuple[int, int]]:
    """For each block of numbers with a header of its own: where its titles and its names are."""
    filled = text.filled
    has_digits = np.r_[False, text.kinds[filled] == Kind.DIGITS, False]
    starts, stops = np.flatnonzero(np.diff(has_digits)).reshape(-1, 2).T
    blocks = np.flatnonzero((stops - starts >= FEWEST_ROWS) & (starts > 0))
    tried, found, attempts = set[str](), set[str](), 0
    for block in blocks[:MOST_BLOCKS].tolist() if len(blocks) > 1 else ():
        first, rows = starts[block], filled[starts[block] : stops[block]]
        words = filled[stops[block - 1] if block else 0 : first]
        above = words[-MOST_HEADER_LINES:]
        header = [text.lines.text(place) for place in above]
        is_comment = header[-1][0] == "#" and any(line[0] != "#" for line in found)
        if header[-1] in tried or found.intersection(header) or is_comment:
            continue
        tried.update(header if len(header) == 1 else ())
        if (attempts := attempts + 1) > MOST_HEADINGS:
            return
        data = sample_of(text.lines, rows)[:FEWEST_ROWS_OF_ONE_NUMBER]
        shape = Shape.of([split(line, text.separator) for line in data])
        fewest = FEWEST_ROWS if len(shape.units) > 1 else FEWEST_ROWS_OF_ONE_NUMBER
        if len(shape.rows) < fewest or not shape.units or shape.words(shape.rows[0]):
            continue
        is_set_apart = not block or rows[0] - filled[stops[block - 1] - 1] > 2
        if len(shape.units) == 1 and not is_set_apart:  # more likely a flaw in one cell
            continue
        for place, line in zip(above, header, strict=True):
            names = headers.fit_names(line, text.separator, shape, data)
            if names and len(set(names)) > 1 and shape.words(names) == len(shape.units):
                found.add(line)
                yield int(words[0]), int(place)
                break


def _skipped(lines: Lines, side: str) -> list[str]:
    return [f"Skipped {_span(lines)} {side} the table."] if len(lines) else []


def _span(lines: Lines) -> str:
    first, last = lines.numbers[[0, -1]]
    return f"lines {first} to {last}" if last > first else f"line {first}"
