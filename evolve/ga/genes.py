"""Typed genes.

A method breeds *genotypes*: points in the unit cube, one coordinate a gene. Each gene decodes its
coordinate to a value inside its bounds, so no operator can break a bound or a type.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

Floats = NDArray[np.float64]
Option = str | bool | int | float
ExactInteger = Annotated[int, Field(ge=-(2**52), le=2**52)]  # values are held as float64
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


class Gene(ABC):
    @property
    @abstractmethod
    def count(self) -> float:
        """An upper bound on the number of different values, or infinity."""

    @property
    def bits(self) -> int:
        """The gene's length in a bit string. A pinned gene has none."""
        return math.ceil(math.log2(self.count))

    @abstractmethod
    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        """Values for coordinates in [0, 1]. They may depend on the genes declared earlier."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a reader needs to show the values: their `type`, and a choice's `options`."""


def pick(unit: Floats, count: Floats | float) -> Floats:
    """Cut [0, 1] into `count` equal parts, and say which one each coordinate is in."""
    return np.minimum(np.floor(unit * count), count - 1)


@dataclass(frozen=True, config=CHECKED)
class Float(Gene):
    """A real number from `low` to `high`. With `log`, each decade gets an equal share."""

    low: float
    high: float
    log: bool = False
    _: KW_ONLY
    type: Literal["float"] = "float"

    def __post_init__(self) -> None:
        _check_bounds(self.low, self.high)
        if self.log and self.low <= 0:
            raise ValueError("a log gene needs low above 0")

    @property
    def count(self) -> float:
        return 1 if self.low == self.high else math.inf

    @property
    def bits(self) -> int:
        return 0 if self.count == 1 else 20

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        if self.log:
            values = self.low ** (1 - unit) * self.high**unit
        else:
            values = self.low * (1 - unit) + self.high * unit
        return np.minimum(np.maximum(values, self.low), self.high)

    def describe(self) -> dict[str, Any]:
        return {"type": "float", "log": self.log}


@dataclass(frozen=True, config=CHECKED)
class Int(Gene):
    """An integer from `low` to `high`, both included."""

    low: ExactInteger
    high: ExactInteger
    _: KW_ONLY
    type: Literal["int"] = "int"

    def __post_init__(self) -> None:
        _check_bounds(self.low, self.high)

    @property
    def count(self) -> float:
        return self.high - self.low + 1

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return self.low + pick(unit, self.count)

    def describe(self) -> dict[str, Any]:
        return {"type": "int"}


@dataclass(frozen=True, config=CHECKED)
class Choice(Gene):
    """One of some options, which have no order. Its value is the option's index."""

    options: Annotated[tuple[Option, ...], Field(min_length=1)]
    _: KW_ONLY
    type: Literal["choice"] = "choice"

    def __post_init__(self) -> None:
        if len(set(map(repr, self.options))) < len(self.options):
            raise ValueError("an option is listed twice")

    @property
    def count(self) -> float:
        return len(self.options)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return pick(unit, self.count)

    def describe(self) -> dict[str, Any]:
        return {"type": "choice", "options": list(self.options)}


def _check_bounds(low: float, high: float) -> None:
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high})")


@dataclass(frozen=True, config=ConfigDict(arbitrary_types_allowed=True))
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
