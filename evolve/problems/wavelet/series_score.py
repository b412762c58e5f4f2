"""How models of a series are judged: on free runs, of the record and of a harder input."""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np

from evolve.networks.ensemble import Ensemble
from evolve.problems.wavelet.folds import Folds

STRESS, STRESS_ROWS = 1.3, 2000
LEEWAY = 4  # standard deviations, beyond the furthest that was measured
STRAY_CHARGE = 4


def series_score(
    folds: Folds, error: float, fits: Sequence[tuple[Ensemble, range]], models: Sequence[Ensemble]
) -> float:
    """Blends the validation `error` with that on the rows trained on.

    A record holds few distinct events. On validation alone, the hardest would pick a timid model.
    """
    strays = np.mean([_strays(folds, model) for model in models]) if folds.measures else 0
    return math.cbrt(error * folds.error(fits) ** 2) * STRAY_CHARGE ** float(strays)


def _strays(folds: Folds, model: Ensemble) -> bool:
    """Whether it runs away when the record's inputs are played backwards, and stronger."""
    span, stressed = folds.training[:STRESS_ROWS], copy(folds)
    stressed.rows = rows = folds.rows[: span.stop].copy()
    rows[span.start :, folds.measures] = STRESS * rows[span.start :, folds.measures][::-1]
    furthest = np.nanmax(abs(folds.d[: folds.training.stop]))
    return not (abs(stressed.predict(model, span)) < furthest + LEEWAY).all()
