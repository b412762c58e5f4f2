"""What each of a table's columns can be to a model."""

import numpy as np

from evolve.data.clocks import holds_dates, is_clock
from evolve.data.table import Column

MAX_CATEGORIES = 30


def categories_of(column: Column) -> tuple[str, ...]:
    """A text column's different cells, whatever their letter case. An empty cell is one of them."""
    return tuple(sorted({cell.casefold() for cell in set(column.cells.tolist())}))


def why_no_input(column: Column, is_series: bool = False) -> str | None:
    """Why the column is not an input by default."""
    if column.is_index:
        return "it numbers the rows"
    if column.missing == len(column.cells):
        return "it is empty"
    if holds_dates(column):
        return "it holds dates or times"
    if is_series and is_clock(column):
        return "it counts the time"
    if column.values is None:
        count = len(categories_of(column))
        if count > min(MAX_CATEGORIES, max(2, len(column.cells) // 2)):
            return f"it holds {count:,} different texts, too many for categories"
        return "it is constant" if count == 1 else None
    if not column.fault and np.nanmin(column.values) == np.nanmax(column.values):
        return "it is constant"
    return None
