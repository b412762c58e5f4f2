"""The modular wavelet network in plain float64, written straight from the paper."""

import numpy as np


def softmax(s):
    e = np.exp(s - s.max())
    return e / e.sum()


class Reference:
    def __init__(self, a, t, targets, hidden, sigma=1.0, temperature=1.0):
        self.a, self.t, self.sigma, self.temperature = a, t, sigma, temperature
        self.w = np.zeros((*a.shape, targets))
        self.u = hidden.copy()
        self.v = np.zeros((len(a), (len(hidden) or 1) + 1))

    def forward(self, x):
        z = self.a * x - self.t
        psi = z * np.exp(-(z**2) / 2)
        seen = np.append(np.tanh(self.u @ [x, 1]) if len(self.u) else x, 1)
        g = softmax(self.v @ seen / self.temperature)
        return psi, np.einsum("ik,iko->io", psi, self.w), seen, g

    def predict(self, xs):
        return np.array([g @ y for _, y, _, g in map(self.forward, xs)])

    def log_likelihood(self, x, d):
        _, y, _, g = self.forward(x)
        misfit = ((d - y) ** 2).sum(axis=1) / (2 * self.sigma**2)
        return np.log((g / self.sigma * np.exp(-misfit)).sum())

    def gradients(self, x, d):
        psi, y, seen, g = self.forward(x)
        h = softmax(np.log(g) - ((d - y) ** 2).sum(axis=1) / (2 * self.sigma**2))
        slope = (h - g) / self.temperature
        hidden_slope = (slope @ self.v[:, :-1] * (1 - seen[:-1] ** 2))[: len(self.u)]
        return (
            np.einsum("i,io,ik->iko", h, d - y, psi) / self.sigma**2,
            np.outer(slope, seen),
            np.outer(hidden_slope, [x, 1]),
        )

    def train(self, xs, ds, epochs, eta):
        for _ in range(epochs):
            for x, d in zip(xs, ds, strict=True):
                steps = zip((self.w, self.v, self.u), self.gradients(x, d), strict=True)
                for weights, gradient in steps:
                    weights += eta * gradient
        return self
