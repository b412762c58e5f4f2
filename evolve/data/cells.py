"""Numbers as people write them in cells, and whether a column's cells are numbers at all."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evolve.arrays import Flags, Floats, Indices
from evolve.data.table import MAX_CATEGORIES, Cells, Distinct

DecimalMark = Literal[".", ","]

MISSING = frozenset(
    {"", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "missing", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}  # spreadsheet errors
)
MISSING_SPELLINGS = sorted(
    {"NaN", *(case(text) for text in MISSING for case in (str, str.upper, str.title))}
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

_PLAIN = r"^[-+]?(\d+[{0}]?\d*|[{0}]\d+)([eE][-+]?\d\d?)?$"  # with this decimal mark

NOT_A_NUMBER = (
    "is not a number like the others. Mend it, declare it --missing, or --exclude the column."
)
_AMBIGUOUS = "is ambiguous: is that a decimal mark? Save it without thousands marks."

SAMPLED_CELLS = 1000
SURELY_TEXT = 100  # a sample with this many texts and no number settles it
LONGEST_NUMBER = 64  # characters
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


def is_missing_text(cell: str) -> bool:
    """Among categories, "none" may be one of them, and Na is sodium."""
    return is_missing(cell) and cell.lower() != "none" and cell != "Na"


@lru_cache(1 << 14)
def parse_number(cell: str) -> Number | None:
    if len(cell) > LONGEST_NUMBER:
        return None
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=[\d.])[dD](?=[-+]\d+$)", "e", text)  # as Fortran writes a double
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
    """A column of texts. pyarrow reads the plain numbers, and any others are read one by one."""

    def __init__(self, written: Cells, missing: Collection[str]) -> None:
        self._missing = missing
        self.cells = cells = pc.utf8_trim_whitespace(written.fill_null(""))
        sampled = cells.take(np.arange(0, len(cells), 1 + len(cells) // SAMPLED_CELLS)).to_pylist()
        sample = self._parsed(sampled)
        self.unit, self.is_numeric, self.marks = "", False, set[DecimalMark]()
        is_usual = sum(cell in sample for cell in sampled) >= SURELY_TEXT
        if is_usual and not any(sample.values()):
            return

        units = Counter(number.unit for cell in sampled if (number := sample.get(cell)))
        self.unit = max(sorted(units), key=units.__getitem__, default="")
        self._mark: DecimalMark = (
            "," if proven_marks(filter(None, sample.values())) == {","} else "."
        )
        self._values = self._plain_numbers()
        self._others = self._read_one_by_one(np.isnan(self._values))

        _, (texts, codes), numbers = self._others
        is_word = np.array(
            [text in numbers and not self._fits(numbers[text]) for text in texts], bool
        )
        is_absent = np.array([text not in numbers for text in texts], bool)
        present, words = len(cells) - is_absent[codes].sum(), is_word[codes].sum()
        are_labels = len(units) > 1 and len(sample) <= MAX_CATEGORIES
        are_labels = are_labels and all(map(_LABEL.fullmatch, sample))
        self.is_numeric = not are_labels and (2 * words < present or not present)
        if self.is_numeric:
            seen = (*sample.values(), *numbers.values())
            self.marks = proven_marks(number for number in seen if number and self._fits(number))

    def texts(self) -> Cells:
        """Those that stand for a missing value are emptied."""
        spellings = [text for text in MISSING_SPELLINGS if is_missing_text(text)]
        is_absent = pc.is_in(self.cells, pa.array([*filter(None, spellings), *self._missing]))
        return pc.if_else(is_absent, "", self.cells) if pc.any(is_absent).as_py() else self.cells

    def numbers(self, table_marks: set[DecimalMark]) -> tuple[Floats, tuple[int, str] | None]:
        """The values, and the first row that cannot be read, with the reason."""
        marks, values, others = self.marks or table_marks, self._values, self._others
        if marks - {self._mark}:  # so what looked like a decimal mark may mark thousands
            has_mark = pc.match_substring(self.cells, self._mark).to_numpy()
            others = self._read_one_by_one(np.isnan(values) | has_mark)
        rows, (texts, codes), numbers = others
        mark: DecimalMark = "," if marks == {","} else "."
        read = {text: n.read(mark) for text, n in numbers.items() if n and self._fits(n)}
        values[rows] = np.array(list(map(read.get, texts)), np.float64)[codes]

        complaints = dict.fromkeys(numbers.keys() - read.keys(), NOT_A_NUMBER)
        if not complaints and len(marks) != 1:  # nothing settles which mark is the decimal one
            for text, number in numbers.items():
                if number and number.is_ambiguous and ("," in text or marks):
                    complaints[text] = _AMBIGUOUS
        for code, text in enumerate(texts):
            if text in complaints:
                return values, (int(rows[np.argmax(codes == code)]), complaints[text])
        return values, None

    def _plain_numbers(self) -> Floats:
        """NaN for the other cells."""
        cells = self.cells
        if self.unit:
            has_unit = pc.ends_with(cells, self.unit)
            bare = pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(cells, 0, -len(self.unit)))
            cells = pc.if_else(has_unit, bare, "")
        cells = pc.if_else(pc.match_substring_regex(cells, _PLAIN.format(self._mark)), cells, None)
        if self._mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        values = cells.cast("float64").to_numpy()
        return np.where(np.isinf(values), np.nan, values)

    def _read_one_by_one(self, is_wanted: Flags) -> "_Others":
        distinct = Distinct.of(self.cells.filter(is_wanted))
        return _Others(np.flatnonzero(is_wanted), distinct, self._parsed(distinct.texts))

    def _fits(self, number: Number | None) -> bool:
        return number is not None and number.unit == self.unit

    def _parsed(self, cells: Iterable[str]) -> dict[str, Number | None]:
        """Of those that are not missing."""
        present = (cell for cell in cells if not is_missing(cell) and cell not in self._missing)
        return {cell: parse_number(cell) for cell in present}


class _Others(NamedTuple):
    """The cells that are not plain numbers."""

    rows: Indices
    distinct: Distinct
    numbers: dict[str, Number | None]
