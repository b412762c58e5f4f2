"""Learning-rate schedules, in plain Python that Numba also compiles into the MLP's kernel.

A schedule is one element of a structured array of dtype `SCHEDULE`: its constants, and the state
that it keeps between epochs. Equation numbers are those of Kim, Oh and Suh.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Schedule = Any  # one element of dtype SCHEDULE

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
    made = np.zeros(1, SCHEDULE)[0]
    made["kind"] = list(CONSTANTS).index(schedule)
    for name, value in constants.items():
        made[name] = value
    return made


def make_schedules(settings: Iterable[Mapping[str, Any]]) -> NDArray[Any]:
    return np.array([make_schedule(**each) for each in settings], SCHEDULE)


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


class DynamicRate:
    """Raises the rate while the error keeps falling, and lowers it while it keeps rising.

        schedule = evolve.DynamicRate(beta=0.995, P=15, Q=20, K=0.01, first_error=4.4)
        rate = schedule.rate
        for error in (52.0, 31.5, 24.1):  # of each epoch, trained at `rate`
            rate = schedule.step(error)

    `first_error` is the untrained model's largest absolute error, and `step` takes the epoch's sum
    of absolute errors. A schedule run's genes can be passed as they are, with `**result.genes`. Its
    `momentum` is only kept as an attribute, for the trainer to use.
    """

    def __init__(
        self,
        beta: float,
        P: int,
        Q: int,
        K: float,
        first_error: float,
        seed: int = 0,
        schedule: str = "dynamic",
        momentum: float = 0.0,
    ) -> None:
        if schedule != "dynamic":
            raise ValueError(
                f"These are the constants of the schedule {schedule!r}, not 'dynamic'."
            )
        self.momentum = momentum
        if not (0 < beta < 1 and 0 < P <= Q and 0 < K < math.inf):
            raise ValueError("The constants must have 0 < beta < 1, 0 < P <= Q and K > 0.")
        if not 0 < first_error < math.inf or seed < 0:
            raise ValueError("first_error must be a positive number, and the seed not negative.")
        self._schedule = make_schedule("dynamic", beta=beta, P=P, Q=Q, K=K)
        self._seed, self._epochs = int(seed), 0
        start(self._schedule, float(first_error), epochs=0)

    @property
    def rate(self) -> float:
        return float(self._schedule["eta"])

    def step(self, error: float) -> float:
        """The rate for the next epoch."""
        if not math.isfinite(error):
            raise ValueError(f"The error is {error}: training has diverged.")
        xi = np.random.default_rng([self._seed, self._epochs]).random()
        self._epochs += 1
        advance(self._schedule, float(error), math.nan, xi, self._epochs, epochs=0)
        return self.rate

    def state_dict(self) -> dict[str, Any]:
        """The constants and the state, as plain numbers that JSON can hold."""
        fields = zip(SCHEDULE.names or (), self._schedule.tolist(), strict=True)
        state = {name: None if math.isnan(value) else value for name, value in fields}
        return {"seed": self._seed, "epochs": self._epochs, **state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._seed, self._epochs = state["seed"], state["epochs"]
        for name in SCHEDULE.names or ():
            self._schedule[name] = math.nan if state[name] is None else state[name]
