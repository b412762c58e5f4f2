"""Where Gauss-Newton training starts: gates on clusters of rows, and wavelets where they help."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolve.arrays import Flags, Floats, Indices
from evolve.networks.wavelet.gauss_newton import Prior
from evolve.networks.wavelet.network import Structure

CANDIDATES = 6  # drawn for each wavelet
CLUSTERING_ROUNDS, SHRINKING_ROUNDS = 3, 10
FIRST_VARIANCE = 0.1  # the noise assumed for the first weights

RIDGE = 1e-5  # in forward selection, for each row


class Initialization(NamedTuple):
    """How wavelets and gates are first drawn, in units of the inputs' standard deviations."""

    dilation: float  # the typical length of a wavelet's vector of dilations
    sparsity: float  # the share of inputs that a wavelet ignores at first
    sharpness: float  # of the gate


def prior_for(
    structure: Structure, initialization: Initialization, penalty: float, plane: Floats
) -> Prior:
    """Each expert is drawn towards `plane`, the linear fit."""
    mean, precision = np.zeros((2, structure.parameters))
    structure.parts(mean).affine[:] = plane
    inputs, by_part = structure.inputs, structure.parts(precision)
    by_part.dilations[:] = inputs / initialization.dilation**2
    by_part.translations[:] = 1 / initialization.dilation**2
    by_part.weights[:] = structure.units
    by_part.gate[:] = np.r_[[inputs / 4] * inputs, 0.1] / initialization.sharpness**2
    by_part.affine[:] = np.r_[[inputs] * inputs, 0.3]
    slopes = structure.parts(read := np.full(structure.parameters, -1.0))
    slopes.dilations[:] = slopes.gate[:, :-1] = slopes.affine[..., :-1] = np.arange(inputs)
    return Prior(mean, precision, read.astype(np.intp), penalty)


def linear_fit(x: Floats, d: Floats) -> Floats:
    """A plane, by target and input, with the bias last. The tiny ridge allows duplicate inputs."""
    terms = np.vstack([x, np.ones(x.shape[1])])
    return np.linalg.solve(terms @ terms.T + 1e-3 * np.eye(len(terms)), terms @ d.T).T


def shrunken_fit(x: Floats, d: Floats) -> Floats:
    """Like `linear_fit`, but slopes that chance could explain go to zero (Tipping, 2001)."""
    terms = np.vstack([x, np.ones(x.shape[1])])
    gram, cross, ridge = terms @ terms.T, terms @ d.T, np.ones(len(terms))
    for _ in range(SHRINKING_ROUNDS):
        ridge[-1] = 0
        inverse = np.linalg.inv(gram + np.diag(ridge + 1e-3))
        plane, determined = inverse @ cross, 1 - ridge * inverse.diagonal()
        squares = max(np.sum(d**2) - np.sum(plane * (2 * cross - gram @ plane)), 0) / len(d)
        variance = squares / max(x.shape[1] - determined.sum(), 1)
        ridge = np.minimum(variance * determined / (np.mean(plane**2, axis=1) + 1e-12), 1e8)
    return plane.T


