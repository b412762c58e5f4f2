"""Genes whose values depend on an earlier gene."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolve.ga.genes import Floats, Gene, Int, pick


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

    def describe(self) -> dict[str, Any]:
        return self.gene.describe()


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

    def describe(self) -> dict[str, Any]:
        return self.range.describe()
