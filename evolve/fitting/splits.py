"""A dataset in the network's units, and the spans of its rows that train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.data.dataset import PARTS, Dataset, Samples, is_complete
from evolve.errors import InputError
from evolve.networks.model import Scaling
from evolve.networks.wavelet.ensemble import Feature, fill_gaps, read_features
from evolve.networks.wavelet.network import NO_LIMIT

if TYPE_CHECKING:
    from evolve.networks.wavelet.free_run import Feedback

SEARCH_VALUES = 5000  # the most target values that the search looks at
TRAINED_VALUES = 2400  # that one evaluation trains on, which sets how many folds it takes
BLOCK_VALUES = 500  # target values whose Jacobian is held at once
# A target saturates if its extreme value fills this many rows, and this share of them,
LEAST_ROWS, LEAST_SHARE = 8, 0.01
NEIGHBOURS, PILE = 5, 4  # and is PILE times as frequent as each of the next NEIGHBOURS values.
LEAST_PUSH = 0.1  # the inputs must also vary there, by this share of their usual effect

Spans = Sequence[range]


class Predictive(Protocol):
    """An ensemble, or whatever else gives the scaled targets for some of `ScaledData.rows`."""

    def predict(self, rows: Floats) -> Floats: ...


@dataclass(frozen=True)
class ScaledData:
    """The training rows and then the test rows, standardised by the training rows."""

    inputs: Scaling
    targets: Scaling
    rows: Floats  # what features read: the inputs and then the targets, with gaps filled
    d: Floats  # what networks should output: the targets, NaN where unknown or not predicted
    is_gap: Flags  # by row and target: whether it is unknown
    max_lag: int  # this many rows at the start of each record are only read, never predicted
    origins: Indices  # for each row, the first that is predicted in its record
    weights: Floats | None  # of a table's rows

    @classmethod
    def of(cls, dataset: Dataset, max_lag: int = 0) -> Self:
        train, whole = dataset.train, dataset.whole
        inputs = Scaling.to_spread(dataset.input_names, train.x, 1)
        inputs = inputs.except_for(list(dataset.categories))
        targets = Scaling.to_spread(dataset.target_names, train.d, 1)
        d = targets.apply(whole.d)
        rows, is_gap = fill_gaps(np.hstack([inputs.apply(whole.x), d])), np.isnan(d)
        origins = np.repeat(dataset.records, np.diff([*dataset.records, len(d)])) + max_lag
        d[np.arange(len(d)) < origins] = np.nan
        return cls(inputs, targets, rows, d, is_gap, max_lag, origins, dataset.weights)

    @property
    def spread(self) -> float:
        """The targets' standard deviation, in the data's units."""
        return float(np.sqrt(np.mean(self.targets.scale**2)))

    def count(self, spans: Spans) -> int:
        """How many target values are known in these rows."""
        return sum(int(np.isfinite(self.d[span.start : span.stop]).sum()) for span in spans)

    def weights_in(self, spans: Spans) -> Floats | None:
        if self.weights is None:
            return None
        return np.concatenate([self.weights[span.start : span.stop] for span in spans])

    def limits(self, span: range) -> Floats | None:
        """Where the targets saturate in these rows, if any does."""
        x = self.rows[:, : len(self.inputs.names)]
        limits = saturation(Samples(x, self.d).take(slice(span.start, span.stop)))
        return limits.clip(-NO_LIMIT, NO_LIMIT) if np.isfinite(limits).any() else None

    def read(self, features: Sequence[Feature], span: range) -> Floats:
        rows = self.rows[span.start - self.max_lag : span.stop]
        return read_features(features, rows)[:, self.max_lag :]

    def ages(self, span: range, horizon: int) -> Indices:
        """How many rows of its free run precede each row. Each record starts a run."""
        origins = np.maximum(self.origins[span.start : span.stop], span.start)
        return np.maximum(np.arange(span.start, span.stop) - origins, 0) % horizon

    def feedback(self, features: Sequence[Feature], span: range, horizon: int) -> "Feedback":
        from evolve.networks.wavelet.free_run import Feedback  # only a series needs Numba

        is_gap = self.is_gap[span.start : span.stop]
        return Feedback.of(features, len(self.inputs.names), is_gap, self.ages(span, horizon))

    def patterns(self, features: Sequence[Feature], spans: Spans) -> tuple[Floats, Floats]:
        """The features and targets of the rows whose targets are known, rows on the last axis."""
        x = np.hstack([self.read(features, span) for span in spans])
        d = np.vstack([self.d[span.start : span.stop] for span in spans]).T
        is_known = ~np.isnan(d).any(axis=0)
        return x[:, is_known], d[:, is_known]

    def predict(self, ensemble: Predictive, span: range) -> Floats:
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
    bounds = [first, *(cut for cut in dataset.parts if cut > first), end]
    longest = max(SEARCH_VALUES // data.d.shape[1], 1000) // PARTS
    searched = [range(start, stop)[:longest] for start, stop in pairwise(bounds)]
    folds = [Fold([s for s in searched if s != part], part) for part in reversed(searched)]
    folds = [fold for fold in folds if data.count([fold.validation]) and data.count(fold.train)]
    if not folds:
        raise InputError("Too few of the targets are known, in too few stretches of the rows.")
    affordable = max(1, TRAINED_VALUES // data.count(folds[0].train))
    return Splits(range(first, end), range(end, len(data.rows)), searched, folds[:affordable])


def saturation(rows: Samples) -> Floats:
    """The lowest and the highest that each target can be. Infinite if there is no sign of one.

    The sign is that values pile up at one end, as those of a full tank or a clipped sensor do.
    """
    limits = np.full((2, rows.d.shape[1]), np.inf) * [[-1], [1]]
    for target, values in enumerate(rows.d.T):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for side, inward in enumerate((slice(None), slice(None, None, -1))):
            end, *others = counts[inward][: NEIGHBOURS + 1]
            least = max(LEAST_ROWS, LEAST_SHARE * len(values), PILE * max(others, default=0))
            limit = distinct[inward][:1]
            if len(others) == NEIGHBOURS and end >= least and not _dwells(rows.x, values, limit):
                limits[side, target] = limit[0]
    return limits


def _dwells(x: Floats, values: Floats, limit: Floats) -> bool:
    """Whether the target rests at this value merely because its inputs rest, as at a setpoint."""
    is_known = is_complete(x) & ~np.isnan(values)
    x, values = x[is_known] - x[is_known].mean(axis=0), values[is_known]
    if not x.size or not (values == limit).any():
        return False
    x /= np.where(x.any(axis=0), x.std(axis=0), 1)
    effect = x @ np.linalg.lstsq(x.T @ x, x.T @ values, rcond=1e-9)[0]
    return bool(effect[values == limit].std() <= LEAST_PUSH * effect.std())
