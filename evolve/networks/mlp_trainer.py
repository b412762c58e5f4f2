"""Training MLPs of one shape together, each from its own start and on its own schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.networks import schedules
from evolve.networks.lanes import BLOCK_ROWS, CALL_SIZE, LANES, Patterns, allocate, spread
from evolve.networks.mlp import Activation, Mlp
from evolve.networks.mlp_kernels import (
    MOMENTUM,
    RATE,
    Kernels,
    Network,
    Shape,
    Training,
    compile_kernels,
)

__all__ = ["LANES", "MlpTrainer", "Starts", "Trained"]


class Starts(NamedTuple):
    """All that is random in some trainings, a row for each."""

    weights: Floats
    draws: Floats  # the dynamic rule's xi for each epoch


@dataclass(frozen=True)
class MlpTrainer:
    x: Patterns  # rows, inputs; visited in this order
    d: Patterns  # rows, targets
    hidden: tuple[int, ...]
    activation: Activation
    has_momentum: bool  # without it the kernel is quicker, and rounds differently

    @property
    def widths(self) -> NDArray[np.int64]:
        return np.array([self.x.shape[1], *self.hidden, self.d.shape[1]])

    @property
    def fan_ins(self) -> NDArray[np.int64]:
        return self.widths[:-1] + np.append(np.ones(len(self.hidden), int), 0)

    @property
    def layer_sizes(self) -> NDArray[np.int64]:
        return self.fan_ins * self.widths[1:]

    @property
    def kernels(self) -> Kernels:
        starts = self.layer_sizes.cumsum() - self.layer_sizes
        widths, fan_ins, firsts = (tuple(a.tolist()) for a in (self.widths, self.fan_ins, starts))
        shift = int(self.activation == "tanh")
        return compile_kernels(Shape(widths, fan_ins, firsts, shift, self.has_momentum))

    def draw_starts(self, generators: Sequence[np.random.Generator], epochs: int) -> Starts:
        weights = [rng.uniform(-0.5, 0.5, self.layer_sizes.sum()) for rng in generators]
        return Starts(np.array(weights), np.array([rng.random(epochs) for rng in generators]))

    def train(
        self, plans: NDArray[Any], starts: Starts, chosen: NDArray[np.int64], trace: bool = False
    ) -> "Trained":
        """Train up to `LANES` networks, each under its schedule and from its chosen start."""
        count, epochs = len(plans), starts.draws.shape[1]
        plans, chosen = np.resize(plans, LANES), np.resize(chosen, LANES)
        weights = spread(starts.weights[chosen])[0]
        signals = allocate(len(self.widths), self.widths.max() + 1)
        signals[np.arange(len(self.widths)), self.widths] = 1
        network = Network(
            weights,
            signals,
            allocate(*signals.shape[:2]),
        )
        traces = np.zeros((epochs if trace else 0, 2, LANES), np.float32)
        trained = Trained(self, network, count, traces)
        for plan, largest in zip(plans, trained.measure(self.x, self.d)[1], strict=True):
            schedules.start(plan, largest, epochs)
        past, sums = allocate(len(weights), 2), allocate(6)
        past[:, 0], sums[RATE], sums[MOMENTUM] = weights, plans["eta"], plans["momentum"]
        draws = starts.draws.view()
        draws.flags.writeable = False  # as Ray delivers it, so that one kernel serves both
        training = Training(plans, draws, chosen, allocate(len(weights)), past, sums, traces)
        stretch = max(1, 4 * CALL_SIZE // (len(self.x) * len(weights)))
        train = self.kernels.train
        for first in range(0, epochs, stretch):
            train(self.x, self.d, network, training, first, min(first + stretch, epochs))
            if not np.isfinite(weights).all(axis=0).any():
                break  # every lane has diverged
        return trained


@dataclass(frozen=True)
class Trained:
    trainer: MlpTrainer
    lanes: Network
    count: int
    trace: NDArray[np.float32]  # by epoch: the sum of absolute errors, and the rate; by lane

    def mean_squared_errors(self, x: Patterns, d: Patterns) -> Floats:
        """By network and target."""
        return self.measure(x, d)[0].T[: self.count] / len(x)

    def measure(self, x: Patterns, d: Patterns) -> tuple[Floats, Floats]:
        """For every lane: each target's sum of squared errors, and the largest error."""
        totals, largest = np.zeros((d.shape[1], LANES)), allocate(1)
        errors = self.trainer.kernels.errors
        for first in range(0, len(x), BLOCK_ROWS):
            rows, squares = slice(first, first + BLOCK_ROWS), allocate(d.shape[1])
            errors(x[rows], d[rows], self.lanes, squares, largest)
            totals += squares
        return totals, largest[0].astype(np.float64)

    def network(self, index: int) -> Mlp:
        flat = np.split(
            self.lanes.weights[:, index].astype(np.float64), self.trainer.layer_sizes.cumsum()[:-1]
        )
        layers = [w.reshape(n, -1).T for w, n in zip(flat, self.trainer.fan_ins, strict=True)]
        return Mlp(self.trainer.activation, tuple(layers[:-1]), layers[-1])
