"""Columns that tell the time."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil.parser import parse

from evolve.arrays import Floats
from evolve.data.table import Cells, Column, Distinct

DAY = 86_400
DATED = "seconds"  # the unit of every clock that is made of dates or times of day
LEAST_REGULAR = 0.9  # as a share of the steps; allows for gaps and repeated stamps
MOST_DAYS = 100_000  # different dates, each of which takes dateutil 0.1 ms

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.] ?\d\d?[-/.] ?\d{{1,4}}|\d:\d\d|^\d{{4}}[-/]\d\d?$|^\d\d?[-/]\d{{4}}$"
    rf"|\d[- ]{_MONTH}|{_MONTH}[- .]+\d|\d+[년年]|^\d{{4}}[- ]?Q[1-4]$",
    re.I,
)
_TIME = (  # for pyarrow
    r"(?i)^(?P<date>.*?)[ T_,]*(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?P<zone_h>[-+]\d\d):?(?P<zone_m>\d\d)?)?$"
)
_DOTTED_TIME = r"^([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)$"
_UNIT = r"([ _]?(s|secs?|seconds|ms|us|mins?|minutes|h|hours|d|days|utc|[(\[/].*))?"
_STAMP_NAME = re.compile(
    rf"(elapsed[ _]?)?(time|timestamp|date|datetime|year|elapsed|zeit){_UNIT}", re.I
)
_CLOCK_NAME = re.compile(
    rf"{_STAMP_NAME.pattern}|(t|k|epoch|sample|step|tick|frame|sec|second|min|minute|hour|day|week"
    rf"|month)s?{_UNIT}|time(\b|_).*",
    re.I,
)
# Such a column starts again at each full turn, while the time goes on.
_TURNS = {"sec": (60,), "min": (60,), "hour": (24,), "day": (7, 28, 29, 30, 31, 365, 366)}
_TURNS |= {"week": (52, 53), "month": (12,)}


class Clock(NamedTuple):
    name: str
    times: Floats  # NaN where a stamp is missing
    unit: str  # `DATED`, or else the column's name, which is all that is known of its unit


def holds_dates(column: Column) -> bool:
    if column.values is not None:
        return False
    cells = list(filter(None, column.cells[:100].to_pylist()))
    return 2 * sum(bool(_DATE.search(cell[:40])) for cell in cells) > len(cells)


def is_clock(column: Column, must_be_named: bool = False) -> bool:
    """Numbers that run one way in even steps. Under a clock's name, they may do much else."""
    if column.values is None or column.fault or column.is_index:
        return False
    if must_be_named and not _CLOCK_NAME.fullmatch(column.name):
        return False
    times = column.values[~np.isnan(column.values)]
    steps = np.diff(times)
    if len(steps) < 2 or not steps.any():
        return False
    is_one_way = bool((steps >= 0).all() or (steps <= 0).all())
    if not _CLOCK_NAME.fullmatch(column.name):
        return is_one_way and evenness(abs(steps), 0.01) >= LEAST_REGULAR
    if _STAMP_NAME.fullmatch(column.name):
        return True
    if _is_calendar_field(column.name, times):
        return False
    # A temperature may be called T too, but it neither keeps one pace nor takes each value once.
    is_paced = max(evenness(steps), evenness(-steps), evenness(np.diff(np.sort(times)))) >= 0.8
    return is_paced or (is_one_way and np.mean(steps != 0) >= LEAST_REGULAR)


def evenness(steps: Floats, tolerance: float = 0.15) -> float:
    """The share of the steps that are like the usual one, if that goes forward."""
    usual = np.median(steps) if len(steps) else 0
    return float(np.mean(abs(steps - usual) <= tolerance * usual)) if usual > 0 else 0.0


def _is_calendar_field(name: str, values: Floats) -> bool:
    turns = next((own for start, own in _TURNS.items() if name.lower().startswith(start)), ())
    distinct = np.unique(values)
    whole_turn = np.ptp(distinct) + np.diff(distinct).min()
    return len(distinct) < len(values) and any(np.isclose(whole_turn, turn) for turn in turns)


