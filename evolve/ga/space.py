"""A search space: named genes, in order."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.ga.genes import Float, Gene, between, shown_option

Description = Mapping[str, Any]


class Space:
    def __init__(self, genes: Mapping[str, Gene]) -> None:
        self.genes = dict(genes)
        self.size = math.prod(float(gene.count) for gene in genes.values())
        """An upper bound on the number of different individuals."""
        ends = accumulate(gene.width for gene in genes.values())
        self.columns = {
            name: slice(end - gene.width, end)
            for (name, gene), end in zip(genes.items(), ends, strict=True)
        }
        self.width = sum(gene.width for gene in genes.values())
        # Plain real genes are often most of a space, and are decoded together.
        plain = {n: g for n, g in genes.items() if isinstance(g, Float) and not g.log}
        self._lows, self._highs = np.zeros((2, self.width))
        for name, gene in plain.items():
            self._lows[self.columns[name]], self._highs[self.columns[name]] = gene.low, gene.high
        self._others = [name for name in genes if name not in plain]

    def decode(self, genotypes: Floats) -> Floats:
        """Gene values, a row an individual. Equal individuals have equal bytes."""
        rows = np.ascontiguousarray(between(self._lows, self._highs, genotypes))
        if self._others:
            earlier = {name: rows[:, columns.start] for name, columns in self.columns.items()}
        for name in self._others:
            gene, columns = self.genes[name], self.columns[name]
            place = columns if gene.width > 1 else columns.start
            rows[:, place] = gene.decode(genotypes[:, place], earlier).reshape(rows[:, place].shape)
        rows += 0.0  # -0.0 becomes 0.0
        return rows

    def encode(self, individuals: Sequence[Mapping[str, Any]]) -> tuple[Floats, Floats]:
        """The genotypes of the user's own individuals, and their exact gene values."""
        genotypes, rows = np.empty((2, len(individuals), self.width))
        for row, individual in enumerate(individuals):
            for name in individual.keys() - self.genes.keys():
                raise ValueError(f"there is no gene {name!r}")
            for name, gene in self.genes.items():
                columns = self.columns[name]
                try:
                    if name in individual:
                        genotypes[row, columns], rows[row, columns] = gene.encode(individual[name])
                    elif gene.count == 1:
                        genotypes[row, columns], rows[row, columns] = (
                            0,
                            gene.decode(np.zeros(1), {}),
                        )
                    else:
                        raise ValueError("it needs a value")
                except ValueError as error:
                    raise ValueError(f"gene {name}: {error}") from None
        return genotypes, rows + 0.0

    def describe(self) -> list[dict[str, Any]]:
        return [{"name": name, **gene.describe()} for name, gene in self.genes.items()]


def as_stored(descriptions: Sequence[Description]) -> list[dict[str, Any]]:
    """With a name in place of each option that is a Python object."""
    return [
        {**gene, "options": _shown_options(gene["options"])} if "options" in gene else {**gene}
        for gene in descriptions
    ]


def _shown_options(options: Sequence[Any]) -> list[Any]:
    """Objects that have the same name are numbered by their place."""
    shown = list(map(shown_option, options))
    uses = Counter(map(repr, shown))
    return [f"{name} #{i}" if uses[repr(name)] > 1 else name for i, name in enumerate(shown, 1)]


def named_values(descriptions: Sequence[Description], row: Floats | list[Any]) -> dict[str, Any]:
    """One individual's active genes, by name and in the user's types."""
    values, named = iter(row if isinstance(row, list) else row.tolist()), {}
    for gene in descriptions:
        kind = gene["type"]
        if kind == "permutation":
            named[gene["name"]] = [gene["options"][int(next(values))] for _ in gene["options"]]
        elif (value := next(values)) == value and value is not None:
            if kind != "float":
                value = gene["options"][int(value)] if kind == "choice" else int(value)
            named[gene["name"]] = value
    return named


def gene_columns(descriptions: Sequence[Description], rows: Floats) -> Iterator[Floats]:
    """Each gene's values: a column, or for a permutation a row of indices for each individual."""
    start = 0
    for gene in descriptions:
        is_order = gene["type"] == "permutation"
        end = start + (len(gene["options"]) if is_order else 1)
        yield rows[:, start:end] if is_order else rows[:, start]
        start = end
