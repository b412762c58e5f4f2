"""Intervals from the errors on rows that a model had not seen: the folds' and the test's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolve.arrays import Flags, Floats, Indices
from evolve.data.dataset import Dataset
from evolve.fitting.splits import ScaledData
from evolve.networks.intervals import Intervals, distances_to, growth_at, terms_of
from evolve.networks.wavelet.ensemble import Feature
from evolve.networks.wavelet.initialization import clusters
from evolve.networks.wavelet.network import no_limits

MOST_ERRORS, MOST_SCORES, MOST_FEATURES = 5000, 999, 30
CENTRES, CLUSTERED_ROWS, RADIUS_MARGIN = 16, 2000, 1.25
RIDGES, FOLDS, STEPS = (1e9, 1000, 100, 10, 1), 5, 8  # of the fit to the errors' sizes
TRUSTED_TEST_ROWS = 60  # with this many, the test and the folds count alike
SMALLEST_ERROR = 1e-9
FURTHEST_LEAD = 1e6


class Unseen(NamedTuple):
    """Predictions for rows that were not trained on."""

    places: Indices  # among the data's rows
    outputs: Floats
    leads: Indices  # rows since the last measured target; 1 in a table


def calibrate(
    data: ScaledData,
    read: Sequence[Feature],
    parts: Sequence[Unseen],
    dataset: Dataset,
) -> Intervals | None:
    """`read` is what the model reads."""
    places, outputs, leads = map(np.concatenate, zip(*parts, strict=True))
    errors, order = abs(outputs - data.d[places]), np.argsort(places, kind="stable")
    order = order[np.isfinite(errors[order]).all(axis=1)]
    if len(order) < FOLDS:
        return None
    known_leads, growth = _growth(errors[order], leads[order], not dataset.input_names)
    order = order[:: 1 + len(order) // MOST_ERRORS]
    places, outputs, leads = places[order], outputs[order], leads[order]
    errors = errors[order] / growth_at(leads, known_leads, growth)

    inputs = (f for f in reversed(read) if f.column < len(data.inputs.names))
    unlagged = {(f.column, f.level): Feature(f.column, 0, f.level, f.compression) for f in inputs}
    features = tuple(reversed(unlagged.values()))[:MOST_FEATURES]
    everywhere = terms_of(features, data.rows, data.rows[:, len(data.inputs.names) :])
    box = np.array([everywhere.min(axis=0), everywhere.max(axis=0)])
    terms = terms_of(features, data.rows[places], outputs).clip(*box)
    is_next = leads == 1 if np.count_nonzero(leads == 1) > 2 * FOLDS else leads > 0
    fits = [_fit_noise(np.c_[terms, terms**2], own + SMALLEST_ERROR, is_next) for own in errors.T]
    noise, limits, scores = map(np.array, zip(*fits, strict=True))
    # The folds' networks learned from fewer rows, so their errors are brought to the test's level.
    # Errors further ahead are too much alike to compare by.
    trained, tested = dataset.groups or (len(dataset.train.d), len(dataset.test.d))
    is_tested = places >= len(dataset.train.d)
    if all(map(np.any, compared := (is_next & is_tested, is_next & ~is_tested))):
        sizes = [np.sqrt(scores[:, own]).mean(axis=1) ** 2 for own in compared]
        trust = tested / (tested + TRUSTED_TEST_ROWS)
        scores[:, ~is_tested] *= (sizes[0] / sizes[1])[:, None] ** trust
    # A few groups give a rough idea of the spread among groups, as in Student's t.
    scores *= np.sqrt((trained + tested + 1) / max(trained + tested - 3, 1))
    ranks = np.ceil(np.linspace(0, len(places) + 1, min(len(places), MOST_SCORES) + 2)[1:-1] - 1e-9)
    centres, radius = _cover(everywhere[:, : len(features)])
    bounds = data.limits(range(len(data.rows)))
    return Intervals(
        features,
        box,
        noise,
        limits.T,
        centres,
        radius,
        known_leads,
        growth,
        np.sort(scores)[:, ranks.astype(int) - 1].T,
        no_limits(len(noise)) if bounds is None else bounds,
    )


def _growth(errors: Floats, leads: Indices, keeps_growing: bool) -> tuple[Floats, Floats]:
    """The usual error in each doubling of the lead, made never to fall.

    If it `keeps_growing`, it does so past the longest lead too.
    """
    from scipy.optimize import isotonic_regression  # slow to import

    bins = np.unique(np.ceil(np.log2(leads)), return_inverse=True)[1]
    counts = np.bincount(bins)
    # A quantile, since one fold's free run may blow up.
    usual = np.array([np.quantile(errors[bins == b], 0.7, axis=0) for b in range(len(counts))])
    growth = np.transpose(
        [isotonic_regression(own, weights=counts).x for own in usual.T + SMALLEST_ERROR]
    )
    known, growth = np.bincount(bins, leads) / counts, growth / growth[0]
    if keeps_growing:
        furthest = growth[-1] * np.sqrt(FURTHEST_LEAD / known[-1])
        return np.r_[known, FURTHEST_LEAD], np.vstack([growth, furthest])
    return known, growth


def _fit_noise(terms: Floats, errors: Floats, is_fitted: Flags) -> tuple[Floats, Floats, Floats]:
    """The log of the errors' mean as a plane in the terms, by gamma regression with a ridge.

    Returns the plane, the range of its values, and each error over what a plane that was fitted
    without it expects. A series is fitted one row ahead, where no run has yet gone astray.
    """
    mean, spread = (
        terms.mean(axis=0),
        np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf),
    )
    x = np.c_[(terms - mean) / spread, np.ones(len(terms))]

    def fit(rows: Indices, ridge: float) -> tuple[Floats, Floats]:
        rows = rows[is_fitted[rows]] if is_fitted[rows].any() else rows
        own, ridges = x[rows], np.r_[[ridge] * len(mean), 0]
        inverse = np.linalg.inv(own.T @ own + np.diag(ridges))
        plane = np.r_[0 * mean, np.log(errors[rows].mean())]
        for _ in range(STEPS):  # Fisher's scoring, in which one wild error cannot overshoot far
            excess = np.minimum(errors[rows] / np.exp((own @ plane).clip(-50, 50)), 8) - 1
            plane += inverse @ (own.T @ excess - ridges * plane)
        return plane, np.quantile(own @ plane, [0.01, 0.99])

    every, tried = np.arange(len(x)), []
    for ridge in RIDGES:
        logs = np.empty(len(x))
        for held in np.array_split(every, FOLDS):
            plane, limits = fit(np.delete(every, held), ridge)
            logs[held] = (x[held] @ plane).clip(*limits)
        tried.append(
            (np.mean((logs + errors / np.exp(logs))[is_fitted]), ridge, errors / np.exp(logs))
        )
    _, ridge, scores = min(tried, key=lambda own: own[0])
    plane, limits = fit(every, ridge)
    slopes = plane[:-1] / spread
    return np.r_[slopes, plane[-1] - slopes @ mean], limits, scores


def _cover(points: Floats) -> tuple[Floats, float]:
    """Centres, and a radius around them that takes in the data."""
    points = points[:: 1 + len(points) // CLUSTERED_ROWS]
    if not points.size:
        return np.zeros((1, 0)), 0.0
    count = min(CENTRES, 1 + len(points) // 10)
    centres = clusters(points, count, np.random.default_rng(0))[0]
    return centres, RADIUS_MARGIN * float(distances_to(centres, points).min(axis=1).max())
