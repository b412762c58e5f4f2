"""The question that Kim, Oh and Suh leave open: which constants should a schedule have?"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import Dataset, Rows, range_of
from evolve.errors import InputError, RunFailed
from evolve.evaluation import Batch, Results
from evolve.figures import Panel, series
from evolve.ga.genes import Gene
from evolve.ga.space import Space, named_values
from evolve.networks.mlp import Activation
from evolve.networks.model import Model
from evolve.networks.scaling import Scaling
from evolve.problems import learning
from evolve.problems.base import Problem, Product
from evolve.problems.fits import Fit
from evolve.problems.schedule_genes import schedule_space
from evolve.seeds import Stream, generator

if TYPE_CHECKING:
    from evolve.networks.mlp_trainer import Starts
    from evolve.problems.schedule_comparison import Comparison

SIGNAL_EPOCHS, TABLE_EPOCHS = 3000, 100
VALIDATION_SHARE = 0.2
LEAST_RIVAL_STARTS = 16  # on fewer, a rival is tuned to luck, and looks worse than it is
MAX_WEIGHTS = 1_000_000
MAX_DRAWS = 50_000_000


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
        return ScheduleProblem(self, self.dataset(seed), schedule_space(genes), seed)


class ScheduleProblem(Problem):
    def __init__(self, settings: ScheduleSettings, dataset: Dataset, space: Space, seed: int):
        # Numba is slow to import, and reading a config should not need it.
        from evolve.networks.mlp_trainer import LANES, MlpTrainer
        from evolve.problems.schedule_trials import Trials

        self.space, self.lanes = space, LANES // math.gcd(LANES, settings.repeats)
        self._settings, self._seed = settings, seed
        self._epochs = settings.epochs or (TABLE_EPOCHS if settings.data else SIGNAL_EPOCHS)
        train = validation = dataset.train
        if settings.data is None:
            self.value_name = "RMSE"
            self._inputs = Scaling(dataset.input_names, np.zeros(1), train.x.max(axis=0))
            self._targets = Scaling.identity(dataset.target_names)
        else:
            self.value_name = "validation RMSE"
            train, validation = train.split(VALIDATION_SHARE)
            self._inputs = Scaling.to_spread(dataset.input_names, train.x, 1)
            self._targets = Scaling.to_spread(dataset.target_names, train.d, 1)
        self._dataset, self._input_range = replace(dataset, train=train), range_of(dataset.whole.x)

        def scaled(rows: Rows) -> tuple[learning.Patterns, learning.Patterns]:
            return learning.patterns(rows, self._inputs, self._targets)

        has_momentum = bool(space.genes["momentum"].decode(np.ones(1), {})[0])
        trainer = MlpTrainer(*scaled(train), settings.hidden, settings.activation, has_momentum)
        if trainer.layer_sizes.sum() > MAX_WEIGHTS:
            raise InputError(
                f"problem.hidden: the network may have {MAX_WEIGHTS:,} weights at most."
            )
        starts = max(settings.repeats, settings.fresh_starts, LEAST_RIVAL_STARTS)
        if starts * (self._epochs + trainer.layer_sizes.sum()) > MAX_DRAWS:
            raise InputError(f"problem: starts x (epochs + weights) may be {MAX_DRAWS:,} at most.")
        self.trials = Trials(trainer, self._targets.scale, scaled(validation), scaled(dataset.test))
        self._shared = self._starts(Stream.FIRST_WEIGHTS, settings.repeats)

    def prepare(self) -> None:
        one_epoch = self._shared._replace(draws=self._shared.draws[:, :1].copy())
        next(self.trials.train([{"schedule": "fixed"}], one_epoch))

    def evaluate(self, batch: Batch) -> Results:
        genes, trials = self.space.describe(), self.trials
        recipes = [named_values(genes, row) for row in batch.genes]
        errors = [trials.rmse(t, trials.validation) for t in trials.train(recipes, self._shared)]
        return learning.trained_results(np.concatenate(errors).reshape(len(batch), -1).mean(axis=1))

    def fitness(self, costs: Floats) -> Floats:
        """Errors span decades here, and eq. 13 of Choi et al. would make all small ones equal."""
        return 1 / np.maximum(costs, 1e-300)

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Product:
        from evolve.problems.schedule_comparison import compare

        winner, settings = named_values(self.space.describe(), winners[0]), self._settings
        fresh = self._starts(Stream.FRESH_STARTS, settings.fresh_starts)
        shared = self._starts(Stream.FIRST_WEIGHTS, max(settings.repeats, LEAST_RIVAL_STARTS))
        comparison = compare(winner, self.trials, shared, fresh, checkpoints)
        ranges, network = self._input_range, comparison.best_network
        model = Model(self._inputs, self._targets, network, ranges, settings.missing)
        fit = Fit.of(model, self._dataset)
        metrics = comparison.metrics() | fit.metrics()
        if not math.isfinite(metrics["train_rmse"]):
            raise RunFailed(
                "The winner diverged on every fresh start. Try a new run with more repeats."
            )
        figures = {
            **(
                fit.figures() if settings.data else {"fit": [self._output_panel(model, comparison)]}
            ),
            "error": [comparison.epoch_panel(0, "Error by epoch", "sum of absolute errors")],
            "rate": [comparison.epoch_panel(1, "Rate by epoch", "learning rate")],
        }
        return Product(metrics, figures, model, comparison.table())

    def _starts(self, stream: Stream, count: int) -> "Starts":
        generators = [generator(self._seed, stream, start) for start in range(count)]
        return self.trials.trainer.draw_starts(generators, self._epochs)

    def _output_panel(self, model: Model, comparison: "Comparison") -> Panel:
        from evolve.problems.schedule_comparison import LABELS

        k, y = self._dataset.train
        grid = np.linspace(0, k.max(), 250)
        curves = [
            series(LABELS[name], "line", grid, replace(model, network=network).predict(grid))
            for name, network in comparison.networks.items()
        ]
        signal = series("signal", "points", k[:, 0], y[:, 0])
        return Panel(title="Output", x_label="k", y_label="y", series=[*curves, signal])
