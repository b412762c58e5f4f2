"""Any model as a few operations on vectors, which each format spells in its own way."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from evolve.arrays import Floats
from evolve.networks.intervals import DOUBT, Intervals
from evolve.networks.mlp.network import Mlp
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Ensemble, Feature, Member
from evolve.networks.wavelet.network import NO_LIMIT, WaveletNetwork

Vector = TypeVar("Vector")
Function = Literal["wavelet", "tanh", "sigmoid", "softmax", "square", "exp", "abs", "sqrt"]


class Options(NamedTuple):
    name: str
    precision: Literal["float64", "float32"] = "float64"
    level: float | None = None  # of an interval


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

    def least(self, x: Vector) -> Vector:
        """Its lowest element."""

    def grown(self, x: Vector, leads: Floats, growth: Floats) -> Vector:
        """Times the growth of a series' errors at the present lead."""


def express(model: Model, operations: Operations[Vector], level: float | None) -> Vector:
    """The scaled outputs. With a `level`, each is followed by its interval's two ends."""
    outputs = _outputs(model, operations)
    if level is None:
        return outputs
    return _with_ends(model.intervals_at(level), level, outputs, bool(model.memory), operations)


def output_names(model: Model, level: float | None) -> list[str]:
    endings = ("", "_low", "_high") if level else ("",)
    return [name + ending for name in model.targets.names for ending in endings]


def output_scaling(model: Model, level: float | None) -> tuple[Floats, Floats]:
    repeats = 3 if level else 1
    return model.targets.offset.repeat(repeats), model.targets.scale.repeat(repeats)


def _outputs(model: Model, operations: Operations[Vector]) -> Vector:
    network = model.network
    if isinstance(network, Mlp):
        return _mlp(network, operations.read(model.features, 0), operations)
    outputs = [
        _member(member, operations.read(member.features, number), operations)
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


def _member(member: Member, x: Vector, operations: Operations[Vector]) -> Vector:
    output, link = _wavelet(member.network, x, operations), member.link
    targets = member.network.weights.shape[2]
    layer = np.eye(targets, targets + 1)
    if link:
        output = operations.apply("square" if link.kind == "sqrt" else "exp", output)
        layer = np.c_[np.diag(link.scale), link.offset]
    if link or member.weight:
        output = operations.dense((member.weight or 1) * layer, [output])
    return output


def _with_ends(
    intervals: Intervals,
    level: float,
    outputs: Vector,
    is_series: bool,
    operations: Operations[Vector],
) -> Vector:
    """As `Intervals.around`."""
    features, (targets, _), count = (
        len(intervals.features),
        intervals.noise.shape,
        intervals.box.shape[1],
    )

    def linear(matrix: Floats, parts: Sequence[Vector], biases: Floats | float = 0.0) -> Vector:
        return operations.dense(np.c_[matrix, np.broadcast_to(biases, len(matrix))], parts)

    read = [operations.read(intervals.features, 0)] if features else []
    terms = linear(np.eye(count), [*read, outputs])
    inside = operations.limit(terms, intervals.box)
    both = [inside, operations.apply("square", inside)]
    outside = [
        operations.apply("abs", linear(np.c_[np.eye(count), -np.eye(count)], [terms, inside]))
    ]
    if features:
        centres = np.pad(intervals.centres, [(0, 0), (0, targets)])
        is_feature = np.tile(np.arange(count) < features, (len(centres), 1))
        squares = linear(np.c_[-2 * centres, is_feature], both, (centres**2).sum(axis=1))
        floor = np.array([[intervals.radius**2], [NO_LIMIT]])
        outside.append(operations.apply("sqrt", operations.limit(operations.least(squares), floor)))

    logs = operations.limit(operations.dense(intervals.noise, both), intervals.noise_limits)
    errors = operations.apply("exp", logs)
    if is_series:
        errors = operations.grown(errors, intervals.leads, intervals.growth)
    sides = np.kron(np.diag(intervals.factor(level)), [[0], [-1], [1]])
    doubts = DOUBT * sides.sum(axis=1)
    by_outside = np.outer(doubts, np.ones(count + bool(features)))
    matrix = np.c_[np.eye(targets).repeat(3, axis=0), sides, by_outside]
    ends = linear(matrix, [outputs, errors, *outside], -doubts * intervals.radius)
    is_end = np.tile([False, True, True], targets)
    return operations.limit(
        ends, np.where(is_end, intervals.bounds.repeat(3, axis=1), [[-NO_LIMIT], [NO_LIMIT]])
    )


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
