"""A model's predictions for a table."""

import logging
from collections.abc import Collection
from itertools import compress
from pathlib import Path

import numpy as np

from evolve.arrays import Floats
from evolve.data.cells import category_of
from evolve.data.clocks import check_order
from evolve.data.reader import read_table
from evolve.data.table import Column, Table, TableError
from evolve.errors import InputError, as_input_error
from evolve.networks.model import Model, ModelError

log = logging.getLogger(__name__)


def predict_file(
    model: Model,
    path: Path,
    missing: Collection[str] = (),
    sheet: str | None = None,
    simulate: bool = False,
    warmup: int | None = None,
) -> Floats:
    """A row of targets for each row of the table. Whatever is doubtful is logged as a warning."""
    if warmup is not None and not simulate:
        raise InputError("--warmup goes with --simulate.")
    with as_input_error(TableError, ModelError):
        table = read_table(path, [*model.missing, *missing], sheet)
        for note in table.notes:
            log.warning(note)
        rows = model_rows(model, table)
        outputs = model.simulate_table(rows, warmup) if simulate else model.predict_table(rows)
    _warn_of_doubts(model, rows, outputs, simulate, warmup)
    return outputs


def model_rows(model: Model, table: Table) -> Floats:
    """The model's columns, found by name, or by place if the table has no header."""
    names = model.columns
    is_bare = not table.has_header and len(table.columns) == len(names)
    columns = {i: table.columns[i] if is_bare else table.column(names[i]) for i in model.used}
    if model.memory:
        others = [column for column in table.columns if column not in columns.values()]
        for note in check_order(others, table.source):
            log.warning(note)
    rows = np.full((table.rows, len(names)), np.nan)
    for place, column in columns.items():
        if names[place] in model.categories:
            rows[:, place] = _codes(model, names[place], column)
        else:
            rows[:, place] = table.numbers([column])[:, 0]
    return rows


def _codes(model: Model, name: str, column: Column) -> Floats:
    codes = model.numbers(name, list(map(category_of, column.cells.tolist())))
    if unknown := set(compress(column.cells, np.isnan(codes))) - {""}:
        listed = ", ".join(map(repr, sorted(unknown)[:5])) + (" ..." if len(unknown) > 5 else "")
        log.warning(f"The model has not seen {listed} in {name!r}, so that counts as missing.")
    return codes


def _warn_of_doubts(
    model: Model, rows: Floats, outputs: Floats, simulate: bool, warmup: int | None
) -> None:
    inputs = len(model.inputs.names)
    lacking = np.isnan(rows[:, [place for place in model.used if place < inputs]]).any(axis=1)
    if gaps := np.count_nonzero(lacking):
        fate = "which keeps its last value" if model.memory else "and get no prediction"
        log.warning(f"{gaps} of {len(rows)} rows lack an input, {fate}.")
    if model.memory and not simulate:
        log.warning(f"The model reads {model.memory} rows back, so as many get no prediction.")
    if warmup is not None and warmup < model.memory:
        log.warning(
            f"The model reads {model.memory} rows back, which is more than the warm-up. "
            "It takes the series to have stood still before the first row."
        )
    if simulate:
        rows = np.hstack([rows[:, :inputs], outputs])
    if outside := np.count_nonzero(model.is_outside(rows)):
        log.warning(f"{outside} of {len(rows)} rows lie outside the range the model was fitted on.")
