"""The genes that choose what a network reads: a table's columns, or a series' lags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, product, zip_longest
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.ga.dependent_genes import UpTo
from evolve.ga.genes import Gene, Int
from evolve.networks.ensemble import Tap
from evolve.networks.forward_selection import ForwardSelection
from evolve.networks.wavelet_jacobian import Structure
from evolve.networks.wavelet_start import Placement
from evolve.problems.wavelet.folds import Folds
from evolve.problems.wavelet.training import Design, Training

PILOT_TAPS, PILOT_PARAMETERS, PILOT_EPOCHS = 40, 300, 20
SKEWED = 1.5
MOST_LAGS, MOST_PICKED = 12, 16
MOST_CANDIDATES = 3000  # lags of all columns, from which some are picked


class Columns:
    """The inputs are ranked once, by their use to a pilot network. A gene says how many to keep."""

    def __init__(self, dataset: Dataset, folds: Folds, most: int) -> None:
        taps = _present_taps(dataset)
        self._ranked = _by_importance(_by_relevance(taps, folds), folds)[:most]
        self._bent = [_bent(tap, folds) for tap in self._ranked]
        self.genes: dict[str, Gene] = {
            "inputs": UpTo(1, len(self._ranked), at_limit=0.3),
            "compress": Int(0, int(self._bent != self._ranked)),
        }

    def count(self, genes: Mapping[str, Floats]) -> Floats:
        return np.minimum(genes["inputs"], len(self._ranked))

    def taps(self, genes: Mapping[str, Any]) -> tuple[Tap, ...]:
        return tuple((self._bent if genes["compress"] else self._ranked)[: genes["inputs"]])


class Lags:
    """Evenly spread lags of every column, and then those that a linear model finds most use for."""

    def __init__(self, dataset: Dataset, folds: Folds, most: int) -> None:
        self._inputs, self._reach, self._most = _present_taps(dataset), folds.reach, most
        first = len(dataset.input_names)
        self._outputs = [Tap(first + o) for o in range(len(dataset.target_names))]
        every = [
            replace(tap, lag=lag + (tap in self._outputs))
            for lag, tap in product(range(folds.reach), self._outputs + self._inputs)
        ]
        self._picked = _by_relevance(every[:MOST_CANDIDATES], folds, MOST_PICKED)
        self.genes: dict[str, Gene] = {
            "output_lags": UpTo(1, min(MOST_LAGS, folds.reach)),
            "output_span": UpTo(1, folds.reach),
        }
        if self._inputs:
            self.genes["input_lags"] = UpTo(0, min(MOST_LAGS, folds.reach))
            self.genes["input_span"] = UpTo(1, folds.reach)
        self.genes["picked_lags"] = UpTo(0, len(self._picked))
        self.genes["horizon"] = UpTo(1, folds.horizon, at_limit=0.6)

    def count(self, genes: Mapping[str, Floats]) -> Floats:
        rows = zip(*(genes[name].astype(int).tolist() for name in self.genes), strict=True)
        return np.array([len(self.taps(dict(zip(self.genes, row, strict=True)))) for row in rows])

    def taps(self, genes: Mapping[str, Any]) -> tuple[Tap, ...]:
        def spread(taps: list[Tap], name: str, first: int) -> list[Tap]:
            count = genes.get(f"{name}_lags", 0)
            last = min(max(genes.get(f"{name}_span", 0), first + count - 1), self._reach)
            lags = np.linspace(first, last, count).round().astype(int).tolist()
            return [replace(tap, lag=lag) for lag, tap in product(lags, taps)]

        kinds = (
            spread(self._outputs, "output", 1),
            self._picked[: genes["picked_lags"]],
            spread(self._inputs, "input", 0),
        )
        in_turns = dict.fromkeys(filter(None, chain(*zip_longest(*kinds))))
        return tuple(sorted(islice(in_turns, self._most), key=lambda tap: (tap.column, tap.lag)))


def _present_taps(dataset: Dataset) -> list[Tap]:
    """One for a column of numbers, or of two categories; otherwise one for each category."""
    taps = []
    for column, name in enumerate(dataset.input_names):
        count = len(dataset.categories.get(name, ()))
        levels: Sequence[int | None] = [1] if count == 2 else range(count) or [None]
        taps += [Tap(column, level=level) for level in levels]
    return taps


def _by_relevance(taps: list[Tap], folds: Folds, count: int | None = None) -> list[Tap]:
    """In the order that a linear model takes them up. With no `count`, their squares count too."""
    x, d = folds.patterns(taps, folds.searched)
    terms = x if count else np.vstack([x, np.minimum(x**2, 9)])
    order = ForwardSelection(terms - terms.mean(axis=1, keepdims=True), d)
    return list(dict.fromkeys(taps[index % len(taps)] for index in islice(order, count)))


def _by_importance(taps: list[Tap], folds: Folds) -> list[Tap]:
    """The first taps in a new order: by how far shuffling each moves a pilot network's output."""
    tried, targets = tuple(taps[:PILOT_TAPS]), folds.d.shape[1]
    if len(tried) < 2:
        return taps
    units = max(1, min(PILOT_PARAMETERS, folds.size) // (len(tried) + 1 + targets))
    structure = Structure(1, units, len(tried), targets)
    pilot = Training(Design(tried, structure, Placement(2, 0.7, 1), 3, 1, [0]), folds, PILOT_EPOCHS)
    network = pilot.member(pilot.trained(folds.searched, PILOT_EPOCHS)).network
    x = folds.patterns(tried, folds.searched)[0].T
    plain, others = network.predict(x), np.roll(x, len(x) // 2, axis=0)
    shuffled = (np.where(is_this, others, x) for is_this in np.eye(len(tried), dtype=bool))
    moves = [np.mean((network.predict(rows) - plain) ** 2) for rows in shuffled]
    return [tried[i] for i in np.argsort(np.negative(moves), kind="stable")] + taps[PILOT_TAPS:]


def _bent(tap: Tap, folds: Folds) -> Tap:
    """A column with a long tail is read on a scale that is logarithmic along that tail."""
    values = folds.patterns([tap], folds.searched)[0][0]
    distinct, centred = np.unique(values), values - values.mean()
    if len(distinct) < 5:
        return tap
    skew = np.mean(centred**3) / np.mean(centred**2) ** 1.5
    if abs(skew) < SKEWED:
        return tap
    # The tail starts at the other end, unless there is a tail there too.
    near, far = np.quantile(values, [0, 0.9] if skew > 0 else [1, 0.1])
    middle = np.median(values)
    origin = near if abs(near - middle) <= abs(far - middle) else middle
    width = np.median(abs(values - origin)[values != origin]) / (4 if origin == near else 0.5)
    return replace(tap, knee=(float(origin), float(width)))
