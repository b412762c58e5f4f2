"""The paper's training, on lanes: wavelets held fixed, weights and gate by per-pattern ascent.

Equation numbers are those of Choi et al. The gate's weights are held multiplied by log2(e) / T, so
that eq. 1 takes plain powers of two.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from evolve.arrays import Arrays, Floats
from evolve.networks import Patterns
from evolve.networks.compiler import inline, kernel, register_floats
from evolve.networks.lanes import (
    BLOCK_ROWS,
    CALL_SIZE,
    LANES,
    LOG2_E,
    LaneArray,
    Lanes,
    Memory,
    allocate,
    dot,
    exp2,
    exponentiate,
    gather,
    reload_memory,
    scratch,
    splat,
    spread,
    tanh,
    view,
)
from evolve.networks.wavelet.network import WaveletNetwork

# Wavelet values are kept between epochs up to this many in a lane, and computed again beyond that.
BASIS_VALUES = 4 << 20


class Shape(NamedTuple):
    modules: int
    units: int
    targets: int
    gate_hidden: int  # 0 for a linear gate

    @property
    def gate_inputs(self) -> int:
        return self.gate_hidden or 1


class Weights(NamedTuple):
    experts: Memory  # modules, targets, units
    gate: Memory  # modules, gate inputs and then the bias
    hidden: Memory  # gate_hidden, the weight and then the bias


class Rates(NamedTuple):
    experts: np.float32  # eta / sigma^2
    gate: np.float32  # eta log2(e) / T^2
    hidden: np.float32  # eta / log2(e)
    misfit: np.float32  # log2(e) / (2 sigma^2)


class Kernels(NamedTuple):
    fill_basis: Callable[[Patterns, Memory, Memory, Memory], None]
    ascend: Callable[[Patterns, Patterns, Memory, Weights, Rates, int], None]
    squared_errors: Callable[[Patterns, Patterns, Memory, Weights, Memory], None]


@inline
def _gate_logits(x: Lanes, v: LaneArray, u: LaneArray, z: LaneArray, s: LaneArray) -> None:
    """Fill z with what the gate sees (x, or its hidden layer u), and s with its logits."""
    z[0] = x
    for j in range(len(u)):
        z[j] = tanh(u[j, 0] * x + u[j, 1])
    for i in range(len(s)):
        s[i] = dot(v[i, len(z)], z, v[i])


@cache
def compile_kernels(shape: Shape, width: int) -> Kernels:
    modules, units, targets, gate_hidden = shape
    gate_inputs, outputs = shape.gate_inputs, modules * targets

    @kernel
    def fill_basis(x: Patterns, dilations: Memory, translations: Memory, basis: Memory) -> None:
        a = view(dilations, (modules * units,), width)
        t = view(translations, (modules * units,), width)
        psi = view(basis, (len(x), modules * units), width)
        for n in range(len(x)):
            for k in range(modules * units):
                z = a[k] * x[n] - t[k]
                psi[n, k] = z * exp2(-0.5 * LOG2_E * z * z)

    @kernel
    def ascend(
        x: Patterns, d: Patterns, basis: Memory, weights: Weights, rates: Rates, epochs: int
    ) -> None:
        """Per-pattern gradient ascent on the log-likelihood, eq. 3."""
        psi = view(basis, (len(x), modules, units), width)
        w = view(weights.experts, (modules, targets, units), width)
        v = view(weights.gate, (modules, gate_inputs + 1), width)
        u = view(weights.hidden, (gate_hidden, 2), width)
        z = scratch(gate_inputs, width)
        errors = view(scratch(outputs, width), (modules, targets), width)
        g, h = scratch(modules, width), scratch(modules, width)
        for _ in range(epochs):
            for n in range(len(x)):
                xn = splat(x[n], width)
                _gate_logits(xn, v, u, z, g)
                for i in range(modules):
                    h[i] = g[i]
                    for o in range(targets):
                        # Eq. 12, less d.
                        errors[i, o] = dot(splat(-d[n, o], width), w[i, o], psi[n, i])
                        h[i] -= rates.misfit * errors[i, o] * errors[i, o]
                reload_memory()
                per_h = 1.0 / exponentiate(h)  # h * per_h is the posterior
                per_g = 1.0 / exponentiate(g)  # g * per_g is the gate, eq. 1

                for i in range(modules):
                    for o in range(targets):
                        step = errors[i, o] * h[i] * (rates.experts * per_h)
                        for k in range(units):
                            w[i, o, k] -= step * psi[n, i, k]

                for i in range(modules):
                    h[i] = h[i] * per_h - g[i] * per_g  # now the slope of ln L in logit i
                for j in range(gate_hidden):
                    slope = splat(0.0, width)
                    for i in range(modules):
                        slope += h[i] * v[i, j]
                    step = rates.hidden * slope * (1.0 - z[j] * z[j])
                    u[j, 0] += step * xn
                    u[j, 1] += step
                for i in range(modules):
                    for j in range(gate_inputs):
                        v[i, j] += h[i] * (rates.gate * z[j])
                    v[i, gate_inputs] += h[i] * rates.gate

    @kernel
    def squared_errors(
        x: Patterns, d: Patterns, basis: Memory, weights: Weights, totals: Memory
    ) -> None:
        """Add the squared error of each target to `totals`."""
        psi = view(basis, (len(x), modules, units), width)
        w = view(weights.experts, (modules, targets, units), width)
        v = view(weights.gate, (modules, gate_inputs + 1), width)
        u = view(weights.hidden, (gate_hidden, 2), width)
        total = view(totals, (targets,), width)
        z, g = scratch(gate_inputs, width), scratch(modules, width)
        for n in range(len(x)):
            _gate_logits(splat(x[n], width), v, u, z, g)
            per_g = 1.0 / exponentiate(g)
            for o in range(targets):
                error = splat(0.0, width)
                for i in range(modules):  # eq. 2
                    error += g[i] * per_g * dot(splat(-d[n, o], width), w[i, o], psi[n, i])
                total[o] += error * error

    return Kernels(fill_basis, ascend, squared_errors)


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

    @property
    def widest(self) -> int:
        """Each step waits for the last, so it takes two registers of lanes to fill a processor."""
        return max(LANES, 2 * register_floats())

    def compile(self) -> None:
        """Compile the kernels, or load them from the cache, by training on one pattern."""
        wavelets = np.ones((self.widest + 1, self.shape.modules, self.shape.units))
        replace(self, x=self.x[:1], d=self.d[:1]).mean_squared_errors(wavelets, wavelets, 1)

    def mean_squared_errors(self, dilations: Floats, translations: Floats, epochs: int) -> Floats:
        """Train each individual from zero. Returns its error on the patterns, by target."""
        # A last group that a narrower vector would hold takes that, since it is done sooner.
        cut, rest = len(dilations), len(dilations) % self.widest
        if self.widest > LANES and rest <= LANES:
            cut -= rest
        wide = self._errors(dilations[:cut], translations[:cut], epochs, self.widest)
        narrow = self._errors(dilations[cut:], translations[cut:], epochs, LANES)
        return np.vstack([wide, narrow]) / len(self.x)

    def _errors(self, dilations: Floats, translations: Floats, epochs: int, width: int) -> Floats:
        if not len(dilations):
            return np.empty((0, self.shape.targets))
        a, t = spread(dilations, width), spread(translations, width)
        group = _LaneGroup(self, width)
        errors = np.empty((len(a), self.shape.targets, width))
        for vector in range(len(a)):
            group.start(a[vector], t[vector])
            for _ in group.run(epochs):
                pass
            errors[vector] = group.squared_errors()
        return gather(errors, len(dilations))

    def train(
        self,
        dilations: Floats,
        translations: Floats,
        epochs: int,
        saved: Arrays | None = None,
        save: Callable[[Arrays], None] = lambda _: None,
    ) -> WaveletNetwork:
        """Train one network. `saved` is what an earlier call gave to `save`, to go on from."""
        group = _LaneGroup(self, LANES)
        group.start(spread(dilations[None])[0], spread(translations[None])[0])
        weights = group.weights._asdict()
        done = 0
        if saved:
            done = int(saved["steps"])
            for name, memory in weights.items():
                memory[:] = saved[name][..., None]
        for count in group.run(epochs - done):
            done += count
            first_lane = {name: memory[..., 0].copy() for name, memory in weights.items()}
            save({"steps": np.array(done), **first_lane})
        experts, gate, hidden = (memory[..., 0].astype(np.float64) for memory in group.weights)
        layers = (hidden, gate / LOG2_E) if self.shape.gate_hidden else (gate / LOG2_E,)
        return WaveletNetwork(dilations[..., None], translations, experts.mT, layers)


class _LaneGroup:
    """`width` networks in training. The same memory serves one such group after another."""

    def __init__(self, trainer: WaveletTrainer, width: int) -> None:
        self._trainer = trainer
        self._kernels = compile_kernels(trainer.shape, width)
        modules, units, targets, gate_hidden = trainer.shape
        self.weights = Weights(
            allocate(modules, targets, units, width=width),
            allocate(modules, trainer.shape.gate_inputs + 1, width=width),
            allocate(gate_hidden, 2, width=width),
        )
        eta, variance = trainer.learning_rate, trainer.sigma**2
        gate_rate = eta * LOG2_E / trainer.temperature**2
        rates = eta / variance, gate_rate, eta / LOG2_E, LOG2_E / (2 * variance)
        self._rates = Rates(*map(np.float32, rates))
        self._totals = allocate(targets, width=width)

        rows, wavelets = len(trainer.x), modules * units
        # Blocks set how the errors are rounded, so they must not depend on the width.
        most_rows = BASIS_VALUES // wavelets
        self._block_rows, self._keeps_basis = min(BLOCK_ROWS, most_rows), rows <= most_rows
        self._basis = allocate(
            rows if self._keeps_basis else self._block_rows, wavelets, width=width
        )
        work = rows * (wavelets * targets + modules * trainer.shape.gate_inputs)
        self._epochs_per_call = max(1, CALL_SIZE // work)

    def start(self, dilations: Memory, translations: Memory) -> None:
        self._wavelets = dilations, translations
        self.weights.experts[:] = self.weights.gate[:] = 0
        self.weights.hidden[:] = self._trainer.first_hidden[..., None]
        if self._keeps_basis:
            self._kernels.fill_basis(self._trainer.x, *self._wavelets, self._basis)

    def run(self, epochs: int) -> Iterator[int]:
        """Train, and yield the number of epochs done in each call of the kernel."""
        ascend, x, d = self._kernels.ascend, self._trainer.x, self._trainer.d
        while epochs > 0:
            if self._keeps_basis:
                count = min(epochs, self._epochs_per_call)
                ascend(x, d, self._basis, self.weights, self._rates, count)
            else:
                count = 1
                for block in self._blocks():
                    ascend(*block, self.weights, self._rates, count)
            epochs -= count
            yield count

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
