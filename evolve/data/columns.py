"""What a table's columns can be to a model, and which of their values look like missing ones."""

import re
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.data.categories import categories_of
from evolve.data.clocks import holds_dates, is_clock
from evolve.data.table import MAX_CATEGORIES, Column, Table

# The gap to the other values, as a multiple of their range, from which a number is suspect.
FAR_IF_USUAL, FAR_IF_ROUND = 1.0, 5.0
LEAST_OTHERS = 5  # with fewer other distinct values, an outlying one may be just another setting

_USUAL_CODE = re.compile(
    r"-?9{2,}(\.9+|\.25)?|-9|-[1-9]0{2,}|-?(3276[78]|6553[56]|[78]{3,}|\d(\.\d+)?e\+(3\d|\d{3}))"
)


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
        count = len(column.distinct.texts)
        count = count if count > 10 * MAX_CATEGORIES else len(categories_of(column))
        if count > min(MAX_CATEGORIES, max(2, len(column.cells) // 2)):
            return f"it holds {count:,} different texts, too many for categories"
        return "it is constant" if count == 1 else None
    if not column.fault and np.nanmin(column.values) == np.nanmax(column.values):
        return "it is constant"
    return None


class Suspect(NamedTuple):
    """A number that looks like a logger's code for a missing value, such as -200 or 9999."""

    value: float
    times: int
    others: tuple[float, float]  # the lowest and the highest

    def describe(self, name: str) -> str:
        low, high = self.others
        times = "once" if self.times == 1 else f"{self.times:,} times"
        return (
            f"Column {name!r} holds {self.value:.15g} {times}, "
            f"far from its other values ({low:.6g} to {high:.6g})."
        )


def find_code(values: Floats) -> Suspect | None:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return None
    for end, inner in ((0, slice(1, None)), (-1, slice(-1))):
        value, others = float(distinct[end]), distinct[inner]
        # The range of the others leaves out any second code among them.
        plain = [v for v in (*others[:3], *others[-3:]) if not _is_usual_code(v)]
        plain = plain if len(set(plain)) > 1 else list(others)
        low, high = float(min(plain)), float(max(plain))
        gap, spread = max(low - value, value - high), high - low
        if _is_usual_code(value):
            is_impossible = value < 0 <= low and gap > 0.02 * spread  # for a measure never below 0
            is_suspect = gap > FAR_IF_USUAL * spread or is_impossible
            is_suspect &= "99" in f"{value:g}" or gap > 1e6 * spread or counts[end] > 1
            is_suspect &= len(others) >= LEAST_OTHERS or "99" in f"{value:g}"
        else:
            is_repeated = counts[end] > 1 and len(others) >= LEAST_OTHERS
            is_suspect = is_repeated and value.is_integer() and gap > FAR_IF_ROUND * spread
        if is_suspect:
            return Suspect(value, int(counts[end]), (low, high))
    return None


def is_surely_code(value: float) -> bool:
    """Of the usual ones, those that hardly anybody would measure or ask about, such as -999."""
    return _is_usual_code(value) and bool(re.search(r"999|e\+|3276|6553", f"{value:.15g}"))


def _is_usual_code(value: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(f"{value:.15g}"))


def inspect_table(table: Table) -> dict[str, Any]:
    """What was understood of a table, as plain data."""
    notes = list(table.notes)
    if empty := len(table.empty.after):
        notes.append(f"Skipped {empty:,} empty {'rows' if empty > 1 else 'row'}.")
    for column in table.columns:
        if column.fault:
            notes.append(column.fault[0].upper() + column.fault[1:])
        elif column.values is not None and (suspect := find_code(column.values)):
            notes.append(suspect.describe(column.name))
    return {"rows": table.rows, "columns": list(map(_facts, table.columns)), "notes": notes}


def _facts(column: Column) -> dict[str, Any]:
    known = np.empty(0) if column.values is None or column.fault else column.values
    known = known[~np.isnan(known)]
    figures = [known.mean(), known.min(), known.max()] if len(known) else [None] * 3
    if column.fault:
        role = "refused: see below"
    elif reason := why_no_input(column):
        role = f"no: {reason}"
    elif column.values is None:
        role = f"yes, as {len(categories_of(column))} categories"
    else:
        role = "yes"
    return {
        "name": column.name,
        "unit": column.unit,
        "numeric": column.values is not None,
        "missing": column.missing,
        **dict(zip(("mean", "lowest", "highest"), figures, strict=True)),
        "input": role,
    }
