"""The default wavelet search: the GA designs the model, and Gauss-Newton steps train it."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evolve.arrays import Checkpoints, Floats
from evolve.data.dataset import Dataset
from evolve.errors import InputError
from evolve.evaluation import Batch, Failure
from evolve.fitting.assessment import members_table
from evolve.ga.early_stopping import Cutoffs
from evolve.ga.genes import Choice, Float, Gene, Int
from evolve.ga.results import Metrics, Results
from evolve.ga.space import Space
from evolve.problems.base import Artifacts, Problem
from evolve.problems.learning import DataSettings, load_dataset, override_genes
from evolve.problems.trial import Curve

if TYPE_CHECKING:
    from evolve.fitting.learner import Learner
    from evolve.fitting.training import Design
    from evolve.networks.wavelet.gauss_newton import TrainingState

SIGNAL_CAP = 60  # the parameters of the paper's network
QUICK_PARAMETERS = 100  # networks this small train quickly, so the search is longer
MAX_INPUTS, MAX_TARGETS = 1000, 32


class WaveletSettings(DataSettings):
    kind: Literal["wavelet"] = "wavelet"
    trainer: Literal["gauss-newton"] = "gauss-newton"
    signal: Literal["piecewise"] | None = "piecewise"
    """The paper's signal, used unless there is `data`."""
    max_parameters: int | None = Field(None, ge=2, le=20_000)
    """The model's size, at most. By default 2,000, and on the signal 60, as the paper's network."""
    parsimony: float = Field(0.004, ge=0, le=1)
    """The share of the error that doubling the parameters must save."""
    epochs: int = Field(24, ge=1, le=100_000)
    """Gauss-Newton steps in the brief training that scores a design."""
    links: bool = True
    """Whether a network may predict the square root or the logarithm of a table's targets."""
    series: bool = False
    """The rows are steps in time, and the model reads earlier rows, of the targets too."""
    max_lag: int | None = Field(None, ge=1, le=10_000)
    """How many rows back a series' model may read. By default 48, or a tenth of the rows."""
    horizon: int | None = Field(None, ge=1, le=10_000)
    """Rows in each free run that scores a series' model. By default 1,000, or 10 with no input."""

    @model_validator(mode="after")
    def _have_a_series_for_lags(self) -> Self:
        if self.series and not self.data:
            raise ValueError("a series comes from a table, so set `data`")
        if self.series and self.split == "random":
            raise ValueError("a series cannot be split at random")
        if (self.max_lag or self.horizon) and not self.series:
            raise ValueError("`max_lag` and `horizon` need `series = true`")
        return self

    def build(self, seed: int, genes: Mapping[str, Gene]) -> Problem:
        dataset = load_dataset(self, seed, self.series, takes_categories=True)
        return wavelet_problem(self, dataset, genes, seed)


def wavelet_problem(
    settings: WaveletSettings, dataset: Dataset, genes: Mapping[str, Gene], seed: int
) -> "WaveletProblem":
    """The search on any dataset. The settings that say where data come from are not used."""
    # These import SciPy, which is slow, and reading a config should not need it.
    from evolve.fitting.learner import USUAL_CAP, prepare_learner
    from evolve.fitting.series_task import series_task
    from evolve.fitting.table_task import table_task

    if len(dataset.input_names) > MAX_INPUTS or len(dataset.target_names) > MAX_TARGETS:
        raise InputError(f"A model takes at most {MAX_INPUTS:,} inputs and {MAX_TARGETS} targets.")
    lags = settings.max_lag, settings.horizon
    task = series_task(dataset, *lags) if settings.series else table_task(dataset)
    cap = settings.max_parameters or (SIGNAL_CAP if dataset.is_signal else USUAL_CAP)
    learner = prepare_learner(
        task, cap, settings.epochs, settings.parsimony, settings.links and not settings.series
    )
    own = learner.genes()
    for name in genes.keys() & own.keys():
        _check_gene(name, genes[name], own[name])
    space = Space(override_genes(own, genes))
    starts = learner.starts()[: None if space.size > 1 else 1]
    genotypes = np.array([[start.get(name, 0.5) for name in space.genes] for start in starts])
    return WaveletProblem(learner, space, genotypes, settings.missing, seed)


