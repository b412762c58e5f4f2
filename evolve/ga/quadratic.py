"""Quadratic surrogates: cheap for thousands of evaluations, and exact near a smooth optimum."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from evolve.arrays import Floats, Indices

MOST_FULL_AXES = 24  # beyond this, a model has no cross terms
SPARE_POINTS = 1.1  # a model needs this many points for each of its terms (Hansen, 2019)


@dataclass(frozen=True)
class Quadratic:
    """A full quadratic if the points allow it, else one without cross terms, else a plane."""

    left: Indices  # the two axes in each of its products
    right: Indices
    coefficients: Floats  # of the constant, the axes, and the products
    unexplained: float  # the share of the values' deviation

    @classmethod
    def fit(
        cls, points: Floats, values: Floats, weights: Floats | None = None, ridge: float = 1e-12
    ) -> Self:
        """The points should be centred, and of about unit size."""
        pairs = _pairs(points.shape[1], _richness(*points.shape))
        terms, targets = _terms(points, pairs), values - values.mean()
        if weights is not None:
            terms, targets = terms * weights[:, None], targets * weights
        normal = terms.T @ terms
        normal.flat[:: len(normal) + 1] += ridge * (normal.diagonal() + 1)
        coefficients = np.linalg.solve(normal, terms.T @ targets)
        left = np.linalg.norm(terms @ coefficients - targets) / (np.linalg.norm(targets) or 1)
        return cls(*pairs, coefficients, float(left))

    def predict(self, points: Floats) -> Floats:
        """Up to a constant."""
        return _terms(points, (self.left, self.right)) @ self.coefficients

    def substituted(self, origin: Floats, axes: Floats) -> "Quadratic":
        """The function z -> this one at origin + z @ axes."""
        hessian = self._hessian
        slopes, curved = (
            self.coefficients[1 : 1 + len(origin)] + hessian @ origin,
            axes @ hessian @ axes.T,
        )
        pairs = _pairs(len(origin), 2)
        second = np.where(pairs[0] == pairs[1], 0.5, 1) * curved[pairs]
        return Quadratic(*pairs, np.concatenate([[0], axes @ slopes, second]), self.unexplained)

    @property
    def _hessian(self) -> Floats:
        axes = len(self.coefficients) - len(self.left) - 1
        hessian = np.zeros((axes, axes))
        hessian[self.left, self.right] = self.coefficients[1 + axes :]
        return hessian + hessian.T

    def minimum(self) -> Floats | None:
        """Where it is lowest, if it curves upwards in every direction."""
        hessian = self._hessian
        try:
            np.linalg.cholesky(hessian)
            return np.linalg.solve(hessian, -self.coefficients[1 : 1 + len(hessian)]).astype(float)
        except np.linalg.LinAlgError:
            return None


def most_terms(axes: int) -> int:
    return 1 + axes + len(_pairs(axes, 2 if axes <= MOST_FULL_AXES else 1)[0])


def _richness(count: int, axes: int) -> int:
    if axes <= MOST_FULL_AXES and count >= SPARE_POINTS * most_terms(axes):
        return 2
    return int(count >= SPARE_POINTS * (1 + 2 * axes))


@cache
def _pairs(axes: int, richness: int) -> tuple[Indices, Indices]:
    own = np.arange(axes if richness else 0)
    return np.triu_indices(axes) if richness == 2 else (own, own)


def _terms(points: Floats, pairs: tuple[Indices, Indices]) -> Floats:
    columns = points.T.copy()
    return np.vstack([np.ones(len(points)), columns, columns[pairs[0]] * columns[pairs[1]]]).T
