"""Where Gauss-Newton training starts: gates on clusters of rows, and wavelets where they help."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.networks.forward_selection import ForwardSelection
from evolve.networks.gauss_newton import Prior
from evolve.networks.wavelet_jacobian import Structure

CANDIDATES = 6  # drawn for each wavelet
CLUSTERING_ROUNDS = 3
FIRST_VARIANCE = 0.1  # the noise assumed for the first weights


class Placement(NamedTuple):
    """In units of the inputs' standard deviations."""

    dilation: float  # the typical length of a
    sparsity: float  # the share of inputs that a wavelet ignores at first
    sharpness: float  # of the gate


def prior_for(structure: Structure, placement: Placement, penalty: float, plane: Floats) -> Prior:
    """Each expert is drawn towards `plane`, the linear fit."""
    mean, precision, is_sparse = np.zeros((3, structure.parameters))
    structure.parts(mean).affine[:] = plane
    inputs, of = structure.inputs, structure.parts(precision)
    of.dilations[:] = inputs / placement.dilation**2
    of.translations[:] = 1 / placement.dilation**2
    of.weights[:] = structure.units
    of.gate[:] = np.r_[[inputs / 4] * inputs, 0.1] / placement.sharpness**2
    of.affine[:] = np.r_[[inputs] * inputs, 0.3]
    slopes = structure.parts(is_sparse)
    slopes.dilations[:] = slopes.gate[:, :-1] = slopes.affine[..., :-1] = 1
    return Prior(mean, precision, is_sparse > 0, penalty)


def linear_fit(x: Floats, d: Floats) -> Floats:
    """Targets, inputs + 1. Barely penalised, which only settles inputs that repeat each other."""
    terms = np.vstack([x, np.ones(x.shape[1])])
    return np.linalg.solve(terms @ terms.T + 1e-3 * np.eye(len(terms)), terms @ d.T).T


def first_vector(
    structure: Structure, placement: Placement, prior: Prior, x: Floats, d: Floats, rng: Generator
) -> Floats:
    """With the gate and the wavelets placed, the output is linear in the rest: one ridge solve."""
    modules, units, inputs, targets = astuple(structure)[:4]
    wide = Structure(modules, units * CANDIDATES, inputs, targets)
    drawn = np.zeros(wide.parameters)
    pool = wide.parts(drawn)
    centres, nearest = _clusters(x.T, modules, rng)
    gate = np.c_[centres, -0.5 * (centres**2).sum(axis=1)] * 2 * placement.sharpness / inputs**0.5
    pool.gate[:] = (gate - gate.mean(axis=0))[: len(pool.gate)]
    for module in range(modules):
        own = x.T[nearest == module] if module in nearest else x.T
        pool.dilations[module] = a = _directions(wide.units, inputs, placement, rng)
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


def _clusters(points: Floats, count: int, rng: Generator) -> tuple[Floats, Floats]:
    """A few rounds of k-means: the centres, and each point's nearest."""
    centres = rng.choice(points, count, replace=count > len(points)).astype(np.float64)
    for _ in range(CLUSTERING_ROUNDS):
        nearest = (points @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        for cluster in np.unique(nearest):
            centres[cluster] = points[nearest == cluster].mean(axis=0)
    return centres, nearest


def _directions(count: int, inputs: int, placement: Placement, rng: Generator) -> Floats:
    is_read = rng.random((count, inputs)) >= placement.sparsity
    is_read[np.arange(count), rng.integers(inputs, size=count)] = True
    directions = rng.normal(size=(count, inputs)) * is_read
    lengths = placement.dilation * rng.lognormal(0, 0.8, (count, 1))
    return directions * lengths / np.linalg.norm(directions, axis=1, keepdims=True)


def _most_useful(wavelets: Floats, planes: Floats, d: Floats, units: int) -> NDArray[np.intp]:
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
