"""Reading what an objective returned.

An answer is a number, a number for each objective, or a dict with that under "value". The dict's
"constraints" are numbers that must not exceed 0, and its other entries are recorded as metrics.
Objectives that have names may stand under those, and the constraints may be a dict by name.
"""

import difflib
import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from evolve.arrays import Floats
from evolve.evaluation import NOT_FINITE, Failure
from evolve.ga.results import Metrics, Note, Results

MAX_TEXT_LENGTH = 1000
LARGEST = 1e100  # a constraint of minus infinity is stored as minus this, which JSON can hold
CONSTRAINT_ADVICE = " A constraint is met at 0 or below: for x >= 1, return 1 - x."


class Bound(NamedTuple):
    """A constraint on a named output, as the setting `constraints` writes it."""

    name: str
    sign: float  # 1 for an upper bound
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
        if not (match := re.fullmatch(rf"\s*([^<>]*[^<>\s])\s*([<>])=?\s*({number})\s*", text)):
            raise ValueError(f'write each constraint like "ripple <= 0.5", not {text!r}')
        return cls(match[1], 1.0 if match[2] == "<" else -1.0, float(match[3]))


class AnswerFormat(NamedTuple):
    objectives: int
    names: Sequence[str] = ()  # of the objectives, if they have any
    bounds: Sequence[Bound] = ()


def read_answer(answer: Any, form: AnswerFormat, rows: int | None = None) -> Results:
    """One individual's answer, or with `rows`, an answer that has an array in each place."""
    is_plain = rows is None and form.objectives == 1 and not form.bounds
    if is_plain and isinstance(answer, float) and math.isfinite(answer):
        return Results(np.array([[answer]]))
    if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
        answer = {**answer[1], "value": answer[0]}
    parts = dict(answer) if isinstance(answer, Mapping) else {"value": answer}
    returned = _pop_constraints(parts, rows)
    given = [_excess(b, parts[b.name], rows) for b in form.bounds if parts.get(b.name) is not None]
    # An individual that is known to be infeasible need not give anything else.
    is_infeasible = bool((np.hstack([returned, *given]) > 0).any(axis=1).all())
    values = _pop_values(parts, form, rows, may_be_missing=is_infeasible)
    outputs, columns = parts | dict(zip(form.names, values.T, strict=False)), [returned]
    for bound in form.bounds:
        if (output := outputs.get(bound.name)) is None and not is_infeasible:
            raise Failure(f'The objective gave no "{bound.name}", which problem.constraints names.')
        excess = _excess(bound, np.full(len(values), np.nan) if output is None else output, rows)
        columns.append(np.where(np.isnan(excess), 0, excess) if is_infeasible else excess)
    constraints = np.hstack(columns)
    violations = np.maximum(constraints, 0).sum(axis=1)
    notes: dict[int, Note] = {i: {"metrics": own} for i, own in _metrics(parts, rows).items()}
    for index, own in enumerate(constraints.clip(-LARGEST).tolist() if constraints.size else ()):
        notes.setdefault(index, {})["constraints"] = own
    is_finite = np.isfinite(values).all(axis=1) & np.isfinite(violations)
    for index in np.flatnonzero(~is_finite).tolist():
        bad = next((value for value in values[index] if not math.isfinite(value)), None)
        what = f"a constraint of {violations[index]}" if bad is None else bad
        if not 0 < violations[index] < math.inf:
            notes[index] = {"cause": f"The objective returned {what}{NOT_FINITE}"}
        values[index] = np.nan
    return Results(values, violations, notes)


def _pop_constraints(parts: dict[Any, Any], rows: int | None) -> Floats:
    """Those that have names stay behind as metrics."""
    columns = [np.empty((rows or 1, 0))]
    for key in [key for key in parts if _names_constraints(str(key))]:
        if isinstance(given := parts.pop(key), Mapping):
            parts |= {f"constraints.{n}" if n in parts else n: own for n, own in given.items()}
            given = tuple(given[name] for name in sorted(given, key=str))
        columns.append(_numbers(given, rows, "constraint"))
    return np.hstack(columns)


def _pop_values(
    parts: dict[Any, Any], form: AnswerFormat, rows: int | None, may_be_missing: bool
) -> Floats:
    keys = form.names if form.names and "value" not in parts else ["value"]
    if may_be_missing and any(parts.get(key) is None for key in keys):
        for key in keys:
            parts.pop(key, None)
        return np.full((rows or 1, form.objectives), np.nan)
    for key in (key for key in keys if key not in parts):
        raise Failure(f'The objective returned a dict with no "{key}", only {list(parts)[:9]}.')
    values = np.hstack([_numbers(parts.pop(key), rows, "value") for key in keys])
    if (count := values.shape[1]) != form.objectives:
        raise Failure(
            f"The objective returned {count} values, but `direction` has {form.objectives}."
        )
    return values


def _excess(bound: Bound, output: Any, rows: int | None) -> Floats:
    return bound.sign * (_numbers(output, rows, "constraint") - bound.limit)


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
