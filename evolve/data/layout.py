"""Finding the table among a file's lines: below titles and a header, above totals and footnotes.

The separator and the shape come from a sample. Every line is looked at only in bulk.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evolve.arrays import Flags, Indices
from evolve.data import headers
from evolve.data.cells import is_missing, parse_number
from evolve.data.headers import MOST_HEADER_LINES, Heading
from evolve.data.lines import ONE_COLUMN, SPACES, Kind, Lines, split
from evolve.data.shape import Row, Shape
from evolve.data.summaries import SUMMARY
from evolve.data.table import TableError, check_limits

HeaderLine = int | Literal["none"] | None

SEPARATORS = ("\t", ";", ",", "|", SPACES, ONE_COLUMN)  # of two that fit, the earlier wins
SAMPLE_LINES, FEWEST_SAMPLE_LINES, SAMPLE_BYTES = 100, 6, 30_000
FURTHEST_START = 20_000  # lines that are searched for the first row with numbers
LONGEST_FOOTER = 1000
LOOKAHEAD = 8  # rows of numbers that are followed this soon by a header only describe the table
MOST_BLOCKS, MOST_HEADINGS = 20_000, 500  # that are tried as further tables
# A block with a header is a table if it has this many rows. Settings have one column of numbers.
FEWEST_ROWS, FEWEST_ROWS_OF_ONE_NUMBER = 3, 30

_RULER = re.compile(r"[\s|+:]*[-=_]{3}[-=_\s|+:]*")


@dataclass(frozen=True)
class Layout:
    separator: str
    shape: Shape
    headings: list[Heading] | None
    body: Lines  # without comments or repeated headers
    kinds: Any  # of those lines
    restarts: Indices  # the numbers of the lines that repeat the header
    notes: list[str]


@dataclass(frozen=True)
class _Text:
    """Lines, with what is known of them once the separator is."""

    lines: Lines
    kinds: Any
    separator: str

    def part(self, start: int, stop: int | None = None) -> "_Text":
        return _Text(self.lines[start:stop], self.kinds[start:stop], self.separator)

    def cells(self, place: int) -> Row:
        return self.lines.cells(place, self.separator)

    @cached_property
    def filled(self) -> Indices:
        return np.flatnonzero(self.kinds > Kind.EMPTY)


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
    text = _one_table(_Text(lines, lines.kinds(separator), separator), number)
    shape = _shape(text)
    check_limits(lines.source, len(text.filled), shape.width)
    found: list[Heading] | None
    if isinstance(header, int) and number == 1:
        top, start, found = _given_header(text, shape)
    else:
        top, start, found = _find_header(text, shape, is_wanted=header != "none")
    filled = text.filled
    if not len(filled) or start > filled[-1]:
        raise TableError(f"Found no rows of numbers in {lines.source}.")
    end = _end(text, shape, start)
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
    is_repeat, restarts = _repeated_header(body, text.part(0, start), top, shape)
    is_skipped = is_repeat | _comments(body, shape)
    if count := np.count_nonzero(is_skipped & (body.kinds > Kind.EMPTY)):
        first = body.lines.numbers[is_skipped.argmax()]
        notes.append(
            f"Skipped comments or repeated headers from line {first} on, {count:,} in all."
        )
    kept = body.lines[~is_skipped], body.kinds[~is_skipped]
    return Layout(separator, shape, found, *kept, restarts, notes)


def _sample(lines: Lines, places: Indices) -> list[str]:
    """Lines spread over all of these, fewer if they are long."""
    length = max((len(lines.text(place)) for place in places[len(places) // 2 :][:3]), default=1)
    count = min(max(SAMPLE_BYTES // (length + 1), FEWEST_SAMPLE_LINES), SAMPLE_LINES, len(places))
    spread = np.linspace(0, len(places) - 1, count).round().astype(int)
    return [lines.text(place) for place in places[spread]]


def _shape(text: _Text) -> Shape:
    with_digits = np.flatnonzero(text.kinds == Kind.DIGITS)
    for places in (with_digits, with_digits[-SAMPLE_LINES:], text.filled):
        shape = Shape.of([split(line, text.separator) for line in _sample(text.lines, places)])
        if shape.units:
            break
    return shape


def _separator(lines: Lines) -> str:
    """The one that puts most digits into columns of numbers, with a header above them."""
    sample = [line for line in _sample(lines, np.arange(len(lines))) if line.strip()]
    sample += [lines.text(place) for place in range(len(lines))[:2] if len(lines) > SAMPLE_LINES]
    if len(sample) < FEWEST_SAMPLE_LINES < len(lines):
        sample = _sample(lines, np.flatnonzero(lines.matches(r"\S")))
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
        found = _find_header(_Text(top, top.kinds(separator), separator), shape, True)[2]
        if found and shape.width == 1 and re.search(r"\w[,;\t]\w", found[0].name):
            return 0, 0
        return digits * (2 if found else 1), 0

    return max(SEPARATORS, key=score)


def _one_table(text: _Text, number: int | None) -> _Text:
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


def _tables(text: _Text) -> Iterator[tuple[int, int]]:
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
        data = _sample(text.lines, rows)[:FEWEST_ROWS_OF_ONE_NUMBER]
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


def _given_header(text: _Text, shape: Shape) -> tuple[int, int, list[Heading]]:
    """The first line has the names. Rows of units may follow."""
    data, rows = [text.lines.text(place) for place in text.filled[-3:]], list[Row]()
    for place in range(min(MOST_HEADER_LINES, len(text.lines) - 1)):
        cells, line = text.cells(place), text.lines.text(place)
        names = headers.fit_names(line, text.separator, shape, data)
        if not rows and not names and text.separator != SPACES and len(cells) > shape.width:
            names = cells
        if not rows and not names:
            raise text.lines.fault(
                0, f"--header needs {shape.width} names here, as the rows have, not {len(cells)}."
            )
        if rows and not (shape.units and (_RULER.fullmatch(line) or shape.is_heading(cells))):
            break
        rows.append(names if names and len(names) == len((rows or [names])[0]) else rows[0])
    return 0, len(rows), headers.headings(rows, is_wrapped=False, names_row=0)


def _find_header(
    text: _Text, shape: Shape, is_wanted: bool
) -> tuple[int, int, list[Heading] | None]:
    """Where the header starts, where the data start, and what the header says."""
    filled = text.filled[:FURTHEST_START].tolist()
    if not shape.units:  # with no number to go by, the first full line has the names
        top = next((place for place in filled if len(text.cells(place)) == shape.width), 0)
        if not is_wanted or not filled:
            return top, top, None
        return top, top + 1, headers.headings([text.cells(top)], is_wrapped=False)

    count = _first_clean_row(text, shape, filled)
    above, below = filled[:count], filled[count:]
    data = [text.lines.text(place) for place in below[:FEWEST_SAMPLE_LINES]]
    lowest = _lowest_heading(text, shape, above) if is_wanted else None
    if lowest is not None and (rows := _header_rows(text, shape, lowest, data)):
        is_wrapped = text.separator == SPACES and not all(map(all, rows.values()))
        start = _start_below(text, shape, lowest, below[0])
        return min(rows), start, headers.headings(list(rows.values()), is_wrapped)

    # There is no row of words, so the names are numbers, if there are any.
    first = below[0]
    for place in reversed(above):
        if not shape.is_row(text.cells(place)):
            break
        first = place
    if is_wanted and first < filled[-1] and headers.is_header_of_numbers(text.cells(first), shape):
        return first, first + 1, headers.headings([text.cells(first)], is_wrapped=False)
    return first, first, None


def _lowest_heading(text: _Text, shape: Shape, above: list[int]) -> int | None:
    """Between it and the first clean row, there may be rows with gaps or flaws."""
    flawed = None  # a row that is words where numbers belong, but seems to be data
    for place in reversed(above):
        cells = text.cells(place)
        if _is_heading(text, shape, place):
            if not shape.seems_measured(cells):
                return place
            flawed = place
        elif place == above[0] and len(cells) == shape.width and shape.words(cells):
            has_names = headers.may_be_names(cells) and not shape.has_labels(cells)
            return place if has_names and flawed is None else flawed
    return flawed


def _header_rows(text: _Text, shape: Shape, lowest: int, data: list[str]) -> dict[int, Row]:
    """By line, from the top down. Empty if the lowest cannot be paired with the columns."""
    rows: dict[int, Row] = {}
    for place in range(lowest, max(lowest - MOST_HEADER_LINES, -1), -1):
        if _RULER.fullmatch(line := text.lines.text(place)):
            continue
        names = headers.fit_names(line, text.separator, shape, data)
        if not names or (rows and not headers.may_be_upper_row(names, rows[min(rows)])):
            break
        rows = {place: names} | rows
    return rows


def _start_below(text: _Text, shape: Shape, heading: int, first_clean: int) -> int:
    """After any blank lines, rulers, and settings that stand where the dates belong."""
    for place in range(heading + 1, first_clean):
        is_blank = text.kinds[place] == Kind.BLANK and shape.width > 1
        is_ruler = _RULER.fullmatch(text.lines.text(place))
        if not (is_blank or is_ruler or shape.lacks_date(text.cells(place))):
            return place
    return first_clean


def _is_heading(text: _Text, shape: Shape, place: int) -> bool:
    line, cells = text.lines.text(place), text.cells(place)
    if _RULER.fullmatch(line):
        return False
    if text.separator == SPACES and len(cells) != shape.width:  # its names may have spaces
        return 2 * sum(map(bool, map(parse_number, cells))) < len(cells) - 1
    is_shifted = len(cells) + 1 == shape.width and not any(map(parse_number, cells))
    return shape.is_heading(cells) or (is_shifted and len(cells) > 1)


def _first_clean_row(text: _Text, shape: Shape, filled: list[int]) -> int:
    """Its place among the `filled` lines."""

    def has_names(i: int) -> bool:
        cells = text.cells(filled[i])
        is_full = shape.words(cells) == len(shape.units) and len(cells) >= shape.least_width
        return is_full and shape.is_heading(cells) and len(set(cells)) > len(cells) // 2

    for i, place in enumerate(filled):
        if text.kinds[place] == Kind.DIGITS and shape.is_clean(cells := text.cells(place)):
            is_below_header = i > 0 and has_names(i - 1) and len(cells) == shape.width
            ahead = range(i + 1, min(i + 1 + LOOKAHEAD, len(filled) - 1))
            if is_below_header or not any(map(has_names, ahead)):
                return i
    return max(len(filled) - 1, 0)


def _end(text: _Text, shape: Shape, start: int) -> int:
    """The line after the table's last. Empty rows that no footer follows belong to the table."""
    filled = text.filled
    last = filled[np.searchsorted(filled, start) + 1 :][-LONGEST_FOOTER:].tolist()
    end = len(text.lines)
    for place in reversed(last):
        cells = text.cells(place)
        if _is_footer(cells, shape, is_set_apart=text.kinds[place - 1] == Kind.BLANK):
            end = place
        elif len(cells) >= shape.least_width and not shape.words(cells):
            break  # a line that is neither is dropped only along with a footer above it
    has_footer = end < len(text.lines)
    least = Kind.WORDS if has_footer else Kind.EMPTY if shape.width > 1 else Kind.BLANK
    return max(start + 1, end - int(np.argmax(text.kinds[:end][::-1] >= least)))


