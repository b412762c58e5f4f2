"""Rows to learn from, and rows kept back to judge the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.data.table import TableError

SMALLEST, LARGEST = 1e-100, 1e100  # the squares of numbers beyond these cannot be added up


class Samples(NamedTuple):
    x: Floats  # rows, inputs
    d: Floats  # rows, targets

    def take(self, indices: Indices | slice) -> "Samples":
        return Samples(self.x[indices], self.d[indices])

    def shuffled(self, rng: np.random.Generator) -> "Samples":
        """Identical rows end up next to each other, so that `cuts` can keep them on one side."""
        table = np.ascontiguousarray(np.hstack(self)) + 0.0  # adding zero turns -0.0 into 0.0
        as_bytes = table.view(f"V{table[0].nbytes}")[:, 0]
        _, firsts, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
        return self.take(np.argsort(rng.permutation(len(table))[firsts][kinds], kind="stable"))

    @property
    def changes(self) -> Indices:
        """The rows that differ from the one before."""
        return 1 + np.flatnonzero(np.diff(np.hstack(self), axis=0).any(axis=1))

    def cuts(self, shares: Sequence[float]) -> list[int]:
        """Where to cut off each share of the rows. A cut never separates identical rows."""
        allowed = self.changes if len(self.changes) else np.arange(1, len(self.x))
        wanted = np.round(np.multiply(shares, len(self.x)))
        return allowed[np.searchsorted(allowed[:-1], wanted)].tolist()

    def split(self, share: float) -> tuple["Samples", "Samples"]:
        """The first rows, and the last `share` of them."""
        cut = self.cuts([1 - share])[0] if share else len(self.x)
        return self.take(slice(cut)), self.take(slice(cut, None))


@dataclass(frozen=True)
class Dataset:
    """A series keeps its order and its gaps, and its test rows follow its training rows."""

    input_names: tuple[str, ...]
    target_names: tuple[str, ...]
    train: Samples
    test: Samples
    # By input, what its codes 0, 1, 2 ... stand for.
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    is_signal: bool = False  # sampled from a paper's formula, so its test rows are never trained on

    @classmethod
    def from_arrays(
        cls, x: Floats, d: Floats, rng: np.random.Generator, names: Sequence[str] | None = None
    ) -> Self:
        """Complete rows, shuffled, with none kept back to test. `names` are those of the inputs."""
        d = d.reshape(len(d), -1)
        inputs = tuple(f"x{i}" for i in range(x.shape[1])) if names is None else tuple(names)
        targets = tuple(f"y{o}" for o in range(d.shape[1]))
        for name, values in zip(inputs + targets, [*x.T, *d.T], strict=True):
            check_size(name, values, smallest=0)
        return cls(inputs, targets, *Samples(x, d).shuffled(rng).split(0))

    @property
    def whole(self) -> Samples:
        return Samples(*map(np.concatenate, zip(self.train, self.test, strict=True)))

    def describe(self) -> str:
        names = self.input_names or ("its own past",)
        inputs = ", ".join(names) if len(names) <= 20 else f"{len(names)} inputs"
        return (
            f"Predicting {', '.join(self.target_names)} from {inputs}, with "
            f"{len(self.train.x):,} rows to search on and {len(self.test.x):,} kept back to test."
        )


def is_complete(values: Floats) -> Flags:
    """Which rows lack no value."""
    return ~np.logical_or.reduce(np.isnan(values), axis=1)


def range_of(values: Floats) -> Floats:
    """The lowest and the highest of each column."""
    return np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def check_size(name: str, values: Floats, smallest: float = SMALLEST) -> None:
    size = np.nanmax(abs(values))
    if size and not smallest < size < LARGEST:
        raise TableError(f"Column {name!r} reaches {size:.3g}. Give it in other units.")
