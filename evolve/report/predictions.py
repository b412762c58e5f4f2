"""A model's predictions for a table."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TextIO

import numpy as np

from evolve.arrays import Floats
from evolve.data.cells import category_of
from evolve.data.clocks import check_order
from evolve.data.reader import read_table
from evolve.data.table import Column, Table, TableError
from evolve.errors import InputError, as_input_error
from evolve.networks.model import Model, ModelError
from evolve.report.csv_text import number_cells, write_columns, write_header

log = logging.getLogger(__name__)

ROWS_A_WRITE = 10_000


@dataclass(frozen=True)
class Predictor:
    model: Model
    simulate: bool = False
    warmup: int | None = None

    def write(
        self, output: TextIO, path: Path, missing: Collection[str], sheet: str | None
    ) -> None:
        model = self.model
        if self.warmup is not None and not self.simulate:
            raise InputError("--warmup goes with --simulate.")
        with as_input_error(TableError, ModelError):
            table = read_table(path, [*model.missing, *missing], sheet)
            for note in table.notes:
                log.warning(note)
            rows = self._rows(table)
            if self.simulate:
                outputs = model.simulate_table(rows, self.warmup)
            else:
                outputs = model.predict_table(rows)
        self._remark(rows, outputs)
        write_header(output, model.targets.names)
        for part in np.array_split(outputs, 1 + len(outputs) // ROWS_A_WRITE):
            write_columns(output, list(map(number_cells, part.T.tolist())))

    def _rows(self, table: Table) -> Floats:
        names = self.model.columns
        is_bare = not table.has_header and len(table.columns) == len(names)
        columns = {
            i: table.columns[i] if is_bare else table.column(names[i]) for i in self.model.used
        }
        if self.model.memory:
            others = [column for column in table.columns if column not in columns.values()]
            for note in check_order(others, table.source):
                log.warning(note)
        rows = np.full((table.rows, len(names)), np.nan)
        for place, column in columns.items():
            is_text = names[place] in self.model.categories
            rows[:, place] = (
                self._codes(names[place], column) if is_text else table.numbers([column])[:, 0]
            )
        return rows

    def _codes(self, name: str, column: Column) -> Floats:
        codes = self.model.numbers(name, list(map(category_of, column.cells.tolist())))
        if unknown := set(compress(column.cells, np.isnan(codes))) - {""}:
            listed = ", ".join(map(repr, sorted(unknown)[:5])) + " ..." * (len(unknown) > 5)
            log.warning(f"The model has not seen {listed} in {name!r}, so that counts as missing.")
        return codes

    def _remark(self, rows: Floats, outputs: Floats) -> None:
        model, inputs = self.model, len(self.model.inputs.names)
        lacking = np.isnan(rows[:, [place for place in model.used if place < inputs]]).any(axis=1)
        if gaps := np.count_nonzero(lacking):
            fate = "which keeps its last value" if model.memory else "and get no prediction"
            log.warning(f"{gaps} of {len(rows)} rows lack an input, {fate}.")
        if model.memory and not self.simulate:
            log.warning(f"The model reads {model.memory} rows back, so as many get no prediction.")
        if self.warmup is not None and self.warmup < model.memory:
            log.warning(
                f"The model reads {model.memory} rows back, which is more than the warm-up. "
                "It takes the series to have stood still before the first row."
            )
        if self.simulate:
            rows = np.hstack([rows[:, :inputs], outputs])
        if outside := np.count_nonzero(model.is_outside(rows)):
            log.warning(
                f"{outside} of {len(rows)} rows lie outside the range the model was fitted on."
            )
