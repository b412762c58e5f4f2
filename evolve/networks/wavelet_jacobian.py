"""A wavelet network's parameters as one vector, and the derivatives of its outputs."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.networks.wavelet import Trace, WaveletNetwork

TINY = 1e-12  # added to each derivative, so that products of two are never denormal numbers


class Parts(NamedTuple):
    """Views of an array whose first axis runs over the parameters."""

    dilations: Floats
    translations: Floats
    weights: Floats
    gate: Floats  # with no rows if there is one module
    affine: Floats


@dataclass(frozen=True)
class Structure:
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
