"""The question that Kim, Oh and Suh leave open: which constants should a schedule have?"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import Dataset, Samples, range_of
from evolve.errors import InputError, RunFailed
from evolve.evaluation import Batch
from evolve.figures import Panel, series
from evolve.fitting.assessment import Assessment
from evolve.fitting.explanation import explain
from evolve.ga.dependent_genes import AtLeast, When
from evolve.ga.genes import Choice, Float, Gene, Int
from evolve.ga.results import Results
from evolve.ga.space import Space
from evolve.networks import Patterns
from evolve.networks.mlp.network import Activation
from evolve.networks.mlp.schedules import CONSTANTS
from evolve.networks.model import Model, Scaling
from evolve.problems import learning
from evolve.problems.base import Artifacts, Problem
from evolve.seeds import Stream, generator

if TYPE_CHECKING:
    from evolve.networks.mlp.trainer import Starts
    from evolve.problems.schedule.comparison import Comparison

SIGNAL_EPOCHS, TABLE_EPOCHS = 3000, 100
LEAST_RIVAL_STARTS = 16  # with fewer, a rival's tuning overfits, and it looks worse than it is
MAX_WEIGHTS = 1_000_000
MAX_DRAWS = 50_000_000

# Each constant's usual range, and what the schedules require of it.
RANGES: dict[str, tuple[Float | Int, Callable[[float], bool], str]] = {
    "beta": (Float(0.7, 0.999), lambda value: 0 < value < 1, "between 0 and 1"),
    "P": (Int(1, 64), lambda value: value >= 1, "at least 1"),
    "Q": (Int(1, 128), lambda value: value >= 1, "at least 1"),
    "K": (Float(1e-3, 10, log=True), lambda value: value > 0, "above 0"),
    "rate": (Float(1e-4, 1, log=True), lambda value: value > 0, "above 0"),
    "memory": (Float(0, 1), lambda value: 0 <= value <= 1, "from 0 to 1"),
    "grow": (Float(1, 1.2), lambda value: value >= 1, "at least 1"),
    "shrink": (Float(0.5, 1), lambda value: 0 < value <= 1, "above 0, and at most 1"),
    "warmup": (Float(0, 0.8), lambda value: 0 <= value < 1, "at least 0, and below 1"),
    "hold": (Float(0, 0.95), lambda value: 0 <= value < 1, "at least 0, and below 1"),
    "momentum": (Float(0, 0), lambda value: 0 <= value < 1, "at least 0, and below 1"),
}


class ScheduleSettings(learning.DataSettings):
    kind: Literal["schedule"] = "schedule"
    signal: Literal["narendra"] | None = "narendra"
    """The paper's signal, used unless there is `data`."""
    hidden: tuple[Annotated[int, Field(ge=1)], ...] = Field((20, 20), min_length=1, max_length=100)
    """The width of each hidden layer."""
    activation: Activation = "sigmoid"
    """The hidden layers' function."""
    epochs: int | None = Field(None, ge=1, le=1_000_000)
    """The length of each training. By default 3,000 on the signal, and 100 on a table."""
    repeats: int = Field(4, ge=1, le=1000)
    """Starts, shared by all individuals. The value is the mean RMSE over them."""
    holdout: float = Field(0.2, gt=0, lt=1)
    """The share of the table's rows that is kept out of the search, to compare schedules on."""
    fresh_starts: int = Field(20, ge=1, le=1000)
    """New starts, on which the winner is compared with its rivals."""

    def build(self, seed: int, genes: Mapping[str, Gene]) -> "ScheduleProblem":
        return ScheduleProblem(self, learning.load_dataset(self, seed), schedule_space(genes), seed)


