"""Last rows that look like data, but sum up the rows above them."""

import re
from collections.abc import Collection

import numpy as np

from evolve.data.table import Column

TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|합계)\W*", re.I)
SUMMARY = re.compile(
    rf"{TOTAL.pattern}|(mean|average|avg|median|min|max|minimum|maximum|sd|std|stdev|count|n)\W*",
    re.I,
)
LONGEST_SUMMARY, FEWEST_SUMMED = 10, 4  # rows; a mean of fewer may be matched by chance


def summary_rows(columns: list[Column], rows: int, categories: Collection[str]) -> int:
    """How many there are. "average" may also be a grade, so the numbers decide."""
    for labels in (column for column in columns[:2] if column.values is None):
        first = rows
        while first > max(1, rows - LONGEST_SUMMARY) and SUMMARY.fullmatch(labels.text(first - 1)):
            first -= 1
        if first == rows:
            continue
        known = {*categories, *(text.casefold() for text in labels.head(first).distinct.texts)}
        new = [row for row in range(first, rows) if labels.text(row).casefold() not in known]
        for row in new:
            if TOTAL.fullmatch(labels.text(row)) or _sums_up(columns, row, new[0], is_mean=True):
                return rows - new[0]
    has_no_label = not columns[0].text(rows - 1)
    return int(has_no_label and _sums_up(columns, rows - 1, rows - 1, is_mean=False))


def _sums_up(columns: list[Column], row: int, above: int, is_mean: bool) -> bool:
    """Whether each of its numbers is the mean or the sum of the first rows, as far as rounded."""
    matches = []
    for column in columns:
        if column.values is not None and not np.isnan(found := column.values[row]):
            others = column.values[:above][~np.isnan(column.values[:above])]
            expected = others.sum() / (max(len(others), 1) if is_mean else 1)
            decimals = len(re.findall(r"(?<=[.,])\d*", column.text(row) + ".")[0])
            rounding = 0.51 * 10.0**-decimals * is_mean + 1e-9 * abs(found)
            matches.append(
                len(others) >= FEWEST_SUMMED and found != 0 and abs(expected - found) <= rounding
            )
    return bool(matches) and all(matches)
