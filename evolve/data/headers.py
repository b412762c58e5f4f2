"""The columns' names and units, from the lines above the data. A wrong name is worse than none."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from evolve.data.cells import parse_number
from evolve.data.lines import SPACES, spans, split
from evolve.data.shape import Row, Shape

MOST_HEADER_LINES = 4

_UNIT_WORD = re.compile(
    r"[kMGhcmµμun]?(m|g|s|V|A|W|Wh|J|N|Nm|Pa|Hz|bar|mol|l|L|S|Ω)|K|C|F|h|d|(?i:"
    r"mins?|minutes?|secs?|seconds?|hours?|hrs?|days?|years?|deg[CF]?|degrees?|rad|rpm|ppm|ppb|psi"
    r"|dB|ohms?|lbs?|ft|in|units?|USD|EUR|volts?|amps?|amperes?|watts?|met(er|re)s?|percent|pct)"
)
_REMARK_NAME = re.compile(r"(comment|note|remark|flag|status|event|mark|label|annotation)\w*", re.I)
_PHRASE = r"\S+( \S+)*"  # words with single spaces between them


class Heading(NamedTuple):
    name: str  # "" if it has none
    aliases: tuple[str, ...] = ()
    unit: str = ""


def fit_names(line: str, separator: str, shape: Shape, data: Sequence[str]) -> Row | None:
    """The line's cells, one for each column, or None if they cannot be paired with the columns.

    `data` has a few lines from below it.
    """
    is_numbered = _counts([row[0] for row in shape.rows[:9]])
    names = split(line, separator)
    if not (names[:1] == ["#"] and len(names) == shape.width and separator != SPACES):
        mark = r"^\s*(#+|//|%+ |!)" if separator == SPACES else r"^\s*(#+ |#(?=[^\W\d])|// ?)"
        line = re.sub(mark, lambda found: " " * len(found[0]), line)
        names = split(line, separator)
    if len(names) == shape.width + 1 and (names[0].endswith(":") or names[0] == "#"):
        return names[1:]
    if separator == SPACES:
        if line.rstrip().endswith(".") and "  " not in line.strip():  # a sentence
            return None
        if laid_out := _by_position(line, shape, data):
            return laid_out
    while len(names) > shape.width and not names[-1]:
        names.pop()
    if len(names) >= shape.width:  # no row need use a last column of remarks
        return names if all(map(_REMARK_NAME.fullmatch, names[shape.width :])) else None
    firsts, lasts = ([row[end] for row in shape.rows[1:] or shape.rows] for end in (0, -1))
    are_row_names = is_numbered or (0 not in shape.units and len(set(firsts)) == len(firsts))
    if len(names) + 1 == shape.width > 2 and any(lasts) and are_row_names:
        # R leaves its row names without a heading. A last column of flags may lack one too.
        return ["", *names] if shape.width - 1 in shape.units or '"' in data[0][:1] else None
    return [*names, *[""] * (shape.width - len(names))] if len(names) >= shape.least_width else None


def _by_position(line: str, shape: Shape, data: Sequence[str]) -> Row | None:
    """Names with spaces in them, or for some columns only, each above its own aligned column."""
    line = line.expandtabs()
    phrases, words = list(spans(line, _PHRASE)), split(line, SPACES)
    cells = [own for own in (list(spans(text)) for text in data) if len(own) == shape.width]
    if len(phrases) < 2 or not cells or '"' in line:
        return None
    if len(phrases) == shape.width:
        return [line[phrase.start : phrase.stop] for phrase in phrases]
    columns = [
        range(min(cell.start for cell in own), max(cell.stop for cell in own))
        for own in zip(*cells, strict=True)
    ]
    if any(left.stop >= right.start for left, right in pairwise(columns)):
        return None
    if len(words) == shape.width and phrases[0].start < columns[0].stop:
        return None  # each word is a name
    names = [""] * shape.width
    for phrase in phrases:
        below = [
            i for i, c in enumerate(columns) if c.start < phrase.stop and phrase.start < c.stop
        ]
        if len(below) != 1 or names[below[0]]:
            return None
        names[below[0]] = line[phrase.start : phrase.stop]
    return names


def is_header_of_numbers(row: Row, shape: Shape) -> bool:
    """Whether it is like 0, 1, 2, or 2019, 2020, 2021, or wavelengths, and the data are not."""
    has_empty_corner = not row[0] and 0 in shape.texts and not shape.texts[0][""]
    if has_empty_corner or (shape.words(row) and may_be_names(row)):
        return True
    cells, later = shape.numbers(row), [shape.numbers(own) for own in shape.rows if own != row]
    if len(cells) < 3 or not later or any(map(_is_evenly_stepped, later[:3])):
        return False
    if len(cells) > 5:
        return _is_evenly_stepped(cells)
    alike = [len(cell) == len(cells[0]) and cell.isdigit() for own in later for cell in own]
    is_usual_start = bool(re.fullmatch(r"0|(19|20)\d\d", cells[0]))
    return is_usual_start and _counts(cells) and 2 * sum(alike) < len(alike)


def may_be_upper_row(row: Row, lower: Row) -> bool:
    """Whether it belongs to the header too. Channels may be numbered, but settings have values."""
    numbers = [cell for cell in row if (number := parse_number(cell)) and not number.unit]
    is_full = sum(map(bool, row)) >= min(2, len(row)) and not any(
        cell.endswith((":", "=")) for cell in row
    )
    is_numbered = len(numbers) < 10 and all(len(cell) == 1 for cell in numbers)
    return (
        len(row) == len(lower) and is_full and (not numbers or (is_numbered and _are_units(lower)))
    )


def headings(rows: Sequence[Row], is_wrapped: bool, names_row: int | None = None) -> list[Heading]:
    """Of the header's rows, one gives the names and another perhaps the units."""
    units = next((row for row in rows[1:] if _are_units(row) and not _are_all_units(rows[0])), None)
    if units is None and len(rows) > 1 and _are_all_units(rows[1]):
        units = rows[1]
    others = [row for row in rows if row is not units]
    if names_row is not None:
        names = rows[names_row]
    elif is_wrapped:
        names = [" ".join(filter(None, parts)) for parts in zip(*others, strict=True)]
    else:  # above two columns, a line is more likely a setting with its value
        in_turn = others if len(rows[0]) > 2 else others[::-1]
        names = max(in_turn, key=lambda row: len(set(row) - {""}))
    found = []
    for place, name in enumerate(names):
        rest = [row[place] for row in rows if row is not names and row[place] not in ("", "-")]
        forms = [f"{name} {o}" for o in rest] + [f"{name} ({o})" for o in rest]
        aliases = (*rest, *forms, *(f"{other} {name}" for other in rest))
        unit = units[place].strip("()[]") if units and units[place] not in ("-", "1") else ""
        found.append(Heading(name or next(iter(rest), ""), aliases, unit))
    return found


