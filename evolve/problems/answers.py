"""Reading what an objective returned.

An answer is a number, a number for each objective, or a dict with that under "value". The dict's
"constraints" are numbers that must not exceed 0, and its other numbers are recorded as metrics.
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from evolve.evaluation import Failure, Results
from evolve.ga.genes import Floats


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
    violations = np.zeros(len(values))
    for key in parts.keys() & {"constraints", "constraint"}:
        violations += np.maximum(_numbers(parts.pop(key), rows, "constraint"), 0).sum(axis=1)
    causes = {}
    for row in np.flatnonzero(~(np.isfinite(values).all(axis=1) & np.isfinite(violations))):
        bad = next((v for v in values[row] if not math.isfinite(v)), None)
        what = f"a constraint of {violations[row]}" if bad is None else bad
        causes[int(row)] = f"The objective returned {what}, not a finite number."
    return Results(values, violations, _metrics(parts, rows), causes)


def _numbers(given: Any, rows: int | None, what: str) -> Floats:
    """A row of numbers for each individual, from a vectorised answer in rows or in columns."""
    try:
        if hasattr(given, "detach"):  # a tensor, which may be on a GPU or track gradients
            given = given.tolist()
        array = np.asarray(given)
        if array.dtype.kind in "USc" or given is None:
            raise TypeError
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        kind = "None" if given is None else f"a {type(given).__name__}"
        message = f"The objective returned {kind} as its {what}, not a number."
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


def _metrics(parts: Mapping[str, Any], rows: int | None) -> dict[int, dict[str, float]]:
    metrics: dict[int, dict[str, float]] = {}
    for name, given in parts.items():
        try:
            (column,) = _numbers(given, rows, "metric").T
        except (Failure, ValueError):
            continue  # a label or a list: no reason to lose the evaluation
        for row, number in enumerate(column.tolist()):
            if math.isfinite(number):
                metrics.setdefault(row, {})[str(name)] = number
    return metrics
