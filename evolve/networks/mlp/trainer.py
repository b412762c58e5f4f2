"""Per-pattern backpropagation of MLPs of one shape, one in each lane.

Each has its own first weights and its own schedule. Equation numbers are those of Kim, Oh and Suh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.networks import Patterns
from evolve.networks.compiler import inline, kernel
from evolve.networks.lanes import (
    BLOCK_ROWS,
    CALL_SIZE,
    LANES,
    LOG2_E,
    LOWEST_POWER,
    LaneArray,
    Lanes,
    Memory,
    allocate,
    exp2,
    maximum,
    minimum,
    splat,
    spread,
    view,
)
from evolve.networks.mlp.network import Activation, Mlp
from evolve.networks.mlp.schedules import HSIN, advance, cosine_rate, dynamic_step, start

for _function in (advance, cosine_rate, dynamic_step):
    register_jitable(error_model="numpy")(_function)


class Shape(NamedTuple):
    """Layer l's weights are `fan_ins[l]` rows of `widths[l + 1]`, from `starts[l]` on."""

    widths: tuple[int, ...]  # the inputs, each hidden layer, the targets
    fan_ins: tuple[int, ...]  # with the bias, which the output layer lacks
    starts: tuple[int, ...]
    shift: int  # 0 for the sigmoid, and 1 for tanh, which is 2 sigmoid(2x) - 1
    has_momentum: bool


class NetworkMemory(NamedTuple):
    weights: Memory
    signals: Memory  # by layer: its outputs, and then a 1 for the next layer's bias
    deltas: Memory


class OptimizerMemory(NamedTuple):
    schedules: NDArray[Any]  # one for each lane
    draws: NDArray[np.float64]  # xi, by start and epoch
    starts: NDArray[np.int64]  # each lane's row of `draws`
    velocities: Memory
    past: Memory  # the weights after the last epoch, and their change during it
    sums: Memory  # passed between the vector code and each lane's schedule; rows as named below
    trace: NDArray[np.float32]  # if not empty: by epoch, each lane's error and rate


RATE, MOMENTUM, ERROR, COSINE_DOT, NEW_SQUARE, OLD_SQUARE = range(6)


class Kernels(NamedTuple):
    train: Callable[[Patterns, Patterns, NetworkMemory, OptimizerMemory, int, int], None]
    errors: Callable[[Patterns, Patterns, NetworkMemory, Memory, Memory], None]


@inline
def _layer(memory: Memory, shape: Shape, layer: int) -> LaneArray:
    return view(memory[shape.starts[layer] :], (shape.fan_ins[layer], shape.widths[layer + 1]))


