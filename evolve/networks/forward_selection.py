"""Choosing regressors one at a time, by orthogonal least squares."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats

RIDGE = 1e-5  # for each row


class ForwardSelection:
    """`candidates` and `d` have their rows on the last axis."""

    def __init__(self, candidates: Floats, d: Floats) -> None:
        self._gram = (candidates @ candidates.T).astype(np.float64)
        self._gram += RIDGE * candidates.shape[1] * np.eye(len(candidates))
        # These two are of what the chosen candidates leave unexplained in each of the others.
        self._cross = (candidates @ d.T).astype(np.float64)
        self._norms = self._gram.diagonal().copy()
        self._factor = np.empty_like(self._gram)
        self._count = 0
        self.is_open: NDArray[np.bool_] = np.ones(len(candidates), bool)

    def take(self, index: int) -> None:
        """One step of Cholesky's factorisation, with this pivot."""
        done, root = self._factor[: self._count], np.sqrt(max(self._norms[index], RIDGE))
        column = self._factor[self._count] = (self._gram[index] - done[:, index] @ done) / root
        self._cross -= np.outer(column, self._cross[index] / root)
        self._norms -= column**2
        self._count += 1
        self.is_open[index] = False

    def __iter__(self) -> Iterator[int]:
        """Takes the open candidates, each time the one that lowers the error most."""
        while self.is_open.any():
            gains = (self._cross**2).sum(axis=1) / np.maximum(self._norms, RIDGE)
            best = int(np.where(self.is_open, gains, -1).argmax())
            self.take(best)
            yield best
