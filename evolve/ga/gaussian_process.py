"""Gaussian processes with a Matern 5/2 kernel, after Rasmussen and Williams' chapters 2 and 5.

A gene's scale may be warped, so that the model can learn that one end of its range matters most, as
when a rate is given on a linear scale (Snoek, Swersky, Zemel and Adams, 2014).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from evolve.arrays import Floats, Indices

WARP_PRIOR = 0.0, 0.75
WARP_SHARE = 0.7  # the rest is linear, so that no part of a range is squeezed to nothing
WARP_MARGIN = 0.005  # keeps features off 0 and 1, where a warp's slope can be infinite
LEAST_NOISE = 1e-8  # of the values' variance; it keeps the kernel matrix positive definite
LATER_STEPS = 5  # of L-BFGS, for a fit that starts from the last optimum


class Priors(NamedTuple):
    """Log-normal, as means and deviations of the logarithms.

    The length scales' grows with the number of genes, after Hvarfner, Hellsten and Nardi (2024).
    """

    length: tuple[float, float] = -0.75, 1.0
    noise: tuple[float, float] = -9.0, 3.0
    signal: tuple[float, float] = 0.5, 1.5
    steps: int = 15  # of L-BFGS, for a fit that starts from their means


EXACT, NOISY = Priors(), Priors(noise=(-2.0, 1.5))  # for an objective's values


class Kernel(NamedTuple):
    """Its parameters are logarithms: each gene's length scale, each warp's two exponents, the
    signal's variance, and the noise's."""

    owners: Indices  # the gene of each feature
    warped: Indices  # the features that are warped, which must be from 0 to 1

    @property
    def genes(self) -> int:
        return int(self.owners[-1]) + 1

    def priors(self, priors: Priors) -> Floats:
        """A row of means, and one of deviations."""
        length = priors.length[0] + math.log(self.genes) / 2, priors.length[1]
        warps = [WARP_PRIOR] * (2 * len(self.warped))
        return np.array([*[length] * self.genes, *warps, priors.signal, priors.noise]).T

    def points(self, features: Floats, parameters: Floats) -> Floats:
        """Warped by Kumaraswamy's distribution function, and in units of the length scales."""
        if len(self.warped):
            u, a, b = self._warps(features, parameters)
            features = features.copy()
            features[:, self.warped] = WARP_SHARE * (1 - (1 - u**a) ** b) + (1 - WARP_SHARE) * u
        return features * np.exp(-parameters[self.owners])

    def warp_slopes(self, features: Floats, parameters: Floats, by_point: Floats) -> Floats:
        """The chain rule, from slopes by the points to those by the warps' parameters."""
        u, a, b = self._warps(features, parameters)
        rest, scales = 1 - u**a, np.exp(-parameters[self.owners[self.warped]])
        shared = WARP_SHARE * by_point[:, self.warped] * scales * b * rest**b
        by_a, by_b = shared * a * np.log(u) * (1 - rest) / rest, -shared * np.log(rest)
        return np.append(by_a.sum(axis=0), by_b.sum(axis=0))

    def _warps(self, features: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        a, b = np.exp(parameters[self.genes : -2]).reshape(2, -1)
        return WARP_MARGIN + (1 - 2 * WARP_MARGIN) * features[:, self.warped], a, b


@dataclass(frozen=True)
class GaussianProcess:
    """A posterior. Its values are in the units that it was fitted in."""

    kernel: Kernel
    parameters: Floats
    points: Floats
    offset: float
    deviation: float
    weights: Floats  # for the first points; any others are pending, and only lower the variance
    inverse_factor: Floats  # of the kernel matrix's Cholesky factor

    @classmethod
    def fit(
        cls, features: Floats, kernel: Kernel, values: Floats, start: Floats | None, priors: Priors
    ) -> Self:
        """`start` is an earlier `parameters`."""
        from scipy.optimize import minimize  # slow to import, and many searches never get here

        targets = (values - values.mean()) / (values.std() or 1.0)
        means, spreads = kernel.priors(priors)

        def cost(steps: Floats) -> tuple[float, Floats]:
            """In units of the priors' deviations, in which the problem is well scaled."""
            value, slopes = _negative_log_likelihood(
                means + spreads * steps, features, kernel, targets
            )
            return value + float(steps @ steps) / 2, spreads * slopes + steps

        first = np.zeros(len(means)) if start is None else (start - means) / spreads
        options = {
            "maxfun": priors.steps if start is None else LATER_STEPS,
            "maxls": 5,
            "ftol": 1e-4,
        }
        found = minimize(
            cost, first, jac=True, method="L-BFGS-B", bounds=[(-4, 4)] * len(first), options=options
        )
        return cls.given(features, kernel, values, means + spreads * found.x)

    @classmethod
    def given(cls, features: Floats, kernel: Kernel, values: Floats, parameters: Floats) -> Self:
        deviation = float(values.std()) or 1.0
        targets = (values - values.mean()) / deviation
        points = kernel.points(features, parameters)
        inverse_factor = _inverse_factor(_covariance(points, points, parameters), parameters)
        weights = inverse_factor.T @ (inverse_factor @ targets)
        return cls(
            kernel, parameters, points, float(values.mean()), deviation, weights, inverse_factor
        )

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        points = self.kernel.points(features, self.parameters)
        covariance = _covariance(points, self.points, self.parameters)
        explained = covariance @ self.inverse_factor.T
        variance = math.exp(self.parameters[-2]) - np.einsum("ij,ij->i", explained, explained)
        means = covariance[:, : len(self.weights)] @ self.weights
        return self.offset + self.deviation * means, self.deviation * np.sqrt(variance.clip(1e-16))

    def with_pending(self, features: Floats) -> Self:
        """As if those had come out as predicted (Ginsbourger et al.'s kriging believer)."""
        if not len(features):
            return self
        # The factor only gains rows, which matters when hundreds of individuals are pending.
        new, old = self.kernel.points(features, self.parameters), self.inverse_factor
        explained = _covariance(new, self.points, self.parameters) @ old.T
        unexplained = _covariance(new, new, self.parameters) - explained @ explained.T
        corner = _inverse_factor(unexplained, self.parameters)
        factor = np.block([[old, np.zeros(explained.T.shape)], [-corner @ explained @ old, corner]])
        return replace(self, points=np.vstack([self.points, new]), inverse_factor=factor)


def log_expected_improvement(means: Floats, deviations: Floats, best: float) -> Floats:
    """It still ranks candidates where the improvement underflows (Ament et al., 2023)."""
    from scipy.special import erfcx

    z = ((best - means) / deviations).clip(-1e4, 30)
    ratio = 1 + z * math.sqrt(math.pi / 2) * erfcx(-z / math.sqrt(2))
    return np.log(deviations / math.sqrt(2 * math.pi)) - z * z / 2 + np.log(ratio.clip(1e-12))


def log_chance_below_zero(means: Floats, deviations: Floats) -> Floats:
    from scipy.special import log_ndtr

    return log_ndtr(-means / deviations)


def _distances(ours: Floats, theirs: Floats) -> Floats:
    """Times the square root of 5, as the kernel takes them."""
    squares = ours @ (-10 * theirs.T)
    squares += 5 * np.einsum("ij,ij->i", ours, ours)[:, None]
    squares += 5 * np.einsum("ij,ij->i", theirs, theirs)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _covariance(ours: Floats, theirs: Floats, parameters: Floats) -> Floats:
    r = _distances(ours, theirs)
    return (1 + r * (1 + r / 3)) * np.exp(parameters[-2] - r)  # eq. 4.17


def _inverse_factor(covariance: Floats, parameters: Floats) -> Floats:
    from scipy.linalg import lapack

    noise = math.exp(parameters[-1]) + LEAST_NOISE * max(1.0, math.exp(parameters[-2]))
    while True:
        factor, has_failed = lapack.dpotrf(covariance + noise * np.eye(len(covariance)), lower=True)
        if not has_failed:
            return lapack.dtrtri(factor, lower=True)[0]
        noise *= 100  # rounding has made near duplicates look impossible


def _negative_log_likelihood(
    parameters: Floats, features: Floats, kernel: Kernel, targets: Floats
) -> tuple[float, Floats]:
    """Eq. 5.8 without its constant, and its gradient by eq. 5.9."""
    points = kernel.points(features, parameters)
    r = _distances(points, points)
    decay = np.exp(parameters[-2] - r)
    covariance = (1 + r * (1 + r / 3)) * decay
    inverse_factor = _inverse_factor(covariance, parameters)
    precision = inverse_factor.T @ inverse_factor
    weights = precision @ targets
    value = targets @ weights / 2 - np.log(inverse_factor.diagonal()).sum()
    excess = precision - np.outer(weights, weights)
    pairs = excess * (1 + r) * decay * (5 / 3)
    by_point = pairs @ points - pairs.sum(axis=1)[:, None] * points
    by_length = np.bincount(kernel.owners, -np.einsum("ij,ij->j", points, by_point))
    by_warp = kernel.warp_slopes(features, parameters, by_point)
    by_variance = np.vdot(excess, covariance) / 2, excess.trace() * math.exp(parameters[-1]) / 2
    return value, np.concatenate([by_length, by_warp, by_variance])
