"""A dataset in the network's units, and the spans of its rows that train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.errors import InputError
from evolve.networks.model import Scaling
from evolve.networks.wavelet.ensemble import Ensemble, Feature, fill_gaps, read_features
from evolve.networks.wavelet.network import NO_LIMIT

PARTS = 5  # of the training rows; each fold is validated on one, and trained on the others
SEARCH_VALUES = 5000  # the most target values that the search looks at
TRAINED_VALUES = 6000  # that one evaluation trains on, which sets how many folds it takes
BLOCK_VALUES = 500  # target values whose Jacobian is held at once
# A target saturates if its extreme value fills this many rows, and this share of them,
LEAST_ROWS, LEAST_SHARE = 8, 0.01
NEIGHBOURS, PILE = 5, 4  # and is PILE times as frequent as each of the next NEIGHBOURS values.

Spans = Sequence[range]


@dataclass(frozen=True)
class ScaledData:
    """The training rows and then the test rows, standardised by the training rows."""

    inputs: Scaling
    targets: Scaling
    rows: Floats  # what features read: the inputs and then the targets, with gaps filled
    d: Floats  # what networks should output: the targets, NaN where unknown
    max_lag: int  # this many rows at the start are only read, never predicted

    @classmethod
    def of(cls, dataset: Dataset, max_lag: int = 0) -> Self:
        train, whole = dataset.train, dataset.whole
        inputs = Scaling.to_spread(dataset.input_names, train.x, 1)
        inputs = inputs.except_for(list(dataset.categories))
        targets = Scaling.to_spread(dataset.target_names, train.d, 1)
        d = targets.apply(whole.d)
        return cls(inputs, targets, fill_gaps(np.hstack([inputs.apply(whole.x), d])), d, max_lag)

    @property
    def spread(self) -> float:
        """The targets' standard deviation, in the data's units."""
        return float(np.sqrt(np.mean(self.targets.scale**2)))

    def count(self, spans: Spans) -> int:
        """How many target values are known in these rows."""
        return sum(int(np.isfinite(self.d[span.start : span.stop]).sum()) for span in spans)

    def limits(self, span: range) -> Floats | None:
        """Where the targets saturate in these rows, if any does."""
        limits = saturation(self.d[span.start : span.stop])
        return limits.clip(-NO_LIMIT, NO_LIMIT) if np.isfinite(limits).any() else None

    def read(self, features: Sequence[Feature], span: range) -> Floats:
        rows = self.rows[span.start - self.max_lag : span.stop]
        return read_features(features, rows)[:, self.max_lag :]

    def patterns(self, features: Sequence[Feature], spans: Spans) -> tuple[Floats, Floats]:
        """The features and targets of the rows whose targets are known, rows on the last axis."""
        x = np.hstack([self.read(features, span) for span in spans])
        d = np.vstack([self.d[span.start : span.stop] for span in spans]).T
        is_known = ~np.isnan(d).any(axis=0)
        return x[:, is_known], d[:, is_known]

    def predict(self, ensemble: Ensemble, span: range) -> Floats:
        """Each row on its own, for an ensemble that reads no lags."""
        blocks = np.array_split(self.rows[span.start : span.stop], 1 + len(span) // BLOCK_VALUES)
        return np.vstack([ensemble.predict(block) for block in blocks])


class Fold(NamedTuple):
    train: Spans
    validation: range


class Splits(NamedTuple):
    training: range
    test: range
    searched: Spans  # the training rows that the search looks at, in parts
    folds: list[Fold]


def split_rows(dataset: Dataset, data: ScaledData) -> Splits:
    """Folds are consecutive rows: a table is shuffled already, and a series keeps its order."""
    first, end = data.max_lag, len(dataset.train.x)
    cuts = dataset.train.take(slice(first, None)).cuts([i / PARTS for i in range(1, PARTS)])
    bounds = sorted({first, *(first + cut for cut in cuts), end})
    longest = max(SEARCH_VALUES // data.d.shape[1], 1000) // PARTS
    searched = [range(start, stop)[:longest] for start, stop in pairwise(bounds)]
    folds = [Fold([s for s in searched if s != part], part) for part in reversed(searched)]
    folds = [fold for fold in folds if data.count([fold.validation]) and data.count(fold.train)]
    if not folds:
        raise InputError("Too few of the targets are known, in too few stretches of the rows.")
    affordable = max(1, TRAINED_VALUES // data.count(folds[0].train))
    return Splits(range(first, end), range(end, len(data.rows)), searched, folds[:affordable])


def saturation(d: Floats) -> Floats:
    """The lowest and the highest that each target can be. Infinite if there is no sign of one.

    The sign is that values pile up at one end, as those of a full tank or a clipped sensor do.
    """
    limits = np.full((2, d.shape[1]), np.inf) * [[-1], [1]]
    for target, values in enumerate(d.T):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for side, inward in enumerate((slice(None), slice(None, None, -1))):
            end, *others = counts[inward][: NEIGHBOURS + 1]
            least = max(LEAST_ROWS, LEAST_SHARE * len(values), PILE * max(others, default=0))
            if len(others) == NEIGHBOURS and end >= least:
                limits[side, target] = distinct[inward][0]
    return limits