def first_vector(
    structure: Structure,
    initialization: Initialization,
    prior: Prior,
    x: Floats,
    d: Floats,
    rng: Generator,
) -> Floats:
    """With the gate and the wavelets placed, the output is linear in the rest: one ridge solve."""
    modules, units, inputs, targets = astuple(structure)[:4]
    wide = Structure(modules, units * CANDIDATES, inputs, targets)
    drawn = np.zeros(wide.parameters)
    pool = wide.parts(drawn)
    centres, nearest = clusters(x.T, modules, rng)
    nearness = np.c_[centres, -0.5 * (centres**2).sum(axis=1)]  # highest for the nearest centre
    gate = nearness * 2 * initialization.sharpness / inputs**0.5
    pool.gate[:] = (gate - gate.mean(axis=0))[: len(pool.gate)]
    for module in range(modules):
        own = x.T[nearest == module] if module in nearest else x.T
        pool.dilations[module] = a = _directions(wide.units, inputs, initialization, rng)
        pool.translations[module] = (a * rng.choice(own, wide.units)).sum(axis=1)

    trace = wide.network(drawn.astype(x.dtype)).trace(x)
    planes = trace.gates[:, None] * np.vstack([x, np.ones_like(x[0])])
    wavelets = trace.gates[:, None] * trace.z * trace.bells + 1e-12
    chosen = np.arange(modules)[:, None], _most_useful(wavelets, planes, d, units)

    vector = prior.mean.copy()
    parts, precision = structure.parts(vector), structure.parts(prior.precision)
    parts.dilations[:], parts.translations[:] = pool.dilations[chosen], pool.translations[chosen]
    parts.gate[:] = pool.gate
    terms = np.concatenate([wavelets[chosen], planes], axis=1, dtype=np.float64)
    terms = terms.reshape(-1, x.shape[1])
    ridge = np.hstack([precision.weights[..., 0], precision.affine[:, 0]]).ravel()
    left = d - parts.affine[0] @ planes.sum(axis=0)
    normal = terms @ terms.T + np.diag(FIRST_VARIANCE * prior.penalty * ridge)
    solved = np.linalg.solve(normal, terms @ left.T).reshape(modules, -1, targets)
    parts.weights[:] = solved[:, :units]
    parts.affine[:] += solved[:, units:].mT
    return vector


def clusters(points: Floats, count: int, rng: Generator) -> tuple[Floats, Floats]:
    """A few rounds of k-means: the centres, and each point's nearest."""
    centres = rng.choice(points, count, replace=count > len(points)).astype(np.float64)
    for _ in range(CLUSTERING_ROUNDS):
        nearest = (points @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        for cluster in np.unique(nearest):
            centres[cluster] = points[nearest == cluster].mean(axis=0)
    return centres, nearest


def _directions(count: int, inputs: int, initialization: Initialization, rng: Generator) -> Floats:
    is_read = rng.random((count, inputs)) >= initialization.sparsity
    is_read[np.arange(count), rng.integers(inputs, size=count)] = True
    directions = rng.normal(size=(count, inputs)) * is_read
    lengths = initialization.dilation * rng.lognormal(0, 0.8, (count, 1))
    return directions * lengths / np.linalg.norm(directions, axis=1, keepdims=True)


def _most_useful(wavelets: Floats, planes: Floats, d: Floats, units: int) -> Indices:
    """For each module, the `units` candidates that best explain what the planes cannot."""
    modules, candidates, rows = wavelets.shape
    selection = ForwardSelection(np.vstack([t.reshape(-1, rows) for t in (wavelets, planes)]), d)
    for index in range(modules * candidates, len(selection.is_open)):
        selection.take(index)
    chosen: list[list[int]] = [[] for _ in range(modules)]
    for index in selection:
        module, place = divmod(index, candidates)
        chosen[module].append(place)
        if len(chosen[module]) == units:
            selection.is_open[module * candidates : (module + 1) * candidates] = False
    return np.array(chosen, np.intp)


class ForwardSelection:
    """Chooses regressors one at a time, by orthogonal least squares. Rows are on the last axis."""

    def __init__(self, candidates: Floats, d: Floats) -> None:
        self._gram = (candidates @ candidates.T).astype(np.float64)
        self._gram += RIDGE * candidates.shape[1] * np.eye(len(candidates))
        # These two describe the part of each candidate that the chosen ones do not explain.
        self._cross = (candidates @ d.T).astype(np.float64)
        self._norms = self._gram.diagonal().copy()
        self._factor = np.empty_like(self._gram)
        self._count = 0
        self.is_open: Flags = np.ones(len(candidates), bool)

    def take(self, index: int) -> None:
        """One step of Cholesky's factorisation, with this pivot."""
        done, root = self._factor[: self._count], np.sqrt(max(self._norms[index], RIDGE))
        column = self._factor[self._count] = (self._gram[index] - done[:, index] @ done) / root
        self._cross -= np.outer(column, self._cross[index] / root)
        self._norms -= column**2
        self._count += 1
        self.is_open[index] = False

    def __iter__(self) -> Iterator[int]:
        """Takes the open candidates, each time the one that lowers the error most."""
        while self.is_open.any():
            gains = (self._cross**2).sum(axis=1) / np.maximum(self._norms, RIDGE)
            best = int(np.where(self.is_open, gains, -1).argmax())
            self.take(best)
            yield best
