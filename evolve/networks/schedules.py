"""Learning-rate schedules, in plain Python that Numba also compiles into the MLP's kernel.

A schedule is a record of `SCHEDULE`: its constants, and the state that it keeps between epochs.
Equation numbers are those of Kim, Oh and Suh.
"""

import math
from typing import Any

import numpy as np

Schedule = Any  # one record of SCHEDULE

DYNAMIC, FIXED, HSIN, BOLD, COSINE = range(5)
CONSTANTS = {  # in the order of those numbers
    "dynamic": ("beta", "P", "Q", "K"),
    "fixed": ("rate",),
    "hsin": ("rate", "memory"),
    "bold": ("rate", "grow", "shrink"),
    "cosine": ("rate", "warmup", "hold"),
}
_NAMES = ["momentum", *dict.fromkeys(name for names in CONSTANTS.values() for name in names)]
_STATE = ["eta", "last_error", "last_cosine", "falls", "rises", "mixed_falls", "mixed_rises"]
SCHEDULE = np.dtype([(name, np.float64) for name in ["kind", *_NAMES, *_STATE]])

LARGEST_STEP = 0.99  # of alpha, so that the rate stays positive
HSIN_FLOOR = 0.1


def make_schedule(schedule: str, **constants: float) -> Schedule:
    record = np.zeros(1, SCHEDULE)[0]
    record["kind"] = list(CONSTANTS).index(schedule)
    for name, value in constants.items():
        record[name] = value
    return record


def start(s: Schedule, largest_error: float, epochs: int) -> None:
    """Set the first rate, given the untrained network's largest error."""
    s["last_error"], s["last_cosine"] = math.nan, 1.0
    if s["kind"] == DYNAMIC:
        s["eta"] = -largest_error * math.log10(s["beta"])  # eq. 1
    elif s["kind"] == COSINE:
        s["eta"] = cosine_rate(s, 0, epochs)
    else:
        s["eta"] = s["rate"]


def advance(s: Schedule, error: float, cosine: float, xi: float, done: int, epochs: int) -> None:
    """Set the next rate after an epoch.

    `error` is its sum of absolute errors (eq. 3), `cosine` that of the angle between its change
    of the weights and the one before, and `xi` a uniform draw from (0, 1).
    """
    delta = error - s["last_error"]  # eq. 4; NaN after the first epoch
    s["last_error"] = error
    if s["kind"] == DYNAMIC and math.isfinite(delta):
        dynamic_step(s, delta, xi)
    elif s["kind"] == BOLD and math.isfinite(delta):
        s["eta"] *= s["grow"] if delta <= 0 else s["shrink"]
    elif s["kind"] == HSIN and math.isfinite(cosine):
        agreement = (1 - s["memory"]) * cosine + s["memory"] * s["last_cosine"]
        s["eta"], s["last_cosine"] = s["rate"] * max(agreement, HSIN_FLOOR), cosine
    elif s["kind"] == COSINE:
        s["eta"] = cosine_rate(s, done, epochs)


def dynamic_step(s: Schedule, delta: float, xi: float) -> None:
    # An epoch against the trend still counts towards a mixed run if it passes eq. 5 or eq. 8.
    is_excused = delta == 0 or xi > math.exp(-s["eta"] / abs(delta))
    s["falls"] = s["falls"] + 1 if delta <= 0 else 0
    s["rises"] = s["rises"] + 1 if delta >= 0 else 0
    s["mixed_falls"] = s["mixed_falls"] + 1 if delta < 0 or is_excused else 0
    s["mixed_rises"] = s["mixed_rises"] + 1 if delta > 0 or is_excused else 0
    raises = s["falls"] >= s["P"] or s["mixed_falls"] >= s["Q"]
    lowers = s["rises"] >= s["P"] or s["mixed_rises"] >= s["Q"]
    if raises or lowers:
        alpha = min(s["K"] * math.log10(1 + abs(delta)), LARGEST_STEP)  # eq. 7
        goes_up = delta <= 0 if raises and lowers else raises
        s["eta"] *= 1 + alpha if goes_up else 1 - alpha  # eqs. 6 and 9
        s["falls"] = s["rises"] = s["mixed_falls"] = s["mixed_rises"] = 0


def cosine_rate(s: Schedule, done: int, epochs: int) -> float:
    """Climb over the share `warmup`, stay for the share `hold` of the rest, then fall to 0."""
    warm = int(s["warmup"] * epochs)
    if done < warm:
        return s["rate"] * (done + 1) / (warm + 1)
    falling = max(0.0, (done - warm) / max(epochs - warm, 1) - s["hold"]) / (1 - s["hold"])
    return s["rate"] * (1 + math.cos(math.pi * falling)) / 2
