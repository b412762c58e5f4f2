"""Commands that read a run or a model."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Directory = Annotated[Path, Argument(metavar="DIR", help="A run's directory.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def status(directory: Directory, as_json: AsJson = False) -> None:
    """Show a run's state and its best individual."""
    from evolve.report.summary import summarize
    from evolve.store.status import read_status

    found = read_status(directory)
    print(json.dumps(found.as_json(), indent=2) if as_json else summarize(found, directory))


def history(
    directory: Directory,
    timings: Annotated[bool, Option("--timings", help="Add times and hosts.")] = False,
) -> None:
    """Print every individual, in order, as CSV."""
    from evolve.report.tables import write_history
    from evolve.store.history import History

    write_history(sys.stdout, History(directory), timings)


def predict(
    model: Annotated[Path, Argument(metavar="DIR_OR_MODEL", help="A run, or its model.json.")],
    table: Annotated[Path, Argument(help="A table with the model's input columns.")],
) -> None:
    """Print a model's prediction for each row of a table, as CSV."""
    from evolve.report.predictions import write_predictions
    from evolve.store.models import load_model

    write_predictions(sys.stdout, load_model(model), table)
