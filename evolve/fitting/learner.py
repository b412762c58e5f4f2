"""The wavelet learner: the genes of a design, its score, and the model made of the best designs.

A search proposes values for `genes`, and asks for the `score` of each `design`. It then gives the
best designs to `fit`. Whatever differs between a table and a series is in the `Task`.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import range_of
from evolve.errors import InputError, RunFailed
from evolve.figures import Figures
from evolve.fitting.assessment import expert_panels
from evolve.fitting.features import FeatureGenes
from evolve.fitting.refit import Refitter
from evolve.fitting.splits import saturation
from evolve.fitting.task import Task
from evolve.fitting.training import Design, DesignTrainer
from evolve.ga.dependent_genes import UpTo
from evolve.ga.genes import Float, Gene
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble
from evolve.networks.wavelet.initialization import Initialization
from evolve.networks.wavelet.network import Structure

log = logging.getLogger(__name__)

USUAL_CAP = 2000  # parameters in a model
PARAMETERS_PER_VALUE = 2  # at most, in one network, for each target value that is searched
MOST_FEATURES, MOST_MODULES, WAVELETS_PER_FEATURE = 200, 12, 24
# Below this share of the target's spread, errors are alike, and the smaller model wins.
EXACT = 1e-7
# The first designs to try, from 0 to 1 along each gene's range. Any other gene is at the middle.
STARTS: list[dict[str, float]] = [
    {"modules": 0, "units": 0, "inputs": 1, "compress": 0, "picked_lags": 0.8, "horizon": 0},
    {"modules": 0.5, "units": 0.99, "inputs": 1, "compress": 1, "penalty": 0.4, "horizon": 1},
    {"modules": 0, "units": 0.99, "inputs": 1, "compress": 0, "penalty": 0.5, "sparsity": 0.9},
    {"modules": 0.3, "units": 0.6, "inputs": 0.6, "compress": 1, "penalty": 0.7, "horizon": 1},
    {"modules": 0.3, "units": 0.99, "inputs": 1, "penalty": 0.3, "sparsity": 1, "dilation": 0.9},
    {"modules": 0, "units": 0.99, "inputs": 1, "penalty": 0.4, "sparsity": 0.9, "dilation": 0.15},
]


class FitResult(NamedTuple):
    model: Model
    metrics: dict[str, float]
    figures: Figures
    notes: dict[str, str]


def prepare_learner(task: Task, cap: int, epochs: int, parsimony: float) -> "Learner":
    """Study the data: its limits, and which features matter. That may train a pilot network."""
    dataset, targets = task.dataset, len(task.dataset.target_names)
    for name, limits in zip(dataset.target_names, saturation(dataset.whole).T, strict=True):
        for limit in filter(math.isfinite, limits):
            log.warning(f"{name!r} piles up at {limit:.6g}, so the model will not go past that.")
    least = Structure(1, 0, 1, targets).parameters
    if cap < least:
        raise InputError(f"problem.max_parameters: even a straight line needs {least}.")
    share = max(cap, USUAL_CAP) // task.usual_members
    supported = PARAMETERS_PER_VALUE * task.data.count(task.splits.searched)
    network_cap = min(cap, max(min(share, supported), 4 * least))
    feature_genes = task.feature_genes(min(MOST_FEATURES, network_cap // targets - 1))
    output_limits = task.data.limits(task.splits.training)
    return Learner(task, feature_genes, output_limits, cap, network_cap, epochs, parsimony)


@dataclass(frozen=True)
class Learner:
    task: Task
    feature_genes: FeatureGenes
    limits: Floats | None  # where the scaled targets saturate
    cap: int  # parameters in the model
    network_cap: int  # parameters in each of its networks
    epochs: int  # Gauss-Newton steps in the training that scores a design
    parsimony: float  # the share of the error that doubling the parameters must save

    def genes(self) -> dict[str, Gene]:
        """Their ranges keep a network within `network_cap`."""
        return {
            **self.feature_genes.genes(),
            "modules": UpTo(1, self._most_modules),
            "units": UpTo(0, self._most_units, at_limit=0.15),
            "penalty": Float(*self.task.penalty_range, log=True),
            "dilation": Float(*self.task.dilation_range, log=True),
            "sparsity": Float(0, 1),
            "sharpness": Float(0.5, 30, log=True),
        }

    def design(self, values: Mapping[str, Any], seed: Sequence[int]) -> Design:
        features, targets = self.feature_genes.features(values), self._targets
        structure = Structure(
            values["modules"], values["units"], len(features), targets, self.limits
        )
        start = Initialization(values["dilation"], values["sparsity"], values["sharpness"])
        return Design(features, structure, start, values["penalty"], values.get("horizon", 1), seed)

    def score(self, design: Design) -> tuple[float, float]:
        """Cross-validate a design. Returns the value to minimise, and the validation RMSE."""
        task, trainer = self.task, self._trainer(design)
        trained = [
            (Ensemble((trainer.train(fold.train, self.epochs),)), fold.train)
            for fold in task.splits.folds
        ]
        error = task.validation_error([ensemble for ensemble, _ in trained])
        # A free run may blow up. That is a poor score, and not a failed evaluation.
        worst = 1e6 * task.data.spread
        score = min(task.score(error, trained), worst)
        return self._charge_for_size(score, design.structure.parameters), min(error, worst)

    def fit(
        self, designs: Sequence[Design], checkpoints: Checkpoints, missing: tuple[str, ...]
    ) -> FitResult:
        """Make a model of the best designs, the best first. It keeps the codes for `missing`.

        The metrics are those of a model that has not seen the test rows. The model that is
        returned has been refitted on those too.
        """
        task, dataset, splits = self.task, self.task.dataset, self.task.splits
        refitter = Refitter(task, self.epochs, checkpoints)
        finalists = [refitter.finalist(str(i), self._trainer(d)) for i, d in enumerate(designs)]
        spans = [splits.training]
        if splits.test and not dataset.is_signal:
            spans.append(range(splits.training.start, splits.test.stop))
        error, ensembles = task.select_ensembles(
            refitter, finalists, spans, self.cap, self._charge_for_size
        )
        data, rows = task.data, task.model_rows
        tested, saved = (
            Model(
                data.inputs, data.targets, ensemble, range_of(rows), missing, **dataset.conventions
            )
            for ensemble in (ensembles[0], ensembles[-1])
        )
        with np.errstate(all="ignore"):
            assessment = task.assess(tested)
            metrics = {"validation_rmse": error, **assessment.metrics()}
            metrics["parameters"] = saved.network.parameters
            figures = assessment.figures() | {"experts": expert_panels(saved, rows)}
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        if "train_rmse" not in finite or (splits.test and "test_rmse" not in finite):
            raise RunFailed("The model's free run blows up. Try a new run with another --seed.")
        return FitResult(saved, finite, figures, assessment.notes(finite))

    @property
    def _targets(self) -> int:
        return len(self.task.dataset.target_names)

    def _trainer(self, design: Design) -> DesignTrainer:
        return DesignTrainer.of(design, self.task.data, self.task.splits.searched, self.epochs)

    def _charge_for_size(self, error: float, parameters: int) -> float:
        error = math.hypot(error, EXACT * self.task.data.spread)
        return error * (1 + self.parsimony) ** math.log2(parameters)

    def _most_modules(self, earlier: Mapping[str, Floats]) -> Floats:
        """Each must have room for its gate, its plane and one wavelet."""
        each = (self.feature_genes.count(earlier) + 1) * (2 + self._targets) + self._targets
        return np.minimum(self.network_cap // each, MOST_MODULES)

    def _most_units(self, earlier: Mapping[str, Floats]) -> Floats:
        features, modules = self.feature_genes.count(earlier), earlier["modules"]
        plane_and_gate = (features + 1) * (self._targets + (modules > 1))  # one module has no gate
        room = (self.network_cap // modules - plane_and_gate) // (features + 1 + self._targets)
        return np.minimum(room, WAVELETS_PER_FEATURE * features // modules)
