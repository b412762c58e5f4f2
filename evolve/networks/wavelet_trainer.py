"""The paper's training: wavelets held fixed, weights and gate by per-pattern ascent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from evolve.arrays import Arrays, Floats
from evolve.networks.lane_math import LOG2_E
from evolve.networks.lanes import (
    BLOCK_ROWS,
    CALL_SIZE,
    LANE_BYTES,
    LANES,
    Memory,
    Patterns,
    allocate,
    gather,
    spread,
)
from evolve.networks.wavelet import WaveletNetwork
from evolve.networks.wavelet_kernels import Rates, Shape, Weights, compile_kernels

__all__ = ["LANES", "Shape", "WaveletTrainer"]


# Wavelet values are kept between epochs up to this size, and computed again beyond it.
BASIS_BYTES = 256 << 20


@dataclass(frozen=True)
class WaveletTrainer:
    """Trains networks of one shape on one set of patterns, which are visited in their order."""

    x: Patterns  # rows
    d: Patterns  # rows, targets
    shape: Shape
    learning_rate: float
    sigma: float
    temperature: float
    first_hidden: Floats  # the gate's hidden layer before training: gate_hidden, 2

    def compile(self) -> None:
        """Compile the kernels, or load them from the cache, by training on one pattern."""
        wavelets = np.ones((1, self.shape.modules, self.shape.units))
        replace(self, x=self.x[:1], d=self.d[:1]).mean_squared_errors(wavelets, wavelets, 1)

    def mean_squared_errors(self, dilations: Floats, translations: Floats, epochs: int) -> Floats:
        """Train each individual from zero. Returns its error on the patterns, by target."""
        a, t = spread(dilations), spread(translations)
        training = _Training(self)
        errors = np.empty((len(a), self.shape.targets, LANES))
        for vector in range(len(a)):
            training.start(a[vector], t[vector])
            for _ in training.run(epochs):
                pass
            errors[vector] = training.squared_errors()
        return gather(errors, len(dilations)) / len(self.x)

    def train(
        self,
        dilations: Floats,
        translations: Floats,
        epochs: int,
        saved: Arrays | None = None,
        save: Callable[[Arrays], None] = lambda _: None,
    ) -> WaveletNetwork:
        """Train one network. It continues from `saved`, which is anything once given to `save`."""
        training = _Training(self)
        training.start(spread(dilations[None])[0], spread(translations[None])[0])
        weights = training.weights._asdict()
        done = 0
        if saved:
            done = int(saved["steps"])
            for name, memory in weights.items():
                memory[:] = saved[name][..., None]
        for stretch in training.run(epochs - done):
            done += stretch
            first_lane = {name: memory[..., 0].copy() for name, memory in weights.items()}
            save({"steps": np.array(done), **first_lane})
        experts, gate, hidden = (memory[..., 0].astype(np.float64) for memory in training.weights)
        layers = (hidden, gate / LOG2_E) if self.shape.gate_hidden else (gate / LOG2_E,)
        return WaveletNetwork(dilations[..., None], translations, experts.mT, layers)


class _Training:
    """One vector of networks in training. Its memory serves one vector after another."""

    def __init__(self, trainer: WaveletTrainer) -> None:
        self._trainer = trainer
        self._kernels = compile_kernels(trainer.shape)
        modules, units, targets, gate_hidden = trainer.shape
        self.weights = Weights(
            allocate(modules, targets, units),
            allocate(modules, trainer.shape.gate_inputs + 1),
            allocate(gate_hidden, 2),
        )
        eta, variance = trainer.learning_rate, trainer.sigma**2
        gate_rate = eta * LOG2_E / trainer.temperature**2
        rates = eta / variance, gate_rate, eta / LOG2_E, LOG2_E / (2 * variance)
        self._rates = Rates(*map(np.float32, rates))
        self._totals = allocate(targets)

        rows, wavelets = len(trainer.x), modules * units
        self._block_rows = min(BLOCK_ROWS, BASIS_BYTES // (wavelets * LANE_BYTES))
        self._keeps_basis = rows * wavelets * LANE_BYTES <= BASIS_BYTES
        self._basis = allocate(rows if self._keeps_basis else self._block_rows, wavelets)
        work = rows * (wavelets * targets + modules * trainer.shape.gate_inputs)
        self._epochs_a_call = max(1, CALL_SIZE // work)

    def start(self, dilations: Memory, translations: Memory) -> None:
        self._wavelets = dilations, translations
        self.weights.experts[:] = self.weights.gate[:] = 0
        self.weights.hidden[:] = self._trainer.first_hidden[..., None]
        if self._keeps_basis:
            self._kernels.fill_basis(self._trainer.x, *self._wavelets, self._basis)

    def run(self, epochs: int) -> Iterator[int]:
        """Train, and yield the number of epochs done in each short stretch."""
        ascend, x, d = self._kernels.ascend, self._trainer.x, self._trainer.d
        while epochs > 0:
            if self._keeps_basis:
                stretch = min(epochs, self._epochs_a_call)
                ascend(x, d, self._basis, self.weights, self._rates, stretch)
            else:
                stretch = 1
                for block in self._blocks():
                    ascend(*block, self.weights, self._rates, stretch)
            epochs -= stretch
            yield stretch

    def squared_errors(self) -> Floats:
        totals = np.zeros(self._totals.shape)
        for block in self._blocks():
            self._totals[:] = 0
            self._kernels.squared_errors(*block, self.weights, self._totals)
            totals += self._totals
        return totals

    def _blocks(self) -> Iterator[tuple[Patterns, Patterns, Memory]]:
        for first in range(0, len(self._trainer.x), self._block_rows):
            rows = slice(first, first + self._block_rows)
            x, d = self._trainer.x[rows], self._trainer.d[rows]
            if self._keeps_basis:
                yield x, d, self._basis[rows]
            else:
                self._kernels.fill_basis(x, *self._wavelets, self._basis)
                yield x, d, self._basis