class ScheduleProblem(Problem):
    def __init__(self, settings: ScheduleSettings, dataset: Dataset, space: Space, seed: int):
        # Numba is slow to import, and reading a config should not need it.
        from evolve.networks.lanes import LANES
        from evolve.networks.mlp.trainer import MlpTrainer
        from evolve.problems.schedule.comparison import Experiment

        # An individual takes `repeats` lanes, so this many individuals fill whole vectors.
        self.space, self.lanes = space, LANES // math.gcd(LANES, settings.repeats)
        self.usual_population = LANES
        self._settings, self._seed = settings, seed
        self._epochs = settings.epochs or (TABLE_EPOCHS if settings.data else SIGNAL_EPOCHS)
        train = validation = dataset.train
        if settings.data is None:
            self.value_name = "RMSE"
            self._inputs = Scaling(dataset.input_names, np.zeros(1), train.x.max(axis=0))
            self._targets = Scaling.identity(dataset.target_names)
        else:
            self.value_name = "validation RMSE"
            train, validation = train.split(dataset.parts[-1])
            self._inputs = Scaling.to_spread(dataset.input_names, train.x, 1)
            self._targets = Scaling.to_spread(dataset.target_names, train.d, 1)
        self._dataset, self._input_range = replace(dataset, train=train), range_of(dataset.whole.x)

        def scaled(rows: Samples) -> tuple[Patterns, Patterns]:
            return learning.patterns(rows, self._inputs, self._targets)

        has_momentum = bool(space.genes["momentum"].decode(np.ones(1), {})[0] > 0)  # at its highest
        trainer = MlpTrainer(*scaled(train), settings.hidden, settings.activation, has_momentum)
        if trainer.layer_sizes.sum() > MAX_WEIGHTS:
            raise InputError(
                f"problem.hidden: the network may have {MAX_WEIGHTS:,} weights at most."
            )
        starts = max(settings.repeats, settings.fresh_starts, LEAST_RIVAL_STARTS)
        if starts * (self._epochs + trainer.layer_sizes.sum()) > MAX_DRAWS:
            raise InputError(f"problem: starts x (epochs + weights) may be {MAX_DRAWS:,} at most.")
        held_out = scaled(validation), scaled(dataset.test)
        self.experiment = Experiment(trainer, self._targets.scale, *held_out)
        self._shared = self._starts(Stream.FIRST_WEIGHTS, settings.repeats)

    def prepare(self) -> None:
        one_epoch = self._shared._replace(draws=self._shared.draws[:, :1].copy())
        next(self.experiment.train([{"schedule": "fixed"}], one_epoch))

    def evaluate(self, batch: Batch) -> Results:
        experiment = self.experiment
        schedules = [self.space.values(row) for row in batch.rows]
        groups = experiment.train(schedules, self._shared)
        errors = [experiment.rmse(trained, experiment.validation) for trained in groups]
        return learning.trained_results(np.concatenate(errors).reshape(len(batch), -1).mean(axis=1))

    def fitness(self, costs: Floats) -> Floats:
        """Errors span decades here, and eq. 13 of Choi et al. would make all small ones equal."""
        return 1 / np.maximum(costs, 1e-300)

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Artifacts:
        from evolve.problems.schedule.comparison import compare

        winner, settings = self.space.values(winners[0]), self._settings
        fresh = self._starts(Stream.FRESH_STARTS, settings.fresh_starts)
        shared = self._starts(Stream.FIRST_WEIGHTS, max(settings.repeats, LEAST_RIVAL_STARTS))
        comparison = compare(winner, self.experiment, shared, fresh, checkpoints)
        ranges, network = self._input_range, comparison.best_network
        model = Model(
            self._inputs,
            self._targets,
            network,
            ranges,
            settings.missing,
            **self._dataset.conventions,
        )
        assessment = Assessment.of(model, self._dataset)
        metrics = comparison.metrics() | assessment.metrics()
        if not math.isfinite(metrics["train_rmse"]):
            raise RunFailed(
                "The winner diverged on every fresh start. Try a new run with more repeats."
            )
        if settings.data:
            figures = assessment.figures()
        else:
            figures = {"fit": [self._output_panel(model, comparison)]}
        figures["error"] = [comparison.epoch_panel(0, "Error by epoch", "sum of absolute errors")]
        figures["rate"] = [comparison.epoch_panel(1, "Rate by epoch", "learning rate")]
        return Artifacts(
            metrics,
            figures,
            model,
            comparison.table(),
            assessment.notes(metrics),
            explain(model, self._dataset.whole.x),
        )

    def _starts(self, stream: Stream, count: int) -> "Starts":
        generators = [generator(self._seed, stream, start) for start in range(count)]
        return self.experiment.trainer.draw_starts(generators, self._epochs)

    def _output_panel(self, model: Model, comparison: "Comparison") -> Panel:
        from evolve.problems.schedule.comparison import LABELS

        k, y = self._dataset.train
        grid = np.linspace(0, k.max(), 250)
        curves = [
            series(
                LABELS[name],
                "line",
                grid,
                replace(model, network=network).predict_table(grid[:, None])[:, 0],
            )
            for name, network in comparison.networks.items()
        ]
        signal = series("signal", "points", k[:, 0], y[:, 0])
        return Panel(title="Output", x_label="k", y_label="y", series=[*curves, signal])


