"""The genes of a model's design, with ranges that keep it within its size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset
from evolve.errors import InputError
from evolve.ga.dependent_genes import UpTo
from evolve.ga.genes import Float, Gene, Int
from evolve.ga.space import Space, named_values
from evolve.networks.wavelet_jacobian import Structure
from evolve.networks.wavelet_start import Placement
from evolve.problems.learning import override_genes
from evolve.problems.wavelet.folds import Folds
from evolve.problems.wavelet.taps import Columns, Lags
from evolve.problems.wavelet.training import Design

# The cap is shared among this many networks, since several together beat one large one.
MEMBERS, SERIES_MEMBERS = 4, 16
USUAL_CAP = 2000
PARAMETERS_A_VALUE = 2
MOST_MODULES, WAVELETS_AN_INPUT = 12, 24
MOST_TAPS = 200
# The first designs, as coordinates. Any other gene is at the middle of its range.
STARTS: list[dict[str, float]] = [
    {"modules": 0, "units": 0, "inputs": 1, "compress": 0, "picked_lags": 0.8, "horizon": 0},
    {"modules": 0.5, "units": 0.99, "inputs": 1, "compress": 1, "penalty": 0.4, "horizon": 1},
    {"modules": 0, "units": 0.99, "inputs": 1, "compress": 0, "penalty": 0.5, "sparsity": 0.9},
    {"modules": 0.3, "units": 0.6, "inputs": 0.6, "compress": 1, "penalty": 0.7, "horizon": 1},
    {"modules": 0.3, "units": 0.99, "inputs": 1, "penalty": 0.3, "sparsity": 1, "dilation": 0.9},
    {"modules": 0, "units": 0.99, "inputs": 1, "penalty": 0.4, "sparsity": 0.9, "dilation": 0.15},
]


class Designs:
    def __init__(
        self, dataset: Dataset, folds: Folds, cap: int, given: Mapping[str, Gene], seed: int
    ) -> None:
        self._targets, self._seed = len(dataset.target_names), seed
        self._limits = folds.limits(folds.training)
        if cap < (least := Structure(1, 0, 1, self._targets).parameters):
            raise InputError(f"problem.max_parameters: even a straight line needs {least}.")
        share = max(cap, USUAL_CAP) // (SERIES_MEMBERS if folds.reach else MEMBERS)
        self.most_parameters = min(cap, max(min(share, PARAMETERS_A_VALUE * folds.size), 4 * least))
        most_taps = min(MOST_TAPS, self.most_parameters // self._targets - 1)
        self.reader = (Lags if folds.reach else Columns)(dataset, folds, most_taps)
        own: dict[str, Gene] = {
            **self.reader.genes,
            "modules": UpTo(1, self._most_modules),
            "units": UpTo(0, self._most_units, at_limit=0.15),
            "penalty": Float(*((0.3, 1000) if folds.reach else (0.02, 50)), log=True),
            "dilation": Float(*((0.3, 8) if folds.reach else (0.5, 25)), log=True),
            "sparsity": Float(0, 1),
            "sharpness": Float(0.5, 30, log=True),
        }
        for name in given.keys() & own.keys():
            _check(name, given[name], own[name])
        self.space = Space(override_genes(own, given))

    @property
    def starts(self) -> tuple[Floats, Floats]:
        coordinates = [[start.get(name, 0.5) for name in self.space.genes] for start in STARTS]
        genotypes = np.array(coordinates[: len(STARTS) if self.space.size > 1 else 1])
        return genotypes, self.space.decode(genotypes)

    def design(self, row: Floats) -> Design:
        genes: dict[str, Any] = named_values(self.space.describe(), row)
        taps = self.reader.taps(genes)
        return Design(
            taps,
            Structure(genes["modules"], genes["units"], len(taps), self._targets, self._limits),
            Placement(genes["dilation"], genes["sparsity"], genes["sharpness"]),
            genes["penalty"],
            genes.get("horizon", 1),
            [self._seed, *row.view(np.uint64).tolist()],
        )

    def _most_modules(self, earlier: Mapping[str, Floats]) -> Floats:
        """Each must have room for its gate, its plane and one wavelet."""
        taps = self.reader.count(earlier)
        each = (taps + 1) * (2 + self._targets) + self._targets
        return np.minimum(self.most_parameters // each, MOST_MODULES)

    def _most_units(self, earlier: Mapping[str, Floats]) -> Floats:
        taps, modules = self.reader.count(earlier), earlier["modules"]
        room = self.most_parameters // modules - (taps + 1) * (self._targets + (modules > 1))
        return np.minimum(room // (taps + 1 + self._targets), WAVELETS_AN_INPUT * taps // modules)


def _check(name: str, gene: Gene, own: Gene) -> None:
    is_whole = own.describe()["type"] == "int"
    lowest = getattr(own, "low", 0) if is_whole or name == "sparsity" else 1e-9
    if not isinstance(gene, Int if is_whole else Int | Float) or not (
        lowest <= gene.low <= gene.high <= 1e6
    ):
        kind = "a whole number" if is_whole else "a number"
        raise InputError(f"genes.{name}: give {kind} or a range, from {lowest:g} to a million.")
