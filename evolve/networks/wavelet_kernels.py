"""The modular wavelet network on lanes. Equation numbers are those of Choi et al.

The gate's weights are held multiplied by log2(e) / T, so that eq. 1 takes plain powers of two.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from evolve.networks.compiler import inline, kernel
from evolve.networks.lane_math import LOG2_E, dot, exp2, exponentiate, tanh
from evolve.networks.lanes import (
    LaneArray,
    Lanes,
    Memory,
    Patterns,
    reload_memory,
    scratch,
    splat,
    view,
)


class Shape(NamedTuple):
    modules: int
    units: int
    targets: int
    gate_hidden: int  # 0 for a linear gate

    @property
    def gate_inputs(self) -> int:
        return self.gate_hidden or 1


class Weights(NamedTuple):
    experts: Memory  # modules, targets, units
    gate: Memory  # modules, gate inputs and then the bias
    hidden: Memory  # gate_hidden, the weight and then the bias


class Rates(NamedTuple):
    experts: np.float32  # eta / sigma^2
    gate: np.float32  # eta log2(e) / T^2
    hidden: np.float32  # eta / log2(e)
    misfit: np.float32  # log2(e) / (2 sigma^2)


class Kernels(NamedTuple):
    fill_basis: Callable[[Patterns, Memory, Memory, Memory], None]
    ascend: Callable[[Patterns, Patterns, Memory, Weights, Rates, int], None]
    squared_errors: Callable[[Patterns, Patterns, Memory, Weights, Memory], None]


@inline
def _gate_logits(x: Lanes, v: LaneArray, u: LaneArray, z: LaneArray, s: LaneArray) -> None:
    """Fill z with what the gate sees (x, or its hidden layer u), and s with its logits."""
    z[0] = x
    for j in range(len(u)):
        z[j] = tanh(u[j, 0] * x + u[j, 1])
    for i in range(len(s)):
        s[i] = dot(v[i, len(z)], z, v[i])


@cache
def compile_kernels(shape: Shape) -> Kernels:
    modules, units, targets, gate_hidden = shape
    gate_inputs, outputs = shape.gate_inputs, modules * targets

    @kernel
    def fill_basis(x: Patterns, dilations: Memory, translations: Memory, basis: Memory) -> None:
        a, t = view(dilations, (modules * units,)), view(translations, (modules * units,))
        psi = view(basis, (len(x), modules * units))
        for n in range(len(x)):
            for k in range(modules * units):
                z = a[k] * x[n] - t[k]
                psi[n, k] = z * exp2(-0.5 * LOG2_E * z * z)

    @kernel
    def ascend(
        x: Patterns, d: Patterns, basis: Memory, weights: Weights, rates: Rates, epochs: int
    ) -> None:
        """Per-pattern gradient ascent on the log-likelihood, eq. 3."""
        psi = view(basis, (len(x), modules, units))
        w = view(weights.experts, (modules, targets, units))
        v = view(weights.gate, (modules, gate_inputs + 1))
        u = view(weights.hidden, (gate_hidden, 2))
        z, errors = scratch(gate_inputs), view(scratch(outputs), (modules, targets))
        g, h = scratch(modules), scratch(modules)
        for _ in range(epochs):
            for n in range(len(x)):
                xn = splat(x[n])
                _gate_logits(xn, v, u, z, g)
                for i in range(modules):
                    h[i] = g[i]
                    for o in range(targets):
                        errors[i, o] = dot(splat(-d[n, o]), w[i, o], psi[n, i])  # eq. 12, less d
                        h[i] -= rates.misfit * errors[i, o] * errors[i, o]
                reload_memory()
                per_h = 1.0 / exponentiate(h)  # h * per_h is the posterior
                per_g = 1.0 / exponentiate(g)  # g * per_g is the gate, eq. 1

                for i in range(modules):
                    for o in range(targets):
                        step = errors[i, o] * h[i] * (rates.experts * per_h)
                        for k in range(units):
                            w[i, o, k] -= step * psi[n, i, k]

                for i in range(modules):
                    h[i] = h[i] * per_h - g[i] * per_g  # now the slope of ln L in logit i
                for j in range(gate_hidden):
                    slope = splat(0.0)
                    for i in range(modules):
                        slope += h[i] * v[i, j]
                    step = rates.hidden * slope * (1.0 - z[j] * z[j])
                    u[j, 0] += step * xn
                    u[j, 1] += step
                for i in range(modules):
                    for j in range(gate_inputs):
                        v[i, j] += h[i] * (rates.gate * z[j])
                    v[i, gate_inputs] += h[i] * rates.gate

    @kernel
    def squared_errors(
        x: Patterns, d: Patterns, basis: Memory, weights: Weights, totals: Memory
    ) -> None:
        """Add the squared error of each target to `totals`."""
        psi = view(basis, (len(x), modules, units))
        w = view(weights.experts, (modules, targets, units))
        v = view(weights.gate, (modules, gate_inputs + 1))
        u = view(weights.hidden, (gate_hidden, 2))
        total = view(totals, (targets,))
        z, g = scratch(gate_inputs), scratch(modules)
        for n in range(len(x)):
            _gate_logits(splat(x[n]), v, u, z, g)
            per_g = 1.0 / exponentiate(g)
            for o in range(targets):
                error = splat(0.0)
                for i in range(modules):  # eq. 2
                    error += g[i] * per_g * dot(splat(-d[n, o]), w[i, o], psi[n, i])
                total[o] += error * error

    return Kernels(fill_basis, ascend, squared_errors)
