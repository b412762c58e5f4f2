"""The papers' test signals."""

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, Samples, arrange


def piecewise(x: Floats) -> Floats:
    """Eq. 14 of Choi et al., on [-10, 10]."""
    chirp = 10 * np.exp(-0.05 * x - 0.5) * np.sin((0.03 * x + 0.7) * x)
    return np.select([x < -2, x < 0], [-2.186 * x - 12.864, 4.246 * x], chirp)


def piecewise_dataset(rng: np.random.Generator) -> Dataset:
    """200 evenly spaced points in shuffled order, tested at the midpoints of 2,000 cells."""
    train = np.linspace(-10, 10, 200)[:, None]
    test = -10 + (np.arange(2000)[:, None] + 0.5) / 100
    order, cuts = arrange(np.arange(len(train)), False, 0, rng)
    rows = Samples(train, piecewise(train)).take(order), Samples(test, piecewise(test))
    return Dataset(("x",), ("y",), *rows, cuts.parts, is_signal=True)


def narendra_dataset(_rng: np.random.Generator) -> Dataset:
    """Eq. 10 of Kim, Oh and Suh, in order. They measure the error on the patterns themselves."""
    y = np.zeros(26)
    for k in range(25):
        y[k + 1] = 0.6 * y[k] + np.sin(2 * np.pi * k / 25) + np.sin(2 * np.pi * k / 10)
    rows = Samples(np.arange(26.0)[:, None], y[:, None])
    return Dataset(("k",), ("y",), rows, rows, is_signal=True)


SIGNALS = {"piecewise": piecewise_dataset, "narendra": narendra_dataset}
