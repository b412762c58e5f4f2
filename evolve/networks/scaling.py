"""Between the data's units and a network's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evolve.arrays import Floats


@dataclass(frozen=True)
class Scaling:
    """Maps named columns in the data's units to the network's: (value - offset) / scale."""

    names: tuple[str, ...]
    offset: Floats
    scale: Floats

    @classmethod
    def identity(cls, names: tuple[str, ...]) -> Self:
        return cls(names, np.zeros(len(names)), np.ones(len(names)))

    @classmethod
    def to_range(cls, names: tuple[str, ...], values: Floats, reach: float) -> Self:
        """Each column spans [-reach, reach]."""
        low, high = values.min(axis=0), values.max(axis=0)
        return cls(names, (low + high) / 2, np.where(high > low, (high - low) / (2 * reach), 1))

    @classmethod
    def to_spread(cls, names: tuple[str, ...], values: Floats, deviation: float) -> Self:
        """Each column has mean zero and this standard deviation."""
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        scale = np.where(varies, np.nanstd(values, axis=0) / deviation, 1)
        return cls(names, np.nanmean(values, axis=0), scale)

    def sparing(self, names: list[str]) -> Self:
        """The same, but for these columns, which stay as they are."""
        is_spared = np.array([name in names for name in self.names], bool)
        offset, scale = np.where(is_spared, 0, self.offset), np.where(is_spared, 1, self.scale)
        return type(self)(self.names, offset, scale)

    def apply(self, values: Floats) -> Floats:
        return (values - self.offset) / self.scale

    def undo(self, values: Floats) -> Floats:
        return values * self.scale + self.offset
