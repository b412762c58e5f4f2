"""Damped Gauss-Newton (Levenberg-Marquardt) training of all of a wavelet network's parameters.

The cost is the sum of squared errors, plus the noise variance times a penalty on the parameters.
That variance is estimated as training goes, so one penalty suits clean and noisy data alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from evolve.arrays import Floats, Indices
from evolve.networks.wavelet.ensemble import Feature, Member
from evolve.networks.wavelet.network import Derivatives, Structure, WaveletNetwork, affine_map

if TYPE_CHECKING:
    from evolve.networks.wavelet.free_run import Feedback

LEAST_VARIANCE = 0.03  # a direction in which the inputs vary less than this is not stretched fully
FIRST_DAMPING = 0.01
ATTEMPTS = 8  # at one step, with more damping each time
LEAST_GAIN, PATIENCE = 1e-4, 4  # training ends after this many steps in a row that gain less
RECOUNT_STEPS = 5  # between estimates of `TrainingState.freedom`
HESSIAN_VALUES = 4  # for each parameter, at least
ROUNDING = 0.1  # |w| is smoothed this close to zero, in units of the prior's deviation

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it maps each
# step's matrices afresh, which costs a fifth of the time.
np.empty(24 << 20, np.uint8)


@dataclass(frozen=True)
class Whitening:
    """Training sees `matrix @ features + offset`, which has mean zero and about unit variance."""

    features: tuple[Feature, ...]
    matrix: Floats
    offset: Floats

    @classmethod
    def of(cls, features: tuple[Feature, ...], x: Floats) -> Self:
        """Neighbouring lags are nearly equal, so a series' features are also made less alike."""
        is_indicator = np.array([feature.level is not None for feature in features])
        spread = np.where(is_indicator, 0.5, np.where(np.ptp(x, axis=1) > 0, x.std(axis=1), np.inf))
        matrix = np.diag(1 / spread)
        if any(feature.lag for feature in features):
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(matrix @ x)))
            matrix = (axes / np.sqrt(variances + LEAST_VARIANCE)) @ axes.T @ matrix
        return cls(features, matrix, -matrix @ x.mean(axis=1))

    def apply(self, x: Floats) -> Floats:
        return affine_map(self.matrix, x, self.offset)

    @cached_property
    def _augmented(self) -> Floats:
        """The same map as one matrix, on features that end with a 1."""
        return np.block([[self.matrix, self.offset[:, None]], [0 * self.offset, 1]])

    def member(self, network: WaveletNetwork) -> Member:
        """The same network, reading the features directly."""
        assert network.affine is not None
        direct = replace(
            network,
            dilations=network.dilations @ self.matrix,
            translations=network.translations - network.dilations @ self.offset,
            gate=tuple(layer @ self._augmented for layer in network.gate),
            affine=network.affine @ self._augmented,
        )
        return Member(self.features, direct)


@dataclass(frozen=True)
class RowBlock:
    """Rows that are predicted each on its own. Rows are on the last axis."""

    x: Floats  # whitened
    d: Floats
    roots: Floats | None = None  # of the rows' weights

    @property
    def count(self) -> int:
        return self.d.size

    def errors(self, network: WaveletNetwork) -> Floats:
        return self._weighted(self.d - network.trace(self.x).outputs).ravel()

    def linearised(self, network: WaveletNetwork, structure: Structure) -> tuple[Floats, Floats]:
        """The errors, and the outputs' Jacobian with a row for each parameter."""
        trace = network.trace(self.x)
        jacobian = self._weighted(Derivatives(network, self.x, trace).by_parameter(structure))
        return self._weighted(self.d - trace.outputs).ravel(), jacobian.reshape(len(jacobian), -1)

    def _weighted(self, values: Floats) -> Floats:
        return values if self.roots is None else values * self.roots


@dataclass(frozen=True)
class FreeRunBlock:
    """Consecutive rows of a series, over which a network runs on its own outputs."""

    x: Floats  # rows, features: as measured
    d: Floats  # rows, targets: NaN where unknown
    whitening: Whitening
    feedback: "Feedback"

    @property
    def count(self) -> int:
        return int(np.isfinite(self.d).sum())

    def errors(self, network: WaveletNetwork) -> Floats:
        return self._run(network)[0]

    def linearised(self, network: WaveletNetwork, structure: Structure) -> tuple[Floats, Floats]:
        from evolve.networks.wavelet.free_run import carry_forward

        errors, fed = self._run(network)
        x = self.whitening.apply(fed.T).astype(self.d.dtype)
        derivatives = Derivatives(network, x, network.trace(x))
        by_feature = derivatives.by_input().T @ self.whitening.matrix[:, self.feedback.places]
        jacobian = derivatives.by_parameter(structure).T.copy()
        carry_forward(jacobian, by_feature.astype(x.dtype, order="C"), self.feedback)
        jacobian[np.isnan(self.d)] = 0
        return errors, jacobian.reshape(len(errors), -1).T

    def _run(self, network: WaveletNetwork) -> tuple[Floats, Floats]:
        from evolve.networks.wavelet.free_run import run_free  # only a series needs Numba

        fed = self.x.copy()
        outputs = run_free(self.whitening.member(network).network, fed, self.feedback)
        return np.where(np.isnan(self.d), 0, self.d - outputs).astype(self.d.dtype).ravel(), fed


