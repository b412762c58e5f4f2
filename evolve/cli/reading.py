"""Commands that read a run, a model or a table."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from evolve.errors import as_input_error

if TYPE_CHECKING:
    from evolve.store.run import StoredRun

ROWS_PER_WRITE = 10_000

Directory = Annotated[Path, Argument(metavar="DIR", help="A run's directory.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
ModelPath = Annotated[Path, Argument(metavar="DIR_OR_MODEL", help="A run, or its model.json.")]
TableFile = Annotated[Path, Argument(help="CSV, TSV, space-separated text or a spreadsheet.")]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="It stands for a missing value, as -999 may.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Which sheet of a workbook to read.")]


def _stored_run(directory: Path) -> "StoredRun":
    from evolve.store import open_store
    from evolve.store.run import StoredRun

    return StoredRun(open_store(directory))


def status(directory: Directory, as_json: AsJson = False) -> None:
    """Show a run's state and its best individual."""
    from evolve.report.summary import summarize

    run = _stored_run(directory)
    print(json.dumps(run.as_json(), indent=2) if as_json else summarize(run))


def history(
    directory: Directory,
    timings: Annotated[bool, Option("--timings", help="Add times and hosts.")] = False,
) -> None:
    """Print every individual, in order, as CSV."""
    from evolve.report.history_csv import write_history

    write_history(sys.stdout, _stored_run(directory), timings)


def show(
    directory: Directory,
    name: Annotated[str, Argument(metavar="ID", help="GENERATION.INDEX, or best.")],
    files: Annotated[Path | None, Option(metavar="OUT", help="Copy its files to here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show one individual: its genes, values, metrics and log."""
    from evolve.report.individual import copy_files, describe, find_individual

    run = _stored_run(directory)
    individual = find_individual(run, name)
    if files:
        copy_files(run, individual, files)
    print(json.dumps(individual, indent=2) if as_json else describe(run, individual))


def inspect(
    table: TableFile, as_json: AsJson = False, missing: Missing = None, sheet: Sheet = None
) -> None:
    """Show how a table is understood."""
    from evolve.data.columns import inspect_table
    from evolve.data.reader import read_table
    from evolve.data.table import TableError

    with as_input_error(TableError):
        found = inspect_table(read_table(table, missing or (), sheet))
    print(json.dumps(found, indent=2, ensure_ascii=False) if as_json else _inspection_text(found))


def _inspection_text(found: dict[str, Any]) -> str:
    from evolve.report.summary import aligned

    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.8g}" if isinstance(value, float) else "" if value is None else str(value)

    columns = found["columns"]
    table = [list(columns[0]), *([shown(value) for value in facts.values()] for facts in columns)]
    size = f"{found['rows']:,} rows, {len(columns):,} columns"
    return "\n\n".join(filter(None, [size, "\n".join(aligned(table)), "\n".join(found["notes"])]))


def predict(
    model: ModelPath,
    table: TableFile,
    simulate: Annotated[
        bool, Option("--simulate", help="Run a model of a series on its own outputs.")
    ] = False,
    warmup: Annotated[
        int | None,
        Option(metavar="ROWS", help="Measured rows to start from; by default the longest lag."),
    ] = None,
    missing: Missing = None,
    sheet: Sheet = None,
) -> None:
    """Print a model's prediction for each row of a table, as CSV. Columns are matched by name."""
    from evolve.fitting.predictions import predict_file
    from evolve.models import load_model
    from evolve.report.csv_text import number_cells, write_columns, write_header

    loaded = load_model(model)
    outputs = predict_file(loaded, table, missing or (), sheet, simulate, warmup)
    write_header(sys.stdout, loaded.targets.names)
    for first in range(0, len(outputs), ROWS_PER_WRITE):
        columns = outputs[first : first + ROWS_PER_WRITE].T.tolist()
        write_columns(sys.stdout, list(map(number_cells, columns)))


def report(
    directory: Directory,
    is_watched: Annotated[
        bool, Option("--watch", help="Keep the page current until the run ends.")
    ] = False,
) -> None:
    """Write report.html in a run: one page that works offline."""
    from evolve.report.page import watch, write_report
    from evolve.store import open_store
    from evolve.store.base import REPORT_FILE

    shown = write_report(open_store(directory), is_watched)
    print(directory / REPORT_FILE, flush=True)
    if is_watched:
        watch(shown)


def export(
    model: ModelPath,
    form: Annotated[Literal["c", "onnx"], Option("--format", case_sensitive=False)],
    out: Annotated[Path, Option(metavar="FILE", help="Its name also names the C functions.")],
) -> None:
    """Write a model, with its scaling, as one C file or as ONNX."""
    from evolve.models import export_model

    export_model(model, form, out)
    print(out)
