"""What a table's rows look like, by which titles and headers are told from data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Self

from evolve.data.cells import DecimalMark, is_missing, parse_number, proven_marks

Row = list[str]

_DATE_START = re.compile(r"\d+[-/.:]\d+[-/.:]\d|\d+:\d\d")
_READING = re.compile(
    r"[<>≤≥~]|(?!1$|1/|10\^)[-+]?[.,]?\d|(err(or)?|over\w*|ol|n\.?d\.?|fail\w*)$", re.I
)


@dataclass(frozen=True)
class Shape:
    width: int
    units: dict[int, str]  # by column that holds numbers: the unit in its cells, or ""
    texts: dict[int, Counter[str]]  # by other column: what it holds
    rows: list[Row]  # of the sample, those that have this shape

    @classmethod
    def of(cls, sample: Sequence[Row]) -> Self:
        """The table is as wide as the rows that hold most of the numbers, or else most cells."""
        numbers, cells = Counter[int](), Counter[int]()
        counts = [sum(map(bool, map(parse_number, row))) for row in sample]
        for row, count in zip(reversed(sample), reversed(counts), strict=True):
            numbers[len(row)] += count
            cells[len(row)] += len(row)
        width = (+numbers or cells or Counter([0])).most_common(1)[0][0]
        pairs = zip(sample, counts, strict=True)
        rows = [row for row, count in pairs if len(row) == width and (count or not +numbers)]
        units, texts = {}, {}
        for place, column in enumerate(zip(*rows, strict=True)):
            present = [cell for cell in column if not is_missing(cell)]
            found = [number.unit for number in map(parse_number, reversed(present)) if number]
            if 2 * len(found) > len(present):
                units[place] = mode(found)
            else:
                texts[place] = Counter(column[len(column) > 1 :])  # the first may be a header
        return cls(width, units, texts, rows)

    @property
    def least_width(self) -> int:
        """A row may leave out the texts that follow its last number."""
        return max(self.units, default=self.width - 1) + 1

    @property
    def marks(self) -> set[DecimalMark]:
        cells = (cell for row in self.rows for cell in self.numbers(row))
        return proven_marks(filter(None, map(parse_number, cells)))

    def numbers(self, row: Row) -> list[str]:
        """Its cells that are numbers like the others in their column."""
        cells = ((row[place], unit) for place, unit in self.units.items() if place < len(row))
        return [cell for cell, unit in cells if (own := parse_number(cell)) and own.unit == unit]

    def words(self, row: Row) -> int:
        """How many of its cells hold something else where numbers belong."""
        present = sum(not is_missing(row[place]) for place in self.units if place < len(row))
        return present - len(self.numbers(row))

    def is_clean(self, row: Row) -> bool:
        """Whether it is surely data, and no summary or setting with a gap where a label belongs."""
        if not self.least_width <= len(row) or not self.numbers(row) or self.words(row):
            return False
        if self.lacks_date(row):
            return False
        labels = (p for p, own in self.texts.items() if 4 * own[""] < len(self.rows))
        return all(row[place] for place in labels if place < self.least_width)

    def is_row(self, row: Row) -> bool:
        """Whether it may be data, with gaps or flaws, or else a header of numbers."""
        return len(row) == self.width and (bool(self.numbers(row)) or self.has_labels(row))

    def seems_measured(self, row: Row) -> bool:
        """Whether its words are like "<0.5", "1.5 mV" or "ERR", and it names no column of text."""
        cells = [row[place] for place in self.units if place < len(row)]
        is_unnamed = not any(row[place] for place in self.texts if place < len(row))
        return is_unnamed and any(map(_READING.match, cells))

    def lacks_date(self, row: Row) -> bool:
        """Whether it has a word in a column of dates."""
        for place, own in self.texts.items():
            dates = sum(count for cell, count in own.items() if _DATE_START.match(cell))
            if 2 * dates > len(self.rows) and place < len(row) and row[place][:1].isalpha():
                return not is_missing(row[place])
        return False

    def is_heading(self, row: Row) -> bool:
        """Whether it may be a row of names or of units. In the latter, 1 or - means "none"."""
        words, numbers = self.words(row), self.numbers(row)
        dashes = sum(row[place] in ("-", "1") for place in self.units if place < len(row))
        if set(numbers) - {"1"} or (numbers and not words) or self.has_labels(row):
            return False
        is_unnamed_first = words > 0 and not row[0]  # as pandas writes its index
        return words > 1 or words + dashes == len(self.units) or is_unnamed_first

    def has_labels(self, row: Row) -> bool:
        """Whether it has a date, or a text that the data have too."""
        cells = ((row[place], own) for place, own in self.texts.items() if place < len(row))
        return any(not is_missing(c) and (c in own or _DATE_START.match(c)) for c, own in cells)
