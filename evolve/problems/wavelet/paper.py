"""The search of Choi et al.: evolve each wavelet's dilation and translation, train the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import Dataset, range_of
from evolve.errors import InputError, RunFailed
from evolve.evaluation import Batch
from evolve.fitting.assessment import Assessment, expert_panels
from evolve.fitting.explanation import explain
from evolve.ga.genes import Float, Gene, Int
from evolve.ga.results import Results
from evolve.ga.space import Space
from evolve.networks.model import Model, Scaling
from evolve.problems import learning
from evolve.problems.base import Artifacts, Problem
from evolve.seeds import Stream, generator

# The learning rate and sigma assume the ranges of the paper's signal, so tables are scaled to them.
INPUT_RANGE = 10.0  # on either side of zero
TARGET_DEVIATION = 4.0
MAX_POWER = 12
MAX_TARGETS = 100


class PaperSettings(learning.DataSettings):
    kind: Literal["wavelet"] = "wavelet"
    trainer: Literal["paper"] = "paper"
    signal: Literal["piecewise"] | None = "piecewise"
    """The paper's signal, used unless there is `data`."""
    modules: int = Field(3, ge=1, le=100)
    """Experts."""
    units: int = Field(5, ge=1, le=500)
    """Wavelets in each expert."""
    dilation_powers: tuple[int, int] = (-2, 3)
    """The lowest and highest m, where a wavelet's dilation is 2^m."""
    gate_hidden: int = Field(0, ge=0, le=500)
    """Units in the gate's hidden layer; 0 is a linear gate."""
    temperature: float = Field(1.0, ge=1e-6, le=1e6)
    """T in the gate's softmax."""
    sigma: float = Field(1.0, ge=1e-6, le=1e6)
    """The noise scale in the likelihood."""
    learning_rate: float = Field(0.001, gt=0, le=1e6)
    """The step of per-pattern ascent."""
    epochs: int = Field(100, ge=1)
    """Brief training, which scores each individual."""
    final_epochs: int = Field(2000, ge=1)
    """Full training, for the winner."""

    @field_validator("dilation_powers")
    @classmethod
    def _be_a_range(cls, powers: tuple[int, int]) -> tuple[int, int]:
        if not -MAX_POWER <= powers[0] <= powers[1] <= MAX_POWER:
            raise ValueError(f"give the lowest and then the highest, within ±{MAX_POWER}")
        return powers

    def build(self, seed: int, genes: Mapping[str, Gene]) -> "PaperProblem":
        dataset = learning.load_dataset(self, seed)
        if len(dataset.input_names) > 1:
            raise InputError(
                f"The paper's trainer takes one input column, not {list(dataset.input_names)}. "
                f'Choose one, as in problem.inputs = ["{dataset.input_names[0]}"].'
            )
        if len(dataset.target_names) > MAX_TARGETS:
            raise InputError(f"The paper's trainer takes at most {MAX_TARGETS} targets.")
        return PaperProblem(self, dataset, self._space(genes), seed)

    def _space(self, given: Mapping[str, Gene]) -> Space:
        genes: dict[str, Gene] = {}
        for module, unit in product(range(1, self.modules + 1), range(1, self.units + 1)):
            power = f"m{module}_{unit}"
            genes[power] = Int(*self.dilation_powers)
            highest = getattr(given.get(power), "high", self.dilation_powers[1])
            genes[f"t{module}_{unit}"] = Translation(power, highest)
        for name, gene in given.items():
            limit = MAX_POWER if name.startswith("m") else 100 * 2**MAX_POWER
            if not isinstance(gene, Int | Float) or max(-gene.low, gene.high) > limit:
                raise InputError(f"genes.{name}: give a number or a range, within ±{limit:,}.")
        return Space(learning.override_genes(genes, given))


