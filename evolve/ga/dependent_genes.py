"""Genes whose values depend on an earlier gene."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from evolve.arrays import Floats
from evolve.ga.genes import LARGEST_INTEGER, Gene, Int, PlainGene, pick


@dataclass(frozen=True)
class When(Gene):
    """A gene that counts only under some options of an earlier choice. Otherwise it is NaN."""

    choice: str
    indices: tuple[int, ...]
    gene: Gene

    @property
    def count(self) -> float:
        return self.gene.count

    @property
    def bits(self) -> int:
        return self.gene.bits

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        is_active = np.isin(earlier[self.choice], self.indices)
        return np.where(is_active, self.gene.decode(unit, earlier), np.nan)

    @property
    def plain(self) -> PlainGene:
        return self.gene.plain


@dataclass(frozen=True)
class AtLeast(Gene):
    """An integer that is never below an earlier gene, which must not exceed `range.high`."""

    floor: str
    range: Int

    @property
    def count(self) -> float:
        return self.range.count

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        low = np.maximum(earlier[self.floor], self.range.low)
        return low + pick(unit, self.range.high - low + 1)

    @property
    def plain(self) -> PlainGene:
        return self.range


@dataclass(frozen=True)
class UpTo(Gene):
    """An integer on a log scale, from `low` to a limit that may depend on the earlier genes."""

    low: int
    limit: int | Callable[[Mapping[str, Floats]], Floats]
    at_limit: float = 0.0  # the further share of the coordinates that give the limit

    @property
    def count(self) -> float:
        return 1 if self.limit == self.low else 1024

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        limit = self.limit(earlier) if callable(self.limit) else self.limit
        values = np.maximum(np.floor(limit) - self.low, 0) + 1
        steps = np.floor((values + 1) ** (unit / (1 - self.at_limit)))
        return self.low - 1 + np.minimum(steps, values)

    @property
    def plain(self) -> PlainGene:
        return Int(self.low, LARGEST_INTEGER)
