"""A search space: named genes, in order."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from evolve.ga.genes import Floats, Gene


class Space:
    def __init__(self, genes: Mapping[str, Gene]) -> None:
        self.genes = dict(genes)
        self.size = math.prod(float(gene.count) for gene in genes.values())
        """An upper bound on the number of different individuals."""

    def decode(self, genotypes: Floats) -> Floats:
        """Gene values, a row an individual. Equal individuals have equal bytes."""
        values: dict[str, Floats] = {}
        for (name, gene), unit in zip(self.genes.items(), genotypes.T, strict=True):
            values[name] = gene.decode(unit, values)
        rows = np.ascontiguousarray(np.array(list(values.values())).T)
        rows += 0.0  # -0.0 becomes 0.0
        return rows

    def describe(self) -> list[dict[str, Any]]:
        return [{"name": name, **gene.describe()} for name, gene in self.genes.items()]


def typed_values(description: Mapping[str, Any], column: Floats) -> list[Any]:
    """A column of decoded values as the user's types. An inactive gene is None."""
    values = column.tolist()
    if description["type"] == "choice":
        return [None if v != v else description["options"][int(v)] for v in values]
    convert = int if description["type"] == "int" else float
    return [None if v != v else convert(v) for v in values]


def named_values(descriptions: list[dict[str, Any]], row: Floats) -> dict[str, Any]:
    """One individual's active genes, by name."""
    pairs = zip(descriptions, row[:, None], strict=True)
    named = {gene["name"]: typed_values(gene, value)[0] for gene, value in pairs}
    return {name: value for name, value in named.items() if value is not None}
