"""A trained modular wavelet network. Equation numbers are those of Choi et al."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from evolve.arrays import Floats

# Past these, a wavelet or a gate is 1e-13. Going further would only make slow denormal numbers.
FURTHEST_Z, LOWEST_LOGIT = 8.0, -30.0
NO_LIMIT = 1e30  # JSON has no infinity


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

    kind: ClassVar[str] = "wavelet"

    dilations: Floats  # modules, units, inputs
    translations: Floats  # modules, units
    weights: Floats  # modules, units, targets
    gate: tuple[Floats, ...]  # tanh layers, if any, then the logits' layer; each outputs, inputs+1
    affine: Floats | None = None  # modules, targets, inputs + 1
    limits: Floats | None = None  # the lowest and the highest output for each target

    def __post_init__(self) -> None:
        if self.weights.ndim < 3 and self.affine is not None:  # JSON's [[]] has lost an axis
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
        z = apply(self.dilations, x, -self.translations)
        z.clip(-FURTHEST_Z, FURTHEST_Z, out=z)
        bells = np.exp(-0.5 * z * z)
        experts = self.weights.mT @ (z * bells)  # eq. 12
        if self.affine is not None:
            experts += apply(self.affine[..., :-1], x, self.affine[..., -1])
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
            x = np.tanh(apply(layer[:, :-1], x, layer[:, -1]))
        logits = apply(self.gate[-1][:, :-1], x, self.gate[-1][:, -1])
        shares = np.exp(np.maximum(logits - logits.max(axis=0), LOWEST_LOGIT))
        return shares / shares.sum(axis=0)


def no_limits(targets: int) -> Floats:
    return np.full((2, targets), NO_LIMIT) * [[-1], [1]]


def apply(slopes: Floats, x: Floats, biases: Floats) -> Floats:
    """slopes @ x + biases, as one product whatever axes the slopes have in front."""
    flat = np.dot(slopes.reshape(biases.size, len(x)), x)
    flat += biases.reshape(-1, 1)
    return flat.reshape(*biases.shape, x.shape[1])
