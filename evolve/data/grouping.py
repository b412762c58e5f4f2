"""Which of a table's rows must stay together, so that the test error is that of fresh data.

A model that is tested on near copies of its training rows shows only that it can remember.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.data.table import MAX_CATEGORIES, Column

SplitKind = Literal["auto", "random", "stretches"]

FEWEST_NAMED_GROUPS = 5
FEWEST_GROUPS = 8  # with fewer, too little would be left to learn from, or to test on
# A column drifts if neighbouring rows differ by less than this share of what distant ones do, in
# squares. At 0.5, a random split would understate the error by the square root of 2.
INPUT_DRIFT, TARGET_DRIFT = 0.3, 0.5
FEWEST_DRIFTING_ROWS = 30
SWEPT = 0.7  # the share of rows that differ from the one before by a step in one input alone
NEAR = 0.03  # standard deviations of each input, within which settings count as replicates
MOST_COMPARED_ROWS, MOST_COMPARED_INPUTS = 20_000, 30
MOST_EXPLAINED = 0.8  # of the differences between curves; more, and new curves are predictable

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|serial|s/?n)|(subject|animal|patient|specimen|participant|individual|batch|lot"
    r"|run|trial|device)([\W_]?(id|no\.?|nr|number))?)|.*[a-z](Id|ID)"
)


class Grouping(NamedTuple):
    labels: Indices  # rows with the same label are on the same side of every split
    is_in_order: bool  # the labels are kept in the order of the rows, and not shuffled
    reason: str  # for the user


def labels_of(values: Floats) -> Indices:
    """The same for equal rows. A row's label is the number of the first like it."""
    return first_alike(_hashes(values).sum(axis=1))


def first_alike(keys: Indices) -> Indices:
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[kinds]


def choose_grouping(
    x: Floats, d: Floats, names: Sequence[str], is_category: Flags, has_clock: bool, kind: SplitKind
) -> Grouping:
    """For rows in the order that they were recorded. `has_clock`: an input counts the time."""
    copies, settings = labels_of(np.hstack([x, d])), labels_of(x)
    if kind == "random":
        return Grouping(copies, False, "At random, as asked.")
    is_small = len(x) <= MOST_COMPARED_ROWS and x.shape[1] <= MOST_COMPARED_INPUTS
    clusters = _near_replicates(x, is_category) if is_small else None
    settings = settings if clusters is None else clusters
    in_turn = np.r_[0, np.diff(settings) != 0].cumsum()  # replicates in a row count as one
    if kind == "stretches" or _drifts(x, d, in_turn, is_category, has_clock):
        why = "as asked" if kind == "stretches" else "since neighbouring rows are alike"
        return Grouping(
            first_alike(in_turn)[copies], True, f"In stretches, the last for the test, {why}."
        )

    if is_small and (swept := _input_along_curves(x, d)) is not None:
        labels = labels_of(np.delete(x, swept, axis=1))
        reason = (
            f"Rows that differ only in {names[swept]!r} stay together, in {_count(labels):,} "
            "groups, since each group has a level of its own that the inputs do not explain."
        )
        return Grouping(labels, False, reason)
    if (count := _count(settings)) == len(x):
        return Grouping(settings, False, "At random, since the rows seem independent.")
    levels = np.array([len(np.unique(column)) for column in x.T], float)
    is_factorial = (is_category | (levels <= 3)).all() and 2 * count >= levels.prod()
    if count < FEWEST_GROUPS or is_factorial:
        reason = (
            f"At random. The inputs take only {count:,} settings, and the error holds for those."
        )
        return Grouping(copies, False, reason)
    same = "the same" if clusters is None else "nearly the same"
    return Grouping(settings, False, f"Rows with {same} inputs stay together: {count:,} settings.")


def is_named_like_identifier(column: Column) -> bool:
    return bool(_ID_NAME.fullmatch(column.name))


def find_identifier(columns: Sequence[Column], d: Floats) -> Column | None:
    """A column that tells apart the animals, specimens or runs which were each measured often."""
    for column in columns:
        is_named = is_named_like_identifier(column)
        if column.values is not None and not (column.values == np.round(column.values)).all():
            continue
        texts, codes = column.distinct
        if not FEWEST_NAMED_GROUPS <= len(texts) <= len(d) / 2 or column.missing:
            continue
        if column.values is None:  # with fewer, they are categories, and a new one is not predicted
            if len(texts) > MAX_CATEGORIES and (is_named or _share_between(codes, d) > 0.1):
                return column
        elif is_named:
            return column
        elif np.count_nonzero(np.diff(codes)) < len(texts) <= len(d) / 3:  # each has its turn
            is_counted = np.ptp(column.values) < 1.5 * len(texts)
            ranks = np.unique(column.values, return_inverse=True)[1]
            means = _means(ranks, _standardised(d))
            is_rough = np.mean(np.diff(means, axis=0) ** 2) > means.var(axis=0).mean()
            if is_counted and is_rough and len(texts) >= 1.5 * FEWEST_GROUPS:
                return column
    return None


