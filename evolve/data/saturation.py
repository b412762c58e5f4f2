"""Targets that pile up at one end, as a full tank, a clipped sensor or a panel at night does."""

import numpy as np

from evolve.arrays import Floats

LEAST_ROWS, LEAST_SHARE = 8, 0.01
NEIGHBOURS, PILE = 5, 4  # the end is this many times as frequent as each of the next values


def saturation(d: Floats) -> Floats:
    """The lowest and the highest that each target can be. Infinite if there is no sign of one."""
    limits = np.full((2, d.shape[1]), np.inf) * [[-1], [1]]
    for target, values in enumerate(d.T):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for side, inward in enumerate((slice(None), slice(None, None, -1))):
            end, *others = counts[inward][: NEIGHBOURS + 1]
            least = max(LEAST_ROWS, LEAST_SHARE * len(values), PILE * max(others, default=0))
            if len(others) == NEIGHBOURS and end >= least:
                limits[side, target] = distinct[inward][0]
    return limits