@inline
def _weigh(w: LaneArray, below: LaneArray, above: LaneArray) -> None:
    fan_in, width = w.shape
    for j in range(0, width - 3, 4):  # four sums at once, since each waits for its last term
        s0 = s1 = s2 = s3 = splat(0.0)
        for i in range(fan_in):
            s0 += w[i, j] * below[i]
            s1 += w[i, j + 1] * below[i]
            s2 += w[i, j + 2] * below[i]
            s3 += w[i, j + 3] * below[i]
        above[j], above[j + 1], above[j + 2], above[j + 3] = s0, s1, s2, s3
    for j in range(width // 4 * 4, width):
        total = splat(0.0)
        for i in range(fan_in):
            total += w[i, j] * below[i]
        above[j] = total


@inline
def _hidden_layer(w: LaneArray, below: LaneArray, above: LaneArray, shift: int) -> None:
    _weigh(w, below, above)
    for j in range(w.shape[1]):
        power = minimum(-LOWEST_POWER, -LOG2_E * (1 + shift) * above[j])
        above[j] = (1.0 + shift) / (1.0 + exp2(power)) - shift


@inline
def _forward(x: Patterns, weights: Memory, shape: Shape, a: LaneArray) -> None:
    # The first and the last layer stand outside the loop so that their sizes are constants.
    top = len(shape.fan_ins) - 1
    for i in range(shape.widths[0]):
        a[0, i] = splat(x[i])
    _hidden_layer(_layer(weights, shape, 0), a[0], a[1], shape.shift)
    for layer in range(1, top):
        _hidden_layer(_layer(weights, shape, layer), a[layer], a[layer + 1], shape.shift)
    _weigh(_layer(weights, shape, top), a[top], a[top + 1])


@inline
def _backward(
    memory: tuple[Memory, Memory],
    shape: Shape,
    layer: int,
    units: tuple[LaneArray, LaneArray],
    rates: tuple[Lanes, Lanes],
) -> None:
    """One pass sends the error down a layer and moves its weights."""
    w, velocity = _layer(memory[0], shape, layer), _layer(memory[1], shape, layer)
    (a, delta), (rate, momentum) = units, rates
    for i in range(len(w)):
        step, back_error = rate * a[layer, i], splat(0.0)
        for j in range(w.shape[1]):
            back_error += w[i, j] * delta[layer + 1, j]
            if shape.has_momentum:
                velocity[i, j] = momentum * velocity[i, j] + step * delta[layer + 1, j]
                w[i, j] += velocity[i, j]
            else:
                w[i, j] += step * delta[layer + 1, j]
        if layer:
            delta[layer, i] = back_error * (a[layer, i] + shape.shift) * (1.0 - a[layer, i])


@inline
def _abs(x: Lanes) -> Lanes:
    return maximum(0.0 - x, x)


@inline
def _measure_turn(net: NetworkMemory, optimizer: OptimizerMemory, sums: LaneArray) -> None:
    """The sums behind the cosine between this epoch's change of the weights and the last one's."""
    count = len(net.weights)
    w, past = view(net.weights, (count,)), view(optimizer.past, (count, 2))
    together = new_square = splat(0.0)
    for k in range(count):
        change = w[k] - past[k, 0]
        together += change * past[k, 1]
        new_square += change * change
        past[k, 0], past[k, 1] = w[k], change
    sums[OLD_SQUARE] = sums[NEW_SQUARE]
    sums[COSINE_DOT], sums[NEW_SQUARE] = together, new_square


@inline
def _set_rates(optimizer: OptimizerMemory, done: int) -> None:
    sums, epochs = optimizer.sums, optimizer.draws.shape[1]
    for lane in range(LANES):
        schedule, error = optimizer.schedules[lane], np.float64(sums[ERROR, lane])
        if len(optimizer.trace):
            optimizer.trace[done - 1, 0, lane] = error
            optimizer.trace[done - 1, 1, lane] = schedule["eta"]
        lengths = np.sqrt(np.float64(sums[NEW_SQUARE, lane]) * sums[OLD_SQUARE, lane])
        xi = optimizer.draws[optimizer.starts[lane], done - 1]
        advance(schedule, error, sums[COSINE_DOT, lane] / lengths, xi, done, epochs)
        sums[RATE, lane] = schedule["eta"]


@cache
def compile_kernels(shape: Shape) -> Kernels:
    top, targets = len(shape.fan_ins) - 1, shape.widths[-1]
    room = top + 2, max(shape.widths) + 1

    @kernel
    def train(
        x: Patterns,
        d: Patterns,
        net: NetworkMemory,
        optimizer: OptimizerMemory,
        first: int,
        end: int,
    ) -> None:
        """Train from epoch `first` up to `end`."""
        a, delta = view(net.signals, room), view(net.deltas, room)
        memory = net.weights, optimizer.velocities
        sums = view(optimizer.sums, (len(optimizer.sums),))
        needs_cosine = False
        for lane in range(LANES):
            needs_cosine |= optimizer.schedules[lane]["kind"] == HSIN
        for epoch in range(first, end):
            rates, error = (sums[RATE], sums[MOMENTUM]), splat(0.0)
            for n in range(len(x)):
                _forward(x[n], net.weights, shape, a)
                for o in range(targets):
                    delta[top + 1, o] = d[n, o] - a[top + 1, o]  # eq. 2
                    error += _abs(delta[top + 1, o])  # eq. 3
                _backward(memory, shape, top, (a, delta), rates)
                for layer in range(top - 1, 0, -1):
                    _backward(memory, shape, layer, (a, delta), rates)
                _backward(memory, shape, 0, (a, delta), rates)
            sums[ERROR] = error
            if needs_cosine:
                _measure_turn(net, optimizer, sums)
            _set_rates(optimizer, epoch + 1)

    @kernel
    def errors(
        x: Patterns, d: Patterns, net: NetworkMemory, squares: Memory, largest: Memory
    ) -> None:
        """Add each target's squared errors to `squares`, and keep the largest error of all."""
        a, square, most = view(net.signals, room), view(squares, (targets,)), view(largest, (1,))
        for n in range(len(x)):
            _forward(x[n], net.weights, shape, a)
            for o in range(targets):
                error = d[n, o] - a[top + 1, o]
                square[o] += error * error
                most[0] = maximum(most[0], _abs(error))

    return Kernels(train, errors)


class Starts(NamedTuple):
    """The random numbers that trainings start from, with a row for each training."""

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
        self,
        schedules: NDArray[Any],
        starts: Starts,
        chosen: NDArray[np.int64],
        trace: bool = False,
    ) -> "TrainedMlps":
        """Train up to `LANES` networks, each under its schedule and from its chosen start."""
        count, epochs = len(schedules), starts.draws.shape[1]
        schedules, chosen = np.resize(schedules, LANES), np.resize(chosen, LANES)
        weights = spread(starts.weights[chosen])[0]
        signals = allocate(len(self.widths), self.widths.max() + 1)
        signals[np.arange(len(self.widths)), self.widths] = 1
        network = NetworkMemory(weights, signals, allocate(*signals.shape[:2]))
        traces = np.zeros((epochs if trace else 0, 2, LANES), np.float32)
        trained = TrainedMlps(self, network, count, traces)
        for schedule, largest in zip(schedules, trained.measure(self.x, self.d)[1], strict=True):
            start(schedule, largest, epochs)
        past, sums = allocate(len(weights), 2), allocate(6)
        past[:, 0], sums[RATE], sums[MOMENTUM] = weights, schedules["eta"], schedules["momentum"]
        draws = starts.draws.view()
        draws.flags.writeable = False  # as Ray delivers it, so that one kernel serves both
        optimizer = OptimizerMemory(
            schedules, draws, chosen, allocate(len(weights)), past, sums, traces
        )
        epochs_per_call = max(1, 4 * CALL_SIZE // (len(self.x) * len(weights)))
        train = self.kernels.train
        for first in range(0, epochs, epochs_per_call):
            train(self.x, self.d, network, optimizer, first, min(first + epochs_per_call, epochs))
            if not np.isfinite(weights).all(axis=0).any():
                break  # every lane has diverged
        return trained


@dataclass(frozen=True)
class TrainedMlps:
    trainer: MlpTrainer
    lanes: NetworkMemory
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
        weights = self.lanes.weights[:, index].astype(np.float64)
        flat = np.split(weights, self.trainer.layer_sizes.cumsum()[:-1])
        layers = [w.reshape(n, -1).T for w, n in zip(flat, self.trainer.fan_ins, strict=True)]
        return Mlp(self.trainer.activation, tuple(layers[:-1]), layers[-1])
