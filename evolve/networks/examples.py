"""Blocks of rows to train on: each gives a network's errors there, and their derivatives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from evolve.arrays import Floats
from evolve.networks.ensemble import Member, Tap
from evolve.networks.wavelet import WaveletNetwork, apply
from evolve.networks.wavelet_jacobian import Derivatives, Structure

if TYPE_CHECKING:
    from evolve.networks.free_run import Feedback

LEAST_VARIANCE = 0.03  # a direction in which the inputs vary less than this is not stretched fully


@dataclass(frozen=True)
class Basis:
    """Training sees `matrix @ taps + offset`, which has mean zero and about unit variance."""

    taps: tuple[Tap, ...]
    matrix: Floats
    offset: Floats

    @classmethod
    def of(cls, taps: tuple[Tap, ...], x: Floats) -> Self:
        """Neighbouring lags are nearly equal, so a series' taps are also made less alike."""
        is_switch = np.array([tap.level is not None for tap in taps])
        spread = np.where(is_switch, 0.5, np.where(np.ptp(x, axis=1) > 0, x.std(axis=1), np.inf))
        matrix = np.diag(1 / spread)
        if any(tap.lag for tap in taps):
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(matrix @ x)))
            matrix = (axes / np.sqrt(variances + LEAST_VARIANCE)) @ axes.T @ matrix
        return cls(taps, matrix, -matrix @ x.mean(axis=1))

    def apply(self, x: Floats) -> Floats:
        return apply(self.matrix, x, self.offset)

    @cached_property
    def _square(self) -> Floats:
        return np.block([[self.matrix, self.offset[:, None]], [0 * self.offset, 1]])

    def member(self, network: WaveletNetwork) -> Member:
        """The same network, reading the taps directly."""
        assert network.affine is not None
        direct = replace(
            network,
            dilations=network.dilations @ self.matrix,
            translations=network.translations - network.dilations @ self.offset,
            gate=tuple(layer @ self._square for layer in network.gate),
            affine=network.affine @ self._square,
        )
        return Member(self.taps, direct)


@dataclass(frozen=True)
class Examples:
    """Rows that are predicted each on its own. Rows are on the last axis."""

    x: Floats  # in the training basis
    d: Floats

    @property
    def count(self) -> int:
        return self.d.size

    def errors(self, network: WaveletNetwork) -> Floats:
        return (self.d - network.trace(self.x).outputs).ravel()

    def linearised(self, network: WaveletNetwork, structure: Structure) -> tuple[Floats, Floats]:
        """The errors, and the outputs' Jacobian with a row for each parameter."""
        trace = network.trace(self.x)
        jacobian = Derivatives(network, self.x, trace).by_parameter(structure)
        return (self.d - trace.outputs).ravel(), jacobian.reshape(len(jacobian), -1)


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of a series, over which a network runs on its own outputs."""

    x: Floats  # rows, taps: as measured
    d: Floats  # rows, targets: NaN where unknown
    basis: Basis
    feedback: "Feedback"

    @property
    def count(self) -> int:
        return int(np.isfinite(self.d).sum())

    def errors(self, network: WaveletNetwork) -> Floats:
        return self._run(network)[0]

    def linearised(self, network: WaveletNetwork, structure: Structure) -> tuple[Floats, Floats]:
        from evolve.networks.free_run import carry_forward

        errors, fed = self._run(network)
        x = self.basis.apply(fed.T).astype(self.d.dtype)
        derivatives = Derivatives(network, x, network.trace(x))
        by_tap = derivatives.by_input().T @ self.basis.matrix[:, self.feedback.places]
        jacobian = derivatives.by_parameter(structure).T.copy()
        carry_forward(jacobian, by_tap.astype(x.dtype, order="C"), self.feedback)
        jacobian[np.isnan(self.d)] = 0
        return errors, jacobian.reshape(len(errors), -1).T

    def _run(self, network: WaveletNetwork) -> tuple[Floats, Floats]:
        from evolve.networks.free_run import run_free  # only a series needs Numba

        fed = self.x.copy()
        outputs = run_free(self.basis.member(network).network, fed, self.feedback)
        return np.where(np.isnan(self.d), 0, self.d - outputs).astype(self.d.dtype).ravel(), fed
