"""A file's lines once their separator is known, and samples of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evolve.arrays import Indices
from evolve.data.lines import Kind, Lines
from evolve.data.shape import Row

SAMPLE_LINES, FEWEST_SAMPLE_LINES, SAMPLE_BYTES = 100, 6, 30_000


@dataclass(frozen=True)
class SplitLines:
    """Lines, with what is known of them once the separator is."""

    lines: Lines
    kinds: Any
    separator: str

    def part(self, start: int, stop: int | None = None) -> "SplitLines":
        return SplitLines(self.lines[start:stop], self.kinds[start:stop], self.separator)

    def cells(self, place: int) -> Row:
        return self.lines.cells(place, self.separator)

    @cached_property
    def filled(self) -> Indices:
        return np.flatnonzero(self.kinds > Kind.EMPTY)


def sample_of(lines: Lines, places: Indices) -> list[str]:
    """Lines spread over all of these, fewer if they are long."""
    length = max((len(lines.text(place)) for place in places[len(places) // 2 :][:3]), default=1)
    count = min(max(SAMPLE_BYTES // (length + 1), FEWEST_SAMPLE_LINES), SAMPLE_LINES, len(places))
    spread = np.linspace(0, len(places) - 1, count).round().astype(int)
    return [lines.text(place) for place in places[spread]]
