"""An average of wavelet networks, each of which reads its own inputs from a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from evolve.arrays import Floats
from evolve.networks.wavelet import WaveletNetwork


@dataclass(frozen=True)
class Tap:
    """One input of a network. The columns are the model's inputs, and then its targets."""

    column: int
    lag: int = 0  # how many rows back it reads
    level: int | None = None  # it is 1 where the column holds this category, and 0 elsewhere
    knee: tuple[float, float] | None = None  # it is asinh((value - knee[0]) / knee[1])

    def read(self, rows: Floats) -> Floats:
        """Before the first row, a series is taken to have stood still."""
        values = rows[:, self.column]
        if self.lag:
            values = values[np.maximum(np.arange(len(values)) - self.lag, 0)]
        if self.level is not None:
            return np.where(np.isnan(values), np.nan, values == self.level)
        return np.arcsinh((values - self.knee[0]) / self.knee[1]) if self.knee else values


def read_taps(taps: Sequence[Tap], rows: Floats) -> Floats:
    """A row for each tap."""
    return np.array([tap.read(rows) for tap in taps])


def held(rows: Floats) -> Floats:
    """A series in which each gap keeps the value before it, or at the start the one after."""
    is_known = ~np.isnan(rows)
    if is_known.all():
        return rows
    places = np.where(is_known, np.arange(len(rows))[:, None], is_known.argmax(axis=0))
    return np.take_along_axis(rows, np.maximum.accumulate(places), axis=0)


@dataclass(frozen=True)
class Member:
    taps: tuple[Tap, ...]
    network: WaveletNetwork


@dataclass(frozen=True)
class Ensemble:
    kind: ClassVar[str] = "ensemble"

    members: tuple[Member, ...]

    @property
    def parameters(self) -> int:
        return sum(member.network.parameters for member in self.members)

    @property
    def taps(self) -> list[Tap]:
        return list(dict.fromkeys(tap for member in self.members for tap in member.taps))

    @cached_property
    def trimmed(self) -> int:
        """How many of the lowest and of the highest outputs are ignored: a free run may stray."""
        return (len(self.members) + 1) // 4 if any(tap.lag for tap in self.taps) else 0

    def blend(self, outputs: Sequence[Floats]) -> Floats:
        if self.trimmed:
            outputs = list(np.sort(outputs, axis=0)[self.trimmed : -self.trimmed])
        return np.add.reduce(outputs) / len(outputs)

    def predict(self, rows: Floats) -> Floats:
        return self.blend(
            [m.network.trace(read_taps(m.taps, rows)).outputs for m in self.members]
        ).T
