"""A search space: named genes in order, and the conversions between an individual's three forms."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, permutations
from typing import Any, Self

import numpy as np

from evolve.arrays import Flags, Floats
from evolve.errors import InputError
from evolve.ga.dependent_genes import When
from evolve.ga.genes import GENE_TYPES, SEVERAL_VALUES, Float, Gene, Permutation, PlainGene, between
from evolve.ga.options import from_numpy, index_of

BISECTIONS = 53  # the bits of a float64
MOST_LISTED = 50_000


class Space:
    def __init__(self, genes: Mapping[str, Gene]) -> None:
        self.genes = dict(genes)
        self.plain_genes = {name: gene.plain for name, gene in genes.items()}
        self.size = math.prod(float(gene.count) for gene in genes.values())
        """An upper bound on the number of different individuals."""
        self.width = sum(gene.width for gene in genes.values())
        ends = accumulate(gene.width for gene in genes.values())
        self.columns: dict[str, int | slice] = {
            name: end - 1 if gene.width == 1 else slice(end - gene.width, end)
            for (name, gene), end in zip(genes.items(), ends, strict=True)
        }
        # Linear real genes are often most of a space, and are decoded together.
        linear = {
            n: gene
            for n, gene in genes.items()
            if type(gene) is Float and not gene.log and not gene.step
        }
        self._lows, self._highs = np.zeros((2, self.width))
        for name, gene in linear.items():
            self._lows[self.columns[name]], self._highs[self.columns[name]] = gene.low, gene.high
        self._others = [name for name in genes if name not in linear]
        self._readers = [(n, self.columns[n], gene.value) for n, gene in self.plain_genes.items()]

        # For each gene, after those that it names: the numbers that each of those must have.
        self._conditions = {
            name: {
                parent: self._numbers_of(name, parent, wanted)
                for parent, wanted in (self.plain_genes[name].when or {}).items()
            }
            for name in self._parents_first()
        }
        self._refuse_never_active()
        self.has_conditions = bool(self._conditions) or any(
            isinstance(gene, When) for gene in genes.values()
        )

    @classmethod
    def from_stored(cls, stored: Sequence[Mapping[str, Any]]) -> Self:
        """It reads rows as the original did, but has names in place of Python objects."""
        return cls({gene["name"]: GENE_TYPES[gene["type"]].from_stored(gene) for gene in stored})

    def to_stored(self) -> list[dict[str, Any]]:
        return [{"name": name, **gene.to_stored()} for name, gene in self.plain_genes.items()]

    def decode(self, genotypes: Floats) -> Floats:
        """A row for each genotype, with NaN for an inactive gene. Equal rows have equal bytes."""
        rows = np.ascontiguousarray(between(self._lows, self._highs, genotypes))
        earlier = self._by_name(rows) if self._others else {}
        for name in self._others:
            numbers = self.genes[name].decode(genotypes[:, self.columns[name]], earlier)
            earlier[name][:] = numbers.reshape(earlier[name].shape)
        self._blank_inactive(rows)
        rows += 0.0  # -0.0 becomes 0.0
        return rows

    def genotypes_of(self, rows: Floats) -> Floats:
        """The inverse of `decode`. Every gene's numbers rise with its coordinate, so it bisects."""
        genotypes, numbers = np.empty(rows.shape), self._by_name(rows)
        for name, gene in self.genes.items():
            if isinstance(gene, Permutation) and gene.width > 1:
                genotypes[:, self.columns[name]] = (
                    numbers[name].argsort(axis=1) + 0.5
                ) / gene.width
                continue
            edges = []
            for is_past in (np.greater_equal, np.greater):
                low, high = np.zeros(len(rows)), np.ones(len(rows))
                for _ in range(BISECTIONS):
                    middle = (low + high) / 2
                    above = is_past(gene.decode(middle, numbers).ravel(), numbers[name])
                    low, high = np.where(above, low, middle), np.where(above, middle, high)
                edges.append(high)
            middles = np.mean(edges, axis=0)
            genotypes[:, self.columns[name]] = np.where(np.isnan(numbers[name]), 0.5, middles)
        return genotypes

    def values(self, row: Floats | Sequence[float | None]) -> dict[str, Any]:
        """One individual's active genes, by name and in the user's types."""
        numbers = row.tolist() if isinstance(row, np.ndarray) else list(row)
        return {
            name: read(number)
            for name, column, read in self._readers
            if (number := numbers[column]) == number and number is not None
        }

    def split(self, rows: Floats) -> Iterator[tuple[str, PlainGene, Floats]]:
        """Each gene with its name and its column of numbers, or columns."""
        for name, gene in self.plain_genes.items():
            yield name, gene, rows[:, self.columns[name]]

    def encode(self, individuals: Sequence[Mapping[str, Any]]) -> tuple[Floats, Floats]:
        """The genotypes and the rows of a user's own individuals. Raises ValueError."""
        genotypes, rows = np.empty((2, len(individuals), self.width))
        for index, individual in enumerate(individuals):
            for name in individual.keys() - self.genes.keys():
                raise ValueError(f"there is no gene {name!r}")
            for name, gene in self.plain_genes.items():
                place = index, self.columns[name]
                try:
                    if name in individual and not _is_blank(individual[name], gene):
                        genotype, numbers = gene.encode(individual[name])
                    elif gene.count == 1:
                        genotype, numbers = 0.0, gene.decode(np.zeros(1), {})
                    else:
                        genotype, numbers = 0.5, np.inf  # which is fine if it proves inactive
                except ValueError as error:
                    raise ValueError(f"gene {name}: {error}") from None
                genotypes[place], rows[place] = np.squeeze(genotype), np.squeeze(numbers)
        self._blank_inactive(rows)
        for name, _, numbers in self.split(rows):
            if np.isinf(numbers).any():
                raise ValueError(f"gene {name}: it needs a value")
        return genotypes, rows + 0.0

    def every_row(self) -> Floats | None:
        """Each different individual, if there are few enough to list."""
        if any(gene is not gene.plain for gene in self.genes.values()):
            return None
        rows = np.full((1, self.width), np.nan)
        # A gene multiplies only the rows where it is active, so many branches are still few rows.
        for name in [*(n for n in self.genes if n not in self._conditions), *self._conditions]:
            gene, is_active = self.plain_genes[name], self._is_active(name, rows)
            if int(is_active.sum()) * gene.count + int((~is_active).sum()) > MOST_LISTED:
                return None
            numbers = _every_number(gene)
            branches = rows[is_active].repeat(len(numbers), axis=0)
            branches[:, self.columns[name]] = np.concatenate([numbers] * int(is_active.sum()))
            rows = np.vstack([rows[~is_active], branches])
        return rows + 0.0

    def _is_active(self, name: str, rows: Floats) -> Flags:
        is_active = np.ones(len(rows), bool)
        for parent, numbers in self._conditions.get(name, {}).items():
            is_active &= np.isin(rows[:, self.columns[parent]], numbers)
        return is_active

    def _blank_inactive(self, rows: Floats) -> None:
        for name in self._conditions:
            rows[~self._is_active(name, rows), self.columns[name]] = np.nan

    def _refuse_never_active(self) -> None:
        """A gene needs all that its parents need too, and those needs may contradict each other."""
        needs: dict[str, dict[str, Floats]] = {}
        for name, conditions in self._conditions.items():
            own = needs[name] = dict(conditions)
            for parent in conditions:
                for other, numbers in needs.get(parent, {}).items():
                    own[other] = np.intersect1d(own.get(other, numbers), numbers)
                    if not len(own[other]):
                        raise InputError(
                            f"genes.{name}.when: it can never hold, since {parent!r} is active "
                            f"only for other values of {other!r}."
                        )

    def _parents_first(self) -> list[str]:
        """The genes that have conditions, each after those that it names."""
        parents = {name: gene.when for name, gene in self.plain_genes.items() if gene.when}
        try:
            return [name for name in TopologicalSorter(parents).static_order() if name in parents]
        except CycleError as error:
            circle = " needs ".join(reversed(error.args[1]))
            raise InputError(f"genes: `when` goes round in a circle: {circle}.") from None

    def _numbers_of(self, name: str, parent: str, wanted: Any) -> Floats:
        """Of the parent's values in a condition: one value, or a list of them."""
        if (gene := self.plain_genes.get(parent)) is None:
            raise InputError(f"genes.{name}.when: there is no gene {parent!r}.")
        if gene.count == math.inf or isinstance(gene, Permutation):
            raise InputError(
                f"genes.{name}.when: {parent!r} is not a choice, an integer or a stepped float."
            )
        with suppress(ValueError):  # an option may itself be a list
            return np.array([gene.encode(wanted)[1]])
        listed = list(wanted) if isinstance(wanted, SEVERAL_VALUES) else [wanted]
        if not listed:
            raise InputError(f"genes.{name}.when: for {parent}, give at least one value.")
        try:
            return np.array([gene.encode(from_numpy(value))[1] for value in listed])
        except ValueError as error:
            raise InputError(f"genes.{name}.when: for {parent}, {error}.") from None

    def _by_name(self, rows: Floats) -> dict[str, Floats]:
        return {name: rows[:, column] for name, column in self.columns.items()}


def _is_blank(value: Any, gene: PlainGene) -> bool:
    """Whether it is an empty cell of a table, as a gene has where it is inactive."""
    is_empty = value is None or (isinstance(value, float) and math.isnan(value))
    return is_empty and bool(gene.when) and index_of(value, getattr(gene, "options", ())) is None


def _every_number(gene: PlainGene) -> Floats:
    if gene.width > 1:
        return np.array(list(permutations(range(gene.width))), float)
    places = np.arange(gene.count)
    if gene.is_logarithmic:  # consecutive integers, or one pinned number
        return gene.decode(np.zeros(1), {}) + places
    return np.unique(gene.decode((places + 0.5) / gene.count, {}))
