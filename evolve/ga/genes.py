"""The types of gene.

An individual has three forms. Methods breed its *genotype*, a point in the unit cube. Each gene
decodes its coordinate to a number within its bounds, so no operator can break a bound or a type;
those numbers make a *row*, which runs store. The objective gets *values*, in the user's types.

To add a type, subclass `Gene` and list it in `GENE_TYPES`.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import KeysView, Mapping, Sequence, Set
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolve.arrays import Floats
from evolve.errors import InputError
from evolve.ga.options import (
    as_array,
    from_numpy,
    index_of,
    is_json,
    is_stored_object,
    name_of,
    names_of,
    to_json,
)

LARGEST_INTEGER = 2**52  # rows are float64
MOST_ITEMS = 100_000
SEVERAL_VALUES = (list, tuple, range, Set, np.ndarray)  # as a `when` may give them
STEP_TOLERANCE = 1e-9  # the share of a step that is put down to rounding


class GeneError(InputError):
    """`argument` is the one at fault, if there is just one."""

    def __init__(self, gene: "type[Gene]", reason: str, argument: str = "") -> None:
        where = f"{argument}: " if argument else ""
        super().__init__(f"evolve.{gene.__name__}: {where}{reason}.")
        self.reason, self.argument = reason, argument

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, (str(self),)


class Gene(ABC):
    type: ClassVar[str]  # its name in a config

    @property
    def width(self) -> int:
        """Its coordinates in a genotype, and its columns in a row."""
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
        """Numbers for coordinates in [0, 1], rising with them. They may read the earlier genes."""

    @property
    @abstractmethod
    def plain(self) -> "PlainGene":
        """The gene that says what these numbers mean to a user, and that a run stores."""


class PlainGene(Gene):
    """A gene that users can declare: a dataclass of its arguments, which reads no other gene."""

    when: Mapping[str, Any] | None = None  # the `Space` makes it inactive unless these hold

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if arguments or keywords:  # unpickling gives none
            _check_arguments(cls, arguments, keywords)
        return super().__new__(cls)

    @property
    def plain(self) -> Self:
        return self

    @property
    def names(self) -> list[Any]:
        """What its numbers 0, 1, 2 ... stand for, as text or numbers. Empty if for themselves."""
        return []

    @property
    def is_logarithmic(self) -> bool:
        return False

    @property
    def is_ordered(self) -> bool:
        return True

    def coordinates(self, numbers: Floats) -> Floats:
        """The inverse of `decode`. A discrete value gets the middle of its part of [0, 1]."""
        return (numbers + 0.5) / self.count

    @abstractmethod
    def value(self, numbers: Any) -> Any:
        """What the objective gets for one individual's number, or its list of them."""

    @abstractmethod
    def values(self, column: Floats) -> NDArray[Any]:
        """What a vectorised objective gets. Where the gene is inactive, that is NaN or None."""

    @abstractmethod
    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        """The coordinates and the numbers of a user's value. Raises ValueError if it has none."""

    def to_config(self) -> dict[str, Any]:
        arguments = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        lists = {k: list(map(to_json, v)) for k, v in arguments.items() if isinstance(v, tuple)}
        conditions = {name: _conditions_to_json(own) for name, own in (self.when or {}).items()}
        arguments["when"] = conditions or None
        given = {name: value for name, value in arguments.items() if value is not None}
        return {**given, **lists, "type": self.type}

    def to_stored(self) -> dict[str, Any]:
        """Enough to show its values. Objects are stored as their names."""
        return {**self.to_config(), "options": self.names} if self.names else self.to_config()

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self: ...

    def _set(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Float(PlainGene):
    """A real number.

        evolve.Float(1e-4, 1, log=True)

    Args:
        low: The lowest value.
        high: The highest value. If it equals `low`, the gene is pinned.
        log: Give each decade an equal share of the search.
        step: Take only `low`, `low + step` and so on, up to `high`.
        when: By the name of another gene, the value or values under which this one is active.
    """

    type = "float"
    low: float
    high: float
    log: bool = False
    _: KW_ONLY
    step: float | None = None
    when: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self._set(low=_number(Float, self.low, "low"), high=_number(Float, self.high, "high"))
        self._set(step=None if self.step is None else _number(Float, self.step, "step"))
        _check_range(self)

    @cached_property
    def count(self) -> float:
        if self.step:
            low, high, step = (Fraction(repr(own)) for own in (self.low, self.high, self.step))
            # In decimal, 0.3 / 0.1 is 3. The tolerance is for a step that was computed, as 1 / 15.
            return math.floor((high - low) / step + Fraction(STEP_TOLERANCE)) + 1
        return 1 if self.low == self.high else math.inf

    @property
    def bits(self) -> int:
        return 20 if self.count == math.inf else super().bits

    @property
    def is_logarithmic(self) -> bool:
        return self.log

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        if self.step:
            return self._on_grid(pick(unit, self.count))
        if self.log:
            return np.clip(self.low ** (1 - unit) * self.high**unit, self.low, self.high)
        return between(self.low, self.high, unit)

    def coordinates(self, numbers: Floats) -> Floats:
        if self.step:
            return ((numbers - self.low) / self.step + 0.5) / self.count
        low, high = np.log([self.low, self.high]) if self.log else (self.low, self.high)
        here = np.log(numbers) if self.log else numbers
        return (here - low) / (high - low) if high > low else np.full_like(numbers, 0.5)

    def value(self, numbers: Any) -> float:
        return numbers

    def values(self, column: Floats) -> Floats:
        return column

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        slack = STEP_TOLERANCE * (self.step or 0)
        if not (isinstance(value, Real) and self.low - slack <= float(value) <= self.high + slack):
            raise ValueError(f"{value!r} is not a number from {self.low} to {self.high}")
        number = np.array(float(value))
        if self.step:
            steps = np.rint((number - self.low) / self.step)
            number = self._on_grid(np.minimum(steps, self.count - 1))
            if abs(number - float(value)) > slack:
                raise ValueError(f"{value!r} is not {self.low} plus a multiple of {self.step}")
        return self.coordinates(number), number

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Format 1 stores no bounds."""
        is_log, largest = stored.get("log", False), sys.float_info.max
        lowest = sys.float_info.min if is_log else -largest
        return cls(stored.get("low", lowest), stored.get("high", largest), is_log)

    def _on_grid(self, steps: Floats) -> Floats:
        """Rounded to the decimals that the user wrote, so that three steps of 0.1 give 0.3."""
        assert self.step
        decimals = max(-int(Decimal(repr(x)).as_tuple().exponent) for x in (self.low, self.step))
        numbers = self.low + steps * self.step
        # Rounding scales by a power of ten, which must leave both that and the result exact.
        if 0 < decimals < 23 and max(-self.low, self.high) * 10**decimals < LARGEST_INTEGER:
            numbers = numbers.round(decimals)
        is_last = (steps > 0) & (numbers > self.high - STEP_TOLERANCE * self.step)
        return np.where(is_last, self.high, numbers)


@dataclass(frozen=True)
class Int(PlainGene):
    """An integer.

        evolve.Int(8, 512, log=True)

    Args:
        low: The lowest value.
        high: The highest value, which is included.
        log: Give each decade an equal share of the search.
        step: Take only `low`, `low + step` and so on, up to `high`.
        when: By the name of another gene, the value or values under which this one is active.
    """

    type = "int"
    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int | None = None
    when: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self._set(low=_integer(self.low, "low"), high=_integer(self.high, "high"))
        self._set(step=None if self.step in (None, 1) else _integer(self.step, "step"))
        _check_range(self)

    @property
    def count(self) -> float:
        return (self.high - self.low) // (self.step or 1) + 1

    @property
    def bits(self) -> int:
        return min(52, super().bits + 4) if self.log and self.count > 1 else super().bits

    @property
    def is_logarithmic(self) -> bool:
        return self.log

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        if self.log:
            numbers = (self.low - 0.5) ** (1 - unit) * (self.high + 0.5) ** unit
            return np.clip(np.rint(numbers), self.low, self.high)
        return self.low + (self.step or 1) * pick(unit, self.count)

    def coordinates(self, numbers: Floats) -> Floats:
        if self.log:
            low, high = self.low - 0.5, self.high + 0.5
            return np.log(numbers / low) / math.log(high / low)
        return ((numbers - self.low) / (self.step or 1) + 0.5) / self.count

    def value(self, numbers: Any) -> int:
        return int(numbers)

    def values(self, column: Floats) -> NDArray[Any]:
        return column if self.when else column.astype(np.int64)

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        is_inside = isinstance(value, Real) and self.low <= float(value) <= self.high
        if not is_inside or (value - self.low) % (self.step or 1):
            steps = f", in steps of {self.step}" if self.step else ""
            raise ValueError(f"{value!r} is not an integer from {self.low} to {self.high}{steps}")
        return self.coordinates(np.array(float(value))), float(value)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Format 1 stores no bounds."""
        low, high = stored.get("low", -LARGEST_INTEGER), stored.get("high", LARGEST_INTEGER)
        return cls(low, high, log=stored.get("log", False))


@dataclass(frozen=True)
class Choice(PlainGene):
    """One of some options.

        evolve.Choice(["steel", "titanium"])

    Args:
        options: Any Python objects. The objective gets the very object.
        ordered: Neighbouring options are alike, as sizes are. That makes the search quicker.
        when: By the name of another gene, the value or values under which this one is active.
    """

    type = "choice"
    options: Sequence[Any]
    _: KW_ONLY
    ordered: bool = False
    when: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self._set(options=_options(Choice, self.options, "options"))
        self._set(ordered=_switch(Choice, self.ordered, "ordered"))

    @property
    def is_ordered(self) -> bool:
        return self.ordered

    @property
    def count(self) -> float:
        return len(self.options)

    @property
    def names(self) -> list[Any]:
        return names_of(self.options)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        return pick(unit, self.count)

    def value(self, numbers: Any) -> Any:
        return self.options[int(numbers)]

    def values(self, column: Floats) -> NDArray[Any]:
        if self.when:
            options = np.fromiter([*self.options, None], object)
            return options[np.nan_to_num(column, nan=-1).astype(np.intp)]
        return as_array(self.options)[column.astype(np.intp)]

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        if (index := index_of(value, self.options)) is None:
            raise ValueError(f"{value!r} is not one of {list(self.options)}")
        return (index + 0.5) / self.count, index

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["options"])