def schedule_space(given: Mapping[str, Gene]) -> Space:
    """The gene `schedule`, the constants of its options, and `momentum`."""
    choice = given.get("schedule", Choice(("dynamic",)))
    if not isinstance(choice, Choice) or not set(choice.options) <= CONSTANTS.keys():
        raise InputError(f"genes.schedule: give one of, or a choice among, {', '.join(CONSTANTS)}.")
    uses = [CONSTANTS[str(option)] for option in choice.options]
    names = [name for name in RANGES if name == "momentum" or any(name in used for used in uses)]
    usual: dict[str, Gene] = {"schedule": choice, **{name: RANGES[name][0] for name in names}}
    wanted = learning.override_genes(usual, given)
    ranges = {name: _checked(name, wanted[name]) for name in names}

    genes: dict[str, Gene] = {"schedule": choice, **ranges}
    for name in {"beta", "momentum"} & ranges.keys():
        genes[name] = NearOne(ranges[name])
    p, q = ranges.get("P"), ranges.get("Q")
    if isinstance(p, Int) and isinstance(q, Int):
        if p.low > q.high:
            raise InputError(f"genes.Q: must reach P, which is at least {p.low}.")
        genes["P"], genes["Q"] = replace(p, high=min(p.high, q.high)), AtLeast("P", q)
    for name in ranges.keys() - {"momentum"}:
        users = tuple(index for index, used in enumerate(uses) if name in used)
        if len(users) < len(uses):
            genes[name] = When("schedule", users, genes[name])
    return Space(genes)


@dataclass(frozen=True)
class NearOne(Gene):
    """A number such as 0.999, whose distance below 1 is searched on a log scale."""

    range: Float | Int

    @property
    def count(self) -> float:
        return self.range.count

    @property
    def bits(self) -> int:
        return self.range.bits

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        low, high = self.range.low, self.range.high
        return np.clip(1 - (1 - low) ** (1 - unit) * (1 - high) ** unit, low, high)

    @property
    def plain(self) -> Float:
        return Float(self.range.low, self.range.high)


def _checked(name: str, gene: Gene) -> Float | Int:
    usual, is_allowed, allowed = RANGES[name]
    if not isinstance(gene, Int | type(usual)):
        wanted = "an integer" if isinstance(usual, Int) else "a number"
        raise InputError(f"genes.{name}: give {wanted}, or a range of them.")
    if not (is_allowed(gene.low) and is_allowed(gene.high)):
        raise InputError(f"genes.{name}: must be {allowed}.")
    if (name in ("beta", "momentum", "Q") and gene.step) or (name == "Q" and gene.log):
        raise InputError(f"genes.{name}: it has a scale of its own, so give only low and high.")
    return gene
