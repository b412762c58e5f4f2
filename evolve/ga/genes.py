"""Typed genes.

A method breeds *genotypes*: points in the unit cube, one coordinate a gene. Each gene decodes its
coordinate to a value inside its bounds, so no operator can break a bound or a type.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

Floats = NDArray[np.float64]


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


Option = Annotated[str | bool | int | float | None, BeforeValidator(plain)]
ExactInteger = Annotated[int, Field(ge=-(2**52), le=2**52)]  # values are held as float64
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


class Gene(ABC):
    @property
    def width(self) -> int:
        """Its coordinates in a genotype, and its columns among the values."""
        return 1

    @property
    @abstractmethod
    def count(self) -> float:
        """An upper bound on the number of different values, or infinity."""

    @property
    def bits(self) -> int:
        """The length of each coordinate in a bit string. A pinned gene has none."""
        return math.ceil(math.log2(self.count))

    @abstractmethod
    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        """Values for coordinates in [0, 1]. They may depend on the genes declared earlier."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a reader needs to show the values: their `type`, and any `options`."""

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        """The coordinates of one of the user's values, and that value as `decode` gives it."""
        raise ValueError("this gene takes no starting value")


def between(low: Floats | float, high: Floats | float, unit: Floats) -> Floats:
    return np.minimum(np.maximum(low * (1 - unit) + high * unit, low), high)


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
            return np.clip(self.low ** (1 - unit) * self.high**unit, self.low, self.high)
        return between(self.low, self.high, unit)

    def describe(self) -> dict[str, Any]:
        return {"type": "float", "log": self.log}

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        if not (isinstance(value, Real) and self.low <= float(value) <= self.high):
            raise ValueError(f"{value!r} is not a number from {self.low} to {self.high}")
        low, here, high = (np.log if self.log else np.array)([self.low, float(value), self.high])
        return ((here - low) / (high - low) if high > low else 0.5), float(value)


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

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        if not (
            isinstance(value, Real) and value % 1 == 0 and self.low <= float(value) <= self.high
        ):
            raise ValueError(f"{value!r} is not an integer from {self.low} to {self.high}")
        return (float(value) - self.low + 0.5) / self.count, float(value)


@dataclass(frozen=True, config=CHECKED)
class Choice(Gene):
    """One of some options, which have no order. Its value is the option's index."""

    options: Annotated[tuple[Option, ...], Field(min_length=1)]
    _: KW_ONLY
    type: Literal["choice"] = "choice"

    def __post_init__(self) -> None:
        _check_distinct(self.options)

    @property
    def count(self) -> float:
        return len(self.options)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return pick(unit, self.count)

    def describe(self) -> dict[str, Any]:
        return {"type": "choice", "options": list(self.options)}

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        if value not in self.options:
            raise ValueError(f"{value!r} is not one of {list(self.options)}")
        return (self.options.index(value) + 0.5) / self.count, self.options.index(value)


@dataclass(frozen=True, config=CHECKED)
class Permutation(Gene):
    """An order of some items, or of the numbers below `items`. Its coordinates are sort keys."""

    items: (
        Annotated[int, Field(ge=1, le=100_000)] | Annotated[tuple[Option, ...], Field(min_length=1)]
    )
    _: KW_ONLY
    type: Literal["permutation"] = "permutation"

    def __post_init__(self) -> None:
        _check_distinct(self.options)

    @property
    def options(self) -> tuple[Option, ...]:
        return tuple(range(self.items)) if isinstance(self.items, int) else self.items

    @property
    def width(self) -> int:
        return self.items if isinstance(self.items, int) else len(self.items)

    @property
    def count(self) -> float:
        return math.factorial(self.width) if self.width < 20 else math.inf

    @property
    def bits(self) -> int:
        return math.ceil(2 * math.log2(self.width))  # enough that keys are seldom equal

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return np.argsort(unit.reshape(len(unit), -1), axis=1, kind="stable").astype(np.float64)

    def describe(self) -> dict[str, Any]:
        return {"type": "permutation", "options": list(self.options)}

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        places = {option: place for place, option in enumerate(self.options)}
        order = [places.get(item, -1) for item in value] if np.iterable(value) else []
        if sorted(order) != list(range(self.width)):
            raise ValueError(f"{value!r} is not an order of its {self.width} items")
        return (np.argsort(order) + 0.5) / self.width, order


def _check_distinct(options: tuple[Option, ...]) -> None:
    if len(set(map(repr, options))) < len(options):
        raise ValueError("an option is listed twice")


def _check_bounds(low: float, high: float) -> None:
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high})")
