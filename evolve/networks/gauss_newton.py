"""Damped Gauss-Newton (Levenberg-Marquardt) training of all of a wavelet network's parameters.

The cost is the sum of squared errors, plus the noise variance times a penalty on the parameters.
That variance is estimated as training goes, so one penalty suits clean and noisy data alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from evolve.arrays import Floats
from evolve.networks.examples import Examples, Stretch
from evolve.networks.wavelet import WaveletNetwork
from evolve.networks.wavelet_jacobian import Structure

FIRST_DAMPING = 0.01
ATTEMPTS = 8  # at one step, with more damping each time
LEAST_GAIN, PATIENCE = 1e-4, 4  # training ends after this many steps in a row that gain less
RECOUNT_STEPS = 5
ROUNDING = 0.1  # of the corner of |w| at zero, in units of the prior's deviation

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it maps each
# step's matrices afresh, which costs a fifth of the time.
np.empty(24 << 20, np.uint8)


class Prior(NamedTuple):
    mean: Floats
    precision: Floats
    is_sparse: NDArray[np.bool_]  # penalised by |w| and not w^2, which drops inputs that do little
    penalty: float


class Progress(NamedTuple):
    """All that a training needs to go on."""

    vector: Floats
    steps: int = 0
    damping: float = FIRST_DAMPING  # for each example
    freedom: float = 0.0  # how many parameters the data determine, after MacKay
    stalls: int = 0


@dataclass(frozen=True)
class GaussNewton:
    structure: Structure
    prior: Prior
    blocks: Sequence[Examples | Stretch]

    def train(self, progress: Progress, steps: int) -> Iterator[Progress]:
        """Yields after each step, until `progress.steps` reaches `steps` or nothing is gained."""
        while progress.steps < steps and progress.stalls < PATIENCE:
            with np.errstate(all="ignore"):  # a step that overflows is refused like any bad one
                progress = self._step(progress)
            yield progress

    def _step(self, progress: Progress) -> Progress:
        vector, steps, damping, freedom, stalls = progress
        count = sum(block.count for block in self.blocks)
        hessian, descent, squares = self._normal_equations(vector)
        shift = vector - self.prior.mean
        precision = self.prior.penalty * self.prior.precision

        def variance() -> float:
            return squares / max(count - freedom, 0.1 * count)

        if steps % RECOUNT_STEPS == RECOUNT_STEPS - 2:
            freedom = _determined(hessian, variance() * precision) or freedom
        if steps >= 3:  # the quadratic that touches the penalty on |w| here
            softened = 0.7 / np.sqrt(ROUNDING**2 + self.prior.precision * shift**2)
            precision = precision * np.where(self.prior.is_sparse, softened, 1)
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
                    return Progress(vector + move, steps + 1, damping, freedom, stalls)
            damping *= 4
        return progress._replace(steps=steps + 1, stalls=PATIENCE)

    def _normal_equations(self, vector: Floats) -> tuple[Floats, Floats, float]:
        """Only the lower half of the Hessian is filled in."""
        network, descent, squares = self._network(vector), np.zeros(len(vector)), 0.0
        hessian = np.zeros((len(vector), len(vector)), self.blocks[0].d.dtype, order="F")
        add_square = get_blas_funcs("syrk", [hessian])
        for block in self.blocks:
            errors, jacobian = block.linearised(network, self.structure)
            is_by_row = jacobian.flags.c_contiguous  # either order is taken without a copy
            terms = jacobian.T if is_by_row else jacobian
            add_square(1, terms, 1, hessian, trans=is_by_row, lower=True, overwrite_c=True)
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
