"""Selection, crossover and mutation: for bit strings, and for coordinates in [0, 1]."""

import numpy as np
from numpy.random import Generator

from evolve.arrays import Flags, Floats, Indices

PRINCIPAL_SHARE = 0.3  # of the children are crossed along the population's principal axes
MAX_PRINCIPAL_AXES = 100
REDRAWN_SHARE = 0.15  # of the mutations
CROSSOVER_INDEX, MUTATION_INDEX = 15, 20  # Deb's distribution indices: higher stays closer


# Selection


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


# Bit strings


def point_crossover_mask(pairs: int, length: int, points: int, rng: Generator) -> Flags:
    """Which bits each pair swaps: those after an odd number of random cuts."""
    mask = np.zeros((pairs, length), bool)
    for cuts in rng.integers(1, max(length, 2), size=(points, pairs)):
        mask ^= np.arange(length) >= cuts[:, None]
    return mask


def uniform_crossover_mask(pairs: int, length: int, rng: Generator) -> Flags:
    return rng.integers(2, size=(pairs, length), dtype=np.bool_)


def swap_bits(mothers: Flags, fathers: Flags, mask: Flags) -> Flags:
    """Both children of each pair."""
    differences = (mothers ^ fathers) & mask
    return np.concatenate([mothers ^ differences, fathers ^ differences])


def flip_one_bit(strings: Flags, chance: float, rng: Generator) -> Flags:
    """Each string, with this chance, has one of its bits flipped."""
    mutants = strings.copy()
    rows = np.flatnonzero(rng.random(len(strings)) < chance)
    mutants[rows, rng.integers(strings.shape[1], size=len(rows))] ^= True
    return mutants


# Real coordinates


def principal_axes(pool: Floats) -> Floats:
    """As columns. Empty where turning would be useless or too dear."""
    if not 1 < pool.shape[1] <= MAX_PRINCIPAL_AXES:
        return np.empty((0, 0))
    centred = pool - pool.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred).eigenvectors


def differential_steps(
    parents: Floats,
    leaders: Floats,
    pool: Floats,
    members: int,
    axes: Floats,
    rates: Floats,
    rng: Generator,
) -> Floats:
    """Towards a leader, plus the difference of two others, kept on some of the axes only.

    `pool` is the members and then any archive. `rates` has each step's size and crossover rate.
    """
    count, width = parents.shape
    if not width:
        return parents
    steps = leaders - parents
    steps += pool.take(rng.integers(members, size=count), axis=0)
    steps -= pool.take(rng.integers(len(pool), size=count), axis=0)
    steps *= rates[:, :1]
    kept = rng.random((count, width), np.float32) < rates[:, 1:].astype(np.float32)
    kept[np.arange(count), rng.integers(width, size=count)] = True
    crossed = steps * kept
    if len(axes):
        turned = np.flatnonzero(rng.random(count) < PRINCIPAL_SHARE)
        crossed[turned] = (steps[turned] @ axes * kept[turned]) @ axes.T
    return crossed


def keep_inside(parents: Floats, children: Floats) -> Floats:
    """A child that crosses a bound goes halfway from its parent to that bound."""
    if children.size and children.min() >= 0 and children.max() <= 1:
        return children
    bounded = children.clip(0, 1)
    return np.where(bounded == children, children, (parents + bounded) / 2)


def simulated_binary_crossover(mothers: Floats, fathers: Floats, rng: Generator) -> Floats:
    """Half the coordinates land near one parent's or the other's, the nearer the more alike."""
    u = rng.random(mothers.shape)
    spread = np.where(u < 0.5, 2 * u, 1 / (2 - 2 * u)) ** (1 / (CROSSOVER_INDEX + 1))
    side = rng.choice([-1, 1], mothers.shape)
    crossed = (mothers + fathers + side * spread * (mothers - fathers)) / 2
    return np.where(rng.random(mothers.shape) < 0.5, crossed, mothers)


def polynomial_mutation(genotypes: Floats, rng: Generator) -> Floats:
    """On average one coordinate of each moves, most often by a little."""
    u = rng.uniform(-1, 1, genotypes.shape)
    shift = np.sign(u) * (1 - abs(u) ** (1 / (MUTATION_INDEX + 1)))
    is_mutated = rng.random(genotypes.shape) * max(2, genotypes.shape[1]) < 1
    # A far jump can bring back a separate piece of the front that the population has lost.
    mutants = np.where(rng.random(u.shape) < REDRAWN_SHARE, abs(u), genotypes + shift)
    return np.where(is_mutated, mutants.clip(0, 1), genotypes)
