"""A text as an array of lines, and their cells, which pyarrow parses."""

import csv
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evolve.arrays import Flags, Indices
from evolve.data.cells import MISSING_SPELLINGS, DecimalMark, parse_number
from evolve.data.table import MAX_ROWS, Cells, TableError

SPACES = " "  # any run of spaces and tabs
ONE_COLUMN = "\x1f"  # a separator that no text holds
MAX_LINE_BYTES = 1 << 20
BLOCK_BYTES = 2 << 20  # more than the longest line
SEARCHED_BYTES, BLOCKS_AT_ONCE = 1 << 19, 64

_SPACED_CELL = r'(?:"[^"]*"|[^\s"]|")+'
_OPEN_QUOTE = re.compile(r'(^|[,;\t| ])"([^"]|"")*$')


class Kind(IntEnum):
    BLANK = 0
    EMPTY = 1  # it has cells, and nothing in them
    WORDS = 2
    DIGITS = 3  # some cell starts like a number or a date


@dataclass(frozen=True)
class Lines:
    """A quoted cell may hold line ends. Its row then counts as one line."""

    source: str
    texts: Any  # a pyarrow array; each text ends with its line end
    numbers: Indices  # in the file, from 1
    has_quotes: bool

    @classmethod
    def of(cls, source: str, utf8: bytes) -> Self:
        utf8 += b"" if utf8.endswith(b"\n") else b"\n"
        content = np.frombuffer(utf8, np.uint8)
        ends = _places_of(b"\n", content, source)
        # CRLF can stay as it is, which spares a copy. A CR alone ends a line too.
        if b"\r" in utf8 and (content[_places_of(b"\r", content, source) + 1] != ord("\n")).any():
            return cls.of(source, utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        starts = np.r_[0, ends + 1]
        lines = cls(source, _texts(utf8, starts), np.arange(1, len(starts)), b'"' in utf8)
        if lines.has_quotes and not (is_start := lines._starts_row()).all():
            starts = starts[np.r_[is_start, True]]
            lines = cls(source, _texts(utf8, starts), lines.numbers[is_start], True)
        if (lengths := np.diff(starts)).max() > MAX_LINE_BYTES:
            raise lines.fault(int(lengths.argmax()), f"it is over {MAX_LINE_BYTES >> 20} MiB long.")
        return lines

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice | Flags) -> Self:
        if not isinstance(part, slice) and part.all():
            return self
        texts = self.texts[part] if isinstance(part, slice) else self.texts.filter(part)
        return type(self)(self.source, texts, self.numbers[part], self.has_quotes)

    def text(self, place: int) -> str:
        return self.texts[place].as_py().rstrip("\r\n")

    def cells(self, place: int, separator: str) -> list[str]:
        """Of one line, trimmed. This serves to find the layout; `parse` reads the data."""
        return split(self.text(place), separator)

    def fault(self, place: int, complaint: str) -> TableError:
        return TableError(f"{self.source}, line {self.numbers[place]}: {complaint}")

    def matches(self, pattern: str) -> Flags:
        return pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False)

    def kinds(self, separator: str) -> Any:
        kinds, between = np.full(len(self), Kind.DIGITS, np.int8), _in_class(separator)
        is_other = self.first_bytes - np.uint8(ord("0")) > 9  # most lines start with a digit
        for kind, pattern, is_wanted in (
            (Kind.WORDS, rf"(^|[{between}])[ \"'(]*[-+−$€£¥₩]?[.,]?\d", False),  # noqa: RUF001
            (Kind.EMPTY, rf'^[{between}\s"]*$', True),
            (Kind.BLANK, r"^\s*$", True),
        ):
            is_other[is_other] = self[is_other].matches(pattern) == is_wanted
            kinds[is_other] = kind
        return kinds

    def delimited(self, separator: str) -> tuple[Self, str]:
        """The same cells as pyarrow takes them: one character between, and none before a quote."""
        texts = self.texts
        if separator == SPACES:
            texts, separator = pc.ascii_trim_whitespace(texts), ONE_COLUMN
            if self.has_quotes:
                texts = pc.replace_substring_regex(
                    texts, rf"({_SPACED_CELL})\s*", rf"\1{separator}"
                )
                texts = pc.utf8_rtrim(texts, separator)
            else:
                texts = pc.binary_join(pc.ascii_split_whitespace(texts), separator)
            texts = pc.binary_join_element_wise(texts, "\n", "")
        elif self.has_quotes and self.matches(spaced := rf'(^|[{_in_class(separator)}]) +"').any():
            texts = pc.replace_substring_regex(texts, spaced, r'\1"')
        return type(self)(self.source, texts, self.numbers, self.has_quotes), separator

    def widths(self, separator: str) -> Indices:
        texts = self.texts
        if self.has_quotes:
            quoted = rf'(^|[{_in_class(separator)}])"([^"]|"")*"'
            texts = pc.replace_substring_regex(texts, quoted, r"\1")
        return pc.count_substring(texts, separator).to_numpy().astype(np.intp) + 1

    def padded(self, separator: str, missing: Indices) -> Self:
        """With this many more empty cells in each line."""
        bare = pc.utf8_rtrim(self.texts, "\r\n")
        texts = pc.binary_join_element_wise(bare, pc.binary_repeat(separator, missing), "\n", "")
        return type(self)(self.source, texts, self.numbers, self.has_quotes)

    def parse(
        self, separator: str, width: int, numeric: Collection[int] = (), mark: DecimalMark = "."
    ) -> list[Cells]:
        """Columns of text, except for the `numeric` ones. Raises ArrowInvalid if a line differs."""
        types = {str(i): pa.float64() if i in numeric else pa.string() for i in range(width)}
        starts, content = self._buffers
        table = pa.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content[starts[0] : starts[-1]])),
            pa.csv.ReadOptions(column_names=list(types), block_size=BLOCK_BYTES),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=self.has_quotes, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(
                column_types=types, null_values=MISSING_SPELLINGS, decimal_point=mark
            ),
        )
        if len(table) != len(self):
            raise pa.ArrowInvalid('a " runs on into the next rows')
        return table.columns

    @cached_property
    def first_bytes(self) -> Any:
        starts, content = self._buffers
        return content[starts[:-1]]

    @property
    def _buffers(self) -> tuple[Any, Any]:
        """Where each line starts and the last ends, and the bytes."""
        _, offsets, content = self.texts.buffers()
        starts = np.frombuffer(offsets, np.int32)[self.texts.offset :][: len(self) + 1]
        return starts, np.frombuffer(content, np.uint8)

    def _starts_row(self) -> Flags:
        """Which lines are not inside a quoted cell. Refuses one that holds rows of numbers."""
        is_start = np.ones(len(self), bool)
        odd = iter(np.flatnonzero(pc.count_substring(self.texts, '"').to_numpy() % 2).tolist())
        for first in odd:
            if not (opening := _OPEN_QUOTE.search(self.text(first))):
                continue  # such as the inches in 5" pipe
            last = next(odd, len(self))
            later = "".join(self.texts[first + 1 : min(last + 1, first + 5)].to_pylist())
            pieces = re.split(r"[\n,;\t|]", opening[0] + "\n" + later.partition('"')[0])
            if last == len(self) or sum(map(bool, map(parse_number, pieces))) > 1:
                raise self.fault(first, 'a " runs on into the next rows. Remove it.')
            is_start[first + 1 : last + 1] = False
        return is_start


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in re.findall(_SPACED_CELL, line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # no table has such a cell
        return [line]
    return [cell.strip() for cell in cells]


def spans(line: str, pattern: str = _SPACED_CELL) -> Iterator[range]:
    """Where the cells of a line that is separated by spaces are."""
    return (range(*cell.span()) for cell in re.finditer(pattern, line.expandtabs()))


def _places_of(byte: bytes, content: Any, source: str) -> Indices:
    """In blocks that stay in the processor's cache, on all cores."""

    def search(start: int) -> Indices:
        return start + np.flatnonzero(content[start : start + SEARCHED_BYTES] == ord(byte))

    found: list[Indices] = []
    starts = range(0, len(content), SEARCHED_BYTES)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for first in starts[::BLOCKS_AT_ONCE]:
            found += pool.map(search, starts[first // SEARCHED_BYTES :][:BLOCKS_AT_ONCE])
            if sum(len(places) for places in found) > MAX_ROWS:
                raise TableError(f"{source} has over {MAX_ROWS:,} rows. Save a part of it.")
    return np.concatenate(found)


def _texts(utf8: bytes, starts: Indices) -> Any:
    buffers = map(pa.py_buffer, (starts.astype(np.int32), utf8))
    return pa.StringArray.from_buffers(len(starts) - 1, *buffers)


def _in_class(separator: str) -> str:
    return " \t" if separator == SPACES else separator
