"""How far a model's predictions may be from the truth."""

import math
from dataclasses import dataclass

import numpy as np

from evolve.arrays import Floats, Indices
from evolve.networks import SavedFloats
from evolve.networks.wavelet.ensemble import Feature

# The share of a target's standard deviation that is added to its error's, for each standard
# deviation that a row lies outside the data. No row could calibrate this, so it is a convention.
DOUBT = 0.3


@dataclass(frozen=True)
class Intervals:
    """Normalised conformal intervals (Papadopoulos, Gammerman and Vovk), in scaled units.

    An interval reaches `factor(level)` times the expected error to either side. That error is
    worked out from the row's *terms*: its features, and then its predictions.
    """

    features: tuple[Feature, ...]
    box: SavedFloats  # the lowest and the highest of each term in the data
    noise: SavedFloats  # by target: the log of the error, from the terms, their squares, and 1
    noise_limits: SavedFloats  # the lowest and the highest of that, by target
    centres: SavedFloats  # of clusters of the features, with a row for each
    radius: float  # a row that is this near to a centre is among the data
    leads: SavedFloats  # rows ahead in a series, from 1, at which `growth` is known
    growth: SavedFloats  # by lead and target: the error, over that for one row ahead
    scores: SavedFloats  # by rank and target: unseen rows' errors, over those expected
    bounds: SavedFloats  # the lowest and the highest that each target can be

    @property
    def highest_level(self) -> float:
        return len(self.scores) / (len(self.scores) + 1)

    def factor(self, level: float) -> Floats:
        return self.scores[math.ceil(level * (len(self.scores) + 1) - 1e-9) - 1]

    def around(self, rows: Floats, outputs: Floats, leads: Indices, level: float) -> list[Floats]:
        """The lower and the upper ends."""
        terms = terms_of(self.features, rows, outputs)
        inside = terms.clip(*self.box)
        outside = abs(terms - inside).sum(axis=1)
        if self.features:
            nearest = distances_to(self.centres, inside[:, : len(self.features)]).min(axis=1)
            outside += np.maximum(nearest - self.radius, 0)
        logs = np.c_[inside, inside**2] @ self.noise[:, :-1].T + self.noise[:, -1]
        errors = np.exp(logs.clip(*self.noise_limits)) * growth_at(leads, self.leads, self.growth)
        reach = self.factor(level) * (errors + DOUBT * outside[:, None])
        return [(outputs + side * reach).clip(*self.bounds) for side in (-1, 1)]


def terms_of(features: tuple[Feature, ...], rows: Floats, outputs: Floats) -> Floats:
    return np.column_stack([*(feature.read(rows) for feature in features), outputs])


def distances_to(centres: Floats, points: Floats) -> Floats:
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0))


def growth_at(leads: Indices, known_leads: Floats, growth: Floats) -> Floats:
    """Linear in the lead's square root, as a random walk's spread is."""
    return np.transpose([np.interp(np.sqrt(leads), np.sqrt(known_leads), own) for own in growth.T])
