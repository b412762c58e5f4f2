"""Per-pattern backpropagation on lanes. Each lane follows its own schedule."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from evolve.networks.compiler import inline, kernel
from evolve.networks.lane_math import LOG2_E, LOWEST_POWER, exp2
from evolve.networks.lanes import (
    LANES,
    LaneArray,
    Lanes,
    Memory,
    Patterns,
    maximum,
    minimum,
    splat,
    view,
)
from evolve.networks.schedules import HSIN, advance, cosine_rate, dynamic_step

for _function in (advance, cosine_rate, dynamic_step):
    register_jitable(error_model="numpy")(_function)


class Shape(NamedTuple):
    """Layer l's weights are `fan_ins[l]` rows of `widths[l + 1]`, from `starts[l]` on."""

    widths: tuple[int, ...]  # the inputs, each hidden layer, the targets
    fan_ins: tuple[int, ...]  # with the bias, which the output layer lacks
    starts: tuple[int, ...]
    shift: int  # 0 for the sigmoid, and 1 for tanh, which is 2 sigmoid(2x) - 1
    has_momentum: bool


class Network(NamedTuple):
    weights: Memory
    signals: Memory  # by layer: its outputs, and then a 1 for the next layer's bias
    deltas: Memory


class Training(NamedTuple):
    schedules: NDArray[Any]  # one for each lane
    draws: NDArray[np.float64]  # xi, by start and epoch
    starts: NDArray[np.int64]  # each lane's row of `draws`
    velocities: Memory
    past: Memory  # the weights after the last epoch, and their change during it
    sums: Memory  # where single lanes and whole vectors meet; the rows are named below
    trace: NDArray[np.float32]  # if not empty: by epoch, each lane's error and rate


RATE, MOMENTUM, ERROR, COSINE_DOT, NEW_SQUARE, OLD_SQUARE = range(6)


class Kernels(NamedTuple):
    train: Callable[[Patterns, Patterns, Network, Training, int, int], None]
    errors: Callable[[Patterns, Patterns, Network, Memory, Memory], None]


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
        step, blame = rate * a[layer, i], splat(0.0)
        for j in range(w.shape[1]):
            blame += w[i, j] * delta[layer + 1, j]
            if shape.has_momentum:
                velocity[i, j] = momentum * velocity[i, j] + step * delta[layer + 1, j]
                w[i, j] += velocity[i, j]
            else:
                w[i, j] += step * delta[layer + 1, j]
        if layer:
            delta[layer, i] = blame * (a[layer, i] + shape.shift) * (1.0 - a[layer, i])


@inline
def _size(x: Lanes) -> Lanes:
    return maximum(0.0 - x, x)


@inline
def _measure_turn(net: Network, training: Training, sums: LaneArray) -> None:
    """The sums behind the cosine between this epoch's change of the weights and the last one's."""
    count = len(net.weights)
    w, past = view(net.weights, (count,)), view(training.past, (count, 2))
    together = new_square = splat(0.0)
    for k in range(count):
        change = w[k] - past[k, 0]
        together += change * past[k, 1]
        new_square += change * change
        past[k, 0], past[k, 1] = w[k], change
    sums[OLD_SQUARE] = sums[NEW_SQUARE]
    sums[COSINE_DOT], sums[NEW_SQUARE] = together, new_square


@inline
def _set_rates(training: Training, done: int) -> None:
    sums, epochs = training.sums, training.draws.shape[1]
    for lane in range(LANES):
        schedule, error = training.schedules[lane], np.float64(sums[ERROR, lane])
        if len(training.trace):
            training.trace[done - 1, 0, lane] = error
            training.trace[done - 1, 1, lane] = schedule["eta"]
        lengths = np.sqrt(np.float64(sums[NEW_SQUARE, lane]) * sums[OLD_SQUARE, lane])
        xi = training.draws[training.starts[lane], done - 1]
        advance(schedule, error, sums[COSINE_DOT, lane] / lengths, xi, done, epochs)
        sums[RATE, lane] = schedule["eta"]


@cache
def compile_kernels(shape: Shape) -> Kernels:
    top, targets = len(shape.fan_ins) - 1, shape.widths[-1]
    room = top + 2, max(shape.widths) + 1

    @kernel
    def train(
        x: Patterns, d: Patterns, net: Network, training: Training, first: int, end: int
    ) -> None:
        """Train from epoch `first` up to `end`."""
        a, delta = view(net.signals, room), view(net.deltas, room)
        memory, sums = (
            (net.weights, training.velocities),
            view(training.sums, (len(training.sums),)),
        )
        needs_cosine = False
        for lane in range(LANES):
            needs_cosine |= training.schedules[lane]["kind"] == HSIN
        for epoch in range(first, end):
            rates, error = (sums[RATE], sums[MOMENTUM]), splat(0.0)
            for n in range(len(x)):
                _forward(x[n], net.weights, shape, a)
                for o in range(targets):
                    delta[top + 1, o] = d[n, o] - a[top + 1, o]  # eq. 2
                    error += _size(delta[top + 1, o])  # eq. 3
                _backward(memory, shape, top, (a, delta), rates)
                for layer in range(top - 1, 0, -1):
                    _backward(memory, shape, layer, (a, delta), rates)
                _backward(memory, shape, 0, (a, delta), rates)
            sums[ERROR] = error
            if needs_cosine:
                _measure_turn(net, training, sums)
            _set_rates(training, epoch + 1)

    @kernel
    def errors(x: Patterns, d: Patterns, net: Network, squares: Memory, largest: Memory) -> None:
        """Add each target's squared errors to `squares`, and keep the largest error of all."""
        a, square, most = view(net.signals, room), view(squares, (targets,)), view(largest, (1,))
        for n in range(len(x)):
            _forward(x[n], net.weights, shape, a)
            for o in range(targets):
                error = d[n, o] - a[top + 1, o]
                square[o] += error * error
                most[0] = maximum(most[0], _size(error))

    return Kernels(train, errors)
