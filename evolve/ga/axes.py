"""The kinds of coordinate in a space, and the operators for those that are not real numbers."""

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats
from evolve.ga.genes import pick
from evolve.ga.space import Space

MAX_LEVELS = 2**30  # an integer with more values is bred like a real number


class Axes:
    def __init__(self, space: Space) -> None:
        self.width = space.width
        self.orders: list[slice] = []  # permutations
        levels, is_choice = np.ones(space.width), np.zeros(space.width, bool)
        for name, gene in space.genes.items():
            columns = space.columns[name]
            if gene.width > 1:
                assert isinstance(columns, slice)
                self.orders.append(columns)
            else:
                levels[columns] = gene.count
                is_choice[columns] = bool(gene.plain.names) and gene.count > 2
        self.ordered = np.flatnonzero((levels > 1) & ~is_choice)  # reals, integers, and switches
        self.choices = np.flatnonzero(is_choice)
        self.discrete = np.flatnonzero((levels > 1) & (levels <= MAX_LEVELS))
        self.levels, self._is_choice = levels, is_choice
        self.free = (
            len(self.ordered) + len(self.choices) + sum(s.stop - s.start for s in self.orders)
        )

    def snap(self, genotypes: Floats) -> Floats:
        """In place: give each discrete value one coordinate, so that equals are equal here."""
        if len(levels := self.levels[self.discrete]):
            genotypes[:, self.discrete] = (pick(genotypes[:, self.discrete], levels) + 0.5) / levels
        for order in self.orders:
            places = genotypes[:, order].argsort(axis=1, kind="stable").argsort(axis=1)
            genotypes[:, order] = (places + 0.5) / places.shape[1]
        return genotypes

    def sample(self, count: int, rng: Generator) -> Floats:
        """A Latin hypercube. If every gene is pinned, there is one individual."""
        count = count if self.free else 1
        strata = rng.permuted(np.tile(np.arange(count), (self.width, 1)), axis=1).T
        return self.snap((strata + rng.random(strata.shape)) / count)

    def vary_discrete(
        self, children: Floats, donors: Floats, chance: float, rng: Generator
    ) -> Floats:
        """In place: take choices and stretches of order from the donors, mutate, and snap.

        Differences between members vanish in a discrete gene once they agree on it, so with this
        `chance` a child also moves one integer by a step, or draws one choice anew.
        """
        count = len(children)
        if len(self.choices):
            taken = rng.random((count, len(self.choices))) < 0.5
            choices = self.choices
            children[:, choices] = np.where(taken, donors[:, choices], children[:, choices])
        if len(self.discrete):
            rows = np.flatnonzero(rng.random(count) < chance)
            columns = rng.choice(self.discrete, len(rows))
            stepped = (
                children[rows, columns] + rng.choice([-1, 1], len(rows)) / self.levels[columns]
            )
            drawn = rng.random(len(rows))
            children[rows, columns] = np.where(self._is_choice[columns], drawn, stepped.clip(0, 1))
        for order in self.orders:
            share = (
                1 if self.free == order.stop - order.start else 0.5
            )  # let other genes change alone
            rows = np.flatnonzero(rng.random(count) < share)
            children[rows, order] = _vary_order(children[rows, order], donors[rows, order], rng)
        return self.snap(children)


def _vary_order(keys: Floats, donors: Floats, rng: Generator) -> Floats:
    """Splice in a stretch of the donor's order, or reverse a stretch, or move an item."""
    count, size = keys.shape
    low, high = np.sort(rng.random((2, count, 1)), axis=0)
    move = rng.choice(3, (count, 1), p=[0.2, 0.55, 0.25])
    is_spliced = (donors >= low) & (donors <= high)
    head = np.where(is_spliced, donors, np.inf).argmin(axis=1, keepdims=True)
    # The stretch goes where its first item was, squeezed between that item's neighbours.
    spliced = np.where(is_spliced, np.take_along_axis(keys, head, 1) + donors / (2 * size), keys)
    flipped = np.where((keys >= low) & (keys <= high), low + high - keys, keys)
    is_moved = np.arange(size) == rng.integers(size, size=(count, 1))
    moved = np.where(is_moved, rng.random((count, 1)), keys)
    return np.choose(move, [spliced, flipped, moved])
