"""A model's predictions for a table."""

import logging
from pathlib import Path
from typing import TextIO

import numpy as np

from evolve.data.reader import read_table
from evolve.data.table import TableError
from evolve.errors import as_input_error
from evolve.networks.model import Model
from evolve.report.tables import blank_nan, write_csv

log = logging.getLogger(__name__)


def write_predictions(output: TextIO, model: Model, path: Path) -> None:
    names = model.inputs.names
    with as_input_error(TableError):
        table = read_table(path, model.missing)
        is_bare = not table.has_header and len(table.columns) == len(names)
        rows = table.numbers(table.columns if is_bare else [table.column(name) for name in names])
    for note in table.notes:
        log.warning(note)
    if gaps := np.count_nonzero(np.isnan(rows).any(axis=1)):
        log.warning(f"{gaps} of {table.rows} rows lack an input, and get no prediction.")
    if outside := np.count_nonzero(model.is_outside(rows)):
        log.warning(
            f"{outside} of {table.rows} rows lie outside the range the model was fitted on."
        )
    columns = [blank_nan(column) for column in model.predict_table(rows).T.tolist()]
    write_csv(output, model.targets.names, zip(*columns, strict=True))
