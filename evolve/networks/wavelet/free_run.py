"""Running networks on their own earlier outputs, which takes a compiled loop over the rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.networks.compiler import inline, kernel
from evolve.networks.wavelet.ensemble import Ensemble, Feature, fill_gaps, read_features
from evolve.networks.wavelet.network import FURTHEST_Z, WaveletNetwork, no_limits


class Feedback(NamedTuple):
    """The features that read a target, and where they get its prediction, not its measurement."""

    places: Indices  # among all the features
    targets: Indices
    lags: Indices
    is_free: Flags  # by row and feature: whether it gets the prediction

    @classmethod
    def of(cls, features: Sequence[Feature], inputs: int, is_gap: Flags, ages: Indices) -> Self:
        """`ages` says how many rows of its free run precede each row. Gaps are always predicted."""
        fed = [(i, f.column - inputs, f.lag) for i, f in enumerate(features) if f.column >= inputs]
        places, targets, lags = np.array(fed).T.copy()
        rows = np.arange(len(ages))[:, None]
        reads_gap = is_gap[np.maximum(rows - lags, 0), targets]
        return cls(places, targets, lags, (lags <= rows) & ((lags <= ages[:, None]) | reads_gap))


class _Weights(NamedTuple):
    """A network in the order that the kernel reads it. A bias follows the features."""

    wavelets: Floats  # features + 1, all modules' units; the bias is minus the translation
    weights: Floats  # modules, targets, units
    gate: Floats  # modules, features + 1
    affine: Floats  # modules, targets, features + 1
    limits: Floats

    @classmethod
    def of(cls, network: WaveletNetwork) -> Self:
        assert network.affine is not None
        planes = np.concatenate([network.dilations, -network.translations[..., None]], axis=-1)
        gate = network.gate[0] if network.gate else np.zeros_like(network.affine[:, 0])
        parts = planes.reshape(-1, gate.shape[1]).T, network.weights.mT, gate, network.affine
        targets = network.affine.shape[1]
        limits = no_limits(targets) if network.limits is None else network.limits
        return cls(*(np.array(part, np.float64, order="C") for part in (*parts, limits)))


def run_series(ensemble: Ensemble, x: Floats, d: Floats, ages: Indices) -> Floats:
    """Each row's prediction. Where a target is missing, each member reads its own prediction."""
    rows, runs = fill_gaps(np.hstack([x, d])), []
    for member in ensemble.members:
        feedback = Feedback.of(member.features, x.shape[1], np.isnan(d), ages)
        features = read_features(member.features, rows).T.copy()
        runs.append(run_free(member.network, features, feedback))
    return ensemble.trimmed_mean(runs)


def run_free(network: WaveletNetwork, x: Floats, feedback: Feedback) -> Floats:
    """`x` is by row and feature. The predictions that are fed back are written into it."""
    modules, units, targets = network.weights.shape
    outputs = np.zeros((len(x), targets))
    _run(x, feedback, _Weights.of(network), outputs, np.empty(modules * units), np.empty(modules))
    return outputs


@inline
def _plane(slopes: Floats, x: Floats) -> float:
    total = slopes[-1]
    for f in range(len(x)):
        total += slopes[f] * x[f]
    return total


@kernel
def _run(x: Floats, fed: Feedback, net: _Weights, y: Floats, psi: Floats, shares: Floats) -> None:
    modules, targets, units = net.weights.shape
    for n in range(len(x)):
        for j in range(len(fed.places)):
            if fed.is_free[n, j]:
                x[n, fed.places[j]] = y[n - fed.lags[j], fed.targets[j]]
        for k in range(len(psi)):
            psi[k] = net.wavelets[-1, k]
        for f in range(x.shape[1]):
            for k in range(len(psi)):
                psi[k] += net.wavelets[f, k] * x[n, f]
        for k in range(len(psi)):
            z = min(max(psi[k], -FURTHEST_Z), FURTHEST_Z)
            psi[k] = z * math.exp(-0.5 * z * z)
        top, total = -math.inf, 0.0
        for i in range(modules):
            shares[i] = _plane(net.gate[i], x[n])
            top = max(top, shares[i])
        for i in range(modules):
            shares[i] = math.exp(shares[i] - top)
            total += shares[i]
        for o in range(targets):
            output = 0.0
            for i in range(modules):
                expert = _plane(net.affine[i, o], x[n])
                for k in range(units):
                    expert += net.weights[i, o, k] * psi[i * units + k]
                output += shares[i] / total * expert
            y[n, o] = min(max(output, net.limits[0, o]), net.limits[1, o])


@kernel
def carry_forward(jacobian: Floats, slopes: Floats, fed: Feedback) -> None:
    """In place: add to each row's Jacobian what reaches it through the outputs fed back.

    `jacobian` is by row, target and parameter, and `slopes` by row, target and feature fed back.
    """
    rows, targets, parameters = jacobian.shape
    for n in range(rows):
        for j in range(len(fed.places)):
            if fed.is_free[n, j]:
                earlier = jacobian[n - fed.lags[j], fed.targets[j]]
                for o in range(targets):
                    now, slope = jacobian[n, o], slopes[n, o, j]
                    for p in range(parameters):
                        now[p] += slope * earlier[p]
