"""From a table to a dataset: which columns, which rows, and which are kept back."""

from collections.abc import Sequence

import numpy as np

from evolve.data.dataset import Dataset, Rows
from evolve.data.table import Column, Table, TableError

MIN_ROWS = 5


def select_dataset(
    table: Table,
    targets: Sequence[str],
    inputs: Sequence[str] | None,
    holdout: float,
    rng: np.random.Generator,
) -> tuple[Dataset, list[str]]:
    """The dataset, and notes on what was left out. By default every other column is an input."""
    notes = list(table.notes)
    target_columns = [table.column(name) for name in targets]
    if inputs is None:
        others = [c for c in table.columns if not any(c is target for target in target_columns)]
        input_columns = []
        for column in others:
            if reason := _why_unusable(column, table.rows):
                notes.append(f"Left out column {column.name!r}: {reason}.")
            else:
                input_columns.append(column)
    else:
        input_columns = [table.column(name) for name in inputs]
    if not input_columns:
        raise TableError(f"{table.source} has no column of numbers to use as an input.")
    chosen = [*input_columns, *target_columns]
    if len(set(map(id, chosen))) < len(chosen):
        raise TableError("A column is named twice among the inputs and targets.")

    values = table.numbers(chosen)
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < MIN_ROWS:
        raise TableError(
            f"{table.source} has {len(values)} rows with a value in each of "
            f"{[column.name for column in chosen]}; at least {MIN_ROWS} are needed."
        )
    if len(values) < table.rows:
        notes.append(f"Left out {table.rows - len(values)} of {table.rows} rows: missing values.")
    rows = Rows(*np.hsplit(values, [len(input_columns)]))
    names = [tuple(column.name for column in part) for part in (input_columns, target_columns)]
    return Dataset.of(names[0], names[1], *rows.shuffled(rng).split(holdout)), notes


def _why_unusable(column: Column, rows: int) -> str | None:
    if column.is_index:
        return "it numbers the rows"
    if column.missing == rows:
        return "it is empty"
    if column.values is None:
        return "it holds text"
    if not column.fault and np.nanmin(column.values) == np.nanmax(column.values):
        return "it is constant"
    return None
