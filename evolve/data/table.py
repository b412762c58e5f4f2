"""A table of named columns, as it was understood from a file or a data frame."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from evolve.arrays import Floats, Indices

Cells = Any  # a pyarrow ChunkedArray. Reading a config imports this file, and pyarrow is slow.

MAX_CATEGORIES = 30
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 20_000_000, 20_000, 100_000_000

_MILLI_OR_MEGA = re.compile(r"(?<=[(\[_ /])M(?=(W|Wh|V|A|Pa|Hz|J|N|Ω|m|g)\b)")


class TableError(ValueError):
    """A table cannot be read, or lacks what is asked of it."""


def check_limits(source: object, rows: int, columns: int) -> None:
    sizes = (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")
    for count, most, what in (*sizes, (rows * columns, MAX_CELLS, "cells")):
        if count > most:
            raise TableError(
                f"{source} has {count:,} {what}, and the limit is {most:,}. Save a part of it."
            )


class Distinct(NamedTuple):
    texts: list[str]  # in the order that they first appear; a missing cell is ""
    codes: Indices  # for each row, its place among them

    @classmethod
    def of(cls, cells: Cells) -> Self:
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary.cast("string").fill_null("").to_pylist()
        return cls(texts, encoded.indices.to_numpy().astype(np.intp))


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Floats | None  # NaN where a cell is missing; None for a column of text
    cells: Cells  # texts are trimmed, and empty where missing
    place: int = 0  # among the file's columns, from 1
    aliases: tuple[str, ...] = ()  # what other header rows call it
    unit: str = ""  # from its cells, or from a row of units
    is_index: bool = False
    fault: str = ""  # why its numbers cannot be used as they stand

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct.of(self.cells)

    @cached_property
    def missing(self) -> int:
        if self.values is not None:
            return int(np.count_nonzero(np.isnan(self.values)))
        texts, codes = self.distinct
        return int(np.count_nonzero(codes == texts.index(""))) if "" in texts else 0

    def text(self, row: int) -> str:
        return self.cells[row].cast("string").as_py() or ""

    def head(self, rows: int) -> Self:
        values = None if self.values is None else self.values[:rows]
        return replace(self, values=values, cells=self.cells[:rows])


class EmptyRows(NamedTuple):
    """They are not among a table's rows, but predictions must line up with the file."""

    after: Indices  # how many rows precede each
    is_step: Any  # for each: it has cells, so it is a step of a series, which a blank line is not


NO_EMPTY_ROWS = EmptyRows(np.empty(0, np.intp), np.empty(0, bool))


@dataclass(frozen=True)
class Table:
    source: str
    rows: int
    columns: list[Column]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)  # what was skipped or reinterpreted
    empty: EmptyRows = NO_EMPTY_ROWS
    restarts: Sequence[int] = ()  # the rows that follow a repeated header

    def column(self, name: str, by_place: bool = False) -> Column:
        """By its exact name, or else whatever the letter case and spacing.

        With `by_place`, the fourth column is also "column4", and "4" unless some names are numbers.
        """
        for index, key in zip(self._indexes, (name, _loose(name), _loose(name)), strict=True):
            if len(matches := index.get(key, [])) > 1:
                choices = " or ".join(repr(column.name) for column in matches[:5])
                raise TableError(
                    f"{self.source} has several columns named {name!r}. Name one as {choices}."
                )
            if matches:
                return matches[0]
        names = [column.name for column in self.columns]
        pattern = r"column(\d+)" if any(map(str.isdigit, names)) else r"(?:column|#)?(\d+)"
        if by_place and (place := re.fullmatch(pattern, _loose(name)[:20])):
            for column in self.columns:
                if column.place == int(place[1]):
                    return column
        raise TableError(f"{self.source} has no column {name!r}. {self._advice(name, names)}")

    def _advice(self, name: str, names: list[str]) -> str:
        close = difflib.get_close_matches(name, names, n=1)
        listed = ", ".join(map(repr, names[:40])) + (" ..." if len(names) > 40 else "")
        advice = f"Did you mean {close[0]!r}? " if close else ""
        if close and close[0].partition("(")[0] == name.partition("(")[0]:
            advice = f"It has {close[0]!r}, which may be in another unit. "
        advice += f"Its columns are {listed}."
        if not self.has_header:
            advice += " If a line holds their names, give its number as --header LINE."
        elif not name.isascii() and not listed.isascii():
            advice += " If those are garbled, give the file's --encoding, such as cp1250."
        return advice

    @cached_property
    def _indexes(self) -> list[dict[str, list[Column]]]:
        """The columns by their names, their loose names, and their loose aliases."""
        indexes: list[dict[str, list[Column]]] = [{}, {}, {}]
        for column in self.columns:
            keys = [column.name], [_loose(column.name)], set(map(_loose, column.aliases))
            for index, own in zip(indexes, keys, strict=True):
                for key in own:
                    index.setdefault(key, []).append(column)
        return indexes

    def numbers(self, column: Column) -> Floats:
        if column.fault:
            raise TableError(f"{self.source}, {column.fault}")
        if column.values is None:
            example = next(filter(None, column.distinct.texts), "")
            raise TableError(
                f"Column {column.name!r} of {self.source} holds text, such as {example!r}, "
                "where numbers are needed."
            )
        return column.values


def check_unit(column: Column, expected: str, source: str, other: str) -> None:
    """Refuses a column in another unit than the `other` has."""
    ours, theirs = (
        _loose(" " + re.sub(r"(?i)°|deg(rees?)?", "", unit)) for unit in (column.unit, expected)
    )
    if ours and theirs and ours != theirs:
        raise TableError(
            f"Column {column.name!r} of {source} is in {column.unit!r}, and not in {expected!r}, "
            f"as {other}. Convert it first."
        )


def _loose(name: str) -> str:
    """Letter case does not count, except where it makes a megawatt of a milliwatt."""
    name = _MILLI_OR_MEGA.sub("mega", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_-]+", "", name.casefold())
