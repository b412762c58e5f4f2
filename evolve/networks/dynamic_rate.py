"""The dynamic learning rate of Kim, Oh and Suh, for any training loop."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from evolve.networks import schedules


class DynamicRate:
    """Raises the rate while the error keeps falling, and lowers it while it keeps rising.

        schedule = evolve.DynamicRate(beta=0.995, P=15, Q=20, K=0.01, first_error=4.4)
        rate = schedule.rate
        for epoch in range(3000):
            rate = schedule.step(train_one_epoch(rate))

    `first_error` is the untrained model's largest absolute error, and `step` takes the epoch's sum
    of absolute errors.
    """

    def __init__(
        self, beta: float, P: int, Q: int, K: float, first_error: float, seed: int = 0
    ) -> None:
        if not (0 < beta < 1 and 0 < P <= Q and 0 < K < math.inf):
            raise ValueError("The constants must have 0 < beta < 1, 0 < P <= Q and K > 0.")
        if not 0 < first_error < math.inf or seed < 0:
            raise ValueError("first_error must be a positive number, and the seed not negative.")
        self._schedule = schedules.make_schedule("dynamic", beta=beta, P=P, Q=Q, K=K)
        self._seed, self._epochs = int(seed), 0
        schedules.start(self._schedule, float(first_error), epochs=0)

    @property
    def rate(self) -> float:
        return float(self._schedule["eta"])

    def step(self, error: float) -> float:
        """The rate for the next epoch."""
        if not math.isfinite(error):
            raise ValueError(f"The error is {error}: training has diverged.")
        xi = np.random.default_rng([self._seed, self._epochs]).random()
        self._epochs += 1
        schedules.advance(self._schedule, float(error), math.nan, xi, self._epochs, epochs=0)
        return self.rate

    def state_dict(self) -> dict[str, Any]:
        """The constants and the state, as plain numbers that JSON can hold."""
        fields = zip(schedules.SCHEDULE.names or (), self._schedule.tolist(), strict=True)
        state = {name: None if math.isnan(value) else value for name, value in fields}
        return {"seed": self._seed, "epochs": self._epochs, **state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._seed, self._epochs = state["seed"], state["epochs"]
        for name in schedules.SCHEDULE.names or ():
            self._schedule[name] = math.nan if state[name] is None else state[name]