@dataclass(frozen=True)
class Permutation(PlainGene):
    """An order of some items, which the objective gets as a list.

        evolve.Permutation(["cut", "drill", "paint"])

    Args:
        items: Any Python objects, or a number n for the items 0 to n - 1.
    """

    type = "permutation"
    items: int | Sequence[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.items, int | np.integer):
            self._set(items=_options(Permutation, self.items, "items"))
        elif 1 <= self.items <= MOST_ITEMS:
            self._set(items=int(self.items))
        else:
            raise GeneError(
                Permutation, f"give from 1 to {MOST_ITEMS:,}, not {self.items}", "items"
            )

    @property
    def options(self) -> Sequence[Any]:
        return range(self.items) if isinstance(self.items, int) else self.items

    @property
    def width(self) -> int:
        return len(self.options)

    @property
    def count(self) -> float:
        return math.factorial(self.width) if self.width < 20 else math.inf

    @property
    def bits(self) -> int:
        return math.ceil(2 * math.log2(self.width))  # enough that sort keys are seldom equal

    @property
    def names(self) -> list[Any]:
        return names_of(self.options)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        """Its coordinates are the items' sort keys."""
        return np.argsort(unit.reshape(-1, self.width), axis=1, kind="stable").astype(np.float64)

    def value(self, numbers: Any) -> list[Any]:
        options = self.options
        return [options[int(i)] for i in (numbers if isinstance(numbers, list) else [numbers])]

    def values(self, column: Floats) -> NDArray[Any]:
        return as_array(self.options)[column.reshape(-1, self.width).astype(np.intp)]

    def encode(self, value: Any) -> tuple[ArrayLike, ArrayLike]:
        places = {repr(option): place for place, option in enumerate(self.options)}
        items = map(from_numpy, value) if np.iterable(value) else ()
        order: Any = [places.get(repr(item)) or index_of(item, self.options) for item in items]
        if len(order) != self.width or set(order) != set(range(self.width)):
            raise ValueError(f"{value!r} is not an order of its {self.width} items")
        return (np.argsort(order) + 0.5) / self.width, order

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["options"])


