"""A cheap model of the recent history, which says which candidate children deserve evaluating."""

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.ga.axes import Axes
from evolve.ga.ranking import Scores, best_first

FULL_QUADRATIC_AXES = 24  # beyond this, the model has no cross terms
MAX_TERMS = 400
ROWS_A_TERM = 2.1
RIDGE = 1e-4


class Screen:
    """A quadratic, fitted to ranks, so neither the scale of the values nor a failure upsets it."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        count = len(axes.ordered)
        is_full = count <= FULL_QUADRATIC_AXES
        self._pairs = np.triu_indices(count) if is_full else np.diag_indices(count)
        terms = 1 + count + len(self._pairs[0]) + int(axes.levels[axes.choices].sum())
        self.is_usable = terms <= MAX_TERMS and not axes.orders
        self.memory = round(ROWS_A_TERM * terms) if self.is_usable else 0

    def predict(self, past: Floats, scores: Scores, candidates: Floats) -> Floats:
        """Lower is better. A candidate that is already in the past is worst."""
        ranks = best_first(scores).argsort() / len(past)
        ordered = past[:, self._axes.ordered]
        centre, spread = ordered.mean(axis=0), ordered.std(axis=0)
        spread[spread < 1e-14] = np.inf  # nothing is known of an axis that has not varied
        known = self._terms(past, centre, spread)
        normal = known.T @ known + RIDGE * np.eye(known.shape[1])
        weights = np.linalg.solve(normal, known.T @ (ranks - ranks.mean()))
        predicted = self._terms(candidates, centre, spread) @ weights
        return np.where(self._are_among(candidates, past), np.inf, predicted)

    def _terms(self, genotypes: Floats, centre: Floats, spread: Floats) -> Floats:
        z = (genotypes[:, self._axes.ordered] - centre) / spread
        terms = [np.ones((len(z), 1)), z, z[:, self._pairs[0]] * z[:, self._pairs[1]]]
        for column in self._axes.choices:
            levels = self._axes.levels[column]
            terms.append(np.floor(genotypes[:, [column]] * levels) == np.arange(levels))
        return np.hstack(terms)

    def _are_among(self, candidates: Floats, past: Floats) -> NDArray[np.bool_]:
        free = np.append(self._axes.ordered, self._axes.choices)
        mix = np.sin(1.0 + free)  # any weights with no simple ratio tell rows apart
        return np.isin((candidates[:, free] * mix).sum(axis=1), (past[:, free] * mix).sum(axis=1))
