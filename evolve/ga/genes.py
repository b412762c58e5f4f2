"""Typed genes.

A method breeds *genotypes*: points in the unit cube, one coordinate a gene. Each gene decodes its
coordinate to a value inside its bounds, so no operator can break a bound or a type.
"""

import inspect
import math
import re
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import KW_ONLY
from enum import Enum
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError
from pydantic.dataclasses import dataclass

from evolve.arrays import Floats
from evolve.errors import InputError

OBJECT_KEY = "python object"  # in a stored config, under which an option has only its name


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def shown_option(option: Any) -> str | bool | int | float | None:
    """An option as a run stores and shows it. An object gets a name with no address in it."""
    if isinstance(option, Enum):
        is_plain = isinstance(option, str | int | float)
        return option.value if is_plain else f"{type(option).__name__}.{option.name}"
    if isinstance(option, str | bool | int | float | None):
        return option
    if is_stored_object(option):
        return option[OBJECT_KEY]
    if inspect.isclass(option) or inspect.isroutine(option):
        return option.__name__
    if isinstance(option, Set):
        return f"{{{', '.join(sorted(map(repr, option)))}}}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(option))


def is_stored_object(option: Any) -> bool:
    return isinstance(option, dict) and option.keys() == {OBJECT_KEY}


def _stored_option(option: Any) -> Any:
    return option if _is_json(option) else {OBJECT_KEY: shown_option(option)}


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return (
        value is None
        or type(value) in (str, bool, int)
        or (type(value) is float and math.isfinite(value))
    )


def _as_options(given: Any) -> Any:
    if isinstance(given, Set) and not isinstance(given, type({}.keys())):
        given = sorted(given, key=lambda option: repr(shown_option(option)))  # sets have no order
    if isinstance(given, str | bytes | Mapping) or not np.iterable(given):
        raise ValueError(f"give a list of options, not {given!r}")
    options = tuple(item.item() if isinstance(item, np.generic) else item for item in given)
    if not options:
        raise ValueError("give at least one option")
    # Objects that merely print alike, as two lambdas do, are different options.
    identities = {repr(o) if _is_json(o) and not is_stored_object(o) else id(o) for o in options}
    if len(identities) < len(options):
        raise ValueError("an option is listed twice")
    return options


def _as_items(given: Any) -> Any:
    if not isinstance(given, int | np.integer):
        return _as_options(given)
    if not 1 <= given <= 100_000:
        raise ValueError(f"give from 1 to 100,000 items, not {given}")
    return int(given)


def _as_switch(given: Any) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise ValueError(f"it is true or false, not {given!r}; a gene takes no step")
    return bool(given)


Option = Annotated[Any, PlainSerializer(_stored_option)]
Switch = Annotated[bool, BeforeValidator(_as_switch)]
ExactInteger = Annotated[int, Field(ge=-(2**52), le=2**52)]  # values are held as float64
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


class _ExplainsArguments(ABCMeta):
    """Turns pydantic's report on a gene's arguments into one sentence."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except ValidationError as error:
            details = error.errors()[0]
        names = [name for name in getattr(cls, "__dataclass_fields__", ()) if name != "type"]
        where = details["loc"][0] if details["loc"] else None
        if details["type"].startswith("unexpected"):
            complaint = f"it takes only {', '.join(names)}"
        elif details["type"] == "missing":
            complaint = f"{where} must be given"
        else:
            name = names[where] if isinstance(where, int) else where
            reason = f"{details['msg'].removeprefix('Input ')}, not {details['input']!r}"
            reason = details["ctx"]["error"] if details["type"] == "value_error" else reason
            complaint = f"{name}: {reason}" if name else reason
        raise InputError(f"evolve.{cls.__name__}: {complaint}.")


class Gene(metaclass=_ExplainsArguments):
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
    log: Switch = False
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

    options: Annotated[tuple[Option, ...], BeforeValidator(_as_options)]
    _: KW_ONLY
    type: Literal["choice"] = "choice"

    @property
    def count(self) -> float:
        return len(self.options)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return pick(unit, self.count)

    def describe(self) -> dict[str, Any]:
        return {"type": "choice", "options": list(self.options)}

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        if (index := _index_of(value, self.options)) < 0:
            raise ValueError(f"{value!r} is not one of {list(self.options)}")
        return (index + 0.5) / self.count, index


@dataclass(frozen=True, config=CHECKED)
class Permutation(Gene):
    """An order of some items, or of the numbers below `items`. Its coordinates are sort keys."""

    items: Annotated[int | tuple[Option, ...], BeforeValidator(_as_items)]
    _: KW_ONLY
    type: Literal["permutation"] = "permutation"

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
        places = {repr(option): place for place, option in enumerate(self.options)}
        items = map(plain, value) if np.iterable(value) else ()
        order = [places.get(repr(item)) or _index_of(item, self.options) for item in items]
        if sorted(order) != list(range(self.width)):
            raise ValueError(f"{value!r} is not an order of its {self.width} items")
        return (np.argsort(order) + 0.5) / self.width, order


def _index_of(value: Any, options: tuple[Any, ...]) -> int:
    """The very object is looked for first, since True == 1 == 1.0. It is -1 if there is none."""
    matches = (
        (option is value for option in options),
        (repr(option) == repr(value) for option in options),
        ((option == value) is True for option in options),
    )
    return next((i for found in matches for i, is_match in enumerate(found) if is_match), -1)


def _check_bounds(low: float, high: float) -> None:
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high})")
