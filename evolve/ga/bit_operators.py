"""Crossover and mutation for bit strings."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Bits = NDArray[np.bool_]


def point_crossover_mask(pairs: int, length: int, points: int, rng: Generator) -> Bits:
    """Which bits each pair swaps: those after an odd number of random cuts."""
    mask = np.zeros((pairs, length), bool)
    for cuts in rng.integers(1, max(length, 2), size=(points, pairs)):
        mask ^= np.arange(length) >= cuts[:, None]
    return mask


def uniform_crossover_mask(pairs: int, length: int, rng: Generator) -> Bits:
    return rng.integers(2, size=(pairs, length), dtype=np.bool_)


def swap_bits(mothers: Bits, fathers: Bits, mask: Bits) -> Bits:
    """Both children of each pair."""
    differences = (mothers ^ fathers) & mask
    return np.concatenate([mothers ^ differences, fathers ^ differences])


def flip_one_bit(strings: Bits, chance: float, rng: Generator) -> Bits:
    """Each string, with this chance, has one of its bits flipped."""
    mutants = strings.copy()
    rows = np.flatnonzero(rng.random(len(strings)) < chance)
    mutants[rows, rng.integers(strings.shape[1], size=len(rows))] ^= True
    return mutants
