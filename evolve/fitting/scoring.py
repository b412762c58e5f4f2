"""A model's errors on a table that has the targets."""

import numpy as np

from evolve.arrays import Floats
from evolve.data.table import TableError
from evolve.fitting.assessment import rmse
from evolve.fitting.matching import Matched
from evolve.fitting.predictor import Request

LEVEL = 0.9


def score(matched: Matched, warmup: int | None = None) -> dict[str, float]:
    """A series runs free, as it did for `test_rmse`."""
    model, actual = matched.model, matched.actual()
    level = LEVEL if model.intervals and model.intervals.highest_level >= LEVEL else None
    request = Request(warmup=warmup, interval=level, restarts=bool(model.memory))
    predicted, *ends = np.split(matched.predict(request), 3 if level else 1, axis=1)
    actual = np.where(np.isnan(predicted), np.nan, actual)
    if (known := ~np.isnan(actual)).sum(axis=0).min() == 0:
        raise TableError(f"{matched.table.source} has no row with both a prediction and a target.")
    found = {"rows": int(known.any(axis=1).sum()), "rmse": rmse(predicted, actual)}
    names = model.targets.names
    for o, name in enumerate(names):
        own = _errors(predicted[known[:, o], o], actual[known[:, o], o])
        found |= {f"{key}[{name}]" if len(names) > 1 else key: own[key] for key in own}
    if model.memory:
        notes = list(matched.notes)
        found["one_step_rmse"] = rmse(matched.predict(Request(warmup=warmup)), actual)
        matched.notes = notes
    if ends:
        found["coverage_90"] = float(((ends[0] <= actual) & (actual <= ends[1]))[known].mean())
    return found


def _errors(predicted: Floats, actual: Floats) -> dict[str, float]:
    errors = predicted - actual
    found = {
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.mean(abs(errors)),
        "max_error": np.max(abs(errors)),
        "bias": np.mean(errors),
    }
    if np.ptp(actual) > 0:
        found["r2"] = 1 - np.mean(errors**2) / actual.var()
    return {name: float(value) for name, value in found.items()}
