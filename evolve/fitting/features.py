"""The genes that choose what a network reads: a table's columns, or a series' lags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product, zip_longest
from typing import Any, Protocol

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.fitting.splits import ScaledData, Spans
from evolve.fitting.training import Design, DesignTrainer
from evolve.ga.dependent_genes import UpTo
from evolve.ga.genes import Gene, Int
from evolve.networks.wavelet.ensemble import Feature
from evolve.networks.wavelet.initialization import ForwardSelection, Initialization
from evolve.networks.wavelet.network import Structure

PILOT_FEATURES, PILOT_PARAMETERS, PILOT_EPOCHS = 40, 300, 20
SKEWED = 1.5  # a column with this much skewness has a long tail
MOST_LAGS = 12  # evenly spread ones, of each column


class FeatureGenes(Protocol):
    def genes(self) -> dict[str, Gene]: ...

    def features(self, values: Mapping[str, Any]) -> tuple[Feature, ...]:
        """What the network of one individual reads."""

    def count(self, values: Mapping[str, Floats]) -> Floats:
        """How many features each of many individuals reads."""


@dataclass(frozen=True)
class ColumnGenes:
    """One gene says how many of the ranked inputs to keep, and one whether to compress them."""

    ranked: list[Feature]
    compressed: list[Feature]  # the same, with long tails compressed

    def genes(self) -> dict[str, Gene]:
        return {
            "inputs": UpTo(1, len(self.ranked), at_limit=0.3),
            "compress": Int(0, int(self.compressed != self.ranked)),
        }

    def features(self, values: Mapping[str, Any]) -> tuple[Feature, ...]:
        return tuple((self.compressed if values["compress"] else self.ranked)[: values["inputs"]])

    def count(self, values: Mapping[str, Floats]) -> Floats:
        return np.minimum(values["inputs"], len(self.ranked))


@dataclass(frozen=True)
class LagGenes:
    """Evenly spread lags of the inputs and the outputs, and some of the `picked` ones."""

    inputs: list[Feature]
    outputs: list[Feature]
    picked: list[Feature]  # the lags that a linear model finds most useful, the best first
    max_lag: int
    horizon: int
    most: int  # features in one network

    def genes(self) -> dict[str, Gene]:
        genes: dict[str, Gene] = {
            "output_lags": UpTo(1, min(MOST_LAGS, self.max_lag)),
            "output_span": UpTo(1, self.max_lag),
        }
        if self.inputs:
            genes["input_lags"] = UpTo(0, min(MOST_LAGS, self.max_lag))
            genes["input_span"] = UpTo(1, self.max_lag)
        genes["picked_lags"] = UpTo(0, len(self.picked))
        genes["horizon"] = UpTo(1, self.horizon, at_limit=0.6)
        return genes

    def features(self, values: Mapping[str, Any]) -> tuple[Feature, ...]:
        def spread(features: list[Feature], name: str, first: int) -> list[Feature]:
            count = values.get(f"{name}_lags", 0)
            last = min(max(values.get(f"{name}_span", 0), first + count - 1), self.max_lag)
            lags = np.linspace(first, last, count).round().astype(int).tolist()
            return [replace(feature, lag=lag) for lag, feature in product(lags, features)]

        picked = self.picked[: values["picked_lags"]]
        kinds = spread(self.outputs, "output", 1), picked, spread(self.inputs, "input", 0)
        # The three kinds take turns, so that each keeps its share when there are too many.
        in_turns = dict.fromkeys(filter(None, chain(*zip_longest(*kinds))))
        return tuple(sorted(islice(in_turns, self.most), key=lambda f: (f.column, f.lag)))

    def count(self, values: Mapping[str, Floats]) -> Floats:
        names = list(self.genes())
        rows = zip(*(values[name].astype(int).tolist() for name in names), strict=True)
        return np.array([len(self.features(dict(zip(names, row, strict=True)))) for row in rows])


def input_features(dataset: Dataset) -> list[Feature]:
    """One for a column of numbers, or of two categories; otherwise one for each category."""
    features = []
    for column, name in enumerate(dataset.input_names):
        count = len(dataset.categories.get(name, ()))
        if count == 0:
            features.append(Feature(column))
        else:
            levels: Sequence[int] = [1] if count == 2 else range(count)
            features += [Feature(column, level=level) for level in levels]
    return features


def rank_linearly(
    features: list[Feature],
    data: ScaledData,
    spans: Spans,
    most: int | None = None,
    with_squares: bool = False,
) -> list[Feature]:
    """In the order that forward selection takes them, or their squares, into a linear model."""
    x, d = data.patterns(features, spans)
    terms = np.vstack([x, np.minimum(x**2, 9)]) if with_squares else x
    order = ForwardSelection(terms - terms.mean(axis=1, keepdims=True), d)
    return list(dict.fromkeys(features[index % len(features)] for index in islice(order, most)))


def rank_by_pilot(features: list[Feature], data: ScaledData, spans: Spans) -> list[Feature]:
    """Train a small network on the first features, and sort those by permutation importance."""
    tried, targets = tuple(features[:PILOT_FEATURES]), data.d.shape[1]
    if len(tried) < 2:
        return features
    units = max(1, min(PILOT_PARAMETERS, data.count(spans)) // (len(tried) + 1 + targets))
    structure = Structure(1, units, len(tried), targets)
    design = Design(tried, structure, Initialization(2, 0.7, 1), penalty=3, horizon=1, seed=[0])
    pilot = DesignTrainer.of(design, data, spans, PILOT_EPOCHS).train(spans, PILOT_EPOCHS).network
    x = data.patterns(tried, spans)[0].T
    plain, others = pilot.predict(x), np.roll(x, len(x) // 2, axis=0)
    shuffled = (np.where(is_this, others, x) for is_this in np.eye(len(tried), dtype=bool))
    moves = [np.mean((pilot.predict(rows) - plain) ** 2) for rows in shuffled]
    order = np.argsort(np.negative(moves), kind="stable")
    return [tried[i] for i in order] + features[PILOT_FEATURES:]


def compress_tail(feature: Feature, data: ScaledData, spans: Spans) -> Feature:
    """A column with a long tail is read on a scale that is logarithmic along that tail."""
    values = data.patterns([feature], spans)[0][0]
    distinct, centred = np.unique(values), values - values.mean()
    if len(distinct) < 5:
        return feature
    skew = np.mean(centred**3) / np.mean(centred**2) ** 1.5
    if abs(skew) < SKEWED:
        return feature
    # The scale starts at the end opposite the tail, or at the median if both ends have a tail.
    near, far = np.quantile(values, [0, 0.9] if skew > 0 else [1, 0.1])
    middle = np.median(values)
    origin = near if abs(near - middle) <= abs(far - middle) else middle
    width = np.median(abs(values - origin)[values != origin]) / (4 if origin == near else 0.5)
    return replace(feature, compression=(float(origin), float(width)))
