"""From a table to a dataset: which columns, which rows, and which are kept back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from evolve.arrays import Flags
from evolve.data.clocks import check_order
from evolve.data.columns import categories_of, find_code, why_no_input
from evolve.data.dataset import Dataset, Samples, check_size, is_complete
from evolve.data.table import MAX_CATEGORIES, Column, Table, TableError

MIN_ROWS, MIN_SERIES_ROWS = 5, 30
LEAST_KEPT = 0.7  # inputs with gaps are left out until this share of the rows is complete


@dataclass
class Selection:
    """By default every column that is not a target is an input, if it can be one."""

    table: Table
    is_series: bool = False
    takes_categories: bool = False
    genuine: Collection[float] = ()  # values that look like codes for missing, but are not
    notes: list[str] = field(default_factory=list)  # on all that was left out or encoded

    def dataset(
        self,
        targets: Sequence[str],
        inputs: Sequence[str] | None,
        excluded: Sequence[str],
        holdout: float,
        rng: np.random.Generator,
    ) -> Dataset:
        table = self.table
        target_columns = [table.column(name) for name in targets]
        given = [table.column(name) for name in inputs or ()]
        named = [*target_columns, *given, *map(table.column, excluded)]
        if twice := [c.name for place, c in enumerate(named) if c in named[:place]]:
            raise TableError(f"Column {twice[0]!r} is named twice as a target, input or exclusion.")
        d = table.numbers(target_columns)
        others = [column for column in table.columns if column not in named]
        if self.is_series:
            self.notes += check_order(others, table.source)
        columns = self._default_inputs(others) if inputs is None else given
        for column in (*target_columns, *columns):
            table.column(column.name)  # refuses a name that two columns share
            self._check_values(column)
        if inputs is None:
            columns = self._without_sparse_columns(columns, is_complete(d))
        if not columns and not self.is_series:
            raise TableError(
                " ".join([f"{table.source} has no column to use as an input.", *self.notes])
            )

        categories = {c.name: self._categories(c) for c in columns if c.values is None}
        x = np.empty((table.rows, len(columns)))
        for place, column in enumerate(columns):
            if levels := categories.get(column.name):
                x[:, place] = [levels.index(cell.casefold()) for cell in column.cells]
            else:
                x[:, [place]] = table.numbers([column])
        rows = Samples(x, d)
        rows = self._series_rows(rows) if self.is_series else self._table_rows(rows, rng)
        input_names, target_names = (tuple(c.name for c in cs) for cs in (columns, target_columns))
        return Dataset(input_names, target_names, *rows.split(holdout), categories)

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

    def _without_sparse_columns(self, columns: list[Column], has_target: Flags) -> list[Column]:
        gaps = {c: np.isnan(c.values[has_target]) for c in columns if c.values is not None}
        lacking = sum(gaps.values(), start=np.zeros(has_target.sum(), int))
        for column in sorted(gaps, key=lambda column: -gaps[column].sum()):
            if np.count_nonzero(lacking == 0) >= LEAST_KEPT * len(lacking) or len(columns) == 1:
                break
            columns, lacking = [c for c in columns if c is not column], lacking - gaps[column]
            self.notes.append(
                f"Left out column {column.name!r}: it is missing in {column.missing:,} of "
                f"{self.table.rows:,} rows. Name the inputs to keep it and lose those rows."
            )
        return columns

    def _check_values(self, column: Column) -> None:
        if column.fault:
            self.table.numbers([column])  # refuses it, with the line
        if column.missing == self.table.rows:
            raise TableError(f"Column {column.name!r} of {self.table.source} is empty.")
        if column.values is None:
            return
        if suspect := find_code(column.values[~np.isin(column.values, list(self.genuine))]):
            value = f"{suspect.value:.15g}"
            raise TableError(
                f"{suspect.describe(column.name)} If that stands for a missing value, add "
                f"--missing {value}; if it was measured, add --genuine {value}. "
                "In a config, these are problem.missing and problem.genuine."
            )
        check_size(column.name, column.values)

    def _categories(self, column: Column) -> tuple[str, ...]:
        if not self.takes_categories:
            self.table.numbers([column])  # refuses it, with an example of its text
        categories = categories_of(column)
        if len(categories) > MAX_CATEGORIES:
            raise TableError(
                f"Column {column.name!r} holds {len(categories):,} different texts, "
                f"and an input may have {MAX_CATEGORIES} categories at most."
            )
        listed = ", ".join(repr(category) if category else "missing" for category in categories)
        self.notes.append(f"Read column {column.name!r} as categories: {listed}.")
        return categories

    def _table_rows(self, rows: Samples, rng: np.random.Generator) -> Samples:
        complete = np.flatnonzero(is_complete(np.hstack(rows)))
        if gaps := len(rows.x) - len(complete):
            self.notes.append(f"Left out {gaps:,} of {len(rows.x):,} rows: missing values.")
        self._need(len(complete), MIN_ROWS, "rows with every input and target")
        rows = rows.take(complete).shuffled(rng)
        different = len(rows.changes) + 1
        self._need(different, MIN_ROWS, "different rows")
        if copies := len(complete) - different:
            self.notes.append(f"{copies:,} rows repeat others, and stay with them in every split.")
        return rows

    def _series_rows(self, rows: Samples) -> Samples:
        complete = is_complete(np.hstack(rows))
        self._need(int(complete.sum()), MIN_SERIES_ROWS, "rows with every input and target")
        first, last = np.flatnonzero(complete)[[0, -1]]
        if ends := len(complete) - (last + 1 - first):
            self.notes.append(f"Left out {ends:,} rows at the start and end: missing values.")
        if gaps := np.count_nonzero(~complete[first:last]):
            self.notes.append(
                f"{gaps:,} rows lack a value. A missing input keeps its last value, and a missing "
                "target is predicted but not scored."
            )
        return rows.take(slice(first, last + 1))

    def _need(self, count: int, least: int, what: str) -> None:
        if count < least:
            raise TableError(f"{self.table.source} has {count} {what}; {least} are needed.")