def told_apart(found: Sequence[Heading]) -> list[Heading]:
    """Each with a name of its own: "Weight (mg)" and "Weight (%)", or else by its place."""
    found = [own._replace(name=own.name or f"column{i}") for i, own in enumerate(found, 1)]
    for is_by_place in (False, True):
        counts = Counter(own.name for own in found)
        for i, own in enumerate(found):
            mark = f"column{i + 1}" if is_by_place else next(iter(own.aliases), "")
            if counts[own.name] > 1 and mark:
                found[i] = Heading(f"{own.name} ({mark})", (*own.aliases, own.name), own.unit)
    return found


def unit_in(name: str) -> str:
    """Such as the kW in "Power (kW)"."""
    unit = re.search(r"[(\[]\s*([^()[\]]*[^\W\d][^()[\]]*?)\s*[)\]]$", name)
    return unit[1] if unit and _is_unit(unit[1]) else ""


def _is_unit(cell: str) -> bool:
    words = re.findall(r"[^\W\d_²³]+", cell)
    is_bracketed = cell[0] in "([" and cell[-1] in ")]"
    has_no_name = bool(words) or not cell.isdigit() or cell == "1"
    return is_bracketed or (has_no_name and all(map(_UNIT_WORD.fullmatch, words)))


def _are_all_units(row: Row) -> bool:
    return all(map(_is_unit, filter(None, row)))


def _are_units(row: Row) -> bool:
    """No list has every unit, so half will do among several."""
    known = list(map(_is_unit, filter(None, row)))
    return all(known) or (len(known) > 2 and 2 * sum(known) >= len(known))


def _counts(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    is_whole = len(numbers) == len(cells) > 1
    return is_whole and all(later == earlier + 1 for earlier, later in pairwise(numbers))


def _is_evenly_stepped(cells: Sequence[str]) -> bool:
    values = [number.read(".") or 0.0 for number in map(parse_number, cells) if number]
    steps = [later - earlier for earlier, later in pairwise(values)]
    return bool(steps) and all(abs(step - steps[0]) < 0.01 * abs(steps[0]) for step in steps)


def may_be_names(row: Row) -> bool:
    """For a first row with both words and numbers. As names, the numbers would be whole."""
    numbers = [cell for cell in row if (number := parse_number(cell)) and not number.unit]
    is_distinct = len(set(row)) == len(row)
    return is_distinct and (all(map(str.isdigit, numbers)) or _is_evenly_stepped(numbers[1:]))
