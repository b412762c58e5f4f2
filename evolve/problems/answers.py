"""Reading what an objective returned.

An answer is a number, a number for each objective, or a dict with that under "value". The dict's
"constraints" are numbers that must not exceed 0, and its other entries are recorded as metrics.
"""

import difflib
import math
import reprlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.evaluation import NOT_FINITE, Failure
from evolve.ga.results import Metrics, Note, Results

MAX_TEXT_LENGTH = 1000
LARGEST = 1e100  # a constraint of minus infinity is stored as minus this, which JSON can hold
CONSTRAINT_ADVICE = " A constraint is met at 0 or below: for x >= 1, return 1 - x."


def read_answer(answer: Any, objectives: int, rows: int | None = None) -> Results:
    """One individual's answer, or with `rows`, an answer that has an array in each place."""
    if rows is None and objectives == 1 and isinstance(answer, float) and math.isfinite(answer):
        return Results(np.array([[answer]]))
    if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
        answer = {**answer[1], "value": answer[0]}
    parts = dict(answer) if isinstance(answer, Mapping) else {"value": answer}
    if "value" not in parts:
        raise Failure(f'The objective returned a dict with no "value", only {list(parts)[:9]}.')
    values = _numbers(parts.pop("value"), rows, "value")
    if values.shape[1] != objectives:
        raise Failure(
            f"The objective returned {values.shape[1]} values, but `direction` has {objectives}."
        )
    keys = [key for key in parts if _names_constraints(str(key))]
    given = [_numbers(parts.pop(key), rows, "constraint") for key in keys]
    constraints = np.hstack(given) if given else np.empty((len(values), 0))
    violations = np.maximum(constraints, 0).sum(axis=1)
    notes: dict[int, Note] = {i: {"metrics": own} for i, own in _metrics(parts, rows).items()}
    for index, own in enumerate(constraints.clip(-LARGEST).tolist() if constraints.size else ()):
        notes.setdefault(index, {})["constraints"] = own
    is_finite = np.isfinite(values).all(axis=1) & np.isfinite(violations)
    for index in np.flatnonzero(~is_finite).tolist():
        bad = next((value for value in values[index] if not math.isfinite(value)), None)
        what = f"a constraint of {violations[index]}" if bad is None else bad
        notes[index] = {"cause": f"The objective returned {what}{NOT_FINITE}"}
    return Results(values, violations, notes)


@lru_cache(1024)
def _names_constraints(key: str) -> bool:
    """A misspelt key is refused, since taking it for a metric would drop the constraints."""
    word = key.strip().lower()
    if word in ("constraints", "constraint"):
        return True
    is_alike = difflib.get_close_matches(word, ["constraints"], cutoff=0.84)
    if is_alike or word.endswith("_constraints") or word == "constraint_values":
        raise Failure(
            f'The objective returned the key {key!r}. Constraints go in one list, "constraints"; '
            "a metric needs a name that is less like it."
        )
    return False


def _numbers(given: Any, rows: int | None, what: str) -> Floats:
    """A row of numbers for each individual, from a vectorised answer in rows or in columns."""
    try:
        array = _floats(given, takes_booleans=what == "metric")
    except (TypeError, ValueError, OverflowError) as error:
        is_part = isinstance(error, _NotANumber)
        kind = str(error) if is_part else f"a {type(given).__name__}"
        advice = CONSTRAINT_ADVICE if what == "constraint" else ""
        message = f"The objective returned {kind} as its {what}, not a number.{advice}"
        raise Failure(f"{message}\n{reprlib.repr(given)}") from None
    if rows is None or rows == 1 or not array.size:
        return array.reshape(rows or 1, array.size)
    if array.shape == (rows, rows) and not isinstance(given, tuple):
        raise Failure("Rows and columns cannot be told apart.")  # so the batch is split
    if isinstance(given, tuple) or array.shape[:1] != (rows,):
        array = array.T
    if array.shape[:1] != (rows,):
        raise Failure(f"The vectorised objective must return a {what} for each individual.")
    return array.reshape(rows, -1)


class _NotANumber(TypeError):
    """Its message says what was found instead."""


def _floats(given: Any, takes_booleans: bool) -> Floats:
    """Looks at each item of a list, where NumPy would turn False or a masked value into 0."""
    if hasattr(given, "detach"):  # a tensor, which may be on a GPU or track gradients
        given = given.tolist()
    if isinstance(given, list | tuple) and not all(isinstance(item, float) for item in given):
        return np.array([_floats(item, takes_booleans) for item in given], np.float64)
    if given is None:
        raise _NotANumber("None")
    if isinstance(given, bytearray):
        raise _NotANumber("a bytearray")
    array = np.asanyarray(given)
    if array.dtype.kind == "b" and not takes_booleans:
        raise _NotANumber("True or False")
    if array.dtype.kind == "O" and (array.ndim or isinstance(given, np.ndarray)):
        return _floats(array.tolist(), takes_booleans)
    if array.dtype.kind not in "biufO":
        raise _NotANumber(f"a {type(given).__name__}")
    numbers = array.astype(np.float64)
    return np.asarray(numbers.filled(np.nan) if hasattr(numbers, "filled") else numbers)


def _metrics(parts: Mapping[Any, Any], rows: int | None) -> dict[int, Metrics]:
    metrics: dict[int, Metrics] = {}
    for name, given in parts.items():
        for row, metric in enumerate(_metric_column(given, rows)):
            if isinstance(metric, str) or math.isfinite(metric):
                metrics.setdefault(row, {})[str(name)] = metric
    return metrics


def _metric_column(given: Any, rows: int | None) -> list[float | str]:
    """A metric for each individual. Whatever is not one number is recorded as text."""
    try:
        (column,) = _numbers(given, rows, "metric").T
        return column.tolist()
    except (Failure, ValueError):
        is_by_row = np.iterable(given) and not isinstance(given, str | Mapping)
        items = list(given) if rows and is_by_row else []
        items = items if len(items) == rows else [given] * (rows or 1)
        texts = ("" if item is None else str(item)[:MAX_TEXT_LENGTH] for item in items)
        return [text.encode(errors="replace").decode() for text in texts]
