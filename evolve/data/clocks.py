"""Columns that tell the time, and whether a series' rows follow it."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC

import numpy as np

from evolve.arrays import Floats
from evolve.data.table import Column, TableError

CHECKED_ROWS = 2000  # dates are slow to parse
MOST_STEPS_BACK = 0.1  # as a share of the rows; allows for the end of summer time
LEAST_REGULAR = 0.9  # as a share of the rows; allows for gaps and repeated stamps

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.] ?\d\d?[-/.] ?\d{{1,4}}|\d:\d\d|^\d{{4}}[-/]\d\d$"
    rf"|\d[- ]{_MONTH}|{_MONTH}[- .]+\d|\d+[년年]",
    re.I,
)
_STAMP_NAME = re.compile(r"(time|timestamp|date|datetime)([ _]?(s|sec|ms|min|h|[(\[].*))?", re.I)
_CLOCK_NAME = re.compile(r"(t|time|timestamp|date|datetime|year|epoch|sample|step)(\b|_).*", re.I)


def holds_dates(column: Column) -> bool:
    cells = [cell for cell in column.cells[:100] if cell] if column.values is None else []
    return 2 * sum(bool(_DATE.search(cell)) for cell in cells) > len(cells)


def is_clock(column: Column) -> bool:
    """Numbers that run one way: mostly in even steps, or under a name such as `time`."""
    steps = _number_steps(column)
    if len(steps) < 2 or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    is_named, usual = bool(_CLOCK_NAME.fullmatch(column.name)), np.median(steps)
    is_regular = steps != 0 if is_named else abs(steps - usual) < 0.01 * abs(usual)
    return bool(is_regular.mean() >= LEAST_REGULAR)


def check_order(columns: Sequence[Column], source: str) -> list[str]:
    """Refuses rows that are out of order. Returns notes on smaller flaws."""
    for column in columns:
        if column.is_index or (steps := _steps(column)) is None:
            continue
        if (steps < 0).mean() > MOST_STEPS_BACK:
            raise TableError(
                f"The rows of {source} do not go forward in time, to judge by {column.name!r}. "
                "Sort them with the oldest first, or if that is no clock, give it as an input."
            )
        usual = np.median(steps)
        if uneven := np.count_nonzero(abs(steps - usual) > 0.5 * usual) if usual else 0:
            return [
                f"{uneven:,} of the first {len(steps):,} steps in {column.name!r} are uneven. "
                "Lags count rows, so they are treated like the others."
            ]
        return []
    return []


def _number_steps(column: Column) -> Floats:
    values = np.empty(0) if column.values is None else column.values
    return np.diff(values[~np.isnan(values)])


def _steps(column: Column) -> Floats | None:
    if column.values is not None:
        steps = _number_steps(column)
        is_stamp = _STAMP_NAME.fullmatch(column.name) and 2 * np.count_nonzero(steps) > len(steps)
        return steps if is_stamp or is_clock(column) else None
    if not holds_dates(column):
        return None
    from dateutil.parser import parse

    readings, cells = [], [cell for cell in column.cells[:CHECKED_ROWS] if cell]
    for day_first in (False, True):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            times = [parse(cell, dayfirst=day_first).replace(tzinfo=UTC) for cell in cells]
            readings.append(np.diff([time.timestamp() for time in times]))
    if not readings or len(cells) < 2:
        return None
    # 01/02 may be in January or in February. The reading that jumps about less is the right one.
    return min(readings, key=lambda steps: abs(steps).sum())
