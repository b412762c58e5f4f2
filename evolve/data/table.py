"""A table of named columns, as `read_table` understood it."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats

Texts = NDArray[Any]  # of NumPy's StringDType

MAX_CATEGORIES = 30

# A Windows-1252 file with only a sign such as ° may be decoded as Shift JIS. This maps such signs
# back, so that a name like "T (°C)" is found either way.
_AS_WESTERN = {0xFF61 + k: 0xA1 + k for k in range(63)} | {0x80: ord("€")}


class TableError(ValueError):
    """A table cannot be read, or lacks what is asked of it."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Floats | None  # NaN where a cell is missing; None for a column of text
    cells: Texts  # as written; in a column of text, trimmed, and empty where missing
    aliases: tuple[str, ...] = ()  # what other header rows call it
    is_index: bool = False
    fault: str = ""  # why its numbers cannot be used as they stand

    @property
    def missing(self) -> int:
        is_missing = self.cells == "" if self.values is None else np.isnan(self.values)
        return int(np.count_nonzero(is_missing))


@dataclass(frozen=True)
class Table:
    source: str
    rows: int
    columns: list[Column]
    has_header: bool
    notes: list[str] = field(default_factory=list)  # what was skipped or reinterpreted

    def column(self, name: str) -> Column:
        """Find a column by its exact name, or else whatever the letter case and spacing."""
        for matches in (
            [c for c in self.columns if c.name == name],
            [c for c in self.columns if _loose(c.name) == _loose(name)],
            [c for c in self.columns if _loose(name) in map(_loose, c.aliases)],
        ):
            if len(matches) > 1:
                raise TableError(f"{self.source} has several columns named {name!r}. Rename one.")
            if matches:
                return matches[0]
        names = [column.name for column in self.columns]
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        listed = ", ".join(map(repr, names[:40])) + (" ..." if len(names) > 40 else "")
        raise TableError(f"{self.source} has no column {name!r}. {hint}Its columns are {listed}.")

    def numbers(self, columns: Sequence[Column]) -> Floats:
        """These columns side by side."""
        stacked = []
        for column in columns:
            if column.fault:
                raise TableError(f"{self.source}, {column.fault}")
            if column.values is None:
                example = next(cell for cell in column.cells if cell)
                raise TableError(
                    f"Column {column.name!r} of {self.source} holds text, such as {example!r}, "
                    "where numbers are needed."
                )
            stacked.append(column.values)
        return np.stack(stacked, axis=1)


def _loose(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name.translate(_AS_WESTERN)).casefold()
    return re.sub(r"[\s_-]+", "", folded)