@dataclass(frozen=True)
class Translation(Gene):
    """An integer t whose range follows its dilation a, so that the centre t / a is in the data."""

    power: str  # the name of the gene m, where a = 2^m
    highest_power: float

    @property
    def count(self) -> float:
        return 2 * math.floor(INPUT_RANGE * 2.0**self.highest_power) + 1

    @property
    def bits(self) -> int:
        return max(8, super().bits)

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        furthest = INPUT_RANGE * np.exp2(earlier[self.power])
        limit = np.floor(furthest)
        return np.minimum(np.maximum(np.rint((2 * unit - 1) * furthest), -limit), limit)

    @property
    def plain(self) -> Int:
        limit = int(self.count) // 2
        return Int(-limit, limit)


class PaperProblem(Problem):
    value_name = "RMSE after brief training"

    def __init__(self, settings: PaperSettings, dataset: Dataset, space: Space, seed: int):
        # Numba is slow to import, and reading a config should not need it.
        from evolve.networks.lanes import LANES
        from evolve.networks.wavelet.paper_trainer import Shape, WaveletTrainer

        # The narrow width, even where the kernel has a wider one, so that workers share evenly.
        self.space, self.lanes = space, LANES
        self.usual_population, self.is_cheap = 2 * LANES, True
        self._settings, self._dataset = settings, dataset
        x, d = dataset.train
        if settings.data is None:
            self._inputs = Scaling.identity(dataset.input_names)
            self._targets = Scaling.identity(dataset.target_names)
        else:
            self._inputs = Scaling.to_range(dataset.input_names, x, INPUT_RANGE)
            self._targets = Scaling.to_spread(dataset.target_names, d, TARGET_DEVIATION)
        # Each hidden unit of the gate starts with its bend somewhere in the data's range.
        hidden = generator(seed, Stream.FIRST_WEIGHTS).uniform(-1, 1, (settings.gate_hidden, 2))
        inputs, targets = learning.patterns(dataset.train, self._inputs, self._targets)
        self.trainer = WaveletTrainer(
            inputs[:, 0],
            targets,
            Shape(settings.modules, settings.units, d.shape[1], settings.gate_hidden),
            settings.learning_rate,
            settings.sigma,
            settings.temperature,
            first_hidden=hidden * [0.5, 2.0],
        )

    def prepare(self) -> None:
        self.trainer.compile()

    def evaluate(self, batch: Batch) -> Results:
        errors = self.trainer.mean_squared_errors(*self.wavelets(batch.rows), self._settings.epochs)
        return learning.trained_results(np.sqrt((errors * self._targets.scale**2).mean(axis=1)))

    def fitness(self, costs: Floats) -> Floats:
        """Eq. 13, of the error on the signal's scale, so that a table's units do not matter."""
        mean_squared_error = costs**2 / np.mean(self._targets.scale**2)
        return 1 / np.sqrt(mean_squared_error + 1)

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Artifacts:
        dilations, translations = self.wavelets(winners)
        network = self.trainer.train(
            dilations[0],
            translations[0],
            self._settings.final_epochs,
            checkpoints.load("training"),
            partial(checkpoints.save, "training"),
        )
        x = self._dataset.whole.x
        model = Model(
            self._inputs,
            self._targets,
            network,
            range_of(x),
            self._settings.missing,
            **self._dataset.conventions,
        )
        assessment = Assessment.of(model, self._dataset)
        metrics = assessment.metrics()
        if not math.isfinite(metrics["train_rmse"]):
            raise RunFailed(
                "The winner's full training diverged. Try a new run with a lower learning_rate."
            )
        figures = assessment.figures() | {"experts": expert_panels(model, x)}
        return Artifacts(
            metrics, figures, model, notes=assessment.notes(metrics), effects=explain(model, x)
        )

    def wavelets(self, genes: Floats) -> tuple[Floats, Floats]:
        """Dilations and translations, by individual, module and unit."""
        pairs = genes.reshape(len(genes), self._settings.modules, self._settings.units, 2)
        return np.exp2(pairs[..., 0]), pairs[..., 1]
