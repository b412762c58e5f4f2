"""Input/output records to fit, each with a second record to run free on."""

import numpy as np
from scipy.signal import lfilter

ROWS, NOISE = 1000, 0.02  # the noise is a share of the output's standard deviation


def _drive(rng):
    """Slow waves and steps, from about -1 to 1."""
    waves = lfilter([0.1], [1, -1.7, 0.73], rng.normal(size=ROWS))
    return 0.4 * waves / waves.std() + np.repeat(rng.uniform(-0.5, 0.5, ROWS // 40), 40)


def _run(step, states):
    def system(u):
        state, y = np.zeros(states), np.zeros(len(u))
        for k, now in enumerate(u):
            state = np.array(step(*state, now))
            y[k] = state[0]
        return y

    return system


SYSTEMS = {
    "saturating filter": lambda u: np.tanh(2 * lfilter([0, 0.02], [1, -1.8, 0.82], u)),
    "pendulum": _run(lambda x, v, u: (x + 0.2 * v, v + 0.2 * (0.7 * u - np.sin(x) - 0.6 * v)), 2),
    "radiating oven": _run(
        lambda air, wall, u: (
            air + 0.05 * (wall - air) - 0.02 * air**4,
            wall + 0.06 * ((u + 1) ** 2 / 2 - wall),
        ),
        2,
    ),
}
# The defaults were chosen on these, and on other seeds of the tanks.
DEVELOPMENT_SYSTEMS = {
    "valve": lambda u: lfilter(
        [0, 0.01], [1, -1.82, 0.83], np.sign(u) * np.maximum(abs(u) - 0.2, 0)
    ),
    "reactor": _run(
        lambda b, a, u: (b + 0.08 * (a * a - b * (1.2 + u / 2)), a + 0.08 * (1.5 + u - a - a * a)),
        2,
    ),
}

# Series with no input, from a random generator and a length.
FORECASTS = {
    "autoregressive": lambda rng, rows: lfilter([1], [1, -1.3, 0.5], rng.normal(size=rows)),
    "seasonal": lambda rng, rows: (
        rng.normal(0, 4, 12)[np.arange(rows) % 12] + lfilter([1], [1, -0.6], rng.normal(size=rows))
    ),
    "random walk": lambda rng, rows: rng.normal(size=rows).cumsum(),
}


def record_of(data, name, seed):
    """Each has the input and then the output."""
    if name == "tanks":
        paths = (data / "clean" / f"cascaded_tanks_{part}.csv" for part in ("est", "val"))
        return [np.loadtxt(path, delimiter=",", skiprows=1) for path in paths]
    rng, records = np.random.default_rng(seed), []
    for _ in range(2):
        y = (SYSTEMS | DEVELOPMENT_SYSTEMS)[name](u := _drive(rng))
        records.append(np.c_[u, rng.normal(y, NOISE * y.std())])
    return records
