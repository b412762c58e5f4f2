"""Commands that use a model."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evolve.cli.reading import (
    AsJson,
    Directory,
    Encoding,
    Header,
    Missing,
    Sheet,
    TableFile,
    TableNumber,
    reading_of,
    stored_run,
)
from evolve.errors import InputError, as_input_error

log = logging.getLogger(__name__)

ROWS_PER_WRITE = 10_000

ModelPath = Annotated[str, Argument(metavar="DIR_OR_MODEL", help="A run, or its model.json.")]
Warmup = Annotated[
    int | None,
    Option(metavar="ROWS", help="Measured rows to start from; by default the longest lag."),
]
Interval = Annotated[
    float | None,
    Option(metavar="LEVEL", help="Add the ends of an interval at this level, such as 0.9."),
]


def predict(
    model: ModelPath,
    table: TableFile,
    interval: Interval = None,
    ahead: Annotated[
        int, Option(metavar="ROWS", help="Forecast a series this far past the table's end.")
    ] = 0,
    simulate: Annotated[
        bool, Option("--simulate", help="Run a model of a series on its own outputs.")
    ] = False,
    warmup: Warmup = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    number: TableNumber = None,
    encoding: Encoding = None,
) -> None:
    """Print a model's prediction for each row of a table, as CSV. Columns are matched by name."""
    from evolve.data.table import TableError
    from evolve.fitting.matching import Matched
    from evolve.fitting.predictor import Request
    from evolve.models import load_model
    from evolve.networks.export.program import output_names
    from evolve.networks.model import ModelError
    from evolve.report.csv_text import number_cells, write_columns, write_header

    if warmup is not None and not simulate:
        raise InputError("--warmup goes with --simulate.")
    loaded = load_model(model)
    with as_input_error(TableError, ModelError):
        matched = Matched.read(loaded, table, reading_of(missing, sheet, header, number, encoding))
        outputs = matched.predict(Request(simulate, warmup, interval, ahead))
    for note in matched.notes:
        log.warning(note)
    write_header(sys.stdout, output_names(loaded, interval))
    targets = len(loaded.targets.names)
    by_target = outputs.reshape(len(outputs), -1, targets).mT.reshape(outputs.shape)
    for first in range(0, len(outputs), ROWS_PER_WRITE):
        columns = by_target[first : first + ROWS_PER_WRITE].T.tolist()
        write_columns(sys.stdout, list(map(number_cells, columns)))


def score(
    model: ModelPath,
    table: TableFile,
    as_json: AsJson = False,
    warmup: Warmup = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    number: TableNumber = None,
    encoding: Encoding = None,
) -> None:
    """Show a model's errors on a table that has its targets."""
    from evolve.data.table import TableError
    from evolve.fitting import scoring
    from evolve.fitting.matching import Matched
    from evolve.models import load_model
    from evolve.networks.model import ModelError
    from evolve.report.summary import aligned, printable, short

    with as_input_error(TableError, ModelError):
        reading = reading_of(missing, sheet, header, number, encoding)
        matched = Matched.read(load_model(model), table, reading, has_targets=True)
        errors = scoring.score(matched, warmup)
    for note in matched.notes:
        log.warning(note)
    lines = aligned([[name, short(value)] for name, value in errors.items()])
    print(json.dumps(errors, indent=2) if as_json else printable("\n".join(lines)))


def explain(directory: Directory, as_json: AsJson = False) -> None:
    """Show how much each input of a run's model matters, and what it does."""
    from evolve.report import effects

    found = effects.effects_of(stored_run(directory))
    print(json.dumps(effects.as_json(found), indent=2) if as_json else effects.as_text(found))


def export(
    model: ModelPath,
    form: Annotated[Literal["c", "onnx"], Option("--format", case_sensitive=False)],
    out: Annotated[Path, Option(metavar="FILE", help="Its name also names the C functions.")],
    precision: Annotated[
        Literal["float64", "float32"], Option(help="float32 suits a microcontroller.")
    ] = "float64",
    interval: Interval = None,
) -> None:
    """Write a model, with its scaling, as one C file or as ONNX."""
    from evolve.models import export_model, float32_report, load_model
    from evolve.networks.export.program import Options

    loaded = load_model(model)
    export_model(loaded, form, out, Options(out.stem, precision, interval))
    print(out)
    if precision == "float32":
        from evolve.search.training_rows import training_rows

        print(float32_report(loaded, training_rows(model, loaded)))
