"""The kinds of coordinate in a space, as the adaptive method's operators see them."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats, Indices
from evolve.ga.genes import pick
from evolve.ga.space import Space

MAX_LEVELS = 2**30  # an integer with more values is bred like a real number


class Axes:
    def __init__(self, space: Space) -> None:
        self._space, self.width = space, space.width
        self.orders: list[slice] = []  # permutations
        self.levels, is_choice = np.ones(space.width), np.zeros(space.width, bool)
        for name, gene in space.genes.items():
            if isinstance(column := space.columns[name], slice):
                self.orders.append(column)
            else:
                self.levels[column] = gene.count
                is_choice[column] = not gene.plain.is_ordered and gene.count > 2
        varies, is_countable = self.levels > 1, self.levels <= MAX_LEVELS
        self.ordered = np.flatnonzero(varies & ~is_choice)  # reals, integers, and switches
        self.reals = np.flatnonzero(varies & ~is_countable)
        self.discrete = np.flatnonzero(varies & is_countable)
        self.choices, self._is_choice = np.flatnonzero(is_choice), is_choice
        self.items = sum(order.stop - order.start for order in self.orders)
        self.free = len(self.ordered) + len(self.choices) + self.items
        # A logarithmic integer's values do not take equal parts of its coordinate.
        plain = {space.columns[n]: g for n, g in space.plain_genes.items() if g.width == 1}
        self._uneven = {c: plain[c] for c in self.discrete.tolist() if plain[c].is_logarithmic}
        self._even = np.setdiff1d(self.discrete, list(self._uneven)).astype(np.intp)

    def snap(self, genotypes: Floats) -> Floats:
        """In place: give each discrete value one coordinate, so that equals are equal here."""
        if len(levels := self.levels[self._even]):
            genotypes[:, self._even] = (pick(genotypes[:, self._even], levels) + 0.5) / levels
        for column, gene in self._uneven.items():
            genotypes[:, column] = gene.coordinates(gene.decode(genotypes[:, column], {}))
        for order in self.orders:
            places = genotypes[:, order].argsort(axis=1, kind="stable").argsort(axis=1)
            genotypes[:, order] = (places + 0.5) / places.shape[1]
        return genotypes

    def sample(self, count: int, rng: Generator, is_for_model: bool = False) -> Floats:
        """A Latin hypercube.

        One for a model has its reals nearer their bounds, where it would otherwise have to
        extrapolate (Dette and Pepelyshev's arcsine design, 2010).
        """
        strata = rng.permuted(np.tile(np.arange(count), (self.width, 1)), axis=1).T
        genotypes = (strata + rng.random(strata.shape)) / count
        if is_for_model:
            genotypes[:, self.reals] = (1 - np.cos(np.pi * genotypes[:, self.reals])) / 2
        return self.snap(genotypes)

    def features(self, genotypes: Floats) -> Floats:
        """Coordinates for a surrogate: a choice is one-hot, and an inactive gene is central."""
        if self._space.has_conditions:
            genotypes = np.where(np.isnan(self._space.decode(genotypes)), np.nan, genotypes)
        parts = [genotypes[:, self.ordered], *(genotypes[:, order] for order in self.orders)]
        for column in self.choices:
            levels = self.levels[column]
            is_option = pick(genotypes[:, [column]], levels) == np.arange(levels)
            parts.append(is_option * 0.5**0.5)  # so that two options are 1 apart
        features = np.hstack(parts)
        return np.nan_to_num(features, nan=0.5) if self._space.has_conditions else features

    @cached_property
    def feature_owners(self) -> Indices:
        """For each feature, a number that is the same for those of one gene."""
        widths = [1] * len(self.ordered) + [order.stop - order.start for order in self.orders]
        widths += self.levels[self.choices].astype(int).tolist()
        return np.repeat(np.arange(len(widths)), widths)

    def stepped(self, genotypes: Floats, columns: Indices, signs: Floats, rng: Generator) -> Floats:
        """Each one's coordinate in its column, after a step up or down. A choice is drawn anew."""
        old = genotypes[np.arange(len(columns)), columns]
        levels = self.levels[columns]
        # At an end, the only step is the other way.
        signs = np.where(old < 1 / levels, 1, np.where(old > 1 - 1 / levels, -1, signs))
        new = old + signs / levels
        for column, gene in self._uneven.items():
            own = columns == column
            new[own] = gene.coordinates(np.maximum(gene.decode(old[own], {}) + signs[own], 1))
        if len(self.choices):
            other = (old + rng.integers(1, np.maximum(levels, 2)) / levels) % 1
            new = np.where(self._is_choice[columns], other, new)
        return new.clip(0, 1)

    def vary_discrete(
        self, children: Floats, donors: Floats, chance: float, rng: Generator
    ) -> Floats:
        """In place: take choices and stretches of order from the donors, mutate, and snap.

        Differences between members vanish in a discrete gene once they agree on it, so with this
        `chance` a child also moves one integer by a step, or draws one choice anew.
        """
        count = len(children)
        if len(choices := self.choices):
            is_taken = rng.random((count, len(choices))) < 0.5
            children[:, choices] = np.where(is_taken, donors[:, choices], children[:, choices])
        if len(self.discrete):
            rows = np.flatnonzero(rng.random(count) < chance)
            columns = self.discrete[rng.integers(len(self.discrete), size=len(rows))]
            signs = np.sign(rng.random(len(rows)) - 0.5)
            children[rows, columns] = self.stepped(children[rows], columns, signs, rng)
        for order in self.orders:
            share = 1 if self.free == order.stop - order.start else 0.5  # others may change alone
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
