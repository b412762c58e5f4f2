"""A series' rows as records: stretches of even steps in time, each with its own lags."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats, Indices
from evolve.data.clocks import DATED, DAY, LEAST_REGULAR, Clock, evenness, find_clock
from evolve.data.table import Column, Table, TableError

GAP = -1  # in place of a row, at a step that the table has no row for
LONGEST_GAP = 5  # steps; after a longer jump of the clock, a new record starts
MOST_RESTARTS = 0.2  # as a share of the steps; more, and the rows are out of order
MOST_UNEVEN = 0.2  # likewise
COARSE = 0.25  # with this share of repeated stamps, the clock ticks more slowly than the rows

Step = tuple[float, str]  # the time from row to row, and its clock's unit


class Records(NamedTuple):
    rows: list[Indices]  # of each record, in the order of time
    step: Step | None
    notes: list[str]


def find_records(table: Table, candidates: Sequence[Column], group: Column | None) -> Records:
    """By the clock, if one of the `candidates` is that. Sorts the rows, or refuses them."""
    labels = np.zeros(table.rows, np.intp) if group is None else group.distinct.codes
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    if (clock := find_clock(candidates)) is None:
        return Records([own for rows in groups for own in _by_place(table, rows)], None, [])

    where = f"{table.source}, to judge by {clock.name!r}"
    timed = [_in_order(rows, _filled(clock.times[rows]), where) for rows in groups]
    notes = []
    if any((np.diff(rows) < 0).any() for rows, _ in timed):
        notes.append(f"Sorted the rows by {clock.name!r}.")
    steps = np.concatenate([np.diff(times) for _, times in timed])
    if not (steps > 0).any():
        return Records([rows for rows, _ in timed], None, notes)
    tick = step = float(np.median(steps[steps > 0]))
    if is_coarse := bool(np.mean(steps == 0) >= COARSE):
        _refuse_side_by_side(table, clock, candidates)
        step = tick / float(np.median(np.diff(np.flatnonzero(np.r_[1, steps, 1]))))
    else:
        _refuse_uneven(steps[steps > 0] / tick, where, describe_step((tick, clock.unit)))

    records, longest = [], 1 if is_coarse else LONGEST_GAP + 1
    for rows, times in timed:
        strides = np.maximum(np.round(np.diff(times) / tick), 1).astype(np.intp)
        starts = np.flatnonzero((np.diff(times) < 0) | (strides > longest)) + 1
        parts = zip(np.split(rows, starts), np.split(np.r_[0, strides], starts), strict=True)
        records += [_with_gaps(own, own_strides[1:]) for own, own_strides in parts]
    return Records(records, (step, clock.unit), notes)


def describe_step(step: Step) -> str:
    size, unit = step
    if unit != DATED:
        return f"{size:.6g} in {unit!r}"
    return f"{size / DAY:.6g} days" if size > DAY else f"{size:.6g} s"


def check_step(found: Step | None, expected: Step | None, source: str, other: str) -> list[str]:
    """Refuses another step than the `other` has. Returns a note if they cannot be compared."""
    if expected is None:
        return []
    if found is None or found[1].casefold() != expected[1].casefold():
        return [f"Taking the rows of {source} to be {describe_step(expected)} apart, as {other}."]
    tolerance = 0.11 if expected[1] == DATED and expected[0] >= 28 * DAY else 0.05  # months differ
    if abs(found[0] / expected[0] - 1) > tolerance:
        raise TableError(
            f"The rows of {source} are {describe_step(found)} apart, and not "
            f"{describe_step(expected)}, as {other}. Lags count rows, so resample it first."
        )
    return []


def _by_place(table: Table, rows: Indices) -> list[Indices]:
    """With no clock, an empty row is a gap, and a repeated header starts a record."""
    gaps = table.empty.after[table.empty.is_step]
    starts = np.flatnonzero(np.isin(rows, table.restarts))
    return [
        _with_gaps(own, 1 + np.diff(np.searchsorted(gaps, own, "right")) * (np.diff(own) == 1))
        for own in np.split(rows, starts[starts > 0])
    ]


def _with_gaps(rows: Indices, strides: Indices) -> Indices:
    spread = np.full(1 + int(strides.sum()), GAP)
    spread[np.r_[0, strides.cumsum()]] = rows
    return spread


def _filled(times: Floats) -> Floats:
    """A row with no stamp is one usual step from its neighbour."""
    is_known, places = ~np.isnan(times), np.arange(len(times))
    if is_known.all() or is_known.sum() < 2:
        return np.nan_to_num(times)
    known = places[is_known]
    usual = np.median(np.diff(times[known]) / np.diff(known))
    filled = np.interp(places, known, times[known])
    return filled + usual * (places - places.clip(known[0], known[-1]))


def _in_order(rows: Indices, times: Floats, where: str) -> tuple[Indices, Floats]:
    """Sorted, if that gives one even clock. A clock that only restarts is left as it is."""
    steps = np.diff(times)
    if not (steps < 0).any():
        return rows, times
    if np.mean(steps < 0) >= LEAST_REGULAR:
        return _in_order(rows[::-1], times[::-1], where)
    order = np.argsort(times, kind="stable")
    ordered = np.diff(times[order])
    only_restarts = np.count_nonzero(steps < 0) <= max(1, MOST_RESTARTS * np.count_nonzero(steps))
    if ordered.all() and evenness(ordered) >= 1 - MOST_UNEVEN - 0.05:
        keeps_step = (steps > 0).any() and np.median(ordered) > 0.8 * np.median(steps[steps > 0])
        if keeps_step or not only_restarts:
            return rows[order], times[order]
    if not only_restarts:
        raise TableError(
            f"The rows do not go forward in time in {where}. Sort them with the oldest first. If "
            "it holds several series, give --group, and if that is no clock, give it as an --input."
        )
    return rows, times


def _refuse_uneven(strides: Floats, where: str, step: str) -> None:
    is_uneven = (abs(strides - np.round(strides)) > 0.3) | (strides < 0.5)
    is_jump = strides > LONGEST_GAP + 1
    count = np.count_nonzero(is_uneven & ~is_jump) + np.count_nonzero(is_jump[1:] & is_jump[:-1])
    if count > max(2, MOST_UNEVEN * len(strides)):
        raise TableError(
            f"The steps are uneven in {where}: {count:,} of {len(strides):,} are unlike the usual "
            f"{step}. Lags count rows, so resample it. If that is no clock, give it as an --input."
        )


def _refuse_side_by_side(table: Table, clock: Clock, columns: Sequence[Column]) -> None:
    """Rows that share each stamp may be several series, one for each value of another column."""
    stamps = np.unique(clock.times, return_inverse=True)[1]
    for column in columns:
        if re.match(r"sec|min|hour|hr|day|week|month|mm|quarter|period", column.name, re.I):
            continue
        texts, codes = column.distinct
        is_few = 1 < len(texts) <= 1.5 * table.rows / (stamps.max() + 1)
        if is_few and len(np.unique(stamps * len(texts) + codes)) == table.rows:
            raise TableError(
                f"{table.source} has a row for each {column.name!r} at each {clock.name!r}. "
                f"If those are several series, give --group {column.name!r}."
            )