def _is_footer(cells: Row, shape: Shape, is_set_apart: bool) -> bool:
    present = {place: cell for place, cell in enumerate(cells) if not is_missing(cell)}
    if not present or not shape.units:
        return False
    place, first = next(iter(present.items()))
    if parse_number(first) or (len(cells) == shape.width and shape.has_labels(cells)):
        return False
    if place in shape.units:  # a label where a number belongs
        is_remark = first.startswith("#") or (shape.width > 1 and not shape.numbers(cells))
        return is_remark or is_set_apart or bool(SUMMARY.fullmatch(first))
    has_no_values = not shape.numbers(cells) and (len(cells) != shape.width or shape.words(cells))
    return bool(has_no_values and (is_set_apart or len(cells) < shape.least_width))


def _repeated_header(body: _Text, above: _Text, top: int, shape: Shape) -> tuple[Flags, Indices]:
    """Lines that repeat the header or the titles, as where files were joined end to end."""
    is_repeat = np.zeros(len(body.lines), bool)
    header = above.lines[top:][above.kinds[top:] > Kind.EMPTY]
    if not len(header) or not shape.units:
        return is_repeat, body.lines.numbers[:0]
    lengths = [pc.binary_length(own.texts).to_numpy() for own in (body.lines, header)]
    is_repeat = np.isin(*lengths, kind="sort")
    if is_repeat.any():
        alike = body.lines[is_repeat].texts
        is_repeat[is_repeat] = pc.is_in(alike, pa.array(header.texts)).to_numpy(
            zero_copy_only=False
        )
    restarts = np.flatnonzero(is_repeat)
    titles = {_first_words(above.cells(place)) for place in above.filled if place < top}
    for place in restarts.tolist():
        for earlier in range(place - 1, max(place - 3 - top, -1), -1):
            is_filled = body.kinds[earlier] > Kind.EMPTY
            if is_filled and not _is_title(body.cells(earlier), titles, shape):
                break
            is_repeat[earlier] = True
    return is_repeat, body.lines.numbers[restarts]


def _is_title(cells: Row, titles: set[str], shape: Shape) -> bool:
    words = _first_words(cells)
    return bool(words) and words in titles and not shape.is_clean(cells)


def _first_words(cells: Sequence[str]) -> str:
    """Without digits, so that "Run 2" is like "Run 1"."""
    return re.sub(r"[\W\d]", "", next(filter(None, cells), ""))


def _comments(body: _Text, shape: Shape) -> Flags:
    is_comment = body.lines.first_bytes == ord("#")
    if any(text.startswith("#") for text in islice(shape.texts.get(0, ()), SAMPLE_LINES)):
        return np.zeros(len(body.lines), bool)  # they are labels
    is_comment[is_comment] = ~body.lines[is_comment].matches(r"^#(N/A|NULL!|[A-Z/0]+[!?])")
    return is_comment


def _skipped(lines: Lines, side: str) -> list[str]:
    return [f"Skipped {_span(lines)} {side} the table."] if len(lines) else []


def _span(lines: Lines) -> str:
    first, last = lines.numbers[[0, -1]]
    return f"lines {first} to {last}" if last > first else f"line {first}"
