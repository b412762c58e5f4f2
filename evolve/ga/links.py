"""A surrogate for orders: the cost is a sum over the pairs of items that are next to each other.

A move changes only a few such links, so its effect on the cost says much about them. Each link's
cost is estimated by a Kalman filter that keeps the variances and drops the covariances.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evolve.arrays import Floats, Indices

MOST_ITEMS = 300  # there is an estimate for every pair
LEAST_VARIANCE = 0.01  # of the first; with the covariances dropped, the filter is too sure
UNEXPLAINED_VARIANCE = 0.01  # of a move's effect, likewise


@dataclass(frozen=True)
class LinkCosts:
    means: Floats  # by the numbers that `links_of` gives
    variances: Floats

    @classmethod
    def unknown(cls, items: int) -> Self:
        return cls(np.zeros(items * items), np.ones(items * items))

    def best_first(self, parent: Indices, candidates: Indices) -> Indices:
        """By their chance of beating the parent: the predicted change over its deviation."""
        signed = self.variances.copy()
        signed[parent] *= -1  # so that the links which they share cancel out
        variances = signed[candidates].sum(axis=1) - signed[parent].sum()
        changes = self.means[candidates].sum(axis=1) - self.means[parent].sum()
        is_same = variances < LEAST_VARIANCE
        return np.where(is_same, np.inf, changes / np.sqrt(variances + is_same)).argsort(
            kind="stable"
        )

    def updated(self, parent: Indices, children: Indices, changes: Floats) -> Self:
        """`changes` is each child's cost less its parent's."""
        means, variances, before = self.means.copy(), self.variances.copy(), set(parent.tolist())
        for after, change in zip(map(set, children.tolist()), changes.tolist(), strict=True):
            links = np.array([*sorted(after - before), *sorted(before - after)], np.intp)
            signs = np.repeat([1, -1], len(links) // 2)
            gains = variances[links] / (variances[links].sum() + UNEXPLAINED_VARIANCE)
            means[links] += signs * gains * (change - signs @ means[links])
            variances[links] = np.maximum(variances[links] * (1 - gains), LEAST_VARIANCE)
        return type(self)(means, variances)


def links_of(genotypes: Floats, orders: list[slice]) -> Indices:
    """A number for each link, whichever way round. An order's last item links to its first."""
    items, first, links = sum(order.stop - order.start for order in orders), 0, []
    for order in orders:
        sequence = first + genotypes[:, order].argsort(axis=1)
        following = np.roll(sequence, -1, axis=1)
        links.append(np.minimum(sequence, following) * items + np.maximum(sequence, following))
        first += sequence.shape[1]
    return np.hstack(links)
