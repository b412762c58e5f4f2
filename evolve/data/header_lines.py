"""Finding which lines are a table's header, and where its data start."""

import re

from evolve.data import headers
from evolve.data.cells import parse_number
from evolve.data.headers import MOST_HEADER_LINES, Heading
from evolve.data.lines import SPACES, Kind
from evolve.data.shape import Row, Shape
from evolve.data.split_lines import FEWEST_SAMPLE_LINES, SplitLines

FURTHEST_START = 20_000  # lines that are searched for the first row with numbers
LOOKAHEAD = 8  # rows of numbers that are followed this soon by a header only describe the table

_RULER = re.compile(r"[\s|+:]*[-=_]{3}[-=_\s|+:]*")


def given_header(text: SplitLines, shape: Shape) -> tuple[int, int, list[Heading]]:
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


def find_header(
    text: SplitLines, shape: Shape, is_wanted: bool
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


def _lowest_heading(text: SplitLines, shape: Shape, above: list[int]) -> int | None:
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


def _header_rows(text: SplitLines, shape: Shape, lowest: int, data: list[str]) -> dict[int, Row]:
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


def _start_below(text: SplitLines, shape: Shape, heading: int, first_clean: int) -> int:
    """After any blank lines, rulers, and settings that stand where the dates belong."""
    for place in range(heading + 1, first_clean):
        is_blank = text.kinds[place] == Kind.BLANK and shape.width > 1
        is_ruler = _RULER.fullmatch(text.lines.text(place))
        if not (is_blank or is_ruler or shape.lacks_date(text.cells(place))):
            return place
    return first_clean


def _is_heading(text: SplitLines, shape: Shape, place: int) -> bool:
    line, cells = text.lines.text(place), text.cells(place)
    if _RULER.fullmatch(line):
        return False
    if text.separator == SPACES and len(cells) != shape.width:  # its names may have spaces
        return 2 * sum(map(bool, map(parse_number, cells))) < len(cells) - 1
    is_shifted = len(cells) + 1 == shape.width and not any(map(parse_number, cells))
    return shape.is_heading(cells) or (is_shifted and len(cells) > 1)


def _first_clean_row(text: SplitLines, shape: Shape, filled: list[int]) -> int:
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