class WaveletProblem(Problem):
    stops_early = True

    def __init__(
        self, learner: "Learner", space: Space, starts: Floats, missing: tuple[str, ...], seed: int
    ) -> None:
        self._learner, self._missing, self._seed = learner, missing, seed
        self.space, self.starts = space, (starts, space.decode(starts))
        self.value_name = f"{learner.task.score_name}, with a charge for size"
        self._trained: dict[bytes, tuple[float, bytes]] = {}  # by row: its value and its states
        self.finalists = learner.task.finalists
        self.usual_population = learner.task.population
        self.generations = 12 if learner.network_cap <= QUICK_PARAMETERS else 6

    def evaluate(self, batch: Batch) -> Results:
        return Results.join([self._trial(self._design(row), batch.cutoffs) for row in batch.rows])

    def _trial(self, design: "Design", cutoffs: Cutoffs | None) -> Results:
        curve = Curve(cutoffs, sign=1)
        for progress in self._learner.cross_validate(design):
            curve.add(progress.value)
            if curve.is_stopped and not progress.states:
                results = curve.stopped_results()
                break
        else:
            metrics: Metrics = {
                "validation_rmse": progress.error,
                "parameters": design.structure.parameters,
            }
            results = Results(np.array([[progress.value]]), notes={0: {"metrics": metrics}})
            results.files[0] = json.dumps(
                [(s.vector.tolist(), *map(float, s[1:])) for s in progress.states]
            ).encode()
        curve.add_to(results)
        return results

    def remember(self, batch: Batch, results: Results) -> None:
        """The best designs' trained networks, which `finish` would otherwise train again."""
        for index, states in results.files.items():
            self._trained[batch.rows[index].tobytes()] = results.values[index, 0], states
        best = sorted(self._trained.items(), key=lambda item: item[1][0])
        self._trained = dict(best[: self.finalists])

    def _known_states(self, row: Floats) -> "list[TrainingState]":
        from evolve.networks.wavelet.gauss_newton import TrainingState

        _, saved = self._trained.get(row.tobytes(), (0, b"[]"))
        return [
            TrainingState(np.array(vector), int(steps), damping, freedom, int(stalls))
            for vector, steps, damping, freedom, stalls in json.loads(saved)
        ]

    def fitness(self, costs: Floats) -> Floats:
        return 1 / costs

    def finish(self, winners: Floats, checkpoints: Checkpoints) -> Artifacts:
        designs = [(self._design(row), self._known_states(row)) for row in winners]
        fit = self._learner.fit(designs, checkpoints, self._missing)
        return Artifacts(
            fit.metrics, fit.figures, fit.model, members_table(fit.model), fit.notes, fit.effects
        )

    def _design(self, row: Floats) -> "Design":
        seed = [self._seed, *row.view(np.uint64).tolist()]  # so the same genes train the same way
        design = self._learner.design(self.space.values(row), seed)
        if design.structure.parameters > (cap := self._learner.cap):
            raise Failure(f"[genes] gives a design above problem.max_parameters = {cap}.")
        return design


def _check_gene(name: str, gene: Gene, own: Gene) -> None:
    if isinstance(own, Choice):
        if not isinstance(gene, Choice) or not set(gene.options) <= set(own.options):
            raise InputError(f"genes.{name}: choose among {', '.join(own.options)}.")
        return
    is_whole = isinstance(own.plain, Int)
    lowest = getattr(own, "low", 0) if is_whole or name == "sparsity" else 1e-9
    if not isinstance(gene, Int if is_whole else Int | Float) or not (
        lowest <= gene.low <= gene.high <= 1e6
    ):
        kind = "a whole number" if is_whole else "a number"
        raise InputError(f"genes.{name}: give {kind} or a range, from {lowest:g} to a million.")
