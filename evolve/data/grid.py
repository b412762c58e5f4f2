"""A file's cells, held compactly: a Python string for each would take five times the memory."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Texts = NDArray[Any]  # of TEXT

TEXT = np.dtypes.StringDType()
ROWS_AT_ONCE = 300  # few enough that Python's garbage collector seldom looks at them


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid:
    """Rows, which may differ in length."""

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        parts: list[Texts] = [np.empty(0, TEXT)]
        lines: list[int] = []
        widths: list[int] = []
        while chunk := list(islice(rows, ROWS_AT_ONCE)):
            numbers, cells = zip(*chunk, strict=True)
            lines += numbers
            widths += map(len, cells)
            parts.append(np.array(list(chain.from_iterable(cells)), TEXT))
        self.lines, self.widths = np.array(lines, int), np.array(widths, int)
        self._cells, self._starts = np.concatenate(parts), self.widths.cumsum() - self.widths

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, row: int) -> list[str]:
        return self._cells[self._starts[row] :][: self.widths[row]].tolist()

    def column(self, place: int, rows: slice) -> Texts:
        """Each of these rows must reach that far."""
        starts, widths = self._starts[rows] + place, self.widths[rows]
        is_even = (widths == widths[0]).all()  # then a view will do
        return self._cells[slice(starts[0], starts[-1] + 1, widths[0]) if is_even else starts]
