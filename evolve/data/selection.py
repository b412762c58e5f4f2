"""From tables to a dataset: which columns, which rows, and which are kept back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from evolve.arrays import Flags, Floats, Indices
from evolve.data.categories import categories_of, encode
from evolve.data.clocks import find_clock, holds_dates, is_clock
from evolve.data.columns import find_code, why_no_input
from evolve.data.dataset import PARTS, Cuts, Dataset, Samples, arrange, check_size, is_complete
from evolve.data.grouping import (
    Grouping,
    SplitKind,
    choose_grouping,
    find_identifier,
    first_alike,
    is_named_like_identifier,
)
from evolve.data.records import GAP, Step, check_step, find_records
from evolve.data.summaries import SUMMARY
from evolve.data.table import MAX_CATEGORIES, Column, Table, TableError, check_limits, check_unit

MIN_ROWS, MIN_SERIES_ROWS, MIN_GROUPS = 5, 30, 3
SHORTEST_RECORD = 4
MAX_INPUTS = 1000
LEAST_KEPT = 0.7  # inputs with gaps are left out until this share of the rows is complete


@dataclass
class Selection:
    """By default every column that is not a target is an input, if it can be one."""

    tables: Sequence[Table]  # with the same columns
    targets: Sequence[str]
    inputs: Sequence[str] | None = None
    excluded: Sequence[str] = ()
    group: str | None = None
    split: SplitKind = "auto"
    is_series: bool = False
    takes_categories: bool = False
    genuine: Collection[float] = ()  # values that look like codes for missing, but are not
    notes: list[str] = field(default_factory=list)  # on all that was left out or encoded

    def dataset(self, holdout: float, rng: np.random.Generator) -> Dataset:
        table = self._table
        if empty := sum(len(own.empty.after) for own in self.tables if not self.is_series):
            self.notes.append(f"Skipped {empty:,} empty {'rows' if empty > 1 else 'row'}.")
        targets, given, excluded, groups = (
            [table.column(name, by_place=True) for name in names]
            for names in (
                self.targets,
                self.inputs or (),
                self.excluded,
                filter(None, [self.group]),
            )
        )
        named: set[Column] = set()
        for column in (*targets, *given, *(c for c in excluded if c not in groups), *groups):
            if column in named:
                raise TableError(
                    f"Column {column.name!r} is named twice as a target, input, exclusion or group."
                )
            named.add(column)
        d = np.stack([self._numbers(column) for column in targets], axis=1)
        unused = [column for column in table.columns if column not in named]
        columns = self._default_inputs(unused) if self.inputs is None else given
        group = groups[0] if groups else self._identifier([*unused, *excluded], d)
        columns = [column for column in columns if column is not group]
        if self.inputs is None:
            columns = self._without_sparse_columns(columns, is_complete(d))
        if len(columns) > MAX_INPUTS:
            raise TableError(
                f"{table.source} has {len(columns):,} inputs, and a model takes {MAX_INPUTS:,} at "
                "most. Choose some with --input."
            )
        if not columns and not self.is_series:
            raise TableError(
                " ".join([f"{table.source} has no column to use as an input.", *self.notes])
            )

        categories = {c.name: self._categories(c) for c in columns if c.values is None}
        x = np.empty((table.rows, len(columns)))
        for place, column in enumerate(columns):
            levels = categories.get(column.name)
            x[:, place] = encode(column, levels) if levels else self._numbers(column)
        units = {column.name: column.unit for column in (*columns, *targets) if column.unit}
        input_names, target_names = (tuple(c.name for c in own) for own in (columns, targets))
        train, test = Samples(x, d).split(len(x))
        whole = Dataset(input_names, target_names, train, test, categories=categories, units=units)
        if self.is_series:
            return self._as_series(whole, [*unused, *excluded], group, holdout)
        return self._as_table(whole, [*unused, *excluded], group, holdout, rng)

    @cached_property
    def _table(self) -> Table:
        return self.tables[0] if len(self.tables) == 1 else _stacked(self.tables, self.notes)

    # The columns

    def _default_inputs(self, candidates: list[Column]) -> list[Column]:
        kept = []
        for column in candidates:
            reason = why_no_input(column, self.is_series)
            if not reason and column.values is None and not self.takes_categories:
                reason = "it holds text"
            if reason:
                self.notes.append(f"Left out column {column.name!r}: {reason}.")
            else:
                kept.append(column)
        return kept

    def _identifier(self, candidates: list[Column], d: Floats) -> Column | None:
        if self.split != "auto" or self.is_series:
            return None
        candidates = [c for c in candidates if not holds_dates(c) and not c.fault]
        if len(candidates) > 1 and (column := find_identifier(candidates, d)):
            self.notes.append(
                f"Took {column.name!r} as --group, and as no input: it names what each row was "
                "measured on. If new rows will have the same values there, add --split random."
            )
            return column
        for column in filter(is_named_like_identifier, candidates):
            if column.values is not None and not column.is_index:
                self.notes.append(
                    f"If new rows will have other values of {column.name!r}, give it as --group."
                )
        return None

    def _without_sparse_columns(self, columns: list[Column], has_target: Flags) -> list[Column]:
        gappy = [
            column
            for column in columns
            if column.values is not None and column.missing and not column.fault
        ]
        gaps = {column: np.isnan(np.asarray(column.values)[has_target]) for column in gappy}
        lacking, dropped = sum(gaps.values(), start=np.zeros(has_target.sum(), int)), set[Column]()
        for column in sorted(gaps, key=lambda column: -gaps[column].sum()):
            if np.mean(lacking == 0) >= LEAST_KEPT or len(dropped) + 1 == len(columns):
                break
            dropped.add(column)
            lacking -= gaps[column]
            self.notes.append(
                f"Left out column {column.name!r}: it is missing in {column.missing:,} of "
                f"{self._table.rows:,} rows. Name the inputs to keep it and lose those rows."
            )
        return [column for column in columns if column not in dropped]

    def _numbers(self, column: Column) -> Floats:
        values = self._table.numbers(column)
        if column.missing == self._table.rows:
            raise TableError(f"Column {column.name!r} of {self._table.source} is empty.")
        if suspect := find_code(values[~np.isin(values, list(self.genuine))]):
            value = f"{suspect.value:.15g}"
            raise TableError(
                f"{suspect.describe(column.name)} If that stands for a missing value, add "
                f"--missing {value}; if it was measured, add --genuine {value}. "
                "In a config, these are problem.missing and problem.genuine."
            )
        check_size(column.name, values)
        return values

    def _categories(self, column: Column) -> tuple[str, ...]:
        if not self.takes_categories:
            self._table.numbers(column)  # refuses it, with an example of its text
        categories = categories_of(column)
        if len(categories) > MAX_CATEGORIES:
            raise TableError(
                f"Column {column.name!r} holds {len(categories):,} different texts, "
                f"and an input may have {MAX_CATEGORIES} categories at most."
            )
        _refuse_grouped_layout(column, categories)
        listed = ", ".join(repr(category) if category else "missing" for category in categories)
        merged = [text for text in column.distinct.texts if text not in categories]
        also = f" Other spellings, such as {merged[0]!r}, count as those." if merged else ""
        self.notes.append(f"Read column {column.name!r} as categories: {listed}.{also}")
        return categories

    # The rows

    def _as_table(
        self,
        whole: Dataset,
        others: list[Column],
        group: Column | None,
        holdout: float,
        rng: np.random.Generator,
    ) -> Dataset:
        places = np.flatnonzero(is_complete(whole.train.x) & is_complete(whole.train.d))
        if gaps := self._table.rows - len(places):
            self.notes.append(f"Left out {gaps:,} of {self._table.rows:,} rows: missing values.")
        self._need(len(places), MIN_ROWS, "rows with every input and target")
        if group:
            labels = first_alike(_group_codes(group)[places])
            self._need(count := len(set(labels)), MIN_GROUPS, f"groups in {group.name!r}")
            split = Grouping(
                labels, False, f"The {count:,} groups in {group.name!r} are kept whole."
            )
        else:
            whole, places, split = self._found_split(whole, others, places)
            self._need(len(np.unique(split.labels)), MIN_ROWS, "different rows")
        order, cuts = arrange(split.labels, split.is_in_order, holdout, rng)
        train, test = whole.train.take(places[order]).split(cuts.test)
        whole = replace(whole, train=train, test=test, parts=cuts.parts, split=split.reason)
        sides = np.split(split.labels[order], [cuts.test])
        trained, tested = (len(np.unique(own)) for own in sides)
        return replace(whole, groups=(trained, tested))

    def _found_split(
        self, whole: Dataset, others: list[Column], places: Indices
    ) -> tuple[Dataset, Indices, Grouping]:
        """A log is judged in the order of its dates. Its time is no input: new rows come later."""
        names = whole.input_names
        clocks = [c for c in others if c.name in names and is_clock(c, must_be_named=True)]
        is_category = np.array([name in whole.categories for name in names])

        def split_at(rows: Indices) -> Grouping:
            x, d = whole.train.take(rows)
            return choose_grouping(x, d, names, is_category, bool(clocks), self.split)

        split = split_at(places)
        clock = find_clock([*filter(holds_dates, others), *clocks])
        if clock and (np.diff(clock.times[places]) < 0).any():
            in_time = places[np.argsort(clock.times[places], kind="stable")]
            if (timed := split_at(in_time)).is_in_order:
                places, split = in_time, timed
        if split.is_in_order and 0 < len(clocks) < len(names):
            self.notes += [f"Left out column {c.name!r}: it counts the time." for c in clocks]
            kept = [i for i, name in enumerate(names) if name not in {c.name for c in clocks}]
            rows = Samples(whole.train.x[:, kept], whole.train.d)
            whole = replace(whole, input_names=tuple(names[i] for i in kept), train=rows)
        return whole, places, split

    def _as_series(
        self, whole: Dataset, others: list[Column], group: Column | None, holdout: float
    ) -> Dataset:
        values = np.hstack(whole.train)
        has_all = np.r_[is_complete(values), False]  # the last stands for a gap
        self._need(int(has_all.sum()), MIN_SERIES_ROWS, "rows with every input and target")
        found, step = self._records(others, group)
        records = []
        for rows in found:
            known = np.flatnonzero(has_all[rows])
            if len(known) >= SHORTEST_RECORD:
                records.append(rows[known[0] : known[-1] + 1])
        rows = np.concatenate([np.empty(0, np.intp), *records])
        self._need(int(has_all[rows].sum()), MIN_SERIES_ROWS, "complete rows at even steps in time")
        if ends := self._table.rows - np.count_nonzero(rows != GAP):
            self.notes.append(
                f"Left out {ends:,} rows that stand alone, or lack a value at a start or an end."
            )
        if gaps := np.count_nonzero(~has_all[rows]):
            self.notes.append(
                f"{gaps:,} steps lack a row or a value. A missing input keeps its last value, and "
                "a missing target is predicted but not scored."
            )
        starts = list(accumulate(map(len, records[:-1]), initial=0))
        # Records are kept whole if that leaves about the right share on each side.
        are_whole = max(map(len, records)) <= 1.25 * len(rows) / PARTS
        cuts = Cuts.of(len(rows), holdout, np.array(starts[1:]) if are_whole else None)
        split = "In stretches of time, the last for the test."
        if len(records) > 1:
            last = "the last are for the test" if are_whole else "the last rows are for the test"
            split = f"{len(records):,} records each have their own lags and free runs, and {last}."
        values = np.where((rows == GAP)[:, None], np.nan, values[rows])
        train, test = Samples(*np.hsplit(values, [len(whole.input_names)])).split(cuts.test)
        whole = replace(whole, train=train, test=test, parts=cuts.parts, split=split)
        return replace(whole, records=starts, step=step, group=group.name if group else None)

    def _records(
        self, others: list[Column], group: Column | None
    ) -> tuple[list[Indices], Step | None]:
        """Each file has its own."""
        records, step, first = [], None, 0
        for table in self.tables:
            candidates = [table.column(column.name) for column in others]
            found = find_records(table, candidates, table.column(group.name) if group else None)
            self.notes += found.notes
            self.notes += check_step(found.step, step, table.source, "in the files before it")
            records += [np.where(rows == GAP, GAP, rows + first) for rows in found.rows]
            step, first = step or found.step, first + table.rows
        return records, step

    def _need(self, count: int, least: int, what: str) -> None:
        if count < least:
            raise TableError(f"{self._table.source} has {count} {what}; {least} are needed.")


def _refuse_grouped_layout(column: Column, categories: tuple[str, ...]) -> None:
    """A spreadsheet may name each group only in its first row, or follow each with its total."""
    texts, codes = column.distinct
    named = len(texts) - 1
    if texts[0] and named > 1 and len(codes) - column.missing == named < len(codes) / 3:
        raise TableError(
            f"Column {column.name!r} has each text once, above empty cells. If it holds for those "
            "rows too, fill it in. Otherwise --exclude the column."
        )
    for category in categories:
        group, _, word = category.rpartition(" ")
        if group in categories and group and SUMMARY.fullmatch(word):
            raise TableError(f"Column {column.name!r} holds {category!r}. Remove such subtotals.")


def _group_codes(group: Column) -> Indices:
    if group.missing:
        raise TableError(
            f"The group, {group.name!r}, is missing in {group.missing:,} rows. Fill it in each."
        )
    return (
        group.distinct.codes
        if group.values is not None
        else encode(group, categories_of(group)).astype(np.intp)
    )


def _stacked(tables: Sequence[Table], notes: list[str]) -> Table:
    """One below the other, with the columns that they all have."""
    rows, columns = sum(table.rows for table in tables), []
    source = f"{tables[0].source} with the other {len(tables) - 1}"
    check_limits(source, rows, len(tables[0].columns))
    for first in tables[0].columns:
        try:
            parts = [table.column(first.name) for table in tables]
        except TableError as error:
            raise TableError(f"{error} Each file needs the columns of the first.") from None
        unit = next((part.unit for part in parts if part.unit), "")
        for table, part in zip(tables, parts, strict=True):
            check_unit(part, unit, table.source, "in the other files")
        faults = (f"{t.source}, {p.fault}" for t, p in zip(tables, parts, strict=True) if p.fault)
        numbers = [part.values for part in parts if part.values is not None]
        values = np.concatenate(numbers) if len(numbers) == len(parts) else None
        if values is None:
            chunks = [c for part in parts for c in part.cells.cast("string").fill_null("").chunks]
        else:
            chunks = [pa.array(values, from_pandas=True)]
        joined = replace(first, values=values, cells=pa.chunked_array(chunks), unit=unit)
        columns.append(replace(joined, fault=next(faults, "")))
    if any(len(table.columns) > len(columns) for table in tables):
        notes.append(f"Left out the columns that {tables[0].source} lacks.")
    return Table(source, rows, columns, tables[0].has_header)


def dataset_of_arrays(
    rows: Samples,
    names: Sequence[str],
    categories: dict[str, tuple[str, ...]],
    weights: Floats | None,
    rng: np.random.Generator,
) -> Dataset:
    """Complete rows, with every column an input, and none kept back to test."""
    targets = tuple(f"y{o}" for o in range(rows.d.shape[1]))
    for name, values in zip((*names, *targets), [*rows.x.T, *rows.d.T], strict=True):
        check_size(name, values, smallest=0)
    is_category = np.array([name in categories for name in names])
    labels, is_in_order, reason = choose_grouping(*rows, names, is_category, False, "auto")
    labels = labels if labels.any() else np.arange(len(labels))
    order, cuts = arrange(labels, is_in_order, 0, rng)
    train, test = rows.take(order).split(cuts.test)
    weights = None if weights is None else weights[order] / weights.mean()
    return Dataset(
        tuple(names), targets, train, test, cuts.parts, reason, categories, weights=weights
    )
