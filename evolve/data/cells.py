"""Numbers as people write them in cells, and whether a column's cells are numbers at all."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.data.table import MAX_CATEGORIES, Texts

DecimalMark = Literal[".", ","]

MISSING = frozenset(
    {"", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "missing", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}  # spreadsheet errors
)

_DECORATED = re.compile(
    r"(?P<before>[-+(]?) ?(?P<currency>[$€£¥₩]?) ?(?P<inside>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    r"(?P<after>[-)]?) ?(?P<unit>(?:[%‰°$€£¥₩]|[^\W\d_])(?:[^\W\d_]|[/°·]){0,7}[23]?)?"
)
_BODY = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}

_NOT_A_NUMBER = (
    "is not a number like the others. Mend it, declare it missing, or exclude the column."
)
_AMBIGUOUS = "is ambiguous: is that a decimal mark? Save it without thousands marks."

SAMPLED_CELLS = 1000
SURELY_TEXT = 100  # a sample with this many different texts and no number settles it
_LABEL = re.compile(r"\d+[A-Za-z]{0,2}")  # a grade such as 316L, which is not a number with a unit


class Number(NamedTuple):
    """A cell's value under each decimal mark, or None where it cannot be read that way."""

    with_point: float | None
    with_comma: float | None
    unit: str

    def read(self, mark: DecimalMark) -> float | None:
        """`mark` decides only where the cell can be read both ways."""
        if self.with_point is None or self.with_comma is None:
            return self.with_comma if self.with_point is None else self.with_point
        return self.with_point if mark == "." else self.with_comma

    @property
    def is_ambiguous(self) -> bool:
        return self.read(".") != self.read(",")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def category_of(cell: str) -> str:
    """The cell's category, or "" if it is missing. "none" counts as a category here."""
    text = cell.strip().casefold()
    return "" if text in MISSING and text != "none" else text


def parse_number(cell: str) -> Number | None:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    parts = _DECORATED.fullmatch(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    if not parts or (parts["before"] == "(") != (parts["after"] == ")"):
        return None
    sign = -1 if {"-", "("} & {parts["before"], parts["inside"], parts["after"]} else 1

    def read(mark: str, group: str) -> float | None:
        if not _BODY[mark].fullmatch(parts["digits"]):
            return None
        value = float(re.sub(f"[{group}' ]", "", parts["digits"]).replace(mark, "."))
        return sign * value if math.isfinite(value) else None

    number = Number(read(".", ","), read(",", "."), parts["currency"] + (parts["unit"] or ""))
    return None if number.with_point is None and number.with_comma is None else number


def proven_marks(numbers: Iterable[Number]) -> set[DecimalMark]:
    """The decimal marks that some cell needs: 1,5 needs a comma, but 1,500 reads either way."""
    marks: set[DecimalMark] = set()
    for number in numbers:
        if number.with_comma is None:
            marks.add(".")
        elif number.with_point is None:
            marks.add(",")
    return marks


class ColumnParser:
    """Plain numbers are read in bulk by NumPy, and any others cell by cell."""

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

        if len(units) > 1 and len(numbers) <= MAX_CATEGORIES:
            is_text |= all(map(_LABEL.fullmatch, numbers))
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
        complaints = dict.fromkeys(unread, _NOT_A_NUMBER)
        if not complaints and len(marks) != 1:  # nothing settles which mark is the decimal one
            for cell, number in known.items():
                if number and number.is_ambiguous and ("," in cell or marks):
                    complaints[cell] = _AMBIGUOUS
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
