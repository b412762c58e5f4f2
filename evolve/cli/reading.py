"""Commands that read a run or a table."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from evolve.errors import InputError, as_input_error

if TYPE_CHECKING:
    from evolve.data.reader import Reading
    from evolve.store.run import StoredRun

TABLE_HELP = "CSV or other text, perhaps compressed, a spreadsheet, Parquet or Feather."

Directory = Annotated[str, Argument(metavar="DIR", help="A run's directory, or its s3:// URL.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
TableFile = Annotated[Path, Argument(help=TABLE_HELP)]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="It stands for a missing value, as -999 may.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Which sheet of a workbook to read.")]
Header = Annotated[
    str | None, Option(metavar="LINE|none", help="The line with the columns' names, from 1.")
]
TableNumber = Annotated[
    int | None, Option("--table", metavar="N", min=1, help="Which of a file's tables to read.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Of a text file, such as cp1250.")]


def header_line(given: str | None) -> int | Literal["none"] | None:
    if given is None or given.lower() == "none":
        return given and "none"  # type: ignore[return-value]
    if not given.isdecimal() or not int(given):
        raise InputError(f"--header takes a line's number, from 1, or none, and not {given!r}.")
    return int(given)


def reading_of(
    missing: Missing, sheet: Sheet, header: Header, number: TableNumber, encoding: Encoding
) -> "Reading":
    from evolve.data.reader import Reading

    return Reading(missing or (), sheet, header_line(header), number, encoding)


def stored_run(directory: str) -> "StoredRun":
    from evolve.store import open_store
    from evolve.store.run import StoredRun

    return StoredRun(open_store(directory))


def status(directory: Directory, as_json: AsJson = False) -> None:
    """Show a run's state and its best individual."""
    from evolve.report.summary import summarize

    run = stored_run(directory)
    print(json.dumps(run.as_json(), indent=2) if as_json else summarize(run))


def history(
    directory: Directory,
    timings: Annotated[bool, Option("--timings", help="Add times and hosts.")] = False,
) -> None:
    """Print every individual, in order, as CSV."""
    from evolve.report.history_csv import write_history

    write_history(sys.stdout, stored_run(directory), timings)


def show(
    directory: Directory,
    name: Annotated[str, Argument(metavar="ID", help="GENERATION.INDEX, or best.")],
    files: Annotated[Path | None, Option(metavar="OUT", help="Copy its files to here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show one individual: its genes, values, metrics and log."""
    from evolve.report.individual import copy_files, describe, find_individual

    run = stored_run(directory)
    individual = find_individual(run, name)
    if files:
        copy_files(run, individual, files)
    print(json.dumps(individual, indent=2) if as_json else describe(run, individual))


def inspect(
    table: TableFile,
    as_json: AsJson = False,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    number: TableNumber = None,
    encoding: Encoding = None,
) -> None:
    """Show how a table is understood."""
    from evolve.data.columns import inspect_table
    from evolve.data.reader import read_table
    from evolve.data.table import TableError

    with as_input_error(TableError):
        found = inspect_table(
            read_table(table, reading_of(missing, sheet, header, number, encoding))
        )
    print(json.dumps(found, indent=2, ensure_ascii=False) if as_json else _inspection_text(found))


def _inspection_text(found: dict[str, Any]) -> str:
    from evolve.report.summary import aligned, printable

    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.8g}" if isinstance(value, float) else "" if value is None else str(value)

    columns = found["columns"]
    table = [list(columns[0]), *([shown(value) for value in facts.values()] for facts in columns)]
    size = f"{found['rows']:,} rows, {len(columns):,} columns"
    parts = size, "\n".join(aligned(table)), "\n".join(found["notes"])
    return printable("\n\n".join(filter(None, parts)))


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
    print(f"{shown.store.name}/{REPORT_FILE}", flush=True)
    if is_watched:
        watch(shown)
