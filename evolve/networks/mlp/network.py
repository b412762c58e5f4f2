"""A trained multilayer perceptron, in float64."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from evolve.arrays import Floats
from evolve.networks import SavedFloats

Activation = Literal["sigmoid", "tanh"]


@dataclass(frozen=True)
class Mlp:
    kind: Literal["mlp"] = field(default="mlp", kw_only=True)
    activation: Activation
    hidden: tuple[SavedFloats, ...]  # each outputs, inputs + 1, with the bias last
    output: SavedFloats  # targets, inputs: linear, with no bias

    @property
    def parameters(self) -> int:
        return sum(layer.size for layer in (*self.hidden, self.output))

    def predict(self, x: Floats) -> Floats:
        activate: Callable[[Floats], Floats] = np.tanh if self.activation == "tanh" else _sigmoid
        for layer in self.hidden:
            x = activate(x @ layer[:, :-1].T + layer[:, -1])
        return x @ self.output.T


def _sigmoid(x: Floats) -> Floats:
    return 1 / (1 + np.exp(-x))