GENE_TYPES: dict[str, type[PlainGene]] = {g.type: g for g in (Float, Int, Choice, Permutation)}


def gene_from_config(given: Any) -> PlainGene:
    """A gene, a table with a `type`, or a bare value, which pins its gene."""
    given = from_numpy(given)
    if isinstance(given, PlainGene):
        return given
    if isinstance(given, str | bool):
        return Choice([given])
    if isinstance(given, int | float):
        return Int(given, given) if isinstance(given, int) else Float(given, given)
    if not isinstance(given, Mapping):
        raise ValueError(
            'say which type it is: evolve.Float(low, high), or { type = "float", ... }'
        )
    arguments = dict(given)
    if (name := arguments.pop("type", None)) is None:
        raise ValueError('needs a type, as in { type = "float", low = 0, high = 1 }')
    if (gene_type := GENE_TYPES.get(str(name).strip().lower())) is None:
        raise ValueError(f"{name!r} is not one of {', '.join(map(repr, GENE_TYPES))}")
    _check_arguments(gene_type, (), arguments)
    return gene_type(**arguments)


def between(low: Floats | float, high: Floats | float, unit: Floats) -> Floats:
    return np.minimum(np.maximum(low * (1 - unit) + high * unit, low), high)


def pick(unit: Floats, count: Floats | float) -> Floats:
    """Cut [0, 1] into `count` equal parts, and say which one each coordinate is in."""
    return np.minimum(np.floor(unit * count), count - 1)


