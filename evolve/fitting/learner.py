"""The wavelet learner: the genes of a design, its score, and the model made of the best designs.

A search proposes values for `genes`, and asks for the `score` of each `design`. It then gives the
best designs to `fit`. Whatever differs between a table and a series is in the `Task`.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import range_of
from evolve.errors import InputError, RunFailed
from evolve.figures import Effect, Figures
from evolve.fitting.assessment import expert_panels
from evolve.fitting.calibration import calibrate
from evolve.fitting.explanation import effect_figures, explain
from evolve.fitting.features import FeatureGenes, input_features
from evolve.fitting.links import LinkKind, likeliest_link, possible_links
from evolve.fitting.refit import Refitter
from evolve.fitting.splits import Spans, saturation
from evolve.fitting.task import Task
from evolve.fitting.training import Design, DesignTrainer
from evolve.ga.dependent_genes import UpTo
from evolve.ga.genes import Choice, Float, Gene
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble
from evolve.networks.wavelet.gauss_newton import TrainingState
from evolve.networks.wavelet.initialization import Initialization
from evolve.networks.wavelet.network import Structure

log = logging.getLogger(__name__)

USUAL_CAP = 2000  # parameters in a model
PARAMETERS_PER_VALUE = 2  # at most, in one network, for each target value that is searched
MOST_FEATURES, MOST_MODULES, WAVELETS_PER_FEATURE = 200, 12, 24
# Below this share of the target's spread, errors are alike, and the smaller model wins.
EXACT = 1e-7
# Times that a design is scored in each fold. More would stop designs sooner, and so lose the slow
# starters: that cost 5% of accuracy on the development splits.
STEPS_PER_FOLD = 3
# The first designs to try, from 0 to 1 along each gene's range. Any other gene is at the middle.
STARTS: list[dict[str, float]] = [
    {"modules": 0, "units": 0, "inputs": 1, "compress": 0, "picked_lags": 0.8, "horizon": 0},
    {"modules": 0.5, "units": 0.99, "inputs": 1, "compress": 1, "penalty": 0.4, "horizon": 1},
    {"modules": 0, "units": 0.99, "inputs": 1, "compress": 0, "penalty": 0.5, "sparsity": 0.9},
    {"modules": 0.3, "units": 0.6, "inputs": 0.6, "compress": 1, "penalty": 0.7, "horizon": 1},
    {"modules": 0.3, "units": 0.99, "inputs": 1, "penalty": 0.3, "sparsity": 1, "dilation": 0.9},
    {"modules": 0, "units": 0.99, "inputs": 1, "penalty": 0.4, "sparsity": 0.9, "dilation": 0.15},
]


class CrossValidation(NamedTuple):
    """A design's cross-validation so far."""

    value: float  # to be minimised
    error: float  # the validation RMSE
    states: list[TrainingState]  # of each fold


class FitResult(NamedTuple):
    model: Model
    metrics: dict[str, float]
    figures: Figures
    notes: dict[str, str]
    effects: list[Effect]


def prepare_learner(
    task: Task, cap: int, epochs: int, parsimony: float, with_links: bool
) -> "Learner":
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
    links = possible_links(*range_of(dataset.whole.d))[: None if with_links else 1]
    return Learner(task, feature_genes, links, output_limits, cap, network_cap, epochs, parsimony)


