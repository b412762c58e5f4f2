"""A modular wavelet network, its parameters as one vector, and the derivatives of its outputs.

Equation numbers are those of Choi et al.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.networks import SavedFloats

# Past these, a wavelet or a gate is 1e-13. Going further would only make slow denormal numbers.
FURTHEST_Z, LOWEST_LOGIT = 8.0, -30.0
NO_LIMIT = 1e30  # JSON has no infinity

TINY = 1e-12  # added to each derivative, so that products of two are never denormal numbers


class Trace(NamedTuple):
    """What a network computes for some rows, which are on the last axis."""

    z: Floats  # modules, units, rows
    bells: Floats  # exp(-z^2 / 2), so that the wavelets are z * bells
    experts: Floats  # modules, targets, rows
    gates: Floats  # modules, rows
    outputs: Floats  # targets, rows


@dataclass(frozen=True)
class WaveletNetwork:
    """Experts that are sums of wavelets, blended by a softmax gate. Biases come last in a row."""

    kind: Literal["wavelet"] = field(default="wavelet", kw_only=True)
    dilations: SavedFloats  # modules, units, inputs
    translations: SavedFloats  # modules, units
    weights: SavedFloats  # modules, units, targets
    gate: tuple[SavedFloats, ...]  # any tanh layers, then the logits; each outputs, inputs + 1
    affine: SavedFloats | None = None  # modules, targets, inputs + 1
    limits: SavedFloats | None = None  # the lowest and the highest output for each target

    def __post_init__(self) -> None:
        # With no wavelets, these arrays are saved as empty lists, which lose their last axis.
        if self.weights.ndim < 3 and self.affine is not None:
            modules, targets, terms = self.affine.shape
            object.__setattr__(self, "dilations", self.dilations.reshape(modules, 0, terms - 1))
            object.__setattr__(self, "weights", self.weights.reshape(modules, 0, targets))

    @property
    def parameters(self) -> int:
        arrays = (self.dilations, self.translations, self.weights, *self.gate, self.affine)
        return sum(array.size for array in arrays if array is not None)

    def predict(self, x: Floats) -> Floats:
        return self.trace(x.T).outputs.T

    def trace(self, x: Floats) -> Trace:
        """`x` has a row for each input."""
        z = affine_map(self.dilations, x, -self.translations)
        z.clip(-FURTHEST_Z, FURTHEST_Z, out=z)
        bells = np.exp(-0.5 * z * z)
        experts = self.weights.mT @ (z * bells)  # eq. 12
        if self.affine is not None:
            experts += affine_map(self.affine[..., :-1], x, self.affine[..., -1])
        gates = self._gates(x)
        outputs = (gates[:, None] * experts).sum(axis=0)  # eq. 2
        if self.limits is not None:
            outputs.clip(*self.limits[..., None], out=outputs)
        return Trace(z, bells, experts, gates, outputs)

    def _gates(self, x: Floats) -> Floats:
        """Eq. 1. A single module needs no layers."""
        if not self.gate:
            return np.ones((1, x.shape[1]), x.dtype)
        for layer in self.gate[:-1]:
            x = np.tanh(affine_map(layer[:, :-1], x, layer[:, -1]))
        logits = affine_map(self.gate[-1][:, :-1], x, self.gate[-1][:, -1])
        shares = np.exp(np.maximum(logits - logits.max(axis=0), LOWEST_LOGIT))
        return shares / shares.sum(axis=0)


def no_limits(targets: int) -> Floats:
    return np.full((2, targets), NO_LIMIT) * [[-1], [1]]


def affine_map(slopes: Floats, x: Floats, biases: Floats) -> Floats:
    """slopes @ x + biases, as one product whatever axes the slopes have in front."""
    flat = np.dot(slopes.reshape(biases.size, len(x)), x)
    flat += biases.reshape(-1, 1)
    return flat.reshape(*biases.shape, x.shape[1])


class Parts(NamedTuple):
    """Views of an array whose first axis runs over the parameters."""

    dilations: Floats
    translations: Floats
    weights: Floats
    gate: Floats  # with no rows if there is one module
    affine: Floats


@dataclass(frozen=True)
class Structure:
    """A network's sizes, which say where each of its parameters lies in a flat vector."""

    modules: int
    units: int
    inputs: int
    targets: int
    limits: Floats | None = None

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        m, u, i, o = self.modules, self.units, self.inputs, self.targets
        return [(m, u, i), (m, u), (m, u, o), (m if m > 1 else 0, i + 1), (m, o, i + 1)]

    @cached_property
    def _bounds(self) -> list[int]:
        return list(accumulate(map(math.prod, self._shapes), initial=0))

    @property
    def parameters(self) -> int:
        return self._bounds[-1]

    def parts(self, array: Floats) -> Parts:
        pieces = zip(pairwise(self._bounds), self._shapes, strict=True)
        return Parts(*(array[a:b].reshape(shape + array.shape[1:]) for (a, b), shape in pieces))

    def network(self, vector: Floats) -> WaveletNetwork:
        a, t, w, gate, affine = self.parts(vector)
        return WaveletNetwork(a, t, w, (gate,) if len(gate) else (), affine, self.limits)


class Derivatives:
    """Of a network's outputs at some rows. The last two axes are the targets and the rows."""

    def __init__(self, network: WaveletNetwork, x: Floats, trace: Trace) -> None:
        self._network, self._x, self._trace = network, x, trace
        z, bells, experts, gates, outputs = trace
        self._gated = bells * gates[:, None]
        self._by_z = ((1 - z * z) * self._gated)[:, :, None] * network.weights[..., None] + TINY
        self._by_logit = gates[:, None] * (experts - outputs) + TINY

    def _within_limits(self, derivatives: Floats) -> Floats:
        """Nothing moves an output that is at a limit."""
        if (limits := self._network.limits) is not None:
            outputs = self._trace.outputs
            low, high = limits[..., None].astype(outputs.dtype)
            derivatives[..., (outputs <= low) | (outputs >= high)] = 0
        return derivatives

    def by_parameter(self, structure: Structure) -> Floats:
        x, gates = self._x, self._trace.gates
        jacobian = np.empty((structure.parameters, *self._trace.outputs.shape), x.dtype)
        by = structure.parts(jacobian)
        np.multiply(self._by_z[:, :, None], x[:, None], out=by.dilations)
        np.negative(self._by_z, out=by.translations)
        if len(by.gate):
            np.multiply(self._by_logit[:, None], x[:, None], out=by.gate[:, :-1])
            by.gate[:, -1] = self._by_logit
        if structure.targets > 1:  # a target's own weights move no other
            by.weights[:] = by.affine[:] = 0
        for o in range(structure.targets):
            np.add(self._trace.z * self._gated, TINY, out=by.weights[:, :, o, o])
            np.multiply(gates[:, None], x, out=by.affine[:, o, :-1, o])
            by.affine[:, o, -1, o] = gates
        return self._within_limits(jacobian)

    def by_input(self) -> Floats:
        network = self._network
        assert network.affine is not None
        slopes = np.tensordot(network.dilations, self._by_z, ([0, 1], [0, 1]))
        slopes += network.affine[..., :-1].T @ self._trace.gates
        for layer in network.gate:
            slopes += np.tensordot(layer[:, :-1], self._by_logit, (0, 0))
        return self._within_limits(slopes)
