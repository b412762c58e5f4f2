"""Per-pattern backpropagation in plain float64."""

import numpy as np

FUNCTIONS = {
    "sigmoid": (lambda s: 1 / (1 + np.exp(-s)), lambda a: a * (1 - a)),
    "tanh": (np.tanh, lambda a: 1 - a**2),
}


class Reference:
    """Each layer is inputs by outputs. Hidden layers have their bias as the last input."""

    def __init__(self, layers, activation):
        self.layers = [layer.copy() for layer in layers]
        self.velocities = [np.zeros_like(layer) for layer in layers]
        self.function, self.slope = FUNCTIONS[activation]

    def forward(self, x):
        seen = []
        for layer in self.layers[:-1]:
            seen.append(np.append(x, 1))
            x = self.function(seen[-1] @ layer)
        return [*seen, x], x @ self.layers[-1]

    def loss(self, x, d):
        return 0.5 * ((d - self.forward(x)[1]) ** 2).sum()

    def gradients(self, x, d):
        seen, y = self.forward(x)
        delta, gradients = y - d, []
        for layer, inputs in zip(self.layers[::-1], seen[::-1], strict=True):
            gradients.insert(0, np.outer(inputs, delta))
            delta = (layer @ delta * self.slope(inputs))[: len(inputs) - (len(gradients) > 1)]
        return gradients

    def epoch(self, xs, ds, rate, momentum):
        """Returns the sum of absolute errors, and the change of the weights."""
        before, error = np.concatenate(self.layers, axis=None), 0
        for x, d in zip(xs, ds, strict=True):
            error += abs(d - self.forward(x)[1]).sum()
            for w, v, gradient in zip(
                self.layers, self.velocities, self.gradients(x, d), strict=True
            ):
                v[:] = momentum * v - rate * gradient
                w += v
        return error, np.concatenate(self.layers, axis=None) - before
