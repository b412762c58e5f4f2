"""Rows to learn from, and rows kept back to judge the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Flags, Floats


class Rows(NamedTuple):
    x: Floats  # rows, inputs
    d: Floats  # rows, targets

    def take(self, indices: NDArray[np.intp] | slice) -> "Rows":
        return Rows(self.x[indices], self.d[indices])

    def shuffled(self, rng: np.random.Generator) -> "Rows":
        """Copies of a row end up together, so that `cuts` can keep them on one side."""
        table = np.ascontiguousarray(np.hstack(self)) + 0.0
        as_bytes = table.view(f"V{table[0].nbytes}")[:, 0]
        _, firsts, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
        return self.take(np.argsort(rng.permutation(len(table))[firsts][kinds], kind="stable"))

    @property
    def changes(self) -> NDArray[np.intp]:
        """The rows that differ from the one before."""
        return 1 + np.flatnonzero(np.diff(np.hstack(self), axis=0).any(axis=1))

    def cuts(self, shares: Sequence[float]) -> list[int]:
        """Where these shares of the rows end: at neither end, and not between copies of a row."""
        allowed = self.changes if len(self.changes) else np.arange(1, len(self.x))
        wanted = np.round(np.multiply(shares, len(self.x)))
        return allowed[np.searchsorted(allowed[:-1], wanted)].tolist()

    def split(self, share: float) -> tuple["Rows", "Rows"]:
        """The first rows, and the last `share` of them."""
        cut = self.cuts([1 - share])[0] if share else len(self.x)
        return self.take(slice(cut)), self.take(slice(cut, None))


@dataclass(frozen=True)
class Dataset:
    """A series keeps its order and its gaps, and its test rows follow its training rows."""

    input_names: tuple[str, ...]
    target_names: tuple[str, ...]
    train: Rows
    test: Rows
    # By input, what its codes 0, 1, 2 ... stand for.
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def whole(self) -> Rows:
        return Rows(*map(np.concatenate, zip(self.train, self.test, strict=True)))

    def describe(self) -> str:
        names = self.input_names or ("its own past",)
        inputs = ", ".join(names) if len(names) <= 20 else f"{len(names)} inputs"
        return (
            f"Predicting {', '.join(self.target_names)} from {inputs}, with "
            f"{len(self.train.x):,} rows to search on and {len(self.test.x):,} kept back to test."
        )


def is_whole(values: Floats) -> Flags:
    """Which rows lack no value."""
    return ~np.logical_or.reduce(np.isnan(values), axis=1)


def range_of(values: Floats) -> Floats:
    """The lowest and the highest of each column."""
    return np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def rmse(predicted: Floats, actual: Floats) -> float:
    """Over the values that are known."""
    return float(np.sqrt(np.mean((predicted - actual) ** 2, where=~np.isnan(actual))))


def linear_rmse(dataset: Dataset) -> float:
    """The test error of a least-squares plane: the baseline that any model should beat."""

    def terms(rows: Rows) -> Floats:
        columns = [
            values[:, None] == np.arange(len(levels)) if levels else values[:, None]
            for values, levels in zip(
                rows.x.T, map(dataset.categories.get, dataset.input_names), strict=True
            )
        ]
        return np.hstack(columns, dtype=np.float64)

    x, d = terms(dataset.train), dataset.train.d
    x_mean, d_mean = x.mean(axis=0), d.mean(axis=0)
    x_scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    slopes = np.linalg.lstsq((x - x_mean) / x_scale, d - d_mean, rcond=1e-9)[0]
    return rmse((terms(dataset.test) - x_mean) / x_scale @ slopes + d_mean, dataset.test.d)
