"""Rows to learn from, and rows kept back to judge the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.data.table import TableError

SMALLEST, LARGEST = 1e-100, 1e100  # the squares of numbers beyond these cannot be added up
PARTS = 5  # of the training rows; each fold is validated on one, and trained on the others


class Samples(NamedTuple):
    x: Floats  # rows, inputs
    d: Floats  # rows, targets

    def take(self, indices: Indices | slice) -> "Samples":
        return Samples(self.x[indices], self.d[indices])

    def split(self, cut: int) -> tuple["Samples", "Samples"]:
        return self.take(slice(cut)), self.take(slice(cut, None))


class Cuts(NamedTuple):
    """Where each of the training rows' parts starts, but for the first, and the test rows."""

    parts: tuple[int, ...]
    test: int

    @classmethod
    def of(cls, rows: int, holdout: float, allowed: Indices | None = None) -> "Cuts":
        """Each at the nearest of the `allowed` rows, which by default are all but the first."""
        allowed = np.arange(1, rows) if allowed is None else allowed

        def nearest(wanted: float, choices: Indices) -> int:
            return int(choices[abs(choices - round(wanted)).argmin()])

        test = nearest((1 - holdout) * rows, allowed[1:]) if holdout else rows
        inner = allowed[allowed < test]
        return cls(tuple(sorted({nearest(i / PARTS * test, inner) for i in range(1, PARTS)})), test)


def arrange(
    labels: Indices, is_in_order: bool, holdout: float, rng: np.random.Generator
) -> tuple[Indices, Cuts]:
    """An order for the rows, and cuts that keep rows with the same label on one side."""
    keys = labels if is_in_order else rng.permutation(len(labels))[labels]
    order = np.argsort(keys, kind="stable")
    changes = 1 + np.flatnonzero(np.diff(keys[order]))
    cuts = Cuts.of(len(order), holdout, changes)
    if is_in_order or len(changes) + 1 < len(order):  # the search may take only a part's first rows
        for start, stop in pairwise((0, *cuts.parts, cuts.test)):
            rng.shuffle(order[start:stop])
    return order, cuts


@dataclass(frozen=True)
class Dataset:
    """A series keeps its order and its gaps, and its test rows follow its training rows."""

    input_names: tuple[str, ...]
    target_names: tuple[str, ...]
    train: Samples
    test: Samples
    parts: tuple[int, ...] = ()  # where the training rows may be cut into folds
    split: str = ""  # how the test rows and the folds were chosen, and why
    # By input, what its codes 0, 1, 2 ... stand for.
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by column, where the table gave one
    records: Sequence[int] = (0,)  # the rows of the whole at which a series starts afresh
    step: tuple[float, str] | None = None  # a series' time from row to row, and its unit
    group: str | None = None  # the column that told its records apart
    groups: tuple[int, int] | None = (
        None  # of rows that stay together: in training, and in the test
    )
    weights: Floats | None = None  # of the rows of the whole, with a mean of 1
    is_signal: bool = False  # sampled from a paper's formula, so its test rows are never trained on

    @property
    def whole(self) -> Samples:
        return Samples(*map(np.concatenate, zip(self.train, self.test, strict=True)))

    @property
    def conventions(self) -> dict[str, Any]:
        """What a model must remember, to read other tables as this one was read."""
        return {name: getattr(self, name) for name in ("categories", "units", "step", "group")}

    def describe(self) -> str:
        names = self.input_names or ("its own past",)
        inputs = ", ".join(names) if len(names) <= 20 else f"{len(names)} inputs"
        return (
            f"Predicting {', '.join(self.target_names)} from {inputs}, with "
            f"{len(self.train.x):,} rows to search on and {len(self.test.x):,} kept back to test. "
            f"Split: {self.split[:1].lower()}{self.split[1:]}"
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