class Prior(NamedTuple):
    mean: Floats
    precision: Floats
    inputs: Indices  # for each slope, the input that it reads; -1 for any other parameter
    penalty: float

    def reweighting(self, shift: Floats) -> Floats:
        """Factors for the precisions, which make the penalty drop the slopes that do little.

        A slope is penalised by |w| and not w^2, through the quadratic that touches |w| here. It is
        also judged by all the slopes on its input, so that an input which the network hardly
        uses fades out as a whole (automatic relevance determination, after MacKay and Neal).
        """
        is_slope, factors = self.inputs >= 0, np.ones(len(shift))
        if not is_slope.any():
            return factors
        inputs, own = self.inputs[is_slope], (self.precision * shift**2)[is_slope]
        by_input = np.bincount(inputs, own) / np.bincount(inputs) + 1e-9
        relevance = by_input / by_input.mean() + ROUNDING**2
        sizes = ROUNDING**2 + (own + by_input[inputs]) / 2
        factors[is_slope] = 0.7 / np.sqrt(sizes * relevance[inputs])
        return factors


class TrainingState(NamedTuple):
    """All that is needed to resume a training. The field names are keys of saved checkpoints."""

    vector: Floats
    steps: int = 0
    damping: float = FIRST_DAMPING  # for each target value
    freedom: float = 0.0  # how many parameters the data determine, after MacKay
    stalls: int = 0


@dataclass(frozen=True)
class GaussNewton:
    """Each block of rows gives the network's errors there, and their derivatives."""

    structure: Structure
    prior: Prior
    blocks: Sequence[RowBlock | FreeRunBlock]

    def train(self, state: TrainingState, steps: int) -> Iterator[TrainingState]:
        """Yields after each step, until `state.steps` reaches `steps` or nothing is gained."""
        while state.steps < steps and state.stalls < PATIENCE:
            with np.errstate(all="ignore"):  # a step that overflows is refused like any bad one
                state = self._step(state)
            yield state

    def _step(self, state: TrainingState) -> TrainingState:
        vector, steps, damping, freedom, stalls = state
        count = sum(block.count for block in self.blocks)
        hessian, descent, squares = self._normal_equations(vector, steps)
        shift = vector - self.prior.mean
        precision = self.prior.penalty * self.prior.precision

        def variance() -> float:
            return squares / max(count - freedom, 0.1 * count)

        if steps % RECOUNT_STEPS == RECOUNT_STEPS - 2:
            freedom = _determined(hessian, variance() * precision) or freedom
        if steps >= 3:
            precision = precision * self.prior.reweighting(shift)
        ridge = variance() * precision
        descent -= ridge * shift
        cost = squares + ridge @ shift**2

        for _ in range(ATTEMPTS):
            if (factor := _cholesky(hessian, ridge + damping * count)) is not None:
                move = get_lapack_funcs("potrs", [factor])(factor, descent, lower=True)[0]
                gain = cost - self._squares(vector + move) - ridge @ (shift + move) ** 2
                if gain > 0:
                    agreement = gain / (move @ (descent + damping * count * move))
                    damping *= max(1 / 3, 1 - (2 * agreement - 1) ** 3)  # Nielsen's rule
                    stalls = stalls + 1 if gain < LEAST_GAIN * cost else 0
                    return TrainingState(vector + move, steps + 1, damping, freedom, stalls)
            damping *= 4
        return state._replace(steps=steps + 1, stalls=PATIENCE)

    def _normal_equations(self, vector: Floats, turn: int) -> tuple[Floats, Floats, float]:
        """Only the lower half of the Hessian is filled in.

        It takes most of the time, and it only shapes the step. So where there are many values for
        each parameter, it comes from some of the blocks, which take turns. The gradient is exact.
        """
        count = sum(block.count for block in self.blocks)
        stride = max(1, min(count // max(HESSIAN_VALUES * len(vector), 1000), len(self.blocks)))
        sampled = range(turn % stride, len(self.blocks), stride)
        scale = count / max(sum(self.blocks[place].count for place in sampled), 1)
        network, descent, squares = self._network(vector), np.zeros(len(vector)), 0.0
        hessian = np.zeros((len(vector), len(vector)), self.blocks[0].d.dtype, order="F")
        add_square = get_blas_funcs("syrk", [hessian])
        for place, block in enumerate(self.blocks):
            errors, jacobian = block.linearised(network, self.structure)
            if place in sampled:
                is_by_row = jacobian.flags.c_contiguous  # either order is taken without a copy
                terms = jacobian.T if is_by_row else jacobian
                add_square(scale, terms, 1, hessian, trans=is_by_row, lower=True, overwrite_c=True)
            descent += jacobian @ errors
            squares += float(errors @ errors)
        return hessian, descent, squares

    def _squares(self, vector: Floats) -> float:
        network = self._network(vector)
        return sum(float(e @ e) for e in (block.errors(network) for block in self.blocks))

    def _network(self, vector: Floats) -> WaveletNetwork:
        return self.structure.network(vector.astype(self.blocks[0].d.dtype))


def _cholesky(hessian: Floats, diagonal: Floats) -> Floats | None:
    matrix = hessian.copy("F")
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, failure = get_lapack_funcs("potrf", [matrix])(matrix, lower=True, overwrite_a=True)
    return None if failure else factor


def _determined(hessian: Floats, ridge: Floats) -> float | None:
    """The trace of H (H + ridge)^-1."""
    ridge = ridge + 10 * np.finfo(hessian.dtype).eps * hessian.diagonal()
    if (factor := _cholesky(hessian, ridge)) is None:
        return None
    inverse = get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0]
    return float((1 - ridge * np.einsum("ij,ij->j", inverse, inverse)).clip(0, 1).sum())
