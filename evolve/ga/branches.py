"""Genes with `when` split a space into branches: individuals that have the same genes active.

What is learned of one branch says little about another, and the one that leads early is often only
the easiest to tune. So each is owed some evaluations of its own.
"""

import numpy as np

from evolve.arrays import Flags, Floats
from evolve.ga.space import Space

EVALUATIONS_PER_GENE = 16


def is_in_branch(space: Space, genotypes: Floats, member: Floats) -> Flags:
    """Which are in the branch of that one genotype."""
    return (np.isnan(space.decode(genotypes)) == np.isnan(space.decode(member))).all(axis=1)


def neglected_branch(space: Space, ranked: Floats, pending: Floats) -> Floats | None:
    """The best genotype of the branch, other than the leading one, that is owed the most."""
    if not space.has_conditions or not len(ranked):
        return None
    is_active = ~np.isnan(space.decode(np.vstack([ranked, pending])))
    branches, leaders, labels = np.unique(is_active, axis=0, return_index=True, return_inverse=True)
    paid = np.bincount(labels.ravel()) / (EVALUATIONS_PER_GENE * branches.sum(axis=1))
    paid[(leaders == 0) | (leaders >= len(ranked))] = np.inf  # or it has no result yet
    return ranked[[leaders[paid.argmin()]]] if paid.min() < 1 else None
