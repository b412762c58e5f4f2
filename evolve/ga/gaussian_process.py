"""Gaussian processes with a Matern 5/2 kernel, after Rasmussen and Williams' chapters 2 and 5."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evolve.arrays import Floats, Indices

# Log-normal priors, as means and deviations of the logarithms. The length scales' grows with the
# number of genes, after Hvarfner, Hellsten and Nardi (2024).
LENGTH_PRIOR = -0.75, 1.1
NOISE_PRIOR, DECLARED_NOISE_PRIOR = (-9.0, 3.0), (-2.0, 1.5)
SIGNAL_PRIOR = 0.5, 1.5
LEAST_NOISE = 1e-8  # of the values' variance; it keeps the kernel matrix positive definite
FIRST_STEPS, LATER_STEPS = 15, 5  # of L-BFGS; later fits start from the last optimum


@dataclass(frozen=True)
class GaussianProcess:
    """A posterior. Its values are in the units that it was fitted in."""

    parameters: Floats  # the logarithms of each gene's length scale, the signal and the noise
    scales: Floats  # for each feature, 1 over its length scale
    points: Floats  # scaled
    offset: float
    deviation: float
    weights: Floats  # for the first points; any others are pending, and only lower the variance
    inverse_factor: Floats  # of the kernel matrix's Cholesky factor

    @classmethod
    def fit(
        cls, features: Floats, owners: Indices, values: Floats, start: Floats | None, is_noisy: bool
    ) -> Self:
        """`owners` has the gene of each feature, and `start` is an earlier `parameters`."""
        from scipy.optimize import minimize  # slow to import, and many searches never get here

        genes, deviation = owners.max() + 1, float(values.std()) or 1.0
        targets = (values - values.mean()) / deviation
        noise_prior = DECLARED_NOISE_PRIOR if is_noisy else NOISE_PRIOR
        length_prior = LENGTH_PRIOR[0] + math.log(genes) / 2, LENGTH_PRIOR[1]
        means, spreads = np.array([*[length_prior] * genes, SIGNAL_PRIOR, noise_prior]).T

        def cost(steps: Floats) -> tuple[float, Floats]:
            """In units of the priors' deviations, in which the problem is well scaled."""
            value, slopes = _negative_log_likelihood(
                means + spreads * steps, features, owners, targets
            )
            return value + float(steps @ steps) / 2, spreads * slopes + steps

        first = np.zeros(len(means)) if start is None else (start - means) / spreads
        options = {
            "maxfun": FIRST_STEPS if start is None else LATER_STEPS,
            "maxls": 5,
            "ftol": 1e-4,
        }
        found = minimize(
            cost, first, jac=True, method="L-BFGS-B", bounds=[(-4, 4)] * len(first), options=options
        )
        parameters = means + spreads * found.x
        scales = np.exp(-parameters[owners])
        points = features * scales
        inverse_factor = _inverse_factor(_covariance(points, points, parameters), parameters)
        weights = inverse_factor.T @ (inverse_factor @ targets)
        return cls(
            parameters, scales, points, float(values.mean()), deviation, weights, inverse_factor
        )

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        covariance = _covariance(features * self.scales, self.points, self.parameters)
        explained = covariance @ self.inverse_factor.T
        variance = math.exp(self.parameters[-2]) - np.einsum("ij,ij->i", explained, explained)
        means = covariance[:, : len(self.weights)] @ self.weights
        return self.offset + self.deviation * means, self.deviation * np.sqrt(variance.clip(1e-16))

    def with_pending(self, features: Floats) -> Self:
        """As if those had come out as predicted (Ginsbourger et al.'s kriging believer)."""
        if not len(features):
            return self
        points = np.vstack([self.points, features * self.scales])
        factor = _inverse_factor(_covariance(points, points, self.parameters), self.parameters)
        return replace(self, points=points, inverse_factor=factor)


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
    parameters: Floats, features: Floats, owners: Indices, targets: Floats
) -> tuple[float, Floats]:
    """Eq. 5.8 without its constant, and its gradient by eq. 5.9."""
    points = features * np.exp(-parameters[owners])
    r = _distances(points, points)
    decay = np.exp(parameters[-2] - r)
    covariance = (1 + r * (1 + r / 3)) * decay
    inverse_factor = _inverse_factor(covariance, parameters)
    precision = inverse_factor.T @ inverse_factor
    weights = precision @ targets
    value = targets @ weights / 2 - np.log(inverse_factor.diagonal()).sum()
    excess = precision - np.outer(weights, weights)
    pairs = excess * (1 + r) * decay * (5 / 3)
    by_feature = pairs.sum(axis=1) @ points**2 - np.einsum("ij,ij->j", points, pairs @ points)
    by_variance = np.vdot(excess, covariance) / 2, excess.trace() * math.exp(parameters[-1]) / 2
    return value, np.append(np.bincount(owners, by_feature), by_variance)
