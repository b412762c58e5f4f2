"""Options of a gene may be any Python objects, but a run stores and shows only JSON."""

import inspect
import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

OBJECT_KEY = "python object"  # under which a stored config has the name of an object


def from_numpy(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def name_of(option: Any) -> str | bool | int | float | None:
    """An option as a run shows it. An object gets a name that is the same in every process."""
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


def to_json(option: Any) -> Any:
    return option if is_json(option) else {OBJECT_KEY: name_of(option)}


def is_stored_object(option: Any) -> bool:
    return isinstance(option, dict) and option.keys() == {OBJECT_KEY}


def is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, bool, int)


def names_of(options: Sequence[Any]) -> list[Any]:
    """Objects that have the same name are numbered by their place."""
    names = list(map(name_of, options))
    uses = Counter(map(repr, names))
    return [f"{name} #{i}" if uses[repr(name)] > 1 else name for i, name in enumerate(names, 1)]


def as_array(options: Sequence[Any]) -> NDArray[Any]:
    kinds = set(map(type, options))
    is_uniform = len(kinds) == 1 and kinds <= {str, bool, int, float}
    return np.array(options) if is_uniform else np.fromiter(options, object)


def index_of(value: Any, options: Sequence[Any]) -> int | None:
    """The very object is looked for first, since True == 1 == 1.0."""
    matches = (
        (option is value for option in options),
        (repr(from_numpy(option)) == repr(from_numpy(value)) for option in options),
        ((from_numpy(option) == from_numpy(value)) is True for option in options),
    )
    return next((i for found in matches for i, is_match in enumerate(found) if is_match), None)
