"""The command's entry point. Commands import what they need when called, so `--help` is quick."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from evolve import __version__
from evolve.cli import modelling, reading, searching
from evolve.errors import InputError, RunFailed

app = typer.Typer(
    help="Genetic searches on a laptop or a Ray cluster, resumable and reproducible to the bit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    searching.run,
    searching.fit,
    searching.resume,
    searching.submit,
    reading.status,
    reading.history,
    reading.show,
    reading.inspect,
    reading.report,
    modelling.predict,
    modelling.score,
    modelling.explain,
    modelling.export,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evolve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time: the bar redirects it


def main() -> None:
    # Accelerate reads this once, before NumPy's first use. A result may depend on it.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):  # redirected on Windows, they would be cp1252
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("evolve")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="evolve")
    except (InputError, RunFailed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