@dataclass(frozen=True)
class Learner:
    task: Task
    feature_genes: FeatureGenes
    links: list[LinkKind]  # that a design may choose from
    limits: Floats | None  # where the scaled targets saturate
    cap: int  # parameters in the model
    network_cap: int  # parameters in each of its networks
    epochs: int  # Gauss-Newton steps in the training that scores a design
    parsimony: float  # the share of the error that doubling the parameters must save

    def genes(self) -> dict[str, Gene]:
        """Their ranges keep a network within `network_cap`."""
        names = [link or "none" for link in self.links]
        return {
            **self.feature_genes.genes(),
            "modules": UpTo(1, self._most_modules),
            "units": UpTo(0, self._most_units, at_limit=0.15),
            "penalty": Float(*self.task.penalty_range, log=True),
            "dilation": Float(*self.task.dilation_range, log=True),
            "sparsity": Float(0, 1),
            "sharpness": Float(0.5, 30, log=True),
            **({"link": Choice(names, ordered=True)} if len(names) > 1 else {}),
        }

    def starts(self) -> list[dict[str, float]]:
        """Half have the link that suits a plane best, and the others a weaker one."""
        if len(self.links) == 1:
            return STARTS
        data, spans = self.task.data, self.task.splits.searched
        x = data.patterns(input_features(self.task.dataset), spans)[0]
        best = likeliest_link(self.links, x, data, spans)
        places = cycle([best, 0, max(best - 1, 1), best, max(best - 1, 0), best])
        return [start | {"link": (next(places) + 0.5) / len(self.links)} for start in STARTS]

    def design(self, values: Mapping[str, Any], seed: Sequence[int]) -> Design:
        features, targets = self.feature_genes.features(values), self._targets
        structure = Structure(
            values["modules"], values["units"], len(features), targets, self.limits
        )
        start = Initialization(values["dilation"], values["sparsity"], values["sharpness"])
        link = None if values.get("link") == "none" else values.get("link")
        return Design(
            features, structure, start, values["penalty"], values.get("horizon", 1), seed, link
        )

    def cross_validate(self, design: Design) -> Iterator[CrossValidation]:
        """A few times in each fold, an estimate of the design's score. The last is the score."""
        task, trainer = self.task, self._trainer(design)
        trained: list[tuple[Ensemble, Spans]] = []
        states: list[TrainingState] = []
        scores: list[tuple[float, float]] = []
        for fold in task.splits.folds:
            for part, state in enumerate(self._partly_trained(trainer, fold.train), 1):
                ensemble = Ensemble((trainer.member(state),))
                if part == STEPS_PER_FOLD and fold is task.splits.folds[-1]:
                    break
                error = task.error([(ensemble, fold.validation)])
                latest = task.score(error, [(ensemble, fold.train)]), error
                score, error = np.sqrt(
                    np.mean(np.minimum([*scores, latest], self._worst) ** 2, axis=0)
                )
                yield self._progress(design, score, error, [])
            trained.append((ensemble, fold.train))
            states.append(state)
            scores.append(latest)
        error = task.validation_error([ensemble for ensemble, _ in trained])
        yield self._progress(design, task.score(error, trained), error, states)

    def _partly_trained(self, trainer: DesignTrainer, spans: Spans) -> Iterator[TrainingState]:
        """The state after each of `STEPS_PER_FOLD` equal parts of the training."""
        state = trainer.start(spans)
        steps = trainer.steps(spans, state, self.epochs)
        for part in range(1, STEPS_PER_FOLD + 1):
            goal = part * self.epochs / STEPS_PER_FOLD
            while state.steps < goal and (later := next(steps, None)):
                state = later
            yield state

    def _progress(
        self, design: Design, score: float, error: float, states: list[TrainingState]
    ) -> CrossValidation:
        value = self._charge_for_size(min(score, self._worst), design.structure.parameters)
        return CrossValidation(value, min(float(error), self._worst), states)

    @property
    def _worst(self) -> float:
        """A free run may blow up. That is a poor score, and not a failed evaluation."""
        return 1e6 * self.task.data.spread

    def fit(
        self,
        designs: Sequence[tuple[Design, Sequence[TrainingState]]],
        checkpoints: Checkpoints,
        missing: tuple[str, ...],
    ) -> FitResult:
        """Make a model of the best designs, the best first. It keeps the codes for `missing`.

        Each design comes with its folds' final states, if the search has kept them.

        The metrics are those of a model that has not seen the test rows. The model that is
        returned has been refitted on those too.
        """
        task, dataset, splits = self.task, self.task.dataset, self.task.splits
        refitter = Refitter(task, self.epochs, checkpoints)
        finalists = [
            refitter.finalist(str(i), self._trainer(design), known)
            for i, (design, known) in enumerate(designs)
        ]
        spans = [splits.training]
        if splits.test and not dataset.is_signal:
            spans.append(range(splits.training.start, splits.test.stop))
        error, ensembles, by_fold = task.select_ensembles(
            refitter, finalists, spans, self.cap, self._charge_for_size
        )
        data, rows = task.data, task.model_rows
        tested, saved = (
            Model(data.inputs, data.targets, own, range_of(rows), missing, **task.model_settings)
            for own in (ensembles[0], ensembles[-1])
        )
        held_out = [*zip(by_fold, (fold.validation for fold in splits.folds), strict=True)]
        if splits.test:
            held_out.append((ensembles[0], splits.test))
        with np.errstate(all="ignore"):
            assessment = task.assess(tested)
            metrics = {"validation_rmse": error, **assessment.metrics()}
            metrics["parameters"] = saved.network.parameters
            unseen = [task.unseen(ensemble, span) for ensemble, span in held_out]
            intervals = calibrate(data, saved.features, unseen, dataset)
            effects = explain(saved, task.explained_rows)
            figures = effect_figures(effects, bool(saved.memory)) | assessment.figures()
            figures["experts"] = expert_panels(saved, rows)
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        if "train_rmse" not in finite or (splits.test and "test_rmse" not in finite):
            raise RunFailed("The model's free run blows up. Try a new run with another --seed.")
        return FitResult(
            replace(saved, intervals=intervals), finite, figures, assessment.notes(finite), effects
        )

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