def find_clock(columns: Sequence[Column]) -> Clock | None:
    """Dates and times come first, whether in one column or two. Then the finest count."""
    dated = [(c.name, *found) for c in columns if holds_dates(c) and (found := _stamps(c.cells))]
    days = next(((name, own, times) for name, own, times in dated if own), None)
    hours = next(((name, times) for name, own, times in dated if not own), None)
    clocks = []
    if days:
        name, readings, times = days
        times = hours[1] if hours and not times.any() else times
        # 01/02 may be in January or in February. The reading with the evener steps is right.
        best = max(readings, key=_plausibility)
        clocks.append(Clock(name, best + times, DATED))
    elif hours:
        name, times = hours
        midnights = np.r_[0, np.diff(times) < -0.75 * DAY].cumsum()
        is_forward = np.mean(np.diff(times) < 0) < 1 - LEAST_REGULAR
        clocks.append(Clock(name, times + DAY * midnights * is_forward, DATED))
    numbers = sorted(filter(is_clock, columns), key=lambda c: not _CLOCK_NAME.fullmatch(c.name))
    clocks += [_number_clock(column) for column in numbers]
    clocks = [clock for clock in clocks if np.nanmax(clock.times) > np.nanmin(clock.times)]
    return max(clocks, key=lambda clock: np.mean(np.diff(clock.times) != 0) > 0.75, default=None)


def _number_clock(column: Column) -> Clock:
    """Whole numbers such as 20240131 are dates."""
    times = column.values
    assert times is not None
    for digits, form in ((6, "%Y%m"), (8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if np.all((times // 10 ** (digits - 2) >= 19) & (times // 10 ** (digits - 2) <= 20)):
            with suppress(pa.ArrowInvalid):
                stamps = pc.strptime(pa.array(times).cast("int64").cast("string"), form, "s")
                return Clock(column.name, stamps.cast("int64").to_numpy().astype(float), DATED)
    return Clock(column.name, times, column.name)


def _plausibility(days: Floats) -> tuple[float, float]:
    distinct = np.unique(days[~np.isnan(days)])
    return round(evenness(np.diff(distinct)), 3), -float(np.nansum(abs(np.diff(days))))


def _stamps(cells: Cells) -> tuple[list[Floats], Floats] | None:
    """Each way to read the dates, and the times of day, in seconds. None if they are neither."""
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            cells[:9].cast(kind)  # fails sooner
            nanoseconds = cells.cast(kind).cast("int64").cast("float64", safe=False).to_numpy()
            days, times = np.divmod(nanoseconds / 1e9, DAY)
            return [days * DAY], np.nan_to_num(times)
    if pc.all(pc.match_substring_regex(cells, _DOTTED_TIME)).as_py():
        fields = [
            set(own)
            for own in zip(
                *(t.split(".") for t in cells.drop_null()[:999].to_pylist()), strict=True
            )
        ]
        if "00" in fields[0] | fields[1]:  # no day or month is 0
            cells = pc.replace_substring(cells, ".", ":")
    parts = pc.extract_regex(cells, _TIME)

    def field(name: str) -> Floats:
        texts = pc.replace_substring(pc.struct_field(parts, name).fill_null(""), ",", ".")
        return pc.if_else(pc.equal(texts, ""), "0", texts).cast("float64").to_numpy()

    half = pc.utf8_lower(pc.struct_field(parts, "half").fill_null("")).to_numpy()
    hours = np.where(half == "", field("h"), field("h") % 12 + 12 * (half == "pm"))
    zone = field("zone_h") + np.copysign(field("zone_m") / 60, field("zone_h"))
    times = 3600 * (hours - zone) + 60 * field("m") + field("s")
    texts, codes = Distinct.of(pc.coalesce(pc.struct_field(parts, "date"), cells))
    if not any(texts):
        return [], np.where(pc.is_null(cells).to_numpy(), np.nan, times)
    readings = [days[codes] for days in _date_readings(texts)] if len(texts) <= MOST_DAYS else []
    return (readings, times) if readings else None


def _date_readings(texts: list[str]) -> Iterator[Floats]:
    """With the month first, with the day first, and as months of a year such as Jan-21."""
    texts = [re.sub(r"\s*[년월일年月日]\s*", "-", text).rstrip("-") for text in texts]
    texts = [re.sub(r"[- ]?Q([1-4])$", lambda q: f"-{3 * int(q[1]) - 2}", text) for text in texts]
    ways = [("", False), ("", True)] if not re.match(r"\d{4}\D", max(texts)) else [("", False)]
    if re.fullmatch(r"[a-z]+[- ]\d\d", max(texts), re.I):
        ways.append(("1 ", True))
    epoch, start = datetime(1970, 1, 1), datetime(2000, 1, 1)  # the latter has a 29 February
    for prefix, is_day_first in ways:
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            read = partial(parse, dayfirst=is_day_first, default=start, ignoretz=True)
            dates = [read(prefix + text) if text else None for text in texts]
            yield np.array([(date - epoch).total_seconds() if date else np.nan for date in dates])
