"""What the problems that train a network on a signal or a table have in common."""

import difflib
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, Samples
from evolve.data.signals import SIGNALS
from evolve.data.table import TableError
from evolve.errors import InputError, as_input_error
from evolve.ga.genes import Gene
from evolve.ga.results import Results
from evolve.networks import Patterns
from evolve.networks.model import Scaling
from evolve.problems.base import ProblemSettings
from evolve.seeds import Stream, generator
from evolve.settings import FilePath, Names

log = logging.getLogger(__name__)


class DataSettings(ProblemSettings):
    signal: str | None = None
    data: FilePath | tuple[FilePath, ...] | None = None
    """A table to learn from, in place of the signal, or a list of tables with the same columns."""
    targets: Names = ()
    """The table's columns to predict."""
    inputs: Names | None = None
    """The columns to predict from. By default, every other column that can be an input."""
    exclude: Names = ()
    """Columns not to predict from."""
    missing: Names = ()
    """Texts or numbers that stand for a missing value, besides the usual ones."""
    genuine: tuple[float, ...] = ()
    """Numbers that look like a code for missing, but were measured."""
    sheet: str | None = None
    """The sheet to read, if a workbook has several tables."""
    header: Annotated[int, Field(ge=1)] | Literal["none"] | None = None
    """The line that has the columns' names, or "none". By default it is found."""
    table_number: int | None = Field(None, ge=1)
    """Which table to read, if a file has several."""
    encoding: str | None = None
    """Of a text file, such as "cp1250". By default it is guessed."""
    group: str | None = None
    """A column whose rows stay together in every split, such as a specimen. It is no input."""
    split: Literal["auto", "random", "stretches"] = "auto"
    """How a table's rows are kept out for the test and the folds. By default, as the data need."""
    holdout: float = Field(0.2, ge=0, lt=1)
    """The share of the table's rows that is kept out of the search, for `test_rmse`."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_no_signal_with_data(cls, given: Any) -> Any:
        return {"signal": None, **given} if isinstance(given, dict) and given.get("data") else given

    @model_validator(mode="after")
    def _have_one_source(self) -> Self:
        if self.data is None and (self.targets or self.inputs or self.exclude or self.group):
            raise ValueError("`targets` and `inputs` name columns, so set `data` to a table")
        if len(set(self.files)) < len(self.files):
            raise ValueError("`data` names one file twice, so its rows would test their own copies")
        if self.group and self.split != "auto":
            raise ValueError("`group` says how to split, so leave out `split`")
        if bool(self.data) == bool(self.signal):
            raise ValueError("give one of `signal` and `data`")
        if self.data and not self.targets:
            raise ValueError('name the columns to predict, as in targets = ["y"]')
        return self

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.data,) if isinstance(self.data, Path) else self.data or ()

    def sources(self) -> dict[str, Path]:
        return {f"data/{i + 1}" if i else "data": file for i, file in enumerate(self.files)}

    def moved(self, move: Callable[[Path], Path]) -> dict[str, Any]:
        if isinstance(self.data, Path):
            return {"data": move(self.data)}
        return {"data": tuple(map(move, self.data))} if self.data else {}


def load_dataset(
    settings: DataSettings,
    seed: int,
    is_series: bool = False,
    takes_categories: bool = False,
    is_quiet: bool = False,
) -> Dataset:
    """Sample the signal, or read the table and log what was made of it."""
    rng = generator(seed, Stream.DATA)
    if not settings.files:
        return SIGNALS[str(settings.signal)](rng)
    from evolve.data.reader import Reading, read_table  # a run on a signal starts sooner without
    from evolve.data.selection import Selection

    reading = Reading(
        settings.missing, settings.sheet, settings.header, settings.table_number, settings.encoding
    )
    with as_input_error(TableError):
        tables = [read_table(file, reading) for file in settings.files]
        for table in () if is_quiet else tables:
            for note in table.notes:
                log.warning(f"{table.source}: {note}" if len(tables) > 1 else note)
        selection = Selection(
            tables,
            settings.targets,
            settings.inputs,
            settings.exclude,
            settings.group,
            settings.split,
            is_series,
            takes_categories,
            settings.genuine,
        )
        dataset = selection.dataset(settings.holdout, rng)
    if not is_quiet:
        for note in dict.fromkeys(selection.notes):
            log.warning(note)
        log.info(dataset.describe())
    return dataset


def override_genes(own: Mapping[str, Gene], given: Mapping[str, Gene]) -> dict[str, Gene]:
    """A problem's own genes, with those that the config pins or bounds anew."""
    for name in given.keys() - own.keys():
        close = difflib.get_close_matches(name, own, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        names = list(own) if len(own) <= 20 else [*list(own)[:4], "...", list(own)[-1]]
        raise InputError(f"genes.{name}: no such gene. {hint}There are {', '.join(names)}.")
    for name in (name for name, gene in given.items() if gene.plain.when):
        raise InputError(f"genes.{name}.when: a built-in problem needs this gene at all times.")
    return {**own, **given}


def patterns(rows: Samples, inputs: Scaling, targets: Scaling) -> tuple[Patterns, Patterns]:
    """Rows as the kernels take them."""
    x = np.ascontiguousarray(inputs.apply(rows.x), np.float32)
    d = np.ascontiguousarray(targets.apply(rows.d), np.float32)
    x.flags.writeable = d.flags.writeable = False  # as Ray delivers them, so one kernel serves both
    return x, d


def trained_results(errors: Floats) -> Results:
    """An error that is not a finite number means that training diverged."""
    diverged = np.flatnonzero(~np.isfinite(errors)).tolist()
    cause = "Training diverged: the learning rate is too high."
    return Results(errors[:, None], notes={index: {"cause": cause} for index in diverged})
