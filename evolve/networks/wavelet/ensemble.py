"""An average of wavelet networks, each of which reads its own inputs from a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from evolve.arrays import Floats
from evolve.networks import SavedFloats
from evolve.networks.wavelet.network import WaveletNetwork


@dataclass(frozen=True)
class Feature:
    """One input of a network. The columns are the model's inputs, and then its targets."""

    column: int
    lag: int = 0  # how many rows back it reads
    level: int | None = None  # it is 1 where the column holds this category, and 0 elsewhere
    # With (origin, width), it is asinh((value - origin) / width). An alias is the model file's key.
    compression: Annotated[tuple[float, float] | None, Field(alias="knee")] = None

    def read(self, rows: Floats) -> Floats:
        """Before the first row, a series is taken to have stood still."""
        values = rows[:, self.column]
        if self.lag:
            values = values[np.maximum(np.arange(len(values)) - self.lag, 0)]
        if self.level is not None:
            return np.where(np.isnan(values), np.nan, values == self.level)
        if self.compression:
            origin, width = self.compression
            return np.arcsinh((values - origin) / width)
        return values


def read_features(features: Sequence[Feature], rows: Floats) -> Floats:
    """A row for each feature."""
    return np.array([feature.read(rows) for feature in features])


def fill_gaps(rows: Floats) -> Floats:
    """Fill each NaN with the last value before it, or if there is none, the first after it."""
    is_known = ~np.isnan(rows)
    if is_known.all():
        return rows
    places = np.where(is_known, np.arange(len(rows))[:, None], is_known.argmax(axis=0))
    return np.take_along_axis(rows, np.maximum.accumulate(places), axis=0)


@dataclass(frozen=True)
class Link:
    """With it, a network predicts the square root or the logarithm of the targets."""

    kind: Literal["sqrt", "log"]
    offset: SavedFloats  # the scaled targets that stand for zero
    scale: SavedFloats

    def apply(self, d: Floats) -> Floats:
        """From scaled targets to the network's outputs. Targets are on the last axis."""
        positive = np.maximum((d - self.offset) / self.scale, 1e-9)
        return np.sqrt(positive) if self.kind == "sqrt" else np.log(positive)

    def undo(self, outputs: Floats) -> Floats:
        return self.offset + self.scale * (outputs**2 if self.kind == "sqrt" else np.exp(outputs))


@dataclass(frozen=True)
class Member:
    features: Annotated[tuple[Feature, ...], Field(alias="taps")]
    network: WaveletNetwork
    link: Link | None = None
    weight: float | None = None  # by which its output is multiplied; their mean is 1

    def predict(self, rows: Floats) -> Floats:
        outputs = self.network.trace(read_features(self.features, rows)).outputs.T
        outputs = self.link.undo(outputs) if self.link else outputs
        return outputs if self.weight is None else self.weight * outputs


@dataclass(frozen=True)
class Ensemble:
    kind: Literal["ensemble"] = field(default="ensemble", kw_only=True)
    members: tuple[Member, ...]

    @property
    def parameters(self) -> int:
        return sum(member.network.parameters for member in self.members)

    @property
    def features(self) -> list[Feature]:
        with_repeats = (feature for member in self.members for feature in member.features)
        return list(dict.fromkeys(with_repeats))

    @cached_property
    def trimmed(self) -> int:
        """How many outputs to ignore at each end, so that an unstable free run does no harm."""
        return (len(self.members) + 1) // 4 if any(feature.lag for feature in self.features) else 0

    def including(self, member: Member, share: float) -> "Ensemble":
        """With a further member, which makes up this share of the mean."""
        count = len(self.members) + 1
        ours = [replace(own, weight=(1 - share) * count / (count - 1)) for own in self.members]
        return Ensemble((*ours, replace(member, weight=share * count)))

    def trimmed_mean(self, outputs: Sequence[Floats]) -> Floats:
        if self.trimmed:
            outputs = list(np.sort(outputs, axis=0)[self.trimmed : -self.trimmed])
        return np.add.reduce(outputs) / len(outputs)

    def predict(self, rows: Floats) -> Floats:
        return self.trimmed_mean([member.predict(rows) for member in self.members])
