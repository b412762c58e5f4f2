"""Rows to learn from, and rows kept back to judge the result."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Rows(NamedTuple):
    x: Floats  # rows, inputs
    d: Floats  # rows, targets

    def take(self, indices: NDArray[np.intp] | slice) -> "Rows":
        return Rows(self.x[indices], self.d[indices])

    def shuffled(self, rng: np.random.Generator) -> "Rows":
        return self.take(rng.permutation(len(self.x)))

    def split(self, share: float) -> tuple["Rows", "Rows"]:
        """The first rows, and the last `share` of them. Neither part is empty."""
        cut = len(self.x) - min(max(1, round(share * len(self.x))), len(self.x) - 1)
        return self.take(slice(cut)), self.take(slice(cut, None))


@dataclass(frozen=True)
class Dataset:
    input_names: tuple[str, ...]
    target_names: tuple[str, ...]
    train: Rows
    test: Rows
    input_range: Floats  # the lowest and the highest of each input

    @classmethod
    def of(cls, inputs: tuple[str, ...], targets: tuple[str, ...], train: Rows, test: Rows) -> Self:
        every_x = np.concatenate([train.x, test.x])
        return cls(
            inputs, targets, train, test, np.array([every_x.min(axis=0), every_x.max(axis=0)])
        )


def rmse(predicted: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def linear_rmse(train: Rows, test: Rows) -> float:
    """The test error of a least-squares plane: the baseline that any model should beat."""
    x_mean, d_mean = train.x.mean(axis=0), train.d.mean(axis=0)
    x_scale = np.where(np.ptp(train.x, axis=0) > 0, train.x.std(axis=0), 1)
    slopes = np.linalg.lstsq((train.x - x_mean) / x_scale, train.d - d_mean)[0]
    return rmse((test.x - x_mean) / x_scale @ slopes + d_mean, test.d)
