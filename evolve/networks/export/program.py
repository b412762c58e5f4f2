"""Any model as a few operations on vectors, which each format spells in its own way."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

import numpy as np

from evolve.arrays import Floats
from evolve.networks.mlp.network import Mlp
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble, Feature
from evolve.networks.wavelet.network import WaveletNetwork

Vector = TypeVar("Vector")
Function = Literal["wavelet", "tanh", "sigmoid", "softmax"]


class Operations(Protocol[Vector]):
    def read(self, features: Sequence[Feature], member: int) -> Vector:
        """From the scaled columns."""

    def dense(self, layer: Floats, parts: Sequence[Vector]) -> Vector:
        """The layer, whose biases come last in each row, times the parts end to end."""

    def apply(self, function: Function, x: Vector) -> Vector: ...

    def mix(self, gates: Vector, experts: Sequence[Vector]) -> Vector: ...

    def limit(self, x: Vector, limits: Floats) -> Vector: ...

    def trimmed_mean(self, members: Sequence[Vector], trimmed: int) -> Vector:
        """The mean, without the `trimmed` lowest and highest."""


def express(model: Model, operations: Operations[Vector]) -> Vector:
    """The scaled outputs."""
    network = model.network
    if isinstance(network, Mlp):
        return _mlp(network, operations.read(model.features, 0), operations)
    outputs = [
        _wavelet(member.network, operations.read(member.features, number), operations)
        for number, member in enumerate(model.members)
    ]
    return operations.trimmed_mean(outputs, Ensemble(model.members).trimmed)


def column_scaling(model: Model) -> tuple[Floats, Floats]:
    """The offset and the scale of each of the model's columns."""
    parts = [model.inputs, model.targets] if model.memory else [model.inputs]
    return np.hstack([part.offset for part in parts]), np.hstack([part.scale for part in parts])


def _mlp(network: Mlp, x: Vector, operations: Operations[Vector]) -> Vector:
    for layer in network.hidden:
        x = operations.apply(network.activation, operations.dense(layer, [x]))
    return operations.dense(np.pad(network.output, [(0, 0), (0, 1)]), [x])


def _wavelet(network: WaveletNetwork, x: Vector, operations: Operations[Vector]) -> Vector:
    experts = []
    for i, weights in enumerate(network.weights):
        parts = []
        if len(weights):
            z = operations.dense(np.c_[network.dilations[i], -network.translations[i]], [x])
            parts.append(operations.apply("wavelet", z))
        if network.affine is None:
            experts.append(operations.dense(np.pad(weights.T, [(0, 0), (0, 1)]), parts))
        else:
            experts.append(operations.dense(np.c_[weights.T, network.affine[i]], [*parts, x]))
    output = experts[0]
    if network.gate:
        for layer in network.gate[:-1]:
            x = operations.apply("tanh", operations.dense(layer, [x]))
        gates = operations.apply("softmax", operations.dense(network.gate[-1], [x]))
        output = operations.mix(gates, experts)
    return output if network.limits is None else operations.limit(output, network.limits)
