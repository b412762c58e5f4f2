"""A trained modular wavelet network, in float64."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class WaveletNetwork:
    """Experts that are sums of wavelets, blended by a softmax gate. Biases come last in a row."""

    kind: ClassVar[str] = "wavelet"

    dilations: Floats  # modules, units, inputs
    translations: Floats  # modules, units
    weights: Floats  # modules, units, targets
    gate: tuple[Floats, ...]  # tanh layers, if any, then the logits' layer; each outputs, inputs+1

    @property
    def parameters(self) -> int:
        arrays = (self.dilations, self.translations, self.weights, *self.gate)
        return sum(array.size for array in arrays)

    def gates(self, x: Floats) -> Floats:
        """Each module's share of each row, eq. 1, with the modules on the first axis."""
        signal = x.T
        for layer in self.gate[:-1]:
            signal = np.tanh(layer[:, :-1] @ signal + layer[:, -1:])
        logits = self.gate[-1][:, :-1] @ signal + self.gate[-1][:, -1:]
        shares = np.exp(logits - logits.max(axis=0))
        return shares / shares.sum(axis=0)

    def predict(self, x: Floats) -> Floats:
        z = self.dilations @ x.T - self.translations[..., None]
        experts = self.weights.mT @ (z * np.exp(-0.5 * z * z))  # eq. 12
        return (self.gates(x)[:, None] * experts).sum(axis=0).T  # eq. 2
