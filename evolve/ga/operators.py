"""Selection, crossover and mutation for bit strings."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolve.ga.genes import Floats

Bits = NDArray[np.bool_]
Indices = NDArray[np.intp]


def select_proportional(fitness: Floats, count: int, rng: Generator) -> Indices:
    """Spin a roulette wheel. If no one has any fitness, everyone has the same chance."""
    wheel = np.cumsum(fitness if fitness.any() else np.ones(len(fitness)))
    return np.searchsorted(wheel / wheel[-1], rng.random(count), side="right")


def select_by_rank(size: int, count: int, rng: Generator) -> Indices:
    """From a population sorted best first, with chances in the ratio size : ... : 2 : 1."""
    return select_proportional(np.arange(size, 0.0, -1), count, rng)


def select_by_tournament(size: int, count: int, entrants: int, rng: Generator) -> Indices:
    """From a population sorted best first, the best of a few drawn with replacement."""
    return rng.integers(size, size=(entrants, count)).min(axis=0)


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