# Checking arguments


def _check_arguments(
    gene: type[Gene], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    own = fields(gene)  # type: ignore[arg-type]
    names, positional = [field.name for field in own], [f.name for f in own if not f.kw_only]
    if keywords.keys() - names:
        raise GeneError(gene, f"it takes only {', '.join(names)}")
    if len(arguments) > len(positional):
        others = ", ".join(names[len(positional) :])
        rest = f"name each argument: {others}" if others else "it takes nothing"
        raise GeneError(gene, f"after {', '.join(positional)}, {rest}")
    if not isinstance(keywords.get("when"), Mapping | None):
        raise GeneError(gene, 'give a dict, as in {"optimizer": "sgd"}', "when")
    for field in own[len(arguments) :]:
        if field.default is MISSING and field.name not in keywords:
            raise GeneError(gene, "must be given", field.name)


def _number(gene: type[Gene], given: Any, argument: str) -> float:
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        raise GeneError(gene, f"should be a valid number, not {given!r}", argument) from None
    if not math.isfinite(number):
        raise GeneError(gene, f"should be a finite number, not {given!r}", argument)
    return number


def _integer(given: Any, argument: str) -> int:
    number = _number(Int, given, argument)
    if number % 1 or abs(number) > LARGEST_INTEGER:
        raise GeneError(Int, f"should be a valid integer within ±2^52, not {given!r}", argument)
    return int(number)


def _switch(gene: type[Gene], given: Any, argument: str) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise GeneError(gene, f"it is true or false, not {given!r}", argument)
    return bool(given)


def _check_range(gene: Float | Int) -> None:
    gene._set(log=_switch(type(gene), gene.log, "log"))
    if gene.low > gene.high:
        raise GeneError(type(gene), f"low ({gene.low}) is above high ({gene.high})")
    if gene.log and gene.low <= 0:
        raise GeneError(type(gene), "a log gene needs low above 0")
    if gene.step is not None and gene.log:
        raise GeneError(type(gene), "give log or step, not both")
    if gene.step is not None and (gene.step <= 0 or gene.count > LARGEST_INTEGER):
        raise GeneError(type(gene), f"should be above 0, and not tiny, not {gene.step}", "step")


def _conditions_to_json(given: Any) -> Any:
    if not isinstance(given, SEVERAL_VALUES):
        return to_json(from_numpy(given))
    values = [to_json(from_numpy(value)) for value in given]
    # A set's order differs between processes, and a stored run must match when it is continued.
    return sorted(values, key=repr) if isinstance(given, Set) else values


def _options(gene: type[Gene], given: Any, argument: str) -> tuple[Any, ...]:
    if isinstance(given, Set) and not isinstance(given, KeysView):
        given = sorted(given, key=lambda option: repr(name_of(option)))  # a set has no order
    if isinstance(given, str | bytes | Mapping) or not np.iterable(given):
        raise GeneError(gene, f"give a list of options, not {given!r}", argument)
    options = tuple(item.item() if isinstance(item, np.generic) else item for item in given)
    if not options:
        raise GeneError(gene, "give at least one", argument)
    # Objects that merely print alike, as two lambdas do, are different options.
    identities = {repr(o) if is_json(o) and not is_stored_object(o) else id(o) for o in options}
    if len(identities) < len(options):
        raise GeneError(gene, "an option is listed twice")
    return options
