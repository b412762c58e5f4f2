"""A dataset in the network's units, cut into the spans of rows that train and that judge."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, rmse
from evolve.data.saturation import saturation
from evolve.errors import InputError
from evolve.networks.ensemble import Ensemble, Tap, held, read_taps
from evolve.networks.examples import Basis, Examples, Stretch
from evolve.networks.scaling import Scaling
from evolve.networks.wavelet import NO_LIMIT

if TYPE_CHECKING:
    from evolve.networks.free_run import Feedback

PARTS = 5  # of the training rows; each fold is judged on one, and trained on the others
SEARCH_VALUES = 5000  # of the targets, at most, that the search looks at
TRAINED_VALUES = 6000  # that one evaluation trains on, which sets how many folds it takes
BLOCK_VALUES = 500  # whose Jacobian is held at once

Spans = Sequence[range]


class Fold(NamedTuple):
    train: Spans
    validation: range


class Folds:
    """A series has a `reach`, its longest lag, and a `horizon`, the length of its free runs."""

    def __init__(self, dataset: Dataset, reach: int = 0, horizon: int = 1) -> None:
        (x, d), whole = dataset.train, dataset.whole
        self.reach, self.horizon = reach, horizon
        self.measures = [
            i for i, n in enumerate(dataset.input_names) if n not in dataset.categories
        ]
        self.inputs = Scaling.to_spread(dataset.input_names, x, 1).sparing([*dataset.categories])
        self.targets = Scaling.to_spread(dataset.target_names, d, 1)
        self.d = self.targets.apply(whole.d)
        self.rows = held(np.hstack([self.inputs.apply(whole.x), self.d]))
        self.training, self.everything = range(reach, len(x)), range(reach, len(self.rows))
        self.test = range(len(x), len(self.rows))

        cuts = dataset.train.take(slice(reach, None)).cuts([i / PARTS for i in range(1, PARTS)])
        ends = sorted({reach, *(reach + cut for cut in cuts), len(x)})
        longest = max(SEARCH_VALUES // d.shape[1], 1000) // PARTS
        self.searched = [range(start, end)[:longest] for start, end in pairwise(ends)]
        folds = [
            Fold([s for s in self.searched if s != part], part) for part in self.searched[::-1]
        ]
        folds = [
            fold for fold in folds if self._count([fold.validation]) and self._count(fold.train)
        ]
        if not folds:
            raise InputError("Too few of the targets are known, in too few stretches of the rows.")
        self.folds = folds[: max(1, TRAINED_VALUES // self._count(folds[0].train))]

    @property
    def size(self) -> int:
        """How many target values the search has."""
        return self._count(self.searched)

    def limits(self, span: range) -> Floats | None:
        """Where the targets saturate in these rows, if any does."""
        limits = saturation(self.d[span.start : span.stop])
        return limits.clip(-NO_LIMIT, NO_LIMIT) if np.isfinite(limits).any() else None

    def read(self, taps: Sequence[Tap], span: range) -> Floats:
        return read_taps(taps, self.rows[span.start - self.reach : span.stop])[:, self.reach :]

    def patterns(self, taps: Sequence[Tap], spans: Spans) -> tuple[Floats, Floats]:
        """The taps and the targets, with the rows on the last axis, where the targets are known."""
        x = np.hstack([self.read(taps, span) for span in spans])
        d = np.vstack([self.d[span.start : span.stop] for span in spans]).T
        is_known = ~np.isnan(d).any(axis=0)
        return x[:, is_known], d[:, is_known]

    def blocks(
        self, basis: Basis, spans: Spans, horizon: int, dtype: type
    ) -> list[Examples] | list[Stretch]:
        size = max(BLOCK_VALUES // self.d.shape[1], horizon)
        if horizon == 1:
            x, d = self.patterns(basis.taps, spans)
            pieces = (np.array_split(a, math.ceil(d.shape[1] / size), 1) for a in (x, d))
            return [
                Examples(basis.apply(x).astype(dtype), d.astype(dtype, order="C"))
                for x, d in zip(*pieces, strict=True)
            ]
        size, stretches = size - size % horizon, []
        for span in _joined(spans):
            for start in span[::size]:
                x, d, feedback = self._stretch(basis.taps, range(start, span.stop)[:size], horizon)
                stretches.append(Stretch(x, d.astype(dtype), basis, feedback))
        return stretches

    def predict(self, ensemble: Ensemble, span: range, horizon: int | None = None) -> Floats:
        if not self.reach:
            blocks = np.array_split(
                self.rows[span.start : span.stop], 1 + len(span) // BLOCK_VALUES
            )
            return np.vstack([ensemble.predict(block) for block in blocks])
        from evolve.networks.free_run import run_free

        runs = []
        for member in ensemble.members:
            x, _, feedback = self._stretch(member.taps, span, horizon or self.horizon)
            runs.append(run_free(member.network, x, feedback))
        return ensemble.blend(runs)

    def error(self, trials: Sequence[tuple[Ensemble, range]]) -> float:
        """The RMSE in the data's units. Several targets count alike, each by its own spread."""
        with np.errstate(all="ignore"):
            predicted = np.vstack([self.predict(*trial) for trial in trials])
            actual = np.vstack([self.d[span.start : span.stop] for _, span in trials])
            error = rmse(predicted, actual) * self.spread
        return error if math.isfinite(error) else math.inf

    @property
    def spread(self) -> float:
        return float(np.sqrt(np.mean(self.targets.scale**2)))

    def _stretch(
        self, taps: Sequence[Tap], span: range, horizon: int
    ) -> tuple[Floats, Floats, "Feedback"]:
        from evolve.networks.free_run import Feedback  # only a series needs Numba

        d = self.d[span.start : span.stop]
        feedback = Feedback.of(taps, len(self.inputs.names), d, horizon)
        return self.read(taps, span).T.copy(), d, feedback

    def _count(self, spans: Spans) -> int:
        return sum(int(np.isfinite(self.d[span.start : span.stop]).sum()) for span in spans)


def _joined(spans: Spans) -> list[range]:
    joined: list[range] = []
    for span in spans:
        touches = joined and joined[-1].stop == span.start
        joined.append(range(joined.pop().start, span.stop) if touches else span)
    return joined
