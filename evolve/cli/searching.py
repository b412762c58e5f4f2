"""Commands that search."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import evolve
from evolve.cli.reading import (
    TABLE_HELP,
    Directory,
    Encoding,
    Header,
    Missing,
    Sheet,
    TableNumber,
    header_line,
    status,
)

Out = Annotated[
    str | None,
    Option(metavar="DIR", help="The run's directory or s3:// URL; by default one under runs/."),
]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same history.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, as in stop.generations=50."),
]
Executor = Annotated[
    Literal["auto", "inline", "ray"], Option(help="auto starts workers when they are of use.")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Worker processes; by default one for each CPU.")
]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster; also RAY_ADDRESS.")
]


def run(
    config: Annotated[
        Path | None, Argument(help="A TOML file; by default, a search on the paper's signal.")
    ] = None,
    out: Out = None,
    seed: Seed = None,
    assignments: Assignments = None,
    executor: Executor = "auto",
    workers: Workers = None,
    address: Address = None,
    warm_start: Annotated[
        str | None, Option(metavar="DIR_OR_TABLE", help="Start from these known results.")
    ] = None,
) -> None:
    """Run a search, or continue it if --out already holds it."""
    if warm_start:
        assignments = [
            *(assignments or ()),
            f"problem.warm_start={json.dumps(str(warm_start), ensure_ascii=False)}",
        ]
    execution = {"executor": executor, "workers": workers, "address": address}
    search(evolve.run, assignments, config=config, out=out, seed=seed, **execution)


def fit(
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help=TABLE_HELP)],
    targets: Annotated[list[str], Option("--target", metavar="COLUMN", help="What to predict.")],
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="COLUMN", help="What to predict from; by default all the rest."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="What not to predict from.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Rows with one value here stay together in every split."),
    ] = None,
    split: Annotated[
        Literal["auto", "random", "stretches"] | None,
        Option(help="How rows are kept out for the test; by default as the data need."),
    ] = None,
    series: Annotated[
        bool, Option("--series", help="The rows are steps in time: read earlier rows too.")
    ] = False,
    missing: Missing = None,
    genuine: Annotated[
        list[float] | None,
        Option(metavar="VALUE", help="It looks like a code for missing, but was measured."),
    ] = None,
    sheet: Sheet = None,
    header: Header = None,
    number: TableNumber = None,
    encoding: Encoding = None,
    max_parameters: Annotated[
        int | None, Option(metavar="N", help="The model's size, at most; by default 2,000.")
    ] = None,
    out: Out = None,
    seed: Seed = None,
    assignments: Assignments = None,
    executor: Executor = "auto",
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Design a compact model of a table. Repeat an option for each column or value."""
    columns = {"targets": targets, "inputs": inputs, "exclude": exclude, "group": group}
    reading = {"missing": missing, "genuine": genuine, "sheet": sheet}
    layout = {"header": header_line(header), "table_number": number, "encoding": encoding}
    model = {"series": series, "split": split, "max_parameters": max_parameters}
    execution = {"executor": executor, "workers": workers, "address": address}
    options = columns | reading | layout | model | execution
    search(evolve.fit, assignments, table=tables, out=out, seed=seed, **options)


def resume(
    directory: Directory,
    assignments: Assignments = None,
    executor: Executor = "auto",
    workers: Workers = None,
    address: Address = None,
    keep_scores: Annotated[
        bool, Option("--keep-scores", help="Go on although the problem's files have changed.")
    ] = False,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Let individuals that failed be tried again.")
    ] = False,
    finish: Annotated[
        bool, Option("--finish", help="Search no further: build the model from the best so far.")
    ] = False,
) -> None:
    """Continue a run that was stopped, or extend a finished one."""
    execution = {"executor": executor, "workers": workers, "address": address}
    flags = {"keep_scores": keep_scores, "retry_failed": retry_failed, "finish": finish}
    search(evolve.resume, assignments, directory=directory, **execution, **flags)


def submit(
    config: Annotated[Path, Argument(help="A TOML file.")],
    address: Annotated[str, Option(metavar="URL", help="Ray's Jobs server, on port 8265.")],
    out: Annotated[str, Option(metavar="DIR", help="An s3:// URL, or a durable path on the head.")],
    assignments: Assignments = None,
) -> None:
    """Run a search on a cluster as a Ray job. The same command continues it."""
    from evolve.cli.submit import submit as send

    job = send(config, address, out, assignments or [])
    print(job)
    print(f"Follow it: ray job logs --follow --address {address} {job}", file=sys.stderr)
    print(f"Stop it:   ray job stop --address {address} {job}", file=sys.stderr)


def search(
    start: "Callable[..., evolve.Result]", assignments: list[str] | None, **options: Any
) -> None:
    from evolve.search.config import parse_assignment

    overrides = dict(map(parse_assignment, assignments or []))
    try:
        with redirect_stdout(sys.stderr):  # what an objective prints is not a result
            result = start(overrides=overrides, progress=True, **options)
    except evolve.Interrupted as interruption:
        sys.stderr.flush()
        os._exit(128 + interruption.signal_number)  # Ray's exit handlers can hang for a minute
    status(str(result.directory or options.get("out") or options["directory"]))
