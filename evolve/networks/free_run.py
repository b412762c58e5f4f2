"""Running networks on their own earlier outputs, which takes a compiled loop over the rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evolve.networks.compiler import inline, kernel
from evolve.networks.ensemble import Ensemble, Tap, held, read_taps
from evolve.networks.wavelet import FURTHEST_Z, Floats


class Feedback(NamedTuple):
    """The taps that read a target, and where they get a prediction in place of a measurement."""

    places: NDArray[np.intp]  # among all the taps
    targets: NDArray[np.intp]
    lags: NDArray[np.intp]
    is_free: NDArray[np.bool_]  # rows, these taps

    @classmethod
    def of(cls, taps: Sequence[Tap], inputs: int, d: Floats, horizon: int) -> Self:
        """A run starts anew from the measured targets `d` every `horizon` rows, but for gaps."""
        fed = [(i, tap.column - inputs, tap.lag) for i, tap in enumerate(taps)]
        places, targets, lags = np.array([tap for tap in fed if tap[1] >= 0]).T.copy()
        rows = np.arange(len(d))[:, None]
        is_gap = np.isnan(d)[np.maximum(rows - lags, 0), targets]
        return cls(places, targets, lags, (lags <= rows) & ((lags <= rows % horizon) | is_gap))


class _Stack(NamedTuple):
    """All members' modules in a row, over all the taps and then a bias."""

    wavelets: Floats  # taps + 1, units: dilations and minus the translation
    weights: Floats  # targets, units
    gate: Floats  # modules, taps + 1
    affine: Floats  # modules, targets, taps + 1
    first_units: NDArray[np.intp]  # of each module, and then their number
    first_modules: NDArray[np.intp]  # of each member, likewise


def run_series(ensemble: Ensemble, x: Floats, d: Floats) -> Floats:
    """Each row's prediction. Where a target is missing, the rows after read its prediction."""
    taps = ensemble.taps
    feedback = Feedback.of(taps, x.shape[1], d, horizon=1)
    return run_free(ensemble, read_taps(taps, held(np.hstack([x, d]))).T.copy(), feedback)


def run_free(ensemble: Ensemble, x: Floats, feedback: Feedback) -> Floats:
    """`x` holds a row's taps in each row, and is left holding what was fed back."""
    stack = _stacked(ensemble)
    outputs = np.zeros((len(x), len(stack.weights)))
    scratch = np.empty(stack.wavelets.shape[1]), np.empty(len(stack.gate))
    _run(x, feedback, stack, outputs, *scratch)
    return outputs


def _stacked(ensemble: Ensemble) -> _Stack:
    width = len(ensemble.taps) + 1
    wavelets, weights, gates, affines, units, modules = [], [], [], [], [0], [0]
    for member, places in zip(ensemble.members, ensemble.places, strict=True):
        network, widen = member.network, np.eye(width)[[*places, -1]]
        assert network.affine is not None
        count, size, targets = network.weights.shape
        planes = np.concatenate([network.dilations, -network.translations[..., None]], axis=-1)
        wavelets.append(planes.reshape(-1, len(widen)) @ widen)
        weights.append(network.weights.reshape(-1, targets))
        gates.append(network.gate[0] @ widen if network.gate else np.zeros((1, width)))
        affines.append(network.affine @ widen)
        units += [size] * count
        modules.append(count)
    by_unit = (np.concatenate(parts, dtype=np.float64).T.copy() for parts in (wavelets, weights))
    return _Stack(
        next(by_unit),
        next(by_unit),
        np.concatenate(gates),
        np.concatenate(affines),
        np.cumsum(units),
        np.cumsum(modules),
    )


@inline
def _plane(slopes: Floats, x: Floats) -> float:
    total = slopes[-1]
    for f in range(len(x)):
        total += slopes[f] * x[f]
    return total


@kernel
def _run(x: Floats, fed: Feedback, stack: _Stack, y: Floats, psi: Floats, shares: Floats) -> None:
    members = len(stack.first_modules) - 1
    for n in range(len(x)):
        for j in range(len(fed.places)):
            if fed.is_free[n, j]:
                x[n, fed.places[j]] = y[n - fed.lags[j], fed.targets[j]]
        for k in range(len(psi)):
            psi[k] = stack.wavelets[-1, k]
        for f in range(x.shape[1]):
            for k in range(len(psi)):
                psi[k] += stack.wavelets[f, k] * x[n, f]
        for k in range(len(psi)):
            z = min(max(psi[k], -FURTHEST_Z), FURTHEST_Z)
            psi[k] = z * math.exp(-0.5 * z * z)
        for member in range(members):
            modules = range(stack.first_modules[member], stack.first_modules[member + 1])
            top, total = -math.inf, 0.0
            for i in modules:
                shares[i] = _plane(stack.gate[i], x[n])
                top = max(top, shares[i])
            for i in modules:
                shares[i] = math.exp(shares[i] - top)
                total += shares[i]
            for i in modules:
                for o in range(y.shape[1]):
                    expert = _plane(stack.affine[i, o], x[n])
                    for k in range(stack.first_units[i], stack.first_units[i + 1]):
                        expert += stack.weights[o, k] * psi[k]
                    y[n, o] += shares[i] / (total * members) * expert


@kernel
def carry_forward(jacobian: Floats, slopes: Floats, fed: Feedback) -> None:
    """In place: add to each row's Jacobian what reaches it through the outputs fed back.

    `jacobian` is by row, target and parameter, and `slopes` by row, target and tap fed back.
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
