"""A model: a network with its scaling and column names."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from evolve.arrays import Flags, Floats, Indices
from evolve.networks import SavedFloats
from evolve.networks.intervals import Intervals
from evolve.networks.mlp.network import Mlp
from evolve.networks.wavelet.ensemble import Ensemble, Feature, Member, fill_gaps
from evolve.networks.wavelet.network import WaveletNetwork

CHUNK_ROWS = 1024  # keeps a prediction's temporaries in the processor's cache


@dataclass(frozen=True)
class Scaling:
    """Maps named columns in the data's units to the network's: (value - offset) / scale."""

    names: tuple[str, ...]
    offset: SavedFloats
    scale: SavedFloats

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

    def except_for(self, names: list[str]) -> Self:
        """The same scaling, except that these columns are left as they are."""
        is_kept = np.array([name in names for name in self.names], bool)
        offset, scale = np.where(is_kept, 0, self.offset), np.where(is_kept, 1, self.scale)
        return type(self)(self.names, offset, scale)

    def apply(self, values: Floats) -> Floats:
        return (values - self.offset) / self.scale

    def undo(self, values: Floats) -> Floats:
        return values * self.scale + self.offset


class ModelError(ValueError):
    """A model file cannot be read, or the rows given to a model do not suit it."""


@dataclass(frozen=True, repr=False)
class Model:
    """Predicts targets from inputs, both in the data's own units."""

    inputs: Scaling
    targets: Scaling
    network: Annotated[WaveletNetwork | Mlp | Ensemble, Field(discriminator="kind")]
    input_range: SavedFloats  # the lowest and the highest of each of `columns` in the data
    missing: tuple[str, ...] = ()  # what stood for a missing value in the data, if unusual
    # By input, what its codes 0, 1, 2 ... stand for.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # by column, where the data gave one
    step: tuple[float, str] | None = None  # a series' time from row to row, and its clock's unit
    group: str | None = None  # the column that told a series' records apart
    horizon: int | None = None  # rows in each of the free runs that a series was judged on
    intervals: Intervals | None = None

    def __repr__(self) -> str:
        read = [self.columns[place] for place in self.used]
        listed = ", ".join(read[:5]) + (f" and {len(read) - 5} more" if len(read) > 5 else "")
        lags = f", up to {self.memory} rows back" if self.memory else ""
        return (
            f"<Model of {', '.join(self.targets.names)} from {listed}{lags}: "
            f"{self.network.parameters:,} parameters>"
        )

    @property
    def members(self) -> tuple[Member, ...]:
        """Its wavelet networks."""
        if isinstance(self.network, WaveletNetwork):
            return (Member(tuple(self.features), self.network),)
        return self.network.members if isinstance(self.network, Ensemble) else ()

    @property
    def features(self) -> list[Feature]:
        if isinstance(self.network, Ensemble):
            return self.network.features
        return [Feature(column) for column in range(len(self.inputs.names))]

    @property
    def memory(self) -> int:
        """How many earlier rows a prediction reads. Only a model of a series reads any."""
        return max(feature.lag for feature in self.features)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of `X`: the inputs, and for a series then the targets."""
        return self.inputs.names + (self.targets.names if self.memory else ())

    @property
    def used(self) -> list[int]:
        """The places of the columns that the network reads."""
        return sorted({feature.column for feature in self.features})

    def predict_table(self, rows: Floats) -> Floats:
        if self.memory:
            return self.forecast_table(rows, np.zeros(len(rows), np.intp))
        outputs = np.empty((len(rows), len(self.targets.names)))
        with np.errstate(invalid="ignore", over="ignore"):
            for first in range(0, len(rows), CHUNK_ROWS):
                chunk = slice(first, first + CHUNK_ROWS)
                outputs[chunk] = self.network.predict(self.inputs.apply(rows[chunk]))
        return self.targets.undo(outputs)

    def simulate_table(self, rows: Floats, warmup: int | None = None) -> Floats:
        if not self.memory:
            raise ModelError("Only a model of a series can be simulated. Fit one with --series.")
        warmup, inputs = self.memory if warmup is None else warmup, len(self.inputs.names)
        if not 0 < warmup <= len(rows):
            raise ModelError(f"The warm-up takes from 1 to all {len(rows)} rows, not {warmup}.")
        if np.isnan(rows[warmup - 1, inputs:]).any():
            raise ModelError(f"The warm-up ends at row {warmup}, which lacks a measured target.")
        masked = rows.copy()
        masked[warmup:, inputs:] = np.nan
        outputs = self._run(masked, np.zeros(len(rows), np.intp))
        outputs[:warmup] = rows[:warmup, inputs:]
        return outputs

    def forecast_table(self, rows: Floats, ages: Indices) -> Floats:
        """Of a series. `ages` says how many rows of its free run precede each row."""
        outputs = self._run(rows, ages)
        outputs[: self.memory] = np.nan
        return outputs

    def interval_table(
        self, rows: Floats, outputs: Floats, ages: Indices, level: float
    ) -> list[Floats]:
        """The lower and the upper ends around these outputs."""
        intervals, inputs = self.intervals_at(level), len(self.inputs.names)
        x, leads = self.inputs.apply(rows[:, :inputs]), np.ones(len(rows), np.intp)
        if self.memory:
            places, is_measured = np.arange(len(rows)), ~np.isnan(rows[:, inputs:]).any(axis=1)
            latest = np.maximum.accumulate(np.where(is_measured, places, 0))
            x, leads = fill_gaps(x), places - latest[np.maximum(places - ages - 1, 0)]
        with np.errstate(invalid="ignore", over="ignore"):
            ends = intervals.around(x, self.targets.apply(outputs), leads, level)
        return list(map(self.targets.undo, ends))

    def intervals_at(self, level: float) -> Intervals:
        """Raises if the model has none at this level."""
        if not 0 < level < 1:
            raise ModelError(f"An interval's level is between 0 and 1, such as 0.9, not {level:g}.")
        if self.intervals is None:
            raise ModelError("This model has no intervals. A new one from `evolve fit` has them.")
        if level > (highest := self.intervals.highest_level):
            raise ModelError(
                f"The model was calibrated on too few rows for an interval of {level:g}. "
                f"The highest is {math.floor(1000 * highest) / 1000:g}."
            )
        return self.intervals

    def is_outside(self, rows: Floats) -> Flags:
        """Which rows the model must extrapolate to."""
        low, high = self.input_range
        return np.logical_or.reduce(((rows < low) | (rows > high))[:, self.used], axis=1)

    def _run(self, rows: Floats, ages: Indices) -> Floats:
        from evolve.networks.wavelet.free_run import run_series  # only a series needs Numba

        assert isinstance(self.network, Ensemble)
        x, d = np.hsplit(rows, [len(self.inputs.names)])
        if len(d) and np.isnan(d).all(axis=0).any():
            raise ModelError(f"The model needs measured {list(self.targets.names)} to start from.")
        scaled = run_series(self.network, self.inputs.apply(x), self.targets.apply(d), ages)
        return self.targets.undo(scaled)

    @property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for code in self.missing:
            with suppress(ValueError):
                numbers.append(float(code))
        return list(filter(math.isfinite, numbers))
