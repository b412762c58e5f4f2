"""Whether a column's cells are numbers, and which. Plain ones are read in bulk."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.data.cells import (
    DecimalMark,
    Number,
    category_of,
    is_missing,
    parse_number,
    proven_marks,
)
from evolve.data.grid import Texts
from evolve.data.roles import MAX_CATEGORIES

SAMPLED_CELLS = 1000
SURELY_TEXT = 100  # this many different texts in the sample, and no number
_LABEL = re.compile(r"\d+[A-Za-z]{0,2}")  # grades such as 304 and 316L are no numbers with units


class Cells:
    def __init__(self, written: Texts, missing: Collection[str]) -> None:
        self.written, self._missing = written, missing
        self._codes = [number.with_point for number in map(parse_number, missing) if number]
        numbers = self._parsed(written[:: 1 + len(written) // SAMPLED_CELLS].tolist())
        is_text = len(numbers) >= SURELY_TEXT and not any(numbers.values())
        has_commas = proven_marks(filter(None, numbers.values())) == {","}
        self._plain = None if is_text else self._in_bulk(has_commas)
        if self._plain is None and not is_text:
            numbers = self._parsed(written.tolist())
        units = Counter(number.unit for number in numbers.values() if number)
        self.unit = max(sorted(units), key=units.__getitem__, default="")
        self._numbers = {cell: n for cell, n in numbers.items() if n and n.unit == self.unit}

        is_text |= (
            len(units) > 1
            and len(numbers) <= MAX_CATEGORIES
            and all(map(_LABEL.fullmatch, numbers))
        )
        self.is_empty = not numbers and self._plain is None
        self.is_numeric = self._plain is not None or (not is_text and self._are_mostly(numbers))
        self.marks = proven_marks(self._numbers.values()) if self.is_numeric else set()

    def texts(self) -> Texts:
        absent = self._absent(self.written.tolist())
        absent = {cell for cell in absent if not category_of(cell) or cell in self._missing}
        return np.strings.strip(_replaced(self.written, absent, ""))

    def numbers(
        self, table_marks: set[DecimalMark], name: str, lines: NDArray[np.intp]
    ) -> tuple[Floats, str]:
        """The values, and what is wrong with them if anything is."""
        marks, values, fault = self.marks or table_marks, self._plain, ""
        if values is None or ("," in marks and _holds(self.written, ".")):
            values, complaints = self._one_by_one(marks)
            for row, cell in enumerate(self.written.tolist() if complaints else ()):
                if cell in complaints:
                    fault = f"line {lines[row]}: {cell!r} in {name!r} {complaints[cell]}"
                    break
        values[np.isin(values, np.array(self._codes, dtype=np.float64))] = np.nan
        return values, fault

    def _one_by_one(self, marks: set[DecimalMark]) -> tuple[Floats, dict[str, str]]:
        cells = self.written.tolist()
        known = self._numbers if self._plain is None else self._parsed(cells)
        mark: DecimalMark = "," if marks == {","} else "."
        read = {cell: number.read(mark) for cell, number in known.items() if number}
        unread = set(cells) - self._absent(cells) - read.keys()
        complaints = dict.fromkeys(
            unread,
            "is not a number like the others. Mend it, declare it missing, or exclude the column.",
        ) or {
            cell: "is ambiguous: is that a decimal mark? Save it without thousands marks."
            for cell, number in known.items()
            if len(marks) != 1 and number and number.is_ambiguous and ("," in cell or marks)
        }
        return np.array(list(map(read.get, cells)), dtype=np.float64), complaints

    def _in_bulk(self, has_commas: bool) -> Floats | None:
        cells = self.written
        if _holds(cells, "_") or (has_commas and _holds(cells, ".")):
            return None
        cells = np.strings.replace(cells, ",", ".") if has_commas else cells
        if (values := _floats(cells)) is None:
            wordy = cells[np.strings.rstrip(cells, "0123456789") == cells]
            values = _floats(_replaced(cells, self._absent(wordy.tolist()), "nan"))
        return values

    def _are_mostly(self, numbers: Collection[str]) -> bool:
        """Whether most cells that are present are numbers."""
        present = [cell in self._numbers for cell in self.written.tolist() if cell in numbers]
        return 2 * sum(present) > len(present) or not present

    def _parsed(self, cells: Collection[str]) -> dict[str, Number | None]:
        return {cell: parse_number(cell) for cell in set(cells) - self._absent(cells)}

    def _absent(self, cells: Iterable[str]) -> set[str]:
        return {cell for cell in set(cells) if is_missing(cell) or cell.strip() in self._missing}


def _holds(cells: Texts, part: str) -> bool:
    return bool((np.strings.find(cells, part) >= 0).any())


def _replaced(cells: Texts, spellings: set[str], new: str) -> Texts:
    cells = cells.copy()
    for spelling in spellings:
        cells[cells == spelling] = new
    return cells


def _floats(cells: Texts) -> Floats | None:
    with suppress(ValueError), np.errstate(over="ignore"):
        values = cells.astype(np.float64)
        if np.isfinite(values).any() and not np.isinf(values).any():
            return values
    return None
