"""Which individual is better."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats


class Scores(NamedTuple):
    """Lower is better. A failed individual has infinite costs and an infinite violation."""

    costs: Floats  # individuals, objectives
    violations: Floats


def best_first(scores: Scores) -> NDArray[np.intp]:
    """Indices from best to worst: by violation, then by cost. Ties keep their order."""
    return np.lexsort((*scores.costs.T[::-1], scores.violations))


def is_no_worse(ours: Scores, theirs: Scores) -> NDArray[np.bool_]:
    """Pair by pair, on the first objective."""
    is_level = ours.violations == theirs.violations
    return np.where(
        is_level, ours.costs[:, 0] <= theirs.costs[:, 0], ours.violations < theirs.violations
    )
