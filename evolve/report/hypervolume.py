"""How much of the objectives' space a front dominates, which is how its progress is shown."""

import numpy as np

from evolve.arrays import Floats

MOST_OBJECTIVES = 4  # with more, it takes too long to work out


def hypervolume_share(earlier: Floats, latest: Floats) -> float:
    """Of two fronts' costs, measured from a tenth of the latest's span beyond its worst."""
    import moocore  # slow to import

    low, spans = latest.min(axis=0), np.ptp(latest, axis=0)
    ours, theirs = (
        moocore.hypervolume(
            (front - low) / np.where(spans > 0, spans, 1), ref=np.full(len(low), 1.1)
        )
        if len(front)
        else 0.0
        for front in (earlier, latest)
    )
    return float(ours / theirs)
