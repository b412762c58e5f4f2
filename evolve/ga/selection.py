"""Choosing parents."""

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats, Indices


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