def _drifts(x: Floats, d: Floats, in_turn: Indices, is_category: Flags, has_clock: bool) -> bool:
    """Whether some input, and what a plane leaves of the target, change slowly from row to row."""
    if in_turn[-1] < FEWEST_DRIFTING_ROWS:
        return False
    if in_turn[-1] + 1 < len(x):
        x, d = x[np.r_[True, np.diff(in_turn) > 0]], _means(in_turn, d)
    is_slow = ~is_category & (_roughness(x) < INPUT_DRIFT)
    if not is_slow.any():
        return False
    steps = np.diff(x, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    alone = steps[np.count_nonzero(steps, axis=1) == 1]
    counts = np.maximum((alone > 0).sum(axis=0), (alone < 0).sum(axis=0))
    is_sweep = counts.max() >= SWEPT * len(steps) and not (has_clock and x.shape[1] > 1)
    if is_sweep or not (has_clock or (is_slow & ~is_sorted).any()):
        return False
    return bool((_roughness(_residuals(x, d)) < TARGET_DRIFT).any())


def _roughness(values: Floats) -> Floats:
    """For each column, the mean square of its change over one row, over that across many."""
    far = max(4, len(values) // 20)
    near, distant = (np.mean((values[lag:] - values[:-lag]) ** 2, axis=0) for lag in (1, far))
    return np.divide(near, distant, out=np.ones_like(near), where=distant > 0)


def _input_along_curves(x: Floats, d: Floats) -> int | None:
    """An input along which the rows form curves, if the other inputs merely label those."""
    hashes, d = _hashes(x), _standardised(d)
    for swept in range(x.shape[1]) if x.shape[1] > 1 else ():
        others = hashes.sum(axis=1) - hashes[:, swept]
        _, firsts, curves = np.unique(others, return_index=True, return_inverse=True)
        places = np.unique(x[:, swept], return_inverse=True)[1]
        if not FEWEST_GROUPS <= len(firsts) <= min(len(x) / 3, 2000):
            continue
        if places.max() >= len(x) / 3:  # each curve has its own abscissas, so they are binned
            places = places * 10 // (places.max() + 1)
        left = d - _means(places, d)[places]
        levels = _means(curves, left)
        unexplained = _left_out_error(np.delete(x[firsts], swept, axis=1), levels)
        within = np.mean((left - levels[curves]) ** 2)
        if unexplained > max(within, (1 - MOST_EXPLAINED) * np.mean(levels**2), 1e-3):
            return swept
    return None


def _left_out_error(x: Floats, d: Floats) -> float:
    """The least mean square that kernel ridge regression leaves, each row left out in turn."""
    x = _standardised(x)
    lengths = (x**2).sum(axis=1)
    distances, errors = lengths + lengths[:, None] - 2 * x @ x.T, []
    for reach in (0.3, 1, 4):
        variances, axes = np.linalg.eigh(np.exp(-distances / (x.shape[1] * reach**2)) + 1)
        for ridge in (1e-4, 1e-2, 1):
            inverse = axes / (variances + ridge) @ axes.T
            errors.append(np.mean((inverse @ d / inverse.diagonal()[:, None]) ** 2))
    return float(min(errors))


def _near_replicates(x: Floats, is_category: Flags) -> Indices | None:
    """Tight clusters with room between them, as measured settings form."""
    from scipy.sparse import coo_array, csgraph  # slow to import
    from scipy.spatial import KDTree

    scaled, found = np.where(is_category, x, _standardised(x)), []
    distances, nearest = KDTree(scaled).query(scaled, 12, p=np.inf, distance_upper_bound=2 * NEAR)
    if np.mean((distances[:, 1:] <= NEAR).any(axis=1)) < 0.8:
        return None
    for radius in (NEAR, 2 * NEAR):
        rows, ranks = np.nonzero(distances <= radius)
        links = coo_array((np.ones(len(rows)), (rows, nearest[rows, ranks])), (len(x), len(x)))
        found.append(first_alike(csgraph.connected_components(links, directed=False)[1]))
    tight, loose = map(_count, found)
    is_new = tight <= _count(labels_of(x)) / 2
    return found[1] if is_new and loose >= max(0.8 * tight, FEWEST_GROUPS) else None


def _hashes(values: Floats) -> Indices:
    """Of each cell, so that the sum of a row's tells it from any other row."""
    bits = np.ascontiguousarray(values + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    for odd in np.random.default_rng(0).integers(2**63, size=(2, bits.shape[1]), dtype=np.uint64):
        bits ^= bits >> np.uint64(32)
        bits *= odd | np.uint64(1)
    return bits.view(np.int64)


def _count(labels: Indices) -> int:
    return int(np.count_nonzero(labels == np.arange(len(labels))))


def _means(labels: Indices, values: Floats) -> Floats:
    counts = np.maximum(np.bincount(labels), 1)
    return np.array([np.bincount(labels, column) / counts for column in values.T]).T


def _standardised(values: Floats) -> Floats:
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _residuals(x: Floats, d: Floats) -> Floats:
    """Of a plane. Rounding errors are none."""
    x, d = _standardised(x), _standardised(d)
    return (d - x @ np.linalg.lstsq(x.T @ x, x.T @ d, rcond=1e-12)[0]).round(6)


def _share_between(labels: Indices, d: Floats) -> float:
    """Of the targets' variance, the share that lies between the groups and is not chance."""
    d = _standardised(d)
    within = np.sum((d - _means(labels, d)[labels]) ** 2) / (
        d.size - d.shape[1] * (labels.max() + 1)
    )
    return float(1 - within)
