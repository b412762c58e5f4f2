"""From columns of cells to a table, whether they come from a file or a data frame."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa

from evolve.arrays import Floats
from evolve.data.cells import NOT_A_NUMBER, ColumnParser, DecimalMark, parse_number
from evolve.data.headers import Heading, told_apart, unit_in
from evolve.data.table import Cells, Column

_INDEX_NAME = re.compile(r"|unnamed: 0|index|idx|id|row|rownames|record|no\.?|#", re.I)


def build_columns(
    headings: Sequence[Heading],
    columns: list[Cells],
    missing: Collection[str],
    locate: Callable[[int], str],
    marks: set[DecimalMark],
    is_mark_doubtful: bool = False,
) -> tuple[list[Column], list[str]]:
    """Each of `columns` holds floats, texts to interpret, or a dictionary of categories.

    `locate` names a row for the user, and `marks` are the decimal marks seen elsewhere.
    Returns the columns, and notes on them. It empties `columns`, to free the memory as it goes.
    """
    parsers = [ColumnParser(c, missing) if c.type == pa.string() else None for c in columns]
    marks = marks.union(*(parser.marks for parser in parsers if parser))
    if not marks and is_mark_doubtful:
        marks = {".", ","}
    codes = [number.read(".") for number in map(parse_number, missing) if number]
    built: list[Column] = []
    notes = []
    parts = zip(headings, told_apart(headings), parsers, strict=True)
    columns.reverse()
    for place, (given, (name, aliases, unit), parser) in enumerate(parts, 1):
        cells = columns.pop()
        if pa.types.is_dictionary(cells.type):
            parser = ColumnParser(cells.cast("string"), missing)
            parser.is_numeric = False
        if parser and not parser.is_numeric:
            built.append(Column(name, None, parser.texts(), place, aliases))
            continue
        if parser:
            cells, (values, flaw) = parser.cells, parser.numbers(marks)
            if parser.unit:
                notes.append(f"Read column {name!r} without its unit, {parser.unit!r}.")
        else:
            cells = pa.chunked_array([cells.combine_chunks()])
            values = cells.chunk(0).to_numpy(zero_copy_only=False)  # a view, unless it has gaps
            is_infinite = np.isinf(values)
            flaw = (int(is_infinite.argmax()), NOT_A_NUMBER) if is_infinite.any() else None
            if flaw and "inf" in {text.lower().lstrip("+-") for text in missing}:
                values, flaw = np.where(is_infinite, np.nan, values), None
        if codes:
            values = np.where(np.isin(values, np.array(codes, np.float64)), np.nan, values)
        if not given.name and not flaw and np.isnan(values).all():
            continue
        fault = flaw and f"{locate(flaw[0])}: {str(cells[flaw[0]])!r} in {name!r} {flaw[1]}"
        has_names = any(own.name for own in headings[:2])
        may_index = len(built) < 2 and has_names and _INDEX_NAME.fullmatch(given.name)
        is_index = bool(may_index and (given.name or not built)) and _counts_rows(values)
        unit = (parser.unit if parser else "") or unit or unit_in(name)
        built.append(Column(name, values, cells, place, aliases, unit, is_index, fault or ""))
    return built, notes


def _counts_rows(values: Floats) -> bool:
    is_whole = bool((values == np.round(values)).all())
    return is_whole and (bool((np.diff(values) > 0).all()) or len(np.unique(values)) == len(values))
