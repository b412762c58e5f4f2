"""Numbers as people write them in cells."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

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
    """Empty where it is missing. Among categories, "none" is one of them."""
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
    """The decimal marks that some cell cannot do without: 1,5 proves one, and 1,500 does not."""
    marks: set[DecimalMark] = set()
    for number in numbers:
        if number.with_comma is None:
            marks.add(".")
        elif number.with_point is None:
            marks.add(",")
    return marks
