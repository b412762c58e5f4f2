"""Numbers that look like a logger's code for a missing value, such as -200 or 9999."""

import re
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats

# The gap to the other values, as a multiple of their range, from which a number is suspect.
FAR_IF_USUAL, FAR_IF_ROUND = 1.0, 5.0
LEAST_OTHERS = 5  # different values: among fewer, a lone one is just another level

_USUAL = re.compile(
    r"-?9{2,}(\.9+|\.25)?|-9|-[1-9]0{2,}|-?(3276[78]|6553[56]|[78]{3,}|\d(\.\d+)?e\+(3\d|\d{3}))"
)


class Suspect(NamedTuple):
    value: float
    times: int
    others: tuple[float, float]  # the lowest and the highest

    def describe(self, name: str) -> str:
        low, high = self.others
        times = "once" if self.times == 1 else f"{self.times:,} times"
        return (
            f"Column {name!r} holds {self.value:.15g} {times}, "
            f"far from its other values ({low:.6g} to {high:.6g})."
        )


def find_code(values: Floats) -> Suspect | None:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return None
    for end, inner in ((0, slice(1, None)), (-1, slice(-1))):
        value, others = float(distinct[end]), distinct[inner]
        # A second code may hide among the others.
        plain = [v for v in (*others[:3], *others[-3:]) if not _is_usual(v)]
        plain = plain if len(set(plain)) > 1 else list(others)
        low, high = float(min(plain)), float(max(plain))
        gap, spread = max(low - value, value - high), high - low
        if _is_usual(value):
            is_impossible = value < 0 <= low and gap > 0.02 * spread  # for a measure never below 0
            is_suspect = gap > FAR_IF_USUAL * spread or is_impossible
            is_suspect &= "99" in f"{value:g}" or gap > 1e6 * spread or counts[end] > 1
            is_suspect &= len(others) >= LEAST_OTHERS or "99" in f"{value:g}"
        else:
            is_repeated = counts[end] > 1 and len(others) >= LEAST_OTHERS
            is_suspect = is_repeated and value.is_integer() and gap > FAR_IF_ROUND * spread
        if is_suspect:
            return Suspect(value, int(counts[end]), (low, high))
    return None


def _is_usual(value: float) -> bool:
    return bool(_USUAL.fullmatch(f"{value:.15g}"))
